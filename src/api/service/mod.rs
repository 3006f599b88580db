//! The gRPC services.

mod election;
mod inspection;
mod lock;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use http_body_util::Full;
use tokio_util::sync::CancellationToken;
use tonic::{Status, service::Routes};
use tonic_health::ServingStatus;
use tower::{Service, service_fn};

use super::{
    Response,
    layer::{Call, Pending},
    status::MAX_MESSAGE_BYTES,
};
use crate::{
    driver::Locks,
    engine::Error,
    inspect::Inspector,
    proto::{
        DESCRIPTORS, Finding, election_service_server as elections,
        inspect_service_server as inspections, lock_service_server as locks,
    },
};

/// Runs the checks of `sidelock doctor`.
pub type Diagnose = Box<dyn Fn() -> BoxFuture<'static, Vec<Finding>> + Send + Sync>;

type Reply<T> = Result<tonic::Response<T>, Status>;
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
    pub(super) fn into_service(
        self,
    ) -> impl Service<Call<Bytes>, Response = Response, Error = Status, Future = Pending> + Clone
    {
        let services = Arc::new(self);
        service_fn(move |call: Call<Bytes>| {
            let (services, request) = (Arc::clone(&services), call.request.map(Full::new));
            let answer = match call.method.service.as_str() {
                locks::SERVICE_NAME => locks::LockServiceServer::from_arc(services).call(request),
                elections::SERVICE_NAME => {
                    elections::ElectionServiceServer::from_arc(services).call(request)
                }
                _ => inspections::InspectServiceServer::from_arc(services).call(request),
            };
            let answer = answer.map(|Ok(mut response): Result<Response, Infallible>| {
                response.extensions_mut().remove::<Status>().map_or(Ok(response), Err)
            });
            answer.boxed()
        })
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

/// gRPC health and reflection.
pub async fn standard() -> Routes {
    let (reporter, health) = tonic_health::server::health_reporter();
    for service in [locks::SERVICE_NAME, elections::SERVICE_NAME, inspections::SERVICE_NAME] {
        reporter.set_service_status(service, ServingStatus::Serving).await;
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let v1 = reflection().build_v1().expect("protoc wrote the descriptors");
    let v1alpha = reflection().build_v1alpha().expect("protoc wrote the descriptors");
    Routes::new(health.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(v1.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(v1alpha.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .prepare()
}
