//! SIGTERM, as apps and the kubelet see it.

use rustix::process::Signal;
use tonic::Code;

use crate::{
    calls::*,
    support::{Etcd, Sidecar, http_get},
};

#[tokio::test]
async fn a_draining_sidecar_serves_new_connections_and_exits_with_the_last_unlock() {
    let mut sidecar = Sidecar::builder().args(["--dev", "--drain-timeout=1h"]).start().await;
    let grant = lock(&sidecar, request("a")).await;

    sidecar.terminate();
    sidecar.wait_for_log("draining").await;

    assert_eq!(http_get(&sidecar.admin_address(), "/readyz").await.0, 503);
    assert_eq!(http_get(&sidecar.admin_address(), "/healthz").await.0, 200);
    sidecar.locks().keep_alive(KeepAliveRequest { handle: grant.handle.clone() }).await.unwrap();
    assert!(unlock(&sidecar, &grant).await);
    assert!(sidecar.wait_for_exit().await.success());
}

#[tokio::test]
async fn at_the_end_of_the_drain_every_stream_is_told_and_only_the_holders_key_stays() {
    let etcd = Etcd::start().await;
    let builder = Sidecar::builder().endpoints(etcd.endpoints());
    let mut sidecar = builder.arg("--drain-timeout=200ms").start().await;
    let mut holder = hold(&sidecar, LockRequest { guard: true, ..request("a") }).await;
    let keys = granted(&mut holder).await.guard.unwrap().keys;
    let mut waiter = wait_in_line(&sidecar, request("a")).await;
    let observer = sidecar.elections().observe(ObserveRequest { name: "a".into() }).await;

    sidecar.terminate();

    failure(ending(&mut holder).await, Code::Unavailable, "SHUTTING_DOWN");
    failure(ending(&mut waiter).await, Code::Unavailable, "SHUTTING_DOWN");
    failure(ending(observer.unwrap().get_mut()).await, Code::Unavailable, "SHUTTING_DOWN");
    assert!(sidecar.wait_for_exit().await.success());
    assert_eq!(etcd.keys("sidelock/a/").await, keys);
}

#[tokio::test]
async fn a_second_signal_cuts_the_drain_short() {
    let mut sidecar = Sidecar::builder().args(["--dev", "--drain-timeout=1h"]).start().await;
    let mut holder = hold(&sidecar, request("a")).await;
    granted(&mut holder).await;
    sidecar.terminate();
    sidecar.wait_for_log("draining").await;

    sidecar.signal(Signal::INT);

    assert_eq!(ending(&mut holder).await.unwrap_err().code(), tonic::Code::Unavailable);
    assert!(sidecar.wait_for_exit().await.success());
}

#[tokio::test]
async fn dev_does_not_wait_for_a_hold_that_a_test_has_leaked() {
    let mut sidecar = Sidecar::builder().env("SIDELOCK_DEV", "1").start().await;
    lock(&sidecar, request("a")).await;

    sidecar.terminate();

    assert!(sidecar.wait_for_exit().await.success());
    assert!(sidecar.logs().contains("timeout=0ns"), "{}", sidecar.logs());
}
