//! Only a hold's handle unlocks or renews it, and repeating either is harmless.

use sidelock::internals::engine::format::{Digest, Handle};

use crate::kit::*;

#[tokio::test]
async fn repeating_keep_alive_or_unlock_is_harmless() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let grant = app.lock(named("x")).await;
    let waiter = app.queue(named("x")).await;

    for _ in 0..3 {
        let renewed = app.keep_alive(&grant).await.unwrap();
        assert_eq!((&renewed.handle, renewed.token), (&grant.handle, grant.token));
    }
    app.unlock(&grant).await;
    for _ in 0..3 {
        assert!(!app.try_unlock(&grant).await.unwrap());
    }

    assert!(app.finds_busy("x").await);
    app.finish(&waiter).await;
}

#[tokio::test]
async fn an_old_handle_does_not_touch_the_next_user_of_its_slot() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let request = LockRequest { guard: true, ..lasting("x", secs(60)) };
    let (old, new) = (app.cycle(request.clone()).await, app.lock(request).await);
    assert_eq!(old.guard.as_ref().unwrap().keys, new.guard.as_ref().unwrap().keys);
    let assert_powerless = async |app: &App| {
        assert!(!app.try_unlock(&old).await.unwrap());
        assert_eq!(verdict(app.keep_alive(&old).await.unwrap_err()), "LOCK_LOST: ended");
        assert_eq!(app.resume(&old).end().await.verdict, "LOCK_LOST: ended");
    };

    assert_powerless(&app).await;
    let app = restart(&mut sidecar).await;
    assert_powerless(&app).await;

    app.unlock(&new).await;
}

#[tokio::test]
async fn a_handle_with_the_wrong_secret_is_refused() {
    let etcd = Etcd::start().await;
    let (mut sidecar, app) = pod(&etcd).await;
    let grant = app.lock(lasting("x", secs(60))).await;
    let wrong = Handle { secret: Digest([7; 16]), ..grant.handle.parse().unwrap() };
    let wrong = Grant { handle: wrong.to_text(), ..grant.clone() };

    assert_eq!(verdict(app.try_unlock(&wrong).await.unwrap_err()), "HANDLE");
    let app = restart(&mut sidecar).await;
    assert_eq!(verdict(app.try_unlock(&wrong).await.unwrap_err()), "HANDLE");

    app.unlock(&grant).await;
}

#[tokio::test]
async fn another_sidecar_refuses_a_live_handle_and_names_the_right_one() {
    let etcd = Etcd::start().await;
    let (_one, owner) = pod_on(etcd.endpoints(), &["--id=pod-7"]).await;
    let (_two, other) = pod(&etcd).await;
    let grant = owner.lock(named("x")).await;

    let refusals = [other.keep_alive(&grant).await.err(), other.try_unlock(&grant).await.err()];

    for status in refusals.map(Option::unwrap) {
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
        assert!(status.message().contains("pod-7"), "{status:?}");
    }
    assert_eq!(other.resume(&grant).end().await.verdict, "HANDLE");
    owner.unlock(&grant).await;
    assert!(!other.try_unlock(&grant).await.unwrap());
}

#[tokio::test]
async fn taking_a_stream_over_does_not_trigger_release_on_disconnect() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let first =
        app.hold(LockRequest { release_on_disconnect: true, ..lasting("x", secs(600)) }).await;
    let waiter = app.queue(named("x")).await;

    let second = app.resume(&first.granted().await);

    assert_eq!(first.end().await.verdict, "LOCK_LOST: detached");
    second.granted().await;
    drop(first);
    waiter.assert_waiting().await;
    drop(second);
    waiter.granted().await;
}
