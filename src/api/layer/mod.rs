//! What every call passes on its way to a service, one concern a layer.

mod body;
mod ending;
mod fields;
mod metrics;
mod traces;

use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Request;
use tonic::Status;
use tower::{Layer, Service};

pub use body::{HTTP_PATIENCE, frame, size_limit, stall_limit, unframe};
pub use fields::known_fields;
pub use metrics::metrics;
pub use traces::{describe_span, traces};

use super::{Response, method::Method};

pub type Answer = Result<Response, Status>;
pub type Pending = BoxFuture<'static, Answer>;

/// A request for a known method.
pub struct Call<B> {
    pub method: &'static Method,
    pub encoding: Encoding,
    pub request: Request<B>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Grpc,
    Json,
}

/// The rest of the stack. It is always ready: the limits are the engine's.
pub trait Next<B>: Clone + Send + 'static {
    fn run(self, call: Call<B>) -> Pending;
}

/// The one thing that a layer does with a call.
pub trait Concern<B>: Clone {
    /// The request body that it passes on.
    type Body;

    fn around(&self, call: Call<B>, next: impl Next<Self::Body>) -> Pending;
}

/// Makes a tower layer of a [`Concern`].
pub struct ConcernLayer<C>(pub C);

#[derive(Clone)]
pub struct ConcernService<C, S> {
    concern: C,
    next: S,
}

impl<B> Call<B> {
    pub fn map<T>(self, change: impl FnOnce(B) -> T) -> Call<T> {
        Call { method: self.method, encoding: self.encoding, request: self.request.map(change) }
    }
}

impl<B, S: Service<Call<B>, Future = Pending> + Clone + Send + 'static> Next<B> for S {
    fn run(mut self, call: Call<B>) -> Pending {
        self.call(call)
    }
}

impl<C: Clone, S> Layer<S> for ConcernLayer<C> {
    type Service = ConcernService<C, S>;

    fn layer(&self, next: S) -> Self::Service {
        ConcernService { concern: self.0.clone(), next }
    }
}

impl<B, C: Concern<B>, S: Next<C::Body>> Service<Call<B>> for ConcernService<C, S> {
    type Response = Response;
    type Error = Status;
    type Future = Pending;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<B>) -> Self::Future {
        self.concern.around(call, self.next.clone())
    }
}
