//! Makes a span of each call, under the caller's `traceparent`.
//!
//! OpenTelemetry has an older and a stable set of names for RPC attributes. Spans have both.

use std::{env, time::Instant};

use http::HeaderMap;
use opentelemetry::{
    Context, KeyValue,
    context::FutureExt,
    propagation::{Extractor, TextMapPropagator},
    trace::{self, SpanKind, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tonic::Code;

use super::{
    Answer,
    ending::{CallEnd, on_end},
};
use crate::{
    api::method::Method,
    driver::HoldEvent,
    engine::{Blocker, Grant, LockRequest},
};

/// By number.
const CODE_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// Those of the conventions, and a lost lock. A busy lock or a bad request is an answer.
const FAULTS: [Code; 7] = [
    Code::Unknown,
    Code::DeadlineExceeded,
    Code::Unimplemented,
    Code::Internal,
    Code::Unavailable,
    Code::DataLoss,
    Code::FailedPrecondition,
];

pub struct Spans {
    tracer: SdkTracer,
    /// `rpc.method` is the one name in both sets. The stable one has the service in its value.
    full_method_names: bool,
}

impl Spans {
    pub fn new(tracer: SdkTracer) -> Self {
        let opted_in = env::var("OTEL_SEMCONV_STABILITY_OPT_IN").unwrap_or_default();
        let full_method_names =
            opted_in.split(',').any(|it| matches!(it.trim(), "rpc" | "rpc/dup"));
        Self { tracer, full_method_names }
    }

    pub fn start(&self, method: &'static Method, headers: &HeaderMap) -> Context {
        let parent = TraceContextPropagator::new().extract(&TraceHeaders(headers));
        let name = if self.full_method_names { method.full_name() } else { &method.name };
        let span = self
            .tracer
            .span_builder(method.full_name())
            .with_kind(SpanKind::Server)
            .with_attributes([
                KeyValue::new("rpc.system", "grpc"),
                KeyValue::new("rpc.system.name", "grpc"),
                KeyValue::new("rpc.service", method.service.as_str()),
                KeyValue::new("rpc.method", name),
            ])
            .start_with_context(&self.tracer, &parent);
        parent.with_span(span)
    }
}

/// Runs a call in its span, and ends the span with it.
pub fn record(context: Context, method: &Method, answer: Answer) -> Answer {
    let answer = Box::pin(answer.with_context(context.clone()));
    on_end(method, answer, move |end| end_span(&context, &end))
}

pub fn end_span(context: &Context, end: &CallEnd) {
    let (span, code_name) = (context.span(), CODE_NAMES[end.code as usize]);
    if FAULTS.contains(&end.code) {
        span.set_status(trace::Status::error(end.reason.clone()));
        span.set_attribute(KeyValue::new("error.type", code_name));
    }
    span.set_attributes([
        KeyValue::new("rpc.grpc.status_code", end.code as i64),
        KeyValue::new("rpc.response.status_code", code_name),
        KeyValue::new("sidelock.reason", end.reason.clone()),
    ]);
    span.end();
}

/// Names the lock and its owner.
pub fn describe_span(context: &Context, request: &LockRequest) {
    let span = context.span();
    if span.is_recording() {
        span.set_attribute(KeyValue::new("sidelock.name", request.names[0].as_str().to_owned()));
        if !request.owner.is_empty() {
            span.set_attribute(KeyValue::new("sidelock.owner", request.owner.clone()));
        }
    }
}

pub fn describe_blocker(context: &Context, blocker: &Blocker) {
    if let Some(holder) = &blocker.holder {
        context.span().set_attributes([
            KeyValue::new("sidelock.holder", holder.sidecar.clone()),
            KeyValue::new("sidelock.holder_owner", holder.owner.clone()),
        ]);
    }
}

/// The span of a stream lasts until the hold ends, so this tells the wait from the hold.
pub fn describe_grant(context: &Context, grant: &Grant, asked: Instant) {
    let span = context.span();
    if span.is_recording() {
        span.add_event("granted", Vec::new());
        span.set_attributes([
            KeyValue::new("sidelock.token", grant.token),
            KeyValue::new("sidelock.wait_seconds", asked.elapsed().as_secs_f64()),
        ]);
    }
}

/// Adds to the span of the current call whom its stream waits for, and for how long.
pub fn describe_events() -> impl Fn(&HoldEvent) + use<> {
    let (context, asked) = (Context::current(), Instant::now());
    move |event| match event {
        HoldEvent::Queued(blocker) => describe_blocker(&context, blocker),
        HoldEvent::Granted(grant) => describe_grant(&context, grant, asked),
        HoldEvent::Renewed(_) => {}
    }
}

struct TraceHeaders<'a>(&'a HeaderMap);

impl Extractor for TraceHeaders<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|key| key.as_str()).collect()
    }
}
