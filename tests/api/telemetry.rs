//! Health and metrics.

use tonic::transport::Channel;

use crate::{
    calls::*,
    support::{Etcd, Sidecar, eventually, http_get},
    web,
};

#[tokio::test]
async fn health_ignores_etcd_unless_asked() {
    let mut etcd = Etcd::start().await;
    let admin = Sidecar::start(&etcd).await;
    let status = async |path| http_get(&admin.admin_address(), path).await.0;
    eventually("etcd is reachable", async || status("/readyz?etcd").await == 200).await;

    etcd.kill(0);

    assert_eq!(status("/readyz?etcd").await, 503);
    assert_eq!((status("/healthz").await, status("/readyz").await), (200, 200));
}

#[tokio::test]
async fn the_admin_port_can_take_or_read_no_lock() {
    let sidecar = Sidecar::dev().await;
    let admin = Channel::from_shared(format!("http://{}", sidecar.admin_address())).unwrap();

    let locked =
        lock_service_client::LockServiceClient::new(admin.connect_lazy()).lock(request("a")).await;

    locked.unwrap_err();
    assert_eq!(http_get(&sidecar.admin_address(), "/v1/locks").await.0, 404);
    assert_eq!(queue(&sidecar, "a").await.length, 0);
}

#[tokio::test]
async fn calls_are_counted_by_how_they_ended_and_no_label_names_a_lock() {
    let sidecar = Sidecar::dev().await;
    lock(&sidecar, request("secret-name")).await;
    web::post(&sidecar, "/v1/lock", r#"{"name":"secret-name","wait":"0s"}"#).await;
    web::post(&sidecar, "/v1/lock", r#"{"secret-name":1}"#).await;
    ending(&mut hold(&sidecar, try_once("secret-name")).await).await.unwrap_err();
    drop(wait_in_line(&sidecar, request("secret-name")).await);
    until_queue_has(&sidecar, "secret-name", 1).await;

    let metrics = sidecar.metrics().await;

    for (method, reason) in [
        ("Lock", "OK"),
        ("Lock", "LOCK_BUSY"),
        ("Lock", "UNKNOWN_FIELD"),
        ("Hold", "LOCK_BUSY"),
        ("Hold", "CANCELLED"),
    ] {
        let count =
            metrics.sum("sidelock_requests_total", &[("method", method), ("reason", reason)]);
        assert_eq!(count, 1.0, "{method} {reason}\n{}", metrics.0);
    }
    assert_eq!(metrics.value("sidelock_holds"), 1.0);
    assert!(!metrics.0.to_lowercase().contains("secret"));
}
