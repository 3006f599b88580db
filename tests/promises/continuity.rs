//! Holds and queue places survive any outage of etcd that is shorter than their validity.

use crate::kit::*;

/// A holder and two waiters on two sidecars, all with the same `ttl`.
struct Line {
    pods: [(Sidecar, App); 2],
    calls: [Hold; 3],
}

impl Line {
    async fn form(etcd: &Etcd, request: LockRequest) -> Self {
        let pods = [pod(etcd).await, pod(etcd).await];
        let holder = pods[0].1.hold(request.clone()).await;
        let first = pods[1].1.queue(request.clone()).await;
        let second = pods[0].1.queue(request).await;
        Self { pods, calls: [holder, first, second] }
    }

    /// Returns once both sidecars grant new locks.
    async fn serves_new_locks(&self) {
        for (_, app) in &self.pods {
            let name = uuid::Uuid::new_v4().to_string();
            app.lock_patiently(named(&name)).await;
        }
    }

    /// Asserts that the hold goes on past `moment`, and that the waiters then get their turns.
    async fn assert_intact_after(&self, moment: SystemTime) {
        self.calls[0].renewed_after(moment).await;
        self.calls[0].assert_unbroken();
        for (turn, [current, next]) in self.calls.array_windows().enumerate() {
            next.assert_waiting().await;
            assert_order(self.pods[turn].1.finish(current).await, next.granted().await.heard);
        }
    }
}

/// Longer than the lease of the default `ttl`, so a hold that lasts this long has been renewed.
const DEFAULT_LEASE: Duration = secs(12);

#[tokio::test]
async fn killing_the_leader_loses_no_hold_and_no_place() {
    let mut etcd = Etcd::cluster().await;
    let line = Line::form(&etcd, named("x")).await;

    etcd.kill(etcd.leader().await);
    let killed = now();

    line.serves_new_locks().await;
    println!("new locks paused for {:?}", assert_order(killed, now()));
    line.assert_intact_after(killed + DEFAULT_LEASE).await;
}

#[tokio::test]
async fn killing_each_member_in_turn_loses_no_hold_and_no_place() {
    let mut etcd = Etcd::cluster().await;
    let (line, formed) = (Line::form(&etcd, named("x")).await, now());

    for member in 0..etcd.size() {
        let role = if etcd.leader().await == member { "the leader" } else { "a follower" };
        etcd.kill(member);
        let killed = now();
        line.serves_new_locks().await;
        println!("without {role}, new locks paused for {:?}", assert_order(killed, now()));
        etcd.restart(member);
        etcd.wait_until_ready().await;
    }

    line.assert_intact_after(now().max(formed + DEFAULT_LEASE)).await;
}

#[tokio::test]
async fn a_frozen_leader_loses_no_hold_and_no_place() {
    let etcd = Etcd::cluster().await;
    let line = Line::form(&etcd, named("x")).await;

    etcd.freeze(etcd.leader().await);
    let frozen = now();

    line.serves_new_locks().await;
    println!("new locks paused for {:?}", assert_order(frozen, now()));
    line.assert_intact_after(frozen + DEFAULT_LEASE).await;
}

#[tokio::test]
async fn old_and_new_holds_are_renewed_after_all_of_etcd_restarts() {
    let mut etcd = Etcd::start().await;
    // A loaded machine can take most of the default `ttl` to start etcd.
    let (ttl, lease) = (secs(20), secs(24));
    let line = Line::form(&etcd, lasting("x", ttl)).await;

    etcd.restart_all().await;
    let restarted = now();

    line.serves_new_locks().await;
    let new = line.pods[1].1.hold(lasting("new", secs(5))).await;
    line.assert_intact_after(now() + secs(8)).await;
    assert_order(restarted + lease, line.calls[0].expires());
    new.assert_unbroken();
}

#[tokio::test]
async fn a_sidecar_starts_while_etcd_is_down_and_recovers_unaided() {
    let mut etcd = Etcd::start().await;
    etcd.kill(0);
    let sidecar = Sidecar::start(&etcd).await;
    let app = App::at(sidecar.address());

    let status = app.try_lock(once(named("x"))).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert_eq!(verdict(status), "STORE_UNAVAILABLE");

    etcd.restart(0);
    app.unlock(&app.lock_patiently(once(named("x"))).await).await;
}

#[tokio::test]
async fn a_full_quota_refuses_new_locks_while_holds_and_releases_go_on() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let line = Line::form(&etcd, lasting("x", secs(3))).await;
    let (app, mut client) = (&line.pods[0].1, etcd.client().await);
    let filler = vec![0; 100_000];
    eventually("etcd is full", async || client.put("filler", &*filler, None).await.is_err()).await;
    let full = now();

    // One needs a put, and the other a new lease first.
    for request in [lasting("new", secs(3)), named("new")] {
        let status = app.try_lock(request).await.unwrap_err();
        assert_eq!(status.code(), tonic::Code::ResourceExhausted);
        assert_eq!(verdict(status), "STORE_QUOTA");
    }

    line.assert_intact_after(full + secs(5)).await;
    app.finish(&line.calls[2]).await;
    assert_eq!(etcd.queue("x").await.len(), 0);
}
