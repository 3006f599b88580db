//! On SIGTERM a sidecar serves on while it is needed, and never frees a lock under its app.

use crate::kit::*;

#[tokio::test]
async fn an_app_can_work_on_renew_and_unlock_after_sigterm() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let (hold, unary) = (app.hold(brief("x")).await, app.lock(lasting("y", secs(20))).await);
    let successor = rival.queue(named("x")).await;

    sidecar.terminate();

    hold.renewed_after(now() + secs(5)).await;
    hold.assert_unbroken();
    app.keep_alive(&unary).await.unwrap();
    app.unlock(&unary).await;
    let released = app.finish(&hold).await;
    assert_order(released, successor.granted().await.heard);
    assert!(sidecar.wait_for_exit().await.success());
    // Far short of the drain timeout.
    assert_within(secs(10), released, now());
}

#[tokio::test]
async fn a_waiter_is_still_granted_during_the_drain() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = rival.hold(named("x")).await;
    let waiter = app.queue(named("x")).await;

    sidecar.terminate();
    waiter.assert_waiting().await;
    rival.finish(&hold).await;

    app.finish(&waiter).await;
    assert!(sidecar.wait_for_exit().await.success());
    etcd.assert_no_tickets().await;
}

#[tokio::test]
async fn at_the_drain_timeout_waiters_leave_and_holds_are_left_to_run_out() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod_on(etcd.endpoints(), &["--drain-timeout=500ms"]).await;
    let (_two, rival) = pod(&etcd).await;
    // They share a lease, so revoking it would free the hold too.
    let hold = app.hold(LockRequest { release_on_disconnect: true, ..lasting("x", secs(5)) }).await;
    let waiter = app.queue(lasting("x", secs(5))).await;
    let successor = rival.queue(named("x")).await;

    sidecar.terminate();

    assert_eq!(waiter.end().await.verdict, "SHUTTING_DOWN");
    assert_eq!(hold.end().await.verdict, "SHUTTING_DOWN");
    assert!(sidecar.wait_for_exit().await.success());
    assert_eq!(etcd.queue("x").await.len(), 2);
    assert_order(hold.expires(), successor.granted().await.heard);
}

#[tokio::test]
async fn an_idle_sidecar_exits_at_once_and_leaves_no_lease() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    app.cycle(lasting("x", secs(600))).await;

    let terminated = now();
    sidecar.terminate();

    assert!(sidecar.wait_for_exit().await.success());
    assert_within(secs(10), terminated, now());
    assert_eq!(etcd.client().await.leases().await.unwrap().leases().len(), 0);
}
