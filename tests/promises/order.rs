//! Calls are served in the order in which etcd recorded them, and waiting is cheap.

use crate::{kit::*, support::Metrics};

/// How many requests the sidecar has sent to etcd, apart from keeping its leases alive.
async fn queue_requests(sidecar: &Sidecar) -> f64 {
    let (metrics, name) = (sidecar.metrics().await, "sidelock_etcd_request_seconds_count");
    // One read confirms each renewal.
    metrics.value(name) - 2.0 * metrics.sum(name, &[("operation", "renew")])
}

async fn events_sent(etcd: &Etcd) -> f64 {
    Metrics(http_get(&etcd.address(0), "/metrics").await.1)
        .value("etcd_debugging_mvcc_events_total")
}

#[tokio::test]
async fn waiters_are_served_in_order_across_sidecars() {
    let etcd = Etcd::start().await;
    let pods = [pod(&etcd).await, pod(&etcd).await, pod(&etcd).await];
    let holder = pods[0].1.hold(named("x")).await;
    let mut waiters = Vec::new();
    // A different `ttl` means a different lease, so the keys do not sort in this order.
    for (pod, ttl) in [(1, 10), (0, 10), (0, 20), (2, 10), (2, 10), (1, 60), (0, 10), (1, 10)] {
        let app = &pods[pod].1;
        waiters.push((app, app.queue(lasting("x", secs(ttl))).await));
    }

    let (mut released, mut token) = (pods[0].1.finish(&holder).await, holder.granted().await.token);

    for (app, waiter) in waiters {
        let grant = waiter.granted().await;
        assert_order(released, grant.heard);
        assert!(token < grant.token);
        pause(millis(50)).await;
        (released, token) = (app.unlock(&grant).await, grant.token);
    }
}

#[tokio::test]
async fn a_release_wakes_one_waiter() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let holder = app.hold(named("x")).await;
    let mut waiters = Vec::new();
    for _ in 0..5 {
        let (sidecar, app) = pod(&etcd).await;
        let waiter = app.queue(named("x")).await;
        // One on its predecessor and one on its own key.
        metric_reaches(&sidecar, "sidelock_watches", 2).await;
        waiters.push((sidecar, waiter));
    }
    let (before, revision) = (events_sent(&etcd).await, etcd.revision().await);

    app.finish(&holder).await;

    waiters[0].1.granted().await;
    waiters[1].1.assert_waiting().await;
    // Each writer may hear of its own write as well: the delete, and the stamp of the next grant.
    let events = events_sent(&etcd).await - before;
    let writes = (etcd.revision().await - revision) as f64;
    assert!(writes <= 2.0 && (1.0..=1.0 + writes).contains(&events), "etcd sent {events} events");
}

#[tokio::test]
async fn an_idle_waiter_polls_no_faster_than_the_backing_read() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (sidecar, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let _hold = holder.hold(named("x")).await;
    let waiter = rival.queue(named("x")).await;
    metric_reaches(&sidecar, "sidelock_watches", 2).await;
    waiter.assert_waiting().await;
    let before = queue_requests(&sidecar).await;

    pause(secs(11)).await;

    // Two or three backing reads, give or take a renewal that a scrape finds unconfirmed.
    let requests = queue_requests(&sidecar).await - before;
    assert!((1.0..=4.0).contains(&requests), "{requests} requests in 11 s");
}

#[tokio::test]
async fn a_wait_is_neither_cut_short_nor_extended_while_others_come_and_go() {
    let etcd = Etcd::start().await;
    let ((holders_sidecar, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let _hold = holder.hold(LockRequest { note: "the backup".into(), ..named("x") }).await;
    let mut ahead = Vec::new();
    for _ in 0..12 {
        ahead.push(holder.queue(named("x")).await);
    }

    let (asked, wait) = (now(), secs(3));
    let waiter = rival.queue(LockRequest { wait: span(wait), ..named("x") }).await;
    let churn = async {
        loop {
            pause(millis(600)).await;
            ahead.pop();
            holder.queue(named("x")).await;
        }
    };
    let end = tokio::select! { end = waiter.end() => end, never = churn => never };

    assert_eq!(end.verdict, "LOCK_BUSY");
    assert_within(secs(2), asked + wait, end.heard);
    assert!(end.message.contains(&holders_sidecar.address()), "{end:?}");
    assert!(end.message.contains("the backup"), "{end:?}");
}
