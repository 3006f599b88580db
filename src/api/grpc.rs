//! Routes gRPC calls by their full name, and frames their replies.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::Request,
    middleware::{Next, from_fn},
    response::Response,
};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Version, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tonic::{Status, metadata::GRPC_CONTENT_TYPE, service::Routes};
use tonic_health::ServingStatus;
use tower::service_fn;

use super::{
    call::{Deadline, Encoding, Pipeline, Replies, framing},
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
    let mut router = health_and_reflection().await.layer(from_fn(|request, next| {
        keep_deadline(request, next).map(|answer| answer.unwrap_or_else(Status::into_http))
    }));
    for method in Method::all() {
        let pipeline = Arc::clone(pipeline);
        let call = service_fn(move |request| {
            let answer = pipeline.run(method, Encoding::Grpc, request);
            let respond = |replies| response(method, replies);
            answer.map(move |it| Ok::<_, Infallible>(it.map_or_else(Status::into_http, respond)))
        });
        router = router.route_service(&method.path, call);
    }
    router.fallback(unknown_method).with_state(())
}

fn response(method: &'static Method, replies: Replies) -> Response {
    // A session frames its events itself, to send many at once.
    let frame =
        |reply: Vec<u8>| if method.is_session { reply.into() } else { framing::frame(&reply) };
    let messages = replies.map_ok(move |reply| Frame::data(frame(reply)));
    let success = stream::once(async { Err(Status::ok("")) });
    let mut response = Response::new(body(messages.chain(success)));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

/// The first status becomes the trailers, which end the body.
fn body(frames: impl Stream<Item = Result<Frame<Bytes>, Status>> + Send + 'static) -> Body {
    let as_trailers = |status: Status| {
        let mut trailers = HeaderMap::new();
        status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))
    };
    Body::new(StreamBody::new(frames.map(move |frame| frame.or_else(as_trailers))))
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

/// For health and reflection, which do not pass the pipeline.
async fn keep_deadline(request: Request, next: Next) -> Result<Response, Status> {
    let deadline = Deadline::of(request.headers())?;
    let call = next.run(request).map(Ok).boxed();
    let Some(mut deadline) = deadline else { return call.await };
    let response = deadline.limit_call(call).await?;
    // A failure has its status in the headers, and no frame may follow them.
    if response.body().is_end_stream() {
        return Ok(response);
    }
    Ok(response.map(|answer| {
        let frames = BodyStream::new(answer).map_err(|error| Status::from_error(error.into()));
        body(deadline.limit_stream(frames.boxed()))
    }))
}

async fn unknown_method(request: Request) -> Response {
    Status::from(Refusal::UnknownMethod(request.uri().path().to_owned())).into_http()
}
