//! `max_hold`, `min_hold` and `lock_delay`.

use crate::kit::*;

/// Much longer than the lease of a brief hold, so that the lease cannot pass for it.
const LONG: Duration = secs(8);

fn nightly() -> LockRequest {
    LockRequest { min_hold: span(LONG), ..brief("x") }
}

fn delayed(lock_delay: Duration) -> LockRequest {
    LockRequest { lock_delay: span(lock_delay), ..brief("x") }
}

#[tokio::test]
async fn a_stuck_app_that_keeps_its_stream_open_loses_the_lock_at_max_hold() {
    let etcd = Etcd::start().await;
    let ((_one, stuck), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let (asked, max_hold) = (now(), secs(3));
    let hold = stuck.hold(LockRequest { max_hold: span(max_hold), ..brief("x") }).await;
    let successor = rival.queue(named("x")).await;

    let end = hold.end().await;

    assert_eq!(end.verdict, "LOCK_LOST: max_hold");
    assert_order(asked + max_hold, end.heard);
    assert_order(hold.expires(), hold.granted().await.heard + max_hold + millis(50));
    assert_within(PROMPTLY, hold.expires(), successor.granted().await.heard);
}

#[tokio::test]
async fn a_restart_does_not_start_max_hold_anew() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), max_hold) = (pod(&etcd).await, secs(5));
    let grant = app.lock(LockRequest { max_hold: span(max_hold), ..named("x") }).await;
    pause(secs(1)).await;

    let resumed = restart(&mut sidecar).await.resume(&grant);

    assert_eq!(resumed.end().await.verdict, "LOCK_LOST: max_hold");
    assert_order(resumed.expires(), grant.heard + max_hold + millis(50));
}

#[tokio::test]
async fn min_hold_keeps_the_name_past_unlock_and_no_longer() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let (asked, min_hold) = (now(), secs(3));
    let grant = app.lock(LockRequest { min_hold: span(min_hold), ..named("x") }).await;
    let successor = app.queue(named("x")).await;

    app.unlock(&grant).await;

    assert!(!successor.was_granted(), "Unlock did not return until min_hold was over");
    let granted = successor.granted().await.heard;
    assert_order(asked + min_hold, granted);
    assert_order(granted, grant.heard + min_hold + PROMPTLY);
}

#[tokio::test]
async fn a_job_with_min_hold_runs_once_although_the_winners_sidecar_exits_at_once() {
    let etcd = Etcd::start().await;
    let (mut winners_sidecar, winner) = pod(&etcd).await;
    let replicas = [pod(&etcd).await, pod(&etcd).await];
    let asked = now();
    let grant = winner.lock(once(nightly())).await;
    pause(millis(200)).await;
    winner.unlock(&grant).await;

    winners_sidecar.terminate();
    assert!(winners_sidecar.wait_for_exit().await.success());

    for ((_, replica), delay) in replicas.iter().zip([2, 5]) {
        pause_until(asked + secs(delay)).await;
        assert_eq!(verdict(replica.try_lock(once(nightly())).await.unwrap_err()), "LOCK_BUSY");
    }
    assert_within(secs(8), asked + LONG, replicas[0].1.lock(nightly()).await.heard);
}

#[tokio::test]
async fn a_restart_neither_revives_an_unlocked_hold_nor_shortens_its_min_hold() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), request) = (pod(&etcd).await, retriable(nightly()));
    let asked = now();
    let grant = app.cycle(request.clone()).await;

    let app = restart(&mut sidecar).await;

    assert_eq!(verdict(app.keep_alive(&grant).await.unwrap_err()), "LOCK_LOST: ended");
    assert!(!app.try_unlock(&grant).await.unwrap());
    let retry = app.lock(request).await;
    assert!(grant.token < retry.token);
    assert_order(asked + LONG, retry.heard);
}

#[tokio::test]
async fn min_hold_still_counts_when_a_restarted_sidecar_unlocks() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let asked = now();
    let grant = app.lock(LockRequest { ttl: span(secs(5)), ..nightly() }).await;

    let app = restart(&mut sidecar).await;
    app.unlock(&grant).await;

    assert_order(asked + LONG, app.lock(named("x")).await.heard);
}

#[tokio::test]
async fn lock_delay_follows_an_expiry_and_not_an_unlock() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), delay) = (pod(&etcd).await, secs(2));
    app.cycle(delayed(secs(600))).await;

    let grant = app.lock(once(delayed(delay))).await;

    assert_within(PROMPTLY, grant.expires + delay, app.lock(named("x")).await.heard);
}

#[tokio::test]
async fn lock_delay_follows_release_on_disconnect() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), delay) = (pod(&etcd).await, secs(2));
    let request =
        LockRequest { release_on_disconnect: true, ttl: span(secs(60)), ..delayed(delay) };
    let (hold, successor) = (app.hold(request).await, app.queue(named("x")).await);

    let disconnected = now();
    drop(hold);

    assert_within(PROMPTLY, disconnected + delay, successor.granted().await.heard);
}

#[tokio::test]
async fn lock_delay_outlasts_the_pod_and_a_restart_that_adopts_nothing() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), delay) = (pod(&etcd).await, secs(5));
    let hold = app.hold(delayed(delay)).await;

    let app = restart(&mut sidecar).await;

    let granted = app.lock(named("x")).await.heard;
    assert_within(secs(6), hold.expires() + delay, granted);
}
