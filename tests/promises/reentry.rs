//! A call with the `reentry_key` of a live hold re-enters it.

use crate::kit::*;

#[tokio::test]
async fn a_reentered_lock_has_one_token_and_is_freed_with_its_last_handle() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), request) = (pod(&etcd).await, reentrant(lasting("x", secs(60))));
    let outer = app.lock(request.clone()).await;
    let waiter = app.queue(named("x")).await;

    let inner = app.lock(once(request)).await;

    assert_eq!(inner.token, outer.token);
    assert_ne!(inner.handle, outer.handle);
    app.unlock(&outer).await;
    assert!(!app.try_unlock(&outer).await.unwrap());
    waiter.assert_waiting().await;
    app.keep_alive(&inner).await.unwrap();
    assert_within(PROMPTLY, app.unlock(&inner).await, waiter.granted().await.heard);
}

#[tokio::test]
async fn another_key_or_sidecar_does_not_reenter() {
    let etcd = Etcd::start().await;
    let ((_one, app), (_two, other)) = (pod(&etcd).await, pod(&etcd).await);
    let request = reentrant(lasting("x", secs(60)));
    app.lock(request.clone()).await;
    let other_key = LockRequest { reentry_key: "worker-2".into(), ..request.clone() };

    for (app, request) in [(&app, other_key), (&other, request)] {
        assert_eq!(verdict(app.try_lock(once(request)).await.unwrap_err()), "LOCK_BUSY");
    }
}

#[tokio::test]
async fn a_call_that_could_only_wait_for_its_own_hold_reenters_or_is_refused() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    for (held, again) in [
        (named("ttl"), lasting("ttl", secs(20))),
        (named("downgrade"), shared("downgrade")),
        (shared("upgrade"), named("upgrade")),
        (permit("limit", 1), permit("limit", 2)),
        (both("two", "names"), named("names")),
        (named("one"), both("more", "one")),
    ] {
        let hold = app.hold(reentrant(held)).await;

        match app.try_lock(LockRequest { wait: span(PROMPTLY), ..reentrant(again.clone()) }).await {
            Ok(grant) => assert_eq!(grant.token, hold.granted().await.token, "{again:?}"),
            Err(status) => {
                assert_eq!(status.code(), tonic::Code::InvalidArgument, "{again:?}: {status}");
                assert_eq!(verdict(status), "REENTRY_KEY");
            }
        }

        hold.assert_unbroken();
    }
}

#[tokio::test]
async fn after_a_restart_a_handle_that_has_not_come_back_keeps_its_validity() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let request = reentrant(lasting("x", secs(5)));
    let (outer, inner) = (app.lock(request.clone()).await, app.lock(request).await);
    let waiter = rival.queue(named("x")).await;

    restart(&mut sidecar).await.unlock(&inner).await;

    assert_order(outer.expires, waiter.granted().await.heard);
}

#[tokio::test]
async fn after_a_restart_every_handle_goes_on_and_the_hold_can_be_reentered() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), request) = (pod(&etcd).await, reentrant(lasting("x", secs(5))));
    let (outer, inner) = (app.lock(request.clone()).await, app.lock(request.clone()).await);

    let app = restart(&mut sidecar).await;
    // It comes before any handle, and must not wait for its own hold for ever.
    let newcomer = app.queue(request).await;
    let holds = [app.resume(&outer), app.resume(&inner), newcomer];

    for hold in &holds {
        assert_eq!(hold.granted().await.token, outer.token);
    }
    for hold in &holds {
        assert!(app.finds_busy("x").await);
        app.finish(hold).await;
    }
    etcd.queue_reaches("x", 0).await;
}
