//! Routes gRPC calls by their full name.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::Request,
    middleware::{Next, from_fn},
    response::Response,
};
use futures_util::{FutureExt, future};
use http::{Version, header::CONTENT_TYPE};
use tonic::{Status, service::Routes};
use tonic_health::ServingStatus;
use tower::service_fn;

use super::{
    call::{Encoding, Pipeline, deadline},
    method::Method,
    status::{MAX_MESSAGE_BYTES, Refusal},
};
use crate::proto::DESCRIPTORS;

/// No browser speaks HTTP/2 without TLS, so a page cannot slip past its guard by this content type.
pub fn is_grpc<B>(request: &Request<B>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

pub async fn router(pipeline: &Arc<Pipeline>) -> Router {
    let mut router = health_and_reflection().await.layer(from_fn(keep_deadline));
    for method in Method::all() {
        let pipeline = Arc::clone(pipeline);
        let call = service_fn(move |request| {
            let answer = pipeline.run(method, Encoding::Grpc, request);
            answer.map(|answer| Ok::<_, Infallible>(answer.unwrap_or_else(Status::into_http)))
        });
        router = router.route_service(&method.path, call);
    }
    router.fallback(unknown_method).with_state(())
}

async fn health_and_reflection() -> Router {
    let (reporter, health) = tonic_health::server::health_reporter();
    for method in Method::all() {
        reporter.set_service_status(&method.service, ServingStatus::Serving).await;
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let v1 = reflection().build_v1().expect("protoc wrote the descriptors");
    let v1alpha = reflection().build_v1alpha().expect("protoc wrote the descriptors");
    // An app that compresses does so on its whole channel, health checks included.
    macro_rules! as_the_api {
        ($server:expr) => {
            $server
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
                .accept_compressed(tonic::codec::CompressionEncoding::Gzip)
        };
    }
    let routes = Routes::new(as_the_api!(health));
    routes.add_service(as_the_api!(v1)).add_service(as_the_api!(v1alpha)).into_axum_router()
}

async fn keep_deadline(request: Request, next: Next) -> Response {
    let answer = match deadline::of(request.headers()) {
        Ok(deadline) => deadline::within(deadline, next.run(request).map(Ok).boxed()),
        Err(refusal) => future::err(refusal.into()).boxed(),
    };
    answer.await.unwrap_or_else(Status::into_http)
}

async fn unknown_method(request: Request) -> Response {
    Status::from(Refusal::UnknownMethod(request.uri().path().to_owned())).into_http()
}
