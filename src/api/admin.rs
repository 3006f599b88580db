//! What `--admin-listen` serves. It has no way to the engine, so it can take or free no lock.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, Uri, header::CONTENT_TYPE};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Handler;
use crate::inspect::Inspector;

const ETCD_TIMEOUT: Duration = Duration::from_secs(3);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PATHS: &str = "try GET /healthz, /readyz, /readyz?etcd or /metrics\n";

pub struct Admin {
    pub registry: Registry,
    pub inspector: Inspector,
    pub draining: CancellationToken,
}

impl Admin {
    pub fn into_handler(self) -> Handler {
        let not_found = async || (StatusCode::NOT_FOUND, PATHS);
        let router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics))
            .fallback(not_found)
            .method_not_allowed_fallback(not_found);
        Handler::plain(router.with_state(Arc::new(self)))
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

async fn ready(State(admin): State<Arc<Admin>>, uri: Uri) -> impl IntoResponse {
    match admin.readiness(&uri).await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let mut metrics = String::new();
    encode(&mut metrics, &admin.registry).expect("a string takes any text");
    ([(CONTENT_TYPE, OPEN_METRICS)], metrics)
}
