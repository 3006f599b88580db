//! No call leaves a key that stays, and the dead block others for a stated time.

use std::collections::BTreeSet;

use etcd_client::PutOptions;
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::kit::*;

/// Its lease outlasts the test's patience, so a key that goes was deleted.
fn enduring(name: &str) -> LockRequest {
    LockRequest { release_on_disconnect: true, ..lasting(name, secs(600)) }
}

/// An app whose connection to its sidecar can break or fall silent.
async fn mortal_app(sidecar: &Sidecar) -> (App, Proxy) {
    let connection = Proxy::to(sidecar.address()).await;
    (App::at(connection.address()), connection)
}

async fn assert_nothing_remains(etcd: &Etcd, sidecar: &Sidecar) {
    for gauge in ["sidelock_waiters", "sidelock_holds", "sidelock_watches"] {
        metric_reaches(sidecar, gauge, 0).await;
    }
    eventually("no key is left", async || etcd.tickets().await.is_empty()).await;
}

#[tokio::test]
async fn calls_cancelled_at_random_moments_around_the_grant_leave_nothing() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    app.cycle(brief("x")).await;
    let asked = now();
    app.cycle(brief("x")).await;
    let (round_trip, seed) = (assert_order(asked, now()), fastrand::u64(..));
    println!("seed {seed}");

    join_all((0..8).map(async |caller| {
        let mut random = fastrand::Rng::with_seed(seed ^ caller);
        for round in 0..25 {
            let patience = round_trip.mul_f64(2.0 * random.f64());
            let _stream = app.open(enduring(&format!("streams-{}", caller / 2)));
            // A grant that crosses its cancellation lasts for its `ttl`.
            let unary = app.try_lock(brief(&format!("unary-{caller}-{round}")));
            if let Ok(grant) = timeout(patience, unary).await {
                app.try_unlock(&grant.unwrap()).await.unwrap();
            }
        }
    }))
    .await;

    assert_nothing_remains(&etcd, &sidecar).await;
}

#[tokio::test]
async fn an_enqueue_whose_reply_is_lost_leaks_no_permit() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let request = LockRequest { ttl: span(secs(30)), ..permit("x", 2) };
    // Keeps the lease alive, so that it cannot take the orphan with it.
    let _bystander = app.hold(LockRequest { name: "other".into(), ..request.clone() }).await;

    network.drop_replies();
    let hold = app.open(request.clone());
    etcd.queue_reaches("x", 1).await;
    network.heal();

    let (first, second) = (hold.granted().await, app.lock(request).await);
    assert_eq!(etcd.queue("x").await.len(), 2);
    app.unlock(&first).await;
    app.unlock(&second).await;
    assert_eq!(etcd.queue("x").await.len(), 0);
    metric_reaches(&sidecar, "sidelock_holds", 1).await;
}

#[tokio::test]
async fn a_call_returns_on_time_when_etcd_stops() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let _bystander = app.hold(lasting("other", secs(30))).await;

    etcd.freeze(0);
    let (asked, wait) = (now(), secs(2));
    let outcome = app.try_lock(LockRequest { wait: span(wait), ..lasting("x", secs(30)) }).await;

    assert_eq!(verdict(outcome.unwrap_err()), "STORE_UNAVAILABLE");
    assert_within(secs(2), asked + wait, now());
    etcd.thaw(0);
    app.unlock(&app.lock_patiently(lasting("x", secs(30))).await).await;
    etcd.queue_reaches("x", 0).await;
}

#[tokio::test]
async fn a_key_that_lands_after_its_call_has_gone_is_removed() {
    let etcd = Etcd::start().await;
    let (_sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let request = |name| lasting(name, secs(30));
    let _bystander = app.hold(request("other")).await;
    let lease = etcd.queue("other").await[0].lease();
    network.drop_requests();
    let failure = app.try_lock(once(request("x"))).await.unwrap_err();
    assert_eq!(verdict(failure), "STORE_UNAVAILABLE");
    network.heal();
    app.unlock(&app.lock_patiently(request("x")).await).await;

    // The sidecar has seen that its put was not applied. This plays that put, arriving late.
    let (key, options) = (format!("sidelock/x/{lease:x}-0"), PutOptions::new().with_lease(lease));
    etcd.client().await.put(key, "", Some(options)).await.unwrap();

    etcd.queue_reaches("x", 0).await;
    assert_eq!(etcd.queue("other").await[0].lease(), lease);
}

#[tokio::test]
async fn a_call_that_gives_up_leaves_no_key() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let _hold = app.hold(named("x")).await;

    drop(app.queue(named("x")).await);
    for wait in [Duration::ZERO, millis(300)] {
        let outcome = app.try_lock(LockRequest { wait: span(wait), ..named("x") }).await;
        assert_eq!(verdict(outcome.unwrap_err()), "LOCK_BUSY");
    }

    etcd.queue_reaches("x", 1).await;
}

