//! A `Lock` or `Hold` repeated with its `request_id` takes over the live ticket.

use crate::kit::*;

/// Its key outlasts a restart of the sidecar on a loaded machine.
fn request() -> LockRequest {
    retriable(lasting("x", secs(30)))
}

#[tokio::test]
async fn a_retry_takes_over_the_place_of_a_waiting_call() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), request) = (pod(&etcd).await, request());
    let holder = app.hold(named("x")).await;
    let first = app.queue(request.clone()).await;
    let behind = app.queue(named("x")).await;

    let retry = app.queue(request).await;

    assert_eq!(first.end().await.verdict, "LOCK_LOST: detached");
    assert_eq!(etcd.queue("x").await.len(), 3);
    assert_order(app.finish(&holder).await, retry.granted().await.heard);
    behind.assert_waiting().await;
}

#[tokio::test]
async fn a_retry_takes_over_a_hold_until_that_hold_has_ended() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), request) = (pod(&etcd).await, request());
    let first = app.lock(request.clone()).await;

    let retry = app.lock(once(request.clone())).await;

    assert_eq!((&retry.handle, retry.token), (&first.handle, first.token));
    app.unlock(&retry).await;
    let anew = app.lock(request).await;
    assert!(first.token < anew.token);
    assert!(!app.try_unlock(&first).await.unwrap());
    app.unlock(&anew).await;
}

#[tokio::test]
async fn the_same_id_with_other_parameters_or_on_another_sidecar_is_another_call() {
    let etcd = Etcd::start().await;
    let ((_one, app), (_two, other), request) = (pod(&etcd).await, pod(&etcd).await, request());
    let hold = app.hold(request.clone()).await;

    let longer = LockRequest { ttl: span(secs(31)), ..request.clone() };
    assert_eq!(verdict(app.try_lock(once(longer)).await.unwrap_err()), "LOCK_BUSY");
    assert_eq!(verdict(other.try_lock(once(request)).await.unwrap_err()), "LOCK_BUSY");

    hold.assert_unbroken();
}

#[tokio::test]
async fn a_retry_takes_over_a_hold_after_a_restart() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let request = request();
    let first = app.lock(request.clone()).await;
    let waiter = rival.queue(named("x")).await;

    let app = restart(&mut sidecar).await;
    let retry = app.lock(once(request)).await;

    assert_eq!(retry.token, first.token);
    assert_within(PROMPTLY, app.unlock(&retry).await, waiter.granted().await.heard);
}

#[tokio::test]
async fn a_retry_keeps_its_place_in_the_queue_after_a_restart() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let (request, holder) = (request(), rival.hold(named("x")).await);
    let _first = app.queue(request.clone()).await;
    let behind = rival.queue(named("x")).await;

    let app = restart(&mut sidecar).await;
    let retry = app.queue(request).await;

    assert_within(PROMPTLY, rival.finish(&holder).await, retry.granted().await.heard);
    assert_within(PROMPTLY, app.finish(&retry).await, behind.granted().await.heard);
}

/// The call hands off, and a crash loses its delete. Returns the restarted pod, and the successor.
async fn crash_after_a_hand_off(etcd: &Etcd, call: LockRequest) -> (Sidecar, App, Proxy, Grant) {
    let (mut sidecar, app, network) = pod_behind_proxy(etcd).await;
    let first = app.lock(call).await;
    let successor = app.queue(lasting("x", secs(30))).await;
    network.blackhole();
    let handed_off = tokio::select! {
        outcome = app.try_unlock(&first) => panic!("Unlock returned {outcome:?} without etcd"),
        grant = successor.granted() => grant,
    };
    sidecar.kill();
    network.heal();
    let app = restart(&mut sidecar).await;
    (sidecar, app, network, handed_off)
}

#[tokio::test]
async fn a_retry_after_a_crash_does_not_revive_a_key_that_was_handed_off() {
    let (etcd, request) = (Etcd::start().await, request());
    let (_sidecar, app, _network, handed_off) =
        crash_after_a_hand_off(&etcd, request.clone()).await;

    let retry = app.queue(request).await;

    assert_eq!(retry.queued().await.ahead, 2);
    assert_eq!(app.keep_alive(&handed_off).await.unwrap().token, handed_off.token);
    retry.assert_waiting().await;
}

#[tokio::test]
async fn a_key_that_was_handed_off_before_a_crash_goes_with_its_successor() {
    for renews in [false, true] {
        let (etcd, request) = (Etcd::start().await, request());
        let (_sidecar, app, _network, successor) =
            crash_after_a_hand_off(&etcd, request.clone()).await;
        if renews {
            app.keep_alive(&successor).await.unwrap();
        }
        let unlocked = app.unlock(&successor).await;

        let retry = app.lock(request).await;

        assert!(successor.token < retry.token, "{successor:?}, and then {retry:?}");
        assert_within(PROMPTLY, unlocked, retry.heard);
    }
}
