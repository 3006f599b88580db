//! The words in which the promises are written.

mod app;
mod counter;
mod hold;
mod inside;
mod request;
mod time;

pub use std::time::{Duration, SystemTime};

pub use app::{App, Grant, verdict};
pub use counter::count_under_lock;
pub use hold::Hold;
pub use inside::Inside;
pub use request::*;
pub use sidelock::internals::proto::LockRequest;
pub use time::*;

pub use crate::support::{Etcd, Proxy, Sidecar, eventually, http_get, in_time};

/// An app with a sidecar of its own.
pub async fn pod(etcd: &Etcd) -> (Sidecar, App) {
    pod_on(etcd.endpoints(), &[]).await
}

pub async fn pod_on(endpoints: String, flags: &[&str]) -> (Sidecar, App) {
    let sidecar = Sidecar::builder().endpoints(endpoints).args(flags).start().await;
    let app = app_of(&sidecar).await;
    (sidecar, app)
}

/// A pod whose sidecar reaches etcd through a network that can fail.
pub async fn pod_behind_proxy(etcd: &Etcd) -> (Sidecar, App, Proxy) {
    let network = Proxy::to(etcd.address(0)).await;
    let (sidecar, app) = pod_on(network.address(), &[]).await;
    (sidecar, app, network)
}

pub async fn metric_reaches(sidecar: &Sidecar, name: &str, value: usize) {
    let what = format!("{name} is {value}");
    eventually(&what, async || sidecar.metrics().await.value(name) == value as f64).await;
}

/// Kills the sidecar, starts it again with the same id, and reconnects its app.
pub async fn restart(sidecar: &mut Sidecar) -> App {
    sidecar.restart().await;
    app_of(sidecar).await
}

/// Returns once the sidecar has reached etcd, so that connecting uses up no call's time.
async fn app_of(sidecar: &Sidecar) -> App {
    let is_ready = async || http_get(&sidecar.admin_address(), "/readyz?etcd").await.0 == 200;
    eventually("the sidecar reaches etcd", is_ready).await;
    App::at(sidecar.address())
}
