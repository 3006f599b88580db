//! What `--admin-listen` serves. It has no way to the engine, so it can take or free no lock.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{Method, StatusCode, Uri, header::CONTENT_TYPE};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use crate::{
    api::{Handler, Response},
    inspect::Inspector,
};

const ETCD_TIMEOUT: Duration = Duration::from_secs(3);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Admin {
    pub registry: Registry,
    pub inspector: Inspector,
    pub draining: CancellationToken,
}

impl Admin {
    pub fn into_handler(self) -> Handler {
        let admin = Arc::new(self);
        Handler::new(move |request| {
            let (admin, (head, _)) = (Arc::clone(&admin), request.into_parts());
            async move { admin.answer(&head.method, &head.uri).await }.boxed()
        })
    }

    async fn answer(&self, method: &Method, uri: &Uri) -> Response {
        match (method, uri.path()) {
            (&Method::GET | &Method::HEAD, "/healthz") => text(StatusCode::OK, "ok"),
            (&Method::GET | &Method::HEAD, "/readyz") => match self.readiness(uri).await {
                Ok(()) => text(StatusCode::OK, "ok"),
                Err(why) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
            },
            (&Method::GET | &Method::HEAD, "/metrics") => {
                let mut metrics = String::new();
                encode(&mut metrics, &self.registry).expect("a string takes any text");
                response(StatusCode::OK, OPEN_METRICS, metrics)
            }
            _ => text(StatusCode::NOT_FOUND, "try GET /healthz, /readyz, /readyz?etcd or /metrics"),
        }
    }

    /// Ignores etcd unless asked: an etcd outage must not take every pod out of its Service.
    async fn readiness(&self, uri: &Uri) -> Result<(), String> {
        if self.draining.is_cancelled() {
            return Err("shutting down".to_owned());
        }
        let mut options = uri.query().unwrap_or_default().split('&');
        if !options.any(|option| option.split('=').next() == Some("etcd")) {
            return Ok(());
        }
        match timeout(ETCD_TIMEOUT, self.inspector.probe()).await {
            Ok(probe) => probe.map_err(|error| format!("etcd is unavailable: {error}")),
            Err(_) => Err(format!("etcd is unavailable: no answer in {ETCD_TIMEOUT:?}")),
        }
    }
}

fn text(code: StatusCode, line: &str) -> Response {
    response(code, TEXT, format!("{line}\n"))
}

fn response(code: StatusCode, content_type: &str, body: String) -> Response {
    let head = http::Response::builder().status(code).header(CONTENT_TYPE, content_type);
    head.body(Body::new(body)).expect("the headers are constants")
}
