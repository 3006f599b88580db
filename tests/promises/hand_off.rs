//! After `Unlock`, the next call of the same sidecar and lease starts before the delete lands.
//! In every other case it waits for etcd.

use crate::kit::*;

async fn hand_offs(sidecar: &Sidecar) -> f64 {
    sidecar.metrics().await.value("sidelock_handoffs_total")
}

#[tokio::test]
async fn the_next_local_call_is_granted_before_unlock_returns() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let (holder, next) = (app.hold(named("x")).await, app.queue(named("x")).await);
    let last = app.queue(named("x")).await;
    network.hold_requests();

    let unlock = async { (app.finish(&holder).await, now()) };
    let ((sent, returned), healed) = tokio::join!(unlock, async {
        next.granted().await;
        last.assert_waiting().await;
        network.heal();
        now()
    });

    assert_order(sent, next.granted().await.heard);
    assert_order(healed, returned);
    assert_eq!(hand_offs(&sidecar).await, 1.0);
    assert_eq!(etcd.queue("x").await.len(), 2);
}

#[tokio::test]
async fn a_call_whose_enqueue_is_still_in_flight_is_handed_the_lock_too() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let holder = app.lock(named("x")).await;
    network.hold_replies();

    let next = async {
        app.lock(named("x")).await;
        assert_eq!(etcd.queue("x").await.len(), 2);
        network.heal();
    };
    let unlock = async {
        eventually("the enqueue lands", async || etcd.queue("x").await.len() == 2).await;
        network.hold_requests();
        app.unlock(&holder).await
    };
    let let_only_the_reply_through = async {
        metric_reaches(&sidecar, "sidelock_hold_seconds_count", 1).await;
        network.heal();
        network.hold_requests();
    };
    tokio::join!(next, unlock, let_only_the_reply_through);

    assert_eq!(hand_offs(&sidecar).await, 1.0);
}

#[tokio::test]
async fn a_key_that_still_matters_after_unlock_is_not_handed_off() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    for request in [
        LockRequest { guard: true, ..named("guard") },
        LockRequest { reentry_key: "worker-1".into(), ..named("reentry") },
        LockRequest { lock_delay: span(secs(1)), ..named("delay") },
        both("several", "names"),
        lasting("another lease", secs(20)),
    ] {
        let holder = app.hold(request.clone()).await;
        let next = app.queue(named(&request.name)).await;
        network.hold_requests();

        tokio::join!(app.finish(&holder), async {
            next.assert_waiting().await;
            network.heal();
        });

        next.granted().await;
        assert_eq!(hand_offs(&sidecar).await, 0.0, "{request:?}");
    }
}

#[tokio::test]
async fn readers_that_start_together_wait_for_the_delete() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let (holder, first) = (app.hold(named("x")).await, app.queue(shared("x")).await);
    let on_another_lease = app.queue(LockRequest { ttl: span(secs(20)), ..shared("x") }).await;
    network.hold_requests();

    tokio::join!(app.finish(&holder), async {
        on_another_lease.assert_waiting().await;
        network.heal();
    });

    tokio::join!(first.granted(), on_another_lease.granted());
    assert_eq!(hand_offs(&sidecar).await, 0.0);
}

#[tokio::test]
async fn an_expiry_or_a_broken_stream_is_not_a_hand_off() {
    let etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let expiring = app.lock(brief("x")).await;
    let breaking = app.queue(LockRequest { release_on_disconnect: true, ..brief("x") }).await;
    let last = app.queue(brief("x")).await;

    assert_order(expiring.expires, breaking.granted().await.heard);
    drop(breaking);
    last.granted().await;

    assert_eq!(hand_offs(&sidecar).await, 0.0);
}

#[tokio::test]
async fn a_hand_off_passes_no_call_of_another_sidecar() {
    let etcd = Etcd::start().await;
    let ((sidecar, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let holder = app.hold(named("x")).await;
    let between = rival.queue(named("x")).await;
    let local = app.queue(named("x")).await;

    app.finish(&holder).await;

    between.granted().await;
    local.assert_waiting().await;
    assert_eq!(hand_offs(&sidecar).await, 0.0);
}

#[tokio::test]
async fn a_reader_does_not_hand_off_to_a_writer_while_another_reads() {
    let etcd = Etcd::start().await;
    let ((_one, app), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let (local, remote) = (app.hold(shared("x")).await, rival.hold(shared("x")).await);
    let writer = app.queue(named("x")).await;

    app.finish(&local).await;

    writer.assert_waiting().await;
    assert_order(rival.finish(&remote).await, writer.granted().await.heard);
}

#[tokio::test]
async fn nothing_is_handed_off_once_the_lease_is_in_doubt() {
    let etcd = Etcd::start().await;
    let (sidecar, app, network) = pod_behind_proxy(&etcd).await;
    let (holder, next) = (app.hold(brief("x")).await, app.queue(brief("x")).await);
    network.blackhole();
    holder.end().await;

    let grant = holder.granted().await;
    tokio::select! {
        outcome = app.try_unlock(&grant) => panic!("Unlock returned {outcome:?} without etcd"),
        () = next.assert_waiting() => {}
    }

    assert_eq!(hand_offs(&sidecar).await, 0.0);
}
