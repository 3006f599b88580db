//! The etcd store under faults.

use std::time::Duration;

use futures_util::future::join_all;
use sidelock::internals::store::{etcd::EtcdStore, *};

use crate::{
    calls::*,
    support::{Etcd, Proxy, eventually, eventually_some, in_time},
};

/// A store that knows every member but is on `member`, with a lease and a watch.
struct Pinned {
    store: EtcdStore,
    watcher: Watcher,
    proxies: Vec<Proxy>,
}

impl Pinned {
    async fn to(etcd: &Etcd, member: usize, flags: &[&str]) -> Self {
        let proxies = join_all((0..etcd.size()).map(|it| Proxy::to(etcd.address(it)))).await;
        let others = || proxies.iter().enumerate().filter(|(it, _)| *it != member);
        others().for_each(|(_, proxy)| proxy.blackhole());
        let store =
            etcd_store(&proxies.iter().map(Proxy::address).collect::<Vec<_>>().join(","), flags);
        let mut watcher = store.watcher();
        start(&mut watcher, deletes("a")).await;
        etcd.client()
            .await
            .lease_grant(600, Some(etcd_client::LeaseGrantOptions::new().with_id(7)))
            .await
            .unwrap();
        insist(&store, Request::RenewLease { id: 7 }).await;
        others().for_each(|(_, proxy)| proxy.heal());
        Self { store, watcher, proxies }
    }

    /// The watch must restart before any call could tell the store of the fault.
    async fn expect_recovery(&mut self) {
        until_started(&mut self.watcher, &deletes("a")).await;
        insist(&self.store, Request::RenewLease { id: 7 }).await;
        expect_a_delete_to_be_seen(&self.store, &mut self.watcher, "a").await;
    }
}

#[tokio::test]
async fn it_leaves_a_dead_member() {
    let mut etcd = Etcd::cluster().await;
    let leader = etcd.leader().await;
    let mut pinned = Pinned::to(&etcd, leader, &[]).await;

    etcd.kill(leader);

    pinned.expect_recovery().await;
}

#[tokio::test]
async fn it_leaves_a_frozen_member_and_ends_the_calls_in_flight_there() {
    let etcd = Etcd::cluster().await;
    let follower = etcd.follower().await;
    let mut pinned = Pinned::to(&etcd, follower, &["--command-timeout=10m"]).await;

    etcd.freeze(follower);

    let in_flight = in_time("the call ends", pinned.store.call(commit([put("b", 0)]))).await;
    assert!(matches!(in_flight, Err(StoreError::Unknown(_))), "{in_flight:?}");
    pinned.expect_recovery().await;
}

#[tokio::test]
async fn it_leaves_a_member_that_is_cut_off_from_the_rest() {
    let etcd = Etcd::builder().members(3).peer_proxies().start().await;
    let leader = etcd.leader().await;
    let mut pinned = Pinned::to(&etcd, leader, &[]).await;

    etcd.isolate(leader);

    pinned.expect_recovery().await;
}

#[tokio::test]
async fn a_member_that_has_fallen_behind_answers_no_recheck_of_a_later_revision() {
    let etcd = Etcd::builder().members(3).peer_proxies().start().await;
    let leader = etcd.leader().await;
    let follower = (leader + 1) % 3;
    let store = etcd_store(&etcd.endpoint(follower), &[]);
    read(&store, "a").await;

    etcd.isolate(follower);
    let since = insist(&etcd_store(&etcd.endpoint(leader), &[]), commit([put("a", 0)]))
        .await
        .header
        .revision;

    let stale = store.call(Request::Recheck { keys: vec![key("a")], since }).await;
    assert!(matches!(stale, Err(StoreError::Unavailable(_))), "{stale:?}");
}

#[tokio::test]
async fn a_renewal_does_not_wait_behind_a_frozen_leader_and_bears_the_new_term() {
    let etcd = Etcd::cluster().await;
    let leader = etcd.leader().await;
    // Less than the 7 s for which etcd waits for the leader that it forwarded to.
    let store = etcd_store(&etcd.endpoint((leader + 1) % 3), &["--command-timeout=6s"]);
    store.call(grant(7)).await.unwrap();
    let before = store.call(Request::RenewLease { id: 7 }).await.unwrap().header.term;

    etcd.freeze(leader);

    let renewed = eventually_some("the election is over", async || {
        match store.call(Request::RenewLease { id: 7 }).await {
            Err(StoreError::Unavailable(_)) => None,
            result => Some(result.unwrap()),
        }
    })
    .await;
    assert!(renewed.header.term > before);
}

#[tokio::test]
async fn it_starts_while_etcd_is_down_and_outlasts_a_restart() {
    let mut etcd = Etcd::start().await;
    etcd.kill(0);
    let store = etcd_store(&etcd.endpoints(), &[]);
    let mut watcher = store.watcher();
    watcher.commands.send(WatchCommand::Start(deletes("a"))).unwrap();

    let refused = store.call(commit([put("b", 0)])).await;
    assert!(matches!(refused, Err(StoreError::Unavailable(_))), "{refused:?}");

    for _ in 0..2 {
        etcd.restart_all().await;
        until_started(&mut watcher, &deletes("a")).await;
        expect_a_delete_to_be_seen(&store, &mut watcher, "a").await;
    }
    assert_eq!(read(&store, "b").await, None);
}

