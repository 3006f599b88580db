//! What `Diagnose` finds in a real cluster.

use std::time::SystemTime;

use futures_util::future::join_all;
use sidelock::internals::{
    engine::format::offset::{self, Block},
    proto::Severity::{Error, Ok, Warning},
};

use crate::{
    calls::PATIENT,
    healing::fill,
    locks::*,
    support::{Etcd, Sidecar},
};

#[tokio::test]
async fn a_sound_etcd_passes_once_it_has_been_compacted_and_nothing_is_left_behind() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    etcd.client().await.put("sidelock/probe", "", None).await.unwrap();

    let subjects =
        ["prefix", "tls", "permissions", "trial", "limits", "tokens", "cluster", "quota", "alarms"];
    for subject in subjects.into_iter().chain([&*etcd.endpoint(0)]) {
        expect_finding(&sidecar, subject, Ok).await;
    }
    expect_fix(&sidecar, "compaction", Warning, "--auto-compaction-retention").await;
    etcd.compact().await;
    expect_finding(&sidecar, "compaction", Ok).await;

    assert_eq!(etcd.keys("sidelock/").await, ["sidelock/probe"]);
    assert!(etcd.client().await.leases().await.unwrap().leases().is_empty());
}

#[tokio::test]
async fn tokens_ahead_of_the_clock_and_a_foreign_offset_are_found() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    expect_locks_to_work(&sidecar).await;
    expect_finding(&sidecar, "tokens", Ok).await;

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let ahead = Block::around(offset::clock(now + 90 * 60_000), 2).unwrap();
    etcd.client().await.put("sidelock/offset", ahead.to_value(), None).await.unwrap();
    let finding = expect_fix(&sidecar, "tokens", Warning, "clocks").await;
    assert!(finding.detail.contains("1h 2"), "{finding:?}");

    etcd.client().await.put("sidelock/offset", "junk", None).await.unwrap();
    expect_fix(&sidecar, "tokens", Error, "etcdctl del").await;
}

#[tokio::test]
async fn limits_on_requests_are_found() {
    join_all(
        [
            ("--max-txn-ops=64", "limits", Warning, "takes 64 operations", 0),
            ("--max-txn-ops=2", "limits", Error, "takes 2 operations", 1),
            ("--max-request-bytes=4096", "trial", Error, "cannot write a key", 1),
        ]
        .map(async |(flag, subject, severity, detail, code)| {
            let etcd = Etcd::builder().flags([flag]).start().await;
            let sidecar =
                Sidecar::builder().endpoints(etcd.endpoints()).args(PATIENT).start().await;

            let name = flag.split('=').next().unwrap();
            let finding = expect_fix(&sidecar, subject, severity, name).await;
            assert!(finding.detail.contains(detail), "{finding:?}");
            assert_eq!(doctor(&sidecar).await, code);
        }),
    )
    .await;
}

#[tokio::test]
async fn a_dead_member_and_a_lost_quorum_are_told_apart() {
    let mut etcd = Etcd::cluster().await;
    let sidecar = Sidecar::start(&etcd).await;

    etcd.kill(0);
    expect_fix(&sidecar, &etcd.endpoint(0), Error, "check that etcd runs").await;
    expect_finding(&sidecar, &etcd.endpoint(2), Ok).await;

    etcd.kill(1);
    expect_fix(&sidecar, &etcd.endpoint(2), Error, "majority").await;
}

#[tokio::test]
async fn a_full_quota_is_an_error() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let sidecar = Sidecar::start(&etcd).await;

    fill(&etcd).await;

    expect_fix(&sidecar, "quota", Error, "defrag").await;
    expect_fix(&sidecar, "trial", Error, "free space").await;
    assert!(expect_finding(&sidecar, "alarms", Error).await.detail.contains("NOSPACE"));
}
