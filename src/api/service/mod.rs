//! The gRPC services.

mod election;
mod inspection;
mod lock;

use std::{convert::Infallible, sync::Arc};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future, future::BoxFuture, stream::BoxStream};
use http::{Request, Response};
use http_body_util::Full;
use tokio_util::sync::CancellationToken;
use tonic::{Status, metadata::MetadataMap};
use tower::Service;

use super::{
    call::{Answering, describe_span},
    method::Method,
    parse,
    status::Refusal,
};
use crate::{
    driver::Locks,
    engine::{Error, LockRequest},
    inspect::Inspector,
    proto::{
        election_service_server as elections, inspect_service_server as inspections,
        lock_service_server as locks,
    },
    store::Finding,
};

/// Runs the checks of `sidelock doctor`.
pub type Diagnose = Box<dyn Fn() -> BoxFuture<'static, Vec<Finding>> + Send + Sync>;

type Served<T> = Result<tonic::Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Implements all three services of `sidelock.v1`.
pub struct Services {
    pub locks: Locks,
    pub inspector: Inspector,
    pub diagnose: Diagnose,
    pub allow_release: bool,
    /// Cancelled when the drain is over.
    pub closing: CancellationToken,
}

impl Services {
    /// A failure before the first message is an `Err`. A later one is in the trailers.
    pub(super) fn call(self: Arc<Self>, method: &Method, request: Request<Bytes>) -> Answering {
        let request = request.map(Full::new);
        let answer = match method.service.as_str() {
            locks::SERVICE_NAME => locks::LockServiceServer::from_arc(self).call(request),
            elections::SERVICE_NAME => {
                elections::ElectionServiceServer::from_arc(self).call(request)
            }
            inspections::SERVICE_NAME => {
                inspections::InspectServiceServer::from_arc(self).call(request)
            }
            _ => return future::err(Refusal::UnknownMethod(method.path.clone()).into()).boxed(),
        };
        let answer = answer.map(|Ok(mut response): Result<Response<_>, Infallible>| {
            let failure = response.extensions_mut().remove::<Status>();
            failure.map_or_else(|| Ok(response.map(Body::new)), Err)
        });
        answer.boxed()
    }

    /// Ends a stream that the engine does not know of, as the engine ends its own.
    fn until_closing<T: Send + 'static>(
        &self,
        messages: impl Stream<Item = T> + Send + 'static,
    ) -> Replies<T> {
        let last = futures_util::stream::once(async { Err(Error::ShuttingDown.into()) });
        messages.map(Ok).take_until(self.closing.clone().cancelled_owned()).chain(last).boxed()
    }
}

/// Gives a new call its owner, and describes it in its span.
fn introduce(request: LockRequest, headers: &MetadataMap) -> Result<LockRequest, Refusal> {
    Ok(LockRequest { owner: parse::owner(headers)?, ..request }).inspect(describe_span)
}
