//! The faults that other tests rely on really happen.

use crate::support::{Etcd, eventually};

#[tokio::test]
async fn an_isolated_member_loses_its_leader_and_later_catches_up() {
    let etcd = Etcd::builder().members(3).peer_proxies().start().await;
    let isolated = etcd.leader().await;
    let mut client = etcd.client_of(isolated).await;

    etcd.isolate(isolated);

    eventually("it has no leader", async || client.status().await.unwrap().leader() == 0).await;
    assert_ne!(etcd.leader().await, isolated);
    etcd.client().await.put("key", "", None).await.unwrap();
    etcd.rejoin();
    etcd.wait_until_ready().await;
    etcd.move_leader(isolated).await;
    assert_eq!(client.get("key", None).await.unwrap().count(), 1);
}

#[tokio::test]
async fn a_restore_brings_back_the_keys_and_the_revision_of_the_snapshot() {
    let mut etcd = Etcd::start().await;
    etcd.client().await.put("key/before", "", None).await.unwrap();
    let (snapshot, revision) = (etcd.snapshot().await, etcd.revision().await);
    etcd.client().await.put("key/after", "", None).await.unwrap();

    tokio::spawn(async move {
        etcd.restore(&snapshot).await;

        assert_eq!(etcd.keys("key/").await, ["key/before"]);
        assert_eq!(etcd.revision().await, revision);
        assert_eq!(etcd.leader().await, 0);
    })
    .await
    .unwrap();
}
