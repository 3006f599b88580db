//! A hold survives a restart of its sidecar that is shorter than its validity.

use crate::kit::*;

/// Leaves a loaded machine time to start a process.
const TTL: Duration = secs(4);
/// By then the earlier process's lease is gone.
const OLD_LEASE: Duration = secs(7);

#[tokio::test]
async fn keep_alive_adopts_a_hold_after_a_restart() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = holder.lock(lasting("x", TTL)).await;
    let waiter = rival.queue(named("x")).await;

    let holder = restart(&mut sidecar).await;

    let restarted = now();
    while now() < restarted + OLD_LEASE {
        assert_eq!(holder.keep_alive(&grant).await.unwrap().token, grant.token);
        pause(TTL / 5).await;
    }
    metric_reaches(&sidecar, "sidelock_adoptions_total", 1).await;
    assert_within(PROMPTLY, holder.unlock(&grant).await, waiter.granted().await.heard);
}

#[tokio::test]
async fn a_new_stream_adopts_every_name_of_a_hold_after_a_restart() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let old = holder.hold(LockRequest { ttl: span(TTL), ..both("x", "y") }).await;
    let (grant, waiter) = (old.granted().await, rival.queue(named("y")).await);

    let holder = restart(&mut sidecar).await;
    let resumed = holder.resume(&grant);

    assert_eq!(resumed.renewed_after(now() + OLD_LEASE).await.token, grant.token);
    resumed.assert_unbroken();
    assert_within(PROMPTLY, holder.unlock(&grant).await, waiter.granted().await.heard);
    assert_eq!(resumed.end().await.verdict, "OK");
}

#[tokio::test]
async fn unlock_frees_a_hold_of_the_earlier_process_at_once() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let grant = app.lock(lasting("x", secs(600))).await;

    let app = restart(&mut sidecar).await;
    assert!(app.finds_busy("x").await);
    app.unlock(&grant).await;

    assert!(!app.finds_busy("x").await);
}

#[tokio::test]
async fn a_hold_that_ran_out_during_the_restart_is_not_revived() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let grant = holder.lock(lasting("x", millis(500))).await;
    sidecar.kill();
    let successor = rival.hold(named("x")).await;

    let holder = restart(&mut sidecar).await;

    assert_eq!(verdict(holder.keep_alive(&grant).await.unwrap_err()), "LOCK_LOST: ended");
    assert!(!holder.try_unlock(&grant).await.unwrap());
    rival.finish(&successor).await;
}