#[tokio::test]
async fn a_killed_apps_lock_passes_on_at_once_with_release_on_disconnect() {
    let etcd = Etcd::start().await;
    let ((sidecar, _), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let (app, connection) = mortal_app(&sidecar).await;
    let _hold = app.hold(enduring("x")).await;
    let successor = rival.queue(named("x")).await;

    let killed = now();
    connection.cut();

    let gap = assert_within(PROMPTLY, killed, successor.granted().await.heard);
    println!("the successor started after {gap:?}");
}

#[tokio::test]
async fn a_killed_apps_lock_otherwise_passes_on_only_after_its_validity() {
    let etcd = Etcd::start().await;
    let (sidecar, rival) = pod(&etcd).await;
    let (app, connection) = mortal_app(&sidecar).await;
    let hold = app.hold(brief("x")).await;
    let successor = rival.queue(brief("x")).await;

    connection.cut();

    let granted = successor.granted().await.heard;
    assert_within(PROMPTLY, hold.expires(), granted);
}

#[tokio::test]
async fn the_sidecar_does_not_hold_a_lock_for_a_frozen_app() {
    let etcd = Etcd::start().await;
    let (sidecar, _) = pod_on(etcd.endpoints(), &["--app-timeout=2s"]).await;
    let ((app, connection), (_two, rival)) = (mortal_app(&sidecar).await, pod(&etcd).await);
    let hold = app.hold(brief("x")).await;
    let successor = rival.queue(named("x")).await;

    // As from a stopped process: the socket stays open, and no ping is answered.
    connection.hold_requests();

    let granted = successor.granted().await.heard;
    assert_within(PROMPTLY, hold.expires(), granted);
}

#[tokio::test]
async fn a_dead_pods_hold_goes_within_the_stated_time() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(brief("x")).await;
    let successor = rival.queue(named("x")).await;

    sidecar.kill();
    let killed = now();

    let granted = successor.granted().await.heard;
    assert_order(hold.expires(), granted);
    let (stated, to_tell_the_successor) = (BRIEF + secs(3), secs(2));
    println!("gone after {:?}", assert_within(stated + to_tell_the_successor, killed, granted));
}

#[tokio::test]
async fn a_long_ttl_waits_on_a_short_lease_and_moves_before_its_grant() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let lease_length = async |index: usize| {
        let lease = etcd.queue("x").await[index].lease();
        etcd.client().await.lease_time_to_live(lease, None).await.unwrap().granted_ttl()
    };
    let holder = app.hold(named("x")).await;
    let waiter = app.queue(lasting("x", secs(3600))).await;
    let place = etcd.queue("x").await[1].create_revision();
    assert!(lease_length(1).await <= 13);

    app.finish(&holder).await;

    let grant = waiter.granted().await;
    assert!(lease_length(0).await > 3600);
    assert!(grant.valid_for > secs(3590), "{grant:?}");
    assert_eq!(etcd.queue("x").await[0].create_revision(), place);
}

#[tokio::test]
async fn a_hot_lock_reuses_its_keys() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let caller = async || {
        let mut keys = Vec::new();
        for _ in 0..20 {
            let grant = app.cycle(LockRequest { guard: true, ..named("x") }).await;
            keys.extend(grant.guard.unwrap().keys);
        }
        keys
    };

    let keys = join_all([caller(), caller(), caller()]).await;

    let distinct: BTreeSet<&String> = keys.iter().flatten().collect();
    assert!(distinct.len() <= 3, "{distinct:?}");
}
