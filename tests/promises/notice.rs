//! A holder hears of its loss in time, and a waiter that has lost its place is never granted.

use crate::kit::*;

#[tokio::test]
async fn a_holder_cut_off_from_etcd_is_told_before_its_successor_is_granted() {
    let etcd = Etcd::start().await;
    let ((_one, holder, network), (_two, rival)) =
        (pod_behind_proxy(&etcd).await, pod(&etcd).await);
    let mut pairs = Vec::new();
    // Each `ttl` has its own lease, which is at its own point between two renewals.
    for ttl in [2, 3, 4] {
        let name = format!("lock-{ttl}");
        let hold = holder.hold(lasting(&name, secs(ttl))).await;
        pairs.push((hold, rival.queue(named(&name)).await));
    }

    network.blackhole();

    for (hold, successor) in pairs {
        let (end, grant) = (hold.end().await, successor.granted().await);
        assert_eq!(end.verdict, "LOCK_LOST: unconfirmed");
        assert_order(hold.expires(), grant.heard);
        println!("told {:?} before the successor", assert_order(end.heard, grant.heard));
    }
}

#[tokio::test]
async fn a_holder_on_a_deposed_leader_is_told_before_its_successor_is_granted() {
    let etcd = Etcd::builder().members(3).peer_proxies().start().await;
    let leader = etcd.leader().await;
    let (_one, holder) = pod_on(etcd.endpoint(leader), &[]).await;
    let (_two, rival) = pod_on(etcd.endpoint((leader + 1) % 3), &[]).await;
    let hold = holder.hold(brief("x")).await;
    let successor = rival.queue(lasting("x", secs(20))).await;

    // For a while it goes on acknowledging renewals that the others never hear of.
    etcd.isolate(leader);
    let isolated = now();

    assert_order(hold.end().await.heard, successor.granted().await.heard);
    // The lease is 4 s long, and no renewal after the cut may count.
    assert_order(hold.expires(), isolated + secs(4));
}

#[tokio::test]
async fn a_late_renewal_reply_does_not_revive_a_hold() {
    let etcd = Etcd::start().await;
    let (_sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let hold = app.hold(brief("x")).await;

    network.hold_replies();

    let end = hold.end().await;
    assert_eq!(end.verdict, "LOCK_LOST: unconfirmed");
    assert_within(PROMPTLY, hold.expires() - millis(50), end.heard);
    network.heal();
    let (old, new) = (hold.granted().await, app.lock_patiently(brief("x")).await);
    assert_eq!(verdict(app.keep_alive(&old).await.unwrap_err()), "LOCK_LOST: unconfirmed");
    assert!(old.token < new.token);
}

#[tokio::test]
async fn a_frozen_sidecars_last_validity_ends_before_the_successor_starts() {
    let etcd = Etcd::start().await;
    let ((sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(brief("x")).await;
    let successor = rival.queue(named("x")).await;

    sidecar.freeze();
    let grant = successor.granted().await;
    sidecar.thaw();

    assert!(hold.end().await.verdict.starts_with("LOCK_LOST"));
    assert_order(hold.expires(), grant.heard);
}

#[tokio::test]
async fn a_holder_whose_key_is_deleted_is_told_at_once() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(named("x")).await;
    let successor = rival.queue(named("x")).await;

    let deleted = etcd.delete("x", 0).await;

    let end = hold.end().await;
    assert_eq!(end.verdict, "LOCK_LOST: key_removed");
    println!("told after {:?}", assert_within(PROMPTLY, deleted, end.heard));
    assert!(hold.granted().await.token < successor.granted().await.token);
}

#[tokio::test]
async fn unlock_admits_a_loss_that_is_noticed_while_its_delete_is_under_way() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let grant = app.lock(named("x")).await;
    metric_reaches(&sidecar, "sidelock_watches", 1).await;
    network.hold_replies();
    etcd.delete("x", 0).await;
    network.hold_requests();

    let (was_held, ()) = tokio::join!(app.try_unlock(&grant), async {
        metric_reaches(&sidecar, "sidelock_holds", 0).await;
        network.heal();
        network.hold_requests();
        metric_reaches(&sidecar, "sidelock_watches", 0).await;
        network.heal();
    });

    assert!(!was_held.unwrap());
}

#[tokio::test]
async fn a_waiter_whose_key_is_deleted_is_told_at_once() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let hold = app.hold(named("x")).await;
    let waiter = app.queue(named("x")).await;

    let deleted = etcd.delete("x", 1).await;

    let end = waiter.end().await;
    assert_eq!(end.verdict, "LOCK_LOST: key_removed");
    assert_within(PROMPTLY, deleted, end.heard);
    hold.assert_unbroken();
}

#[tokio::test]
async fn keep_alive_after_a_revoke_says_that_the_lock_is_lost() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let grant = app.lock(named("x")).await;

    let revoked = etcd.revoke("x", 0).await;

    metric_reaches(&sidecar, "sidelock_holds", 0).await;
    assert_within(PROMPTLY, revoked, now());
    assert!(verdict(app.keep_alive(&grant).await.unwrap_err()).starts_with("LOCK_LOST"));
    assert!(!app.try_unlock(&grant).await.unwrap());
    assert!(grant.token < app.lock(named("x")).await.token);
}

#[tokio::test]
async fn a_waiter_whose_lease_is_revoked_is_passed_over_in_every_mode() {
    let etcd = Etcd::start().await;
    let ((_one, healthy), (_two, doomed)) = (pod(&etcd).await, pod(&etcd).await);
    for request in [named("a"), shared("b"), permit("c", 2), both("d", "e")] {
        let holder = healthy.hold(named(&request.name)).await;
        let dead = doomed.queue(request.clone()).await;
        let next = healthy.queue(request.clone()).await;

        etcd.revoke(&request.name, 1).await;
        let released = healthy.finish(&holder).await;

        assert_order(released, next.granted().await.heard);
        assert!(dead.end().await.verdict.starts_with("LOCK_LOST"), "{request:?}");
        assert!(!dead.was_granted(), "{request:?}");
    }
}

#[tokio::test]
async fn a_waiter_whose_lease_ran_out_is_never_granted() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (sidecar, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(named("x")).await;
    let waiter = rival.queue(brief("x")).await;

    // It sleeps through its turn, and wakes to the news that its predecessor has gone.
    sidecar.freeze();
    holder.finish(&hold).await;
    let _usurper = holder.hold(named("x")).await;
    sidecar.thaw();

    assert!(waiter.end().await.verdict.starts_with("LOCK_LOST"));
    assert!(!waiter.was_granted());
}
