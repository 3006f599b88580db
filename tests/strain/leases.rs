//! What many holds cost etcd, while they are taken and while they are merely held.

use std::{collections::HashMap, time::Instant};

use tokio::time::sleep;

use crate::{
    calls::*,
    crowd::{Crowd, numbered, ordinary},
    figures::{limit, target},
    size::{seconds, sized},
    stage::Scenario,
    support::Access,
};

/// On each put by a user other than root, etcd checks every key that the lease already has.
#[tokio::test]
async fn the_least_role_takes_locks_about_as_fast_as_root() {
    let mut ratios = Vec::new();
    for &count in sized(&[400][..], &[10_000, 100_000]) {
        let root = seconds_to_take(count, Access::Root).await;
        let role = seconds_to_take(count, Access::Role).await;
        ratios.push((count, role / root));
    }
    for (count, ratio) in ratios {
        target(&format!("times as long as root for {count}"), ratio, 1.3);
    }
}

async fn seconds_to_take(count: usize, access: Access) -> f64 {
    let play = Scenario::within(600).access(access).run(async |stage| {
        let started = Instant::now();

        let crowd = Crowd::paced(&stage.sidecar, numbered(count, ordinary("lock-")));
        let crowd = crowd.granted().await;

        let took = started.elapsed().as_secs_f64();
        target(&format!("s to take {count} locks as {access:?}"), took, count as f64 / 1000.0);
        let mut keys_by_lease = HashMap::<i64, u32>::new();
        for record in stage.etcd.tickets().await {
            *keys_by_lease.entry(record.lease()).or_default() += 1;
        }
        limit("keys on one lease", keys_by_lease.into_values().max().unwrap().into(), 63.0);
        (crowd, took)
    });
    let (crowd, took) = play.await;
    crowd.assert_intact();
    took
}

#[tokio::test]
async fn idle_holds_ask_little_of_etcd() {
    stay_idle(ordinary("idle-")).await;
}

#[tokio::test]
async fn idle_holds_with_lock_delay_ask_little_of_etcd() {
    stay_idle(LockRequest { lock_delay: millis(5000), ..ordinary("idle-") }).await;
}

async fn stay_idle(model: LockRequest) {
    let count = sized(300, 10_000);
    let play = Scenario::within(150).run(async |stage| {
        let crowd = Crowd::paced(&stage.sidecar, numbered(count, model)).granted().await;
        stage.until_watched(count).await;
        // The reads that follow the last watches.
        sleep(seconds(1, 5)).await;
        let (before, started) = (stage.etcd_requests().await, Instant::now());

        sleep(seconds(3, 30)).await;

        let rate = (stage.etcd_requests().await - before) / started.elapsed().as_secs_f64();
        limit(&format!("etcd requests a second for {count} holds and the bystanders"), rate, 100.0);
        crowd
    });
    play.await.assert_intact();
}
