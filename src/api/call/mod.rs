//! The steps that every call takes on its way to a service, in gRPC and in JSON alike.

pub mod deadline;
mod ending;
mod fields;
pub mod framing;
mod intake;
mod metrics;
mod traces;

use std::{sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use futures_util::{FutureExt, TryFutureExt, future, future::BoxFuture};
use http::Uri;
use http_body_util::BodyExt;
use opentelemetry_sdk::trace::SdkTracer;
use prometheus_client::registry::Registry;
use tokio::time::timeout;
use tonic::Status;

pub use traces::{describe_events, describe_grant, describe_span};

use super::{
    Services, json,
    method::Method,
    seats::SpareSeat,
    status::{MAX_MESSAGE_BYTES, Refusal},
    turnstile::Turnstile,
};
use ending::on_end;
use intake::Intake;
use metrics::CallCounts;
use traces::Spans;

/// How long the headers, and then the body, of an HTTP request may take.
pub const HTTP_PATIENCE: Duration = Duration::from_secs(5);
/// Unfinished requests may exceed the tickets by this many, for the calls that take no ticket.
const EXTRA_REQUESTS: usize = 1000;
/// A few milliseconds of work.
const NEW_CALLS_PER_TURN: usize = 256;

/// A gRPC answer to come.
pub type Answering = BoxFuture<'static, Result<Response, Status>>;

#[derive(Clone, Copy)]
pub enum Encoding {
    Grpc,
    Json,
}

pub struct CallLimits {
    pub app_timeout: Duration,
    pub max_tickets: usize,
}

pub struct Pipeline {
    services: Arc<Services>,
    app_timeout: Duration,
    intake: Intake,
    turnstile: Turnstile,
    counts: CallCounts,
    spans: Option<Spans>,
}

impl Pipeline {
    pub fn new(
        services: Services,
        limits: CallLimits,
        registry: &mut Registry,
        tracer: Option<SdkTracer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            services: Arc::new(services),
            app_timeout: limits.app_timeout,
            intake: Intake::new(limits.max_tickets.saturating_add(EXTRA_REQUESTS)),
            turnstile: Turnstile::new(NEW_CALLS_PER_TURN),
            counts: CallCounts::register(registry),
            spans: tracer.map(Spans::new),
        })
    }

    /// Metrics and traces are outermost, so that they see every refusal.
    pub(super) fn run(
        self: &Arc<Self>,
        method: &'static Method,
        encoding: Encoding,
        request: Request,
    ) -> Answering {
        let span = self.spans.as_ref().map(|spans| spans.start(method, request.headers()));
        let deadline = match encoding {
            Encoding::Grpc => deadline::of(request.headers()),
            Encoding::Json => Ok(None),
        };
        let mut answer = match deadline {
            Ok(deadline) => {
                // Boxed apart, so that a call that waits keeps none of what it took to start it.
                let starting = Box::pin(Arc::clone(self).start(method, encoding, request));
                deadline::within(deadline, starting.try_flatten().boxed())
            }
            Err(refusal) => future::err(refusal.into()).boxed(),
        };
        if let Some(span) = span {
            answer = traces::record(span, method, answer);
        }
        let this = Arc::clone(self);
        on_end(method, answer, move |end| this.counts.count(method, end))
    }

    /// Reads the request, checks it, and hands it to its service when its turn has come.
    async fn start(
        self: Arc<Self>,
        method: &'static Method,
        encoding: Encoding,
        request: Request,
    ) -> Result<Answering, Status> {
        let (mut head, body) = request.into_parts();
        let head_bytes = intake::size_of_head(&head);
        let (most, patience) = match encoding {
            // A gRPC request may queue behind a burst on its connection.
            Encoding::Grpc => (MAX_MESSAGE_BYTES + framing::HEADER_BYTES, self.app_timeout),
            Encoding::Json => (MAX_MESSAGE_BYTES, HTTP_PATIENCE),
        };
        let body = timeout(patience, self.intake.read(head_bytes, body, most)).await;
        let body = body.map_err(|_| Refusal::Stalled)??;
        let compression = head.headers.remove("grpc-encoding");
        let message = match encoding {
            Encoding::Grpc => framing::only_message(body, compression.as_ref())?,
            Encoding::Json => json::encode(&method.input, &head, &{ body })?,
        };
        fields::check_fields(method, &message)?;

        // Holders first: a call that carries a handle needs no ordinary seat, and waits for no turn.
        let has_handle = fields::has_handle(method, &message);
        let spare = std::mem::take(&mut head.extensions).remove::<SpareSeat>();
        let on_spare = spare.map(|seat| seat.admit(has_handle, method.streams)).transpose()?;
        if !has_handle {
            self.intake.keep(head_bytes + message.capacity(), self.turnstile.pass()).await?;
        }

        head.uri = Uri::from_static(&method.path);
        let request = Request::from_parts(head, framing::frame(&message));
        let answer = Arc::clone(&self.services).call(method, request);
        Ok(match on_spare {
            Some(token) => answer.map_ok(|answer| keep_with(answer, token)).boxed(),
            None => answer,
        })
    }
}

/// Drops `guard` when the body of `response` is done with.
fn keep_with(response: Response, guard: impl Send + 'static) -> Response {
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _ = &guard;
            frame
        }))
    })
}
