//! The steps that every call takes on its way to a service, in gRPC and in JSON alike.

mod deadline;
mod ending;
mod fields;
pub mod framing;
mod metrics;
mod session;
mod traces;
mod unfinished;

use std::{future::ready, sync::Arc, time::Duration};

use axum::extract::Request;
use futures_util::{FutureExt, StreamExt, TryFutureExt, future::BoxFuture, stream::BoxStream};
use http::HeaderMap;
use opentelemetry_sdk::trace::SdkTracer;
use prometheus_client::registry::Registry;
use prost::Message;
use tokio::time::timeout;
use tonic::{Extensions, Status, metadata::MetadataMap};

pub use deadline::Deadline;
pub use traces::{describe_events, describe_grant, describe_span};

use super::{
    Services,
    batch_gate::BatchGate,
    connection_limit::SpareSlot,
    json,
    method::Method,
    status::{MAX_MESSAGE_BYTES, Refusal},
};
use ending::on_end;
use metrics::CallCounts;
use traces::Spans;
use unfinished::UnfinishedRequests;

/// How long the headers, and then the body, of an HTTP request may take.
pub const HTTP_PATIENCE: Duration = Duration::from_secs(5);
/// Unfinished requests may exceed the tickets by this many, for the calls that take no ticket.
const EXTRA_REQUESTS: usize = 1000;
/// A few milliseconds of work.
const NEW_CALLS_PER_TURN: usize = 256;

/// The replies to a call, by default as encoded messages. Only a stream has more than one.
pub type Replies<T = Vec<u8>> = BoxStream<'static, Result<T, Status>>;
type Answer = BoxFuture<'static, Result<Replies, Status>>;

/// A request that has arrived whole, and whose turn has come.
pub struct Call {
    pub method: &'static Method,
    headers: HeaderMap,
    message: Vec<u8>,
}

impl Call {
    pub fn decode<T: Message + Default>(self) -> Result<tonic::Request<T>, Refusal> {
        let message = fields::decode(self.method, &self.message)?;
        let headers = MetadataMap::from_headers(self.headers);
        Ok(tonic::Request::from_parts(headers, Extensions::new(), message))
    }
}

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
    max_tickets: usize,
    unfinished: UnfinishedRequests,
    new_calls: BatchGate,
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
            max_tickets: limits.max_tickets,
            unfinished: UnfinishedRequests::new(limits.max_tickets.saturating_add(EXTRA_REQUESTS)),
            new_calls: BatchGate::new(NEW_CALLS_PER_TURN),
            counts: CallCounts::register(registry),
            spans: tracer.map(Spans::new),
        })
    }

    /// How long a stream in JSON may be silent.
    pub(super) fn heartbeat(&self) -> Duration {
        (self.app_timeout * 6).min(Duration::from_mins(1))
    }

    /// Metrics and traces are outermost, so that they see every refusal.
    pub(super) fn run(
        self: &Arc<Self>,
        method: &'static Method,
        encoding: Encoding,
        request: Request,
    ) -> Answer {
        // Each command of a session has a span of its own.
        let span = self
            .spans
            .as_ref()
            .filter(|_| !method.is_session)
            .map(|spans| spans.start(method, request.headers()));
        let deadline = match encoding {
            Encoding::Grpc => Deadline::of(request.headers()),
            Encoding::Json => Ok(None),
        };
        // Boxed apart, so that a call that waits keeps none of what it took to start it.
        let call = Box::pin(Arc::clone(self).start(method, encoding, request)).try_flatten();
        let mut answer = async {
            let Some(mut deadline) = deadline? else { return call.await };
            let replies = deadline.limit_call(call).await?;
            Ok(deadline.limit_stream(replies))
        }
        .boxed();
        if let Some(span) = span {
            answer = traces::record(span, method, answer);
        }
        let this = Arc::clone(self);
        on_end(method, answer, move |end| this.counts.count(method, end))
    }

    /// Reads the request, and hands it to its service when its turn has come.
    async fn start(
        self: Arc<Self>,
        method: &'static Method,
        encoding: Encoding,
        request: Request,
    ) -> Result<Answer, Status> {
        if method.is_session {
            return Ok(ready(session::start(self, method, request)).boxed());
        }
        let (mut head, body) = request.into_parts();
        let head_bytes = unfinished::size_of_head(&head);
        let (most, patience) = match encoding {
            // A gRPC request may queue behind a burst on its connection.
            Encoding::Grpc => (MAX_MESSAGE_BYTES + framing::HEADER_BYTES, self.app_timeout),
            Encoding::Json => (MAX_MESSAGE_BYTES, HTTP_PATIENCE),
        };
        let body = timeout(patience, self.unfinished.read(head_bytes, body, most)).await;
        let body = body.map_err(|_| Refusal::Stalled)??;
        let message = match encoding {
            Encoding::Grpc => framing::only_message(&{ body }, framing::is_gzip(&head.headers)?)?,
            Encoding::Json => json::encode(&method.input, &head, &{ body })?,
        };

        // Holders first: a call that carries a handle needs no ordinary slot, and waits for no turn.
        let has_handle = fields::has_handle(method, &message);
        let spare = std::mem::take(&mut head.extensions).remove::<SpareSlot>();
        let on_spare = spare.map(|slot| slot.admit(has_handle, method.streams)).transpose()?;
        if !has_handle {
            self.unfinished
                .count_during(head_bytes + message.capacity(), self.new_calls.pass())
                .await?;
        }

        let call = Call { method, headers: head.headers, message };
        let answer = Arc::clone(&self.services).answer(call);
        Ok(answer.map_ok(|replies| keep_with(replies, on_spare)).boxed())
    }
}

/// Keeps `guard`, if there is one, for as long as `replies`.
fn keep_with(replies: Replies, guard: Option<impl Send + 'static>) -> Replies {
    match guard {
        Some(guard) => replies.inspect(move |_| _ = &guard).boxed(),
        None => replies,
    }
}