#[tokio::test]
async fn a_watch_restarts_after_a_break_though_its_revision_was_compacted() {
    let etcd = Etcd::start().await;
    let mut pinned = Pinned::to(&etcd, 0, &[]).await;

    pinned.proxies[0].blackhole();
    for _ in 0..3 {
        etcd.client().await.put("other", "", None).await.unwrap();
    }
    etcd.compact().await;
    // Healing closes only a connection that lost bytes, and this one may have been idle.
    pinned.proxies[0].cut();
    pinned.proxies[0].heal();

    pinned.expect_recovery().await;
}

#[tokio::test]
async fn a_watch_that_falls_behind_a_compaction_starts_again() {
    let etcd = Etcd::start().await;
    let store = etcd_store(&etcd.endpoints(), PATIENT);
    let (mut watcher, everything) = (store.watcher(), WatchTarget::Prefix(key("")));
    start(&mut watcher, everything.clone()).await;

    // Unread events fill our queue, then gRPC's window, then etcd's own buffers.
    for _ in 0..40 {
        write(&store, (0..MAX_OPERATIONS).map(|n| put(&n.to_string(), 0))).await;
    }
    let large = Write::Put { key: key("a"), value: vec![0; 1 << 20].into(), lease: 0 };
    join_all((0..4).map(|_| write(&store, [large.clone()]))).await;
    for _ in 0..12 {
        join_all((0..100).map(|_| write(&store, [put("a", 0)]))).await;
    }
    etcd.compact().await;

    // Before 3.4.31, etcd skips the gap without a word if its buffer is full at that moment.
    let status = etcd.client().await.status().await.unwrap();
    let patch = status.version().strip_prefix("3.4.").map(|patch| patch.parse::<u32>().unwrap());
    let may_skip = patch.is_some_and(|patch| patch < 31);
    let is_marker = |event: &WatchEvent| matches!(event, WatchEvent::Written { key: written, .. } if *written == key("marker"));
    let resumed = async {
        loop {
            let event = next(&mut watcher).await;
            if starts(&event, &everything) || is_marker(&event) {
                break;
            }
        }
    };
    // The gap may swallow a marker too, so they keep coming.
    let markers = async {
        loop {
            write(&store, [put("marker", 0)]).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = in_time("the watch goes on", resumed) => {}
        () = markers, if may_skip => {}
    }
    let revision = write(&store, [put("b", 0)]).await;
    let mut event = next(&mut watcher).await;
    while is_marker(&event) {
        event = next(&mut watcher).await;
    }
    assert_eq!(event, created("b", revision));
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_unknown_and_not_sent_again() {
    let etcd = Etcd::start().await;
    let Pinned { store, proxies, .. } = Pinned::to(&etcd, 0, &[]).await;

    proxies[0].drop_replies();
    let lost = store.call(commit([put("b", 0)])).await;
    assert!(matches!(lost, Err(StoreError::Unknown(_))), "{lost:?}");
    proxies[0].heal();

    eventually("the write shows", async || read(&store, "b").await.is_some()).await;
    assert_eq!(etcd.records("locks/b").await[0].version(), 1);
}

#[tokio::test]
async fn a_slow_call_to_a_healthy_member_costs_no_connection_and_no_watch() {
    let etcd = Etcd::start().await;
    let Pinned { store, mut watcher, proxies } = Pinned::to(&etcd, 0, &[]).await;
    read(&store, "b").await;
    let connections = proxies[0].connections();

    proxies[0].hold_replies();
    let slow = store.call(commit([put("b", 0)])).await;
    proxies[0].heal();

    assert!(matches!(slow, Err(StoreError::Unknown(_))), "{slow:?}");
    let written = insist(&store, commit([put("a", 0)])).await.header.revision;
    let revision = write(&store, [delete("a", written)]).await;
    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("a"), revision });
    assert_eq!(proxies[0].connections(), connections);
}

#[tokio::test]
async fn a_full_quota_stops_puts_and_grants_but_not_deletes_or_renewals() {
    let etcd = Etcd::builder().flags(["--quota-backend-bytes=1000000"]).start().await;
    let store = etcd_store(&etcd.endpoints(), PATIENT);
    store.call(grant(7)).await.unwrap();
    let written = write(&store, [put("a", 7)]).await;

    fill(&etcd).await;

    assert_eq!(store.call(commit([put("b", 7)])).await, Err(StoreError::QuotaFull));
    assert_eq!(store.call(grant(8)).await, Err(StoreError::QuotaFull));
    store.call(Request::RenewLease { id: 7 }).await.unwrap();
    write(&store, [delete("a", written)]).await;
    assert_eq!(read(&store, "a").await, None);
}

/// Raises the NOSPACE alarm of an etcd with a small quota.
pub async fn fill(etcd: &Etcd) {
    let mut client = etcd.client().await;
    eventually("the alarm is raised", async || {
        let _ = client.put("filler", vec![0; 400_000], None).await;
        !client.status().await.unwrap().errors().is_empty()
    })
    .await;
}
