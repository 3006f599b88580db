//! What `Diagnose` finds in a real cluster.

use sidelock::internals::proto::Severity::{Error, Ok, Warning};

use crate::{
    healing::fill,
    locks::*,
    support::{Etcd, Sidecar},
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
    expect_fix(&sidecar, "compaction", Warning, "--auto-compaction-retention").await;
    etcd.compact().await;
    expect_finding(&sidecar, "compaction", Ok).await;

    assert_eq!(etcd.revision().await, revision);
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
    assert!(expect_finding(&sidecar, "alarms", Error).await.detail.contains("NOSPACE"));
}

#[tokio::test]
async fn endpoints_of_two_clusters_are_an_error() {
    let (one, other) = tokio::join!(Etcd::start(), Etcd::start());

    let sidecar = Sidecar::on(format!("{},{}", one.endpoints(), other.endpoints())).await;

    expect_finding(&sidecar, "cluster", Error).await;
}
