//! The gRPC and HTTP edges: parse, call, map errors.

mod authority;
mod browser;
mod connection;
mod json;
mod layer;
mod method;
mod pacing;
pub mod parse;
mod service;
mod status;

use std::{convert::Infallible, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Version, header::CONTENT_TYPE};
use hyper::body::Incoming;
use opentelemetry_sdk::trace::SdkTracer;
use prometheus_client::registry::Registry;
use tonic::{Status, body::Body, service::Routes};
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

pub use authority::AnyAuthority;
pub use browser::Hosts;
pub use connection::{Connections, Handler};
pub use json::{error_response, json_response};
pub use service::{Diagnose, Services};

use layer::{Call, Encoding};
use method::Method;

pub type Response = http::Response<Body>;

/// Answers gRPC and JSON, through one stack of layers.
#[derive(Clone)]
pub struct Api {
    calls: BoxCloneSyncService<Call<Incoming>, Response, Status>,
    /// Health, reflection, and UNIMPLEMENTED for the rest.
    standard: Routes,
}

impl Api {
    pub async fn new(
        services: Services,
        app_timeout: Duration,
        registry: &mut Registry,
        tracer: Option<SdkTracer>,
    ) -> Self {
        // Metrics and traces come first, so that they see the refusals of the other layers.
        let calls = ServiceBuilder::new()
            .layer(layer::metrics(registry))
            .layer(layer::traces(tracer))
            .layer(layer::size_limit())
            .layer(layer::stall_limit(app_timeout))
            .layer(json::transcoder())
            .layer(layer::known_fields())
            .service(services.into_service());
        Self { calls: BoxCloneSyncService::new(calls), standard: service::standard().await }
    }

    /// What to run on the connections of one listener.
    pub fn handler(&self, hosts: Hosts) -> Handler {
        let api = self.clone();
        Handler::new(move |request| match is_grpc(&request) {
            true => api.grpc(request),
            false => api.json(request, hosts),
        })
    }

    fn grpc(&self, request: Request<Incoming>) -> BoxFuture<'static, Response> {
        let Some(method) = Method::at(request.uri().path()) else {
            let answer = self.standard.clone().oneshot(request);
            return answer.map(|Ok(response): Result<_, Infallible>| response).boxed();
        };
        let answer = self.calls.clone().oneshot(Call { method, encoding: Encoding::Grpc, request });
        answer.map(|answer| answer.unwrap_or_else(Status::into_http)).boxed()
    }

    fn json(&self, request: Request<Incoming>, hosts: Hosts) -> BoxFuture<'static, Response> {
        let (calls, path) = (self.calls.clone(), request.uri().clone());
        let answer = async move {
            hosts.refuse_browsers(&request)?;
            let method = json::route(&request)?;
            calls.oneshot(Call { method, encoding: Encoding::Json, request }).await
        };
        answer
            .map(move |answer| answer.unwrap_or_else(|status| json::refuse(&status, path.path())))
            .boxed()
    }
}

/// No browser speaks HTTP/2 without TLS, so a page cannot slip past its guard by this content type.
fn is_grpc<B>(request: &Request<B>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}
