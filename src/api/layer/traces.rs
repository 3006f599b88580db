//! Makes a span of each call, under the caller's `traceparent`.

use http::HeaderMap;
use opentelemetry::{
    KeyValue,
    context::FutureExt,
    propagation::{Extractor, TextMapPropagator},
    trace::{self, SpanKind, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tonic::Code;

use super::{Call, Concern, ConcernLayer, Next, Pending, ending::on_ending};
use crate::engine::LockRequest;

/// Without a tracer, the layer does nothing.
pub fn traces(tracer: Option<SdkTracer>) -> ConcernLayer<Traces> {
    ConcernLayer(Traces { tracer })
}

/// Names the lock in the span of the current call, if there is one.
pub fn describe_span(request: &LockRequest) {
    trace::get_active_span(|span| {
        if span.is_recording() {
            span.set_attribute(KeyValue::new(
                "sidelock.name",
                request.names[0].as_str().to_owned(),
            ));
        }
    });
}

#[derive(Clone)]
pub struct Traces {
    tracer: Option<SdkTracer>,
}

impl<B> Concern<B> for Traces {
    type Body = B;

    fn around(&self, call: Call<B>, next: impl Next<B>) -> Pending {
        let Some(tracer) = &self.tracer else { return next.run(call) };
        let method = call.method;
        let parent = TraceContextPropagator::new().extract(&Headers(call.request.headers()));
        let span = tracer
            .span_builder(&method.path[1..])
            .with_kind(SpanKind::Server)
            .with_attributes([
                KeyValue::new("rpc.service", method.service.as_str()),
                KeyValue::new("rpc.method", method.name.as_str()),
            ])
            .start_with_context(tracer, &parent);
        let context = parent.with_span(span);
        on_ending(method, next.run(call).with_context(context.clone()), move |ending| {
            let span = context.span();
            // A busy lock or a bad request is an answer, not a fault.
            if matches!(ending.code, Code::Unavailable | Code::FailedPrecondition | Code::Internal)
            {
                span.set_status(trace::Status::error(ending.reason.clone()));
            }
            span.set_attribute(KeyValue::new("sidelock.reason", ending.reason));
            span.end();
        })
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|key| key.as_str()).collect()
    }
}
