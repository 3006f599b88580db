//! What `Diagnose` finds in a real cluster.

use sidelock::internals::proto::Severity::{Error, Ok, Warning};

use crate::{
    healing::fill,
    locks::*,
    support::{Etcd, Sidecar, eventually},
};

#[tokio::test]
async fn a_sound_etcd_passes_once_it_has_been_compacted_and_is_left_unchanged() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    etcd.client().await.put("sidelock/probe", "", None).await.unwrap();
    let revision = etcd.revision().await;

    for subject in [&etcd.endpoint(0), "tls", "permissions", "cluster", "quota", "alarms"] {
        expect_finding(&sidecar, subject, Ok).await;
    }
    let finding = expect_finding(&sidecar, "compaction", Warning).await;
    assert!(finding.fix.contains("--auto-compaction-retention"), "{finding:?}");
    etcd.compact().await;
    expect_finding(&sidecar, "compaction", Ok).await;

    assert_eq!(etcd.revision().await, revision);
}

#[tokio::test]
async fn a_dead_member_and_a_lost_quorum_are_told_apart() {
    let mut etcd = Etcd::cluster().await;
    let sidecar = Sidecar::start(&etcd).await;

    etcd.kill(0);
    let dead = expect_finding(&sidecar, &etcd.endpoint(0), Error).await;
    assert!(dead.fix.contains("check that etcd runs"), "{dead:?}");
    expect_finding(&sidecar, &etcd.endpoint(2), Ok).await;

    etcd.kill(1);
    eventually("the last member is said to lack a majority", async || {
        expect_finding(&sidecar, &etcd.endpoint(2), Error).await.fix.contains("majority")
    })
    .await;
}

#[tokio::test]
async fn a_full_quota_is_an_error() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let sidecar = Sidecar::start(&etcd).await;

    fill(&etcd).await;

    assert!(expect_finding(&sidecar, "quota", Error).await.fix.contains("defrag"));
    assert!(expect_finding(&sidecar, "alarms", Error).await.detail.contains("NOSPACE"));
}

#[tokio::test]
async fn endpoints_of_two_clusters_are_an_error() {
    let (one, other) = tokio::join!(Etcd::start(), Etcd::start());

    let sidecar = Sidecar::on(format!("{},{}", one.endpoints(), other.endpoints())).await;

    expect_finding(&sidecar, "cluster", Error).await;
}
