//! A sidecar keeps to one cluster, whatever else answers at its endpoints.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use etcd_client::MemberAddOptions;
use futures_util::future::join_all;
use sidelock::internals::{
    proto::{LockRequest, Severity},
    store::*,
};
use tonic::Status;

use crate::{
    calls::*,
    locks::*,
    relay::{Relay, Router},
    support::{Access, Etcd, Port, Proxy, Sidecar, eventually, eventually_some, retry},
};

fn addresses(etcd: &Etcd) -> Vec<String> {
    (0..etcd.size()).map(|member| etcd.address(member)).collect()
}

async fn id_of(etcd: &Etcd) -> u64 {
    etcd.client().await.status().await.unwrap().header().unwrap().cluster_id()
}

async fn cluster_of(store: &dyn Store) -> u64 {
    insist(store, Request::Get { keys: vec![key("a")] }).await.header.cluster
}

/// Tries to write until the error has `words`.
async fn expect_refusals(store: &dyn Store, words: &str) {
    eventually(&format!("the error says {words:?}"), async || {
        store.call(commit([put("a", 0)])).await.unwrap_err().to_string().contains(words)
    })
    .await;
}

async fn expect_no_use_of(stray: &Etcd) {
    let metrics = stray.metrics(0).await;
    for method in ["Txn", "LeaseGrant", "LeaseKeepAlive", "Watch"] {
        let calls = metrics.sum("grpc_server_started_total", &[("grpc_method", method)]);
        assert_eq!(calls, 0.0, "{method}");
    }
}

#[tokio::test]
async fn a_stray_is_skipped_at_the_start() {
    let (etcd, stray, dead) = tokio::join!(Etcd::cluster(), Etcd::start(), async { Port::claim() });
    let silent = Proxy::to(etcd.address(2)).await;
    silent.blackhole();
    let real = id_of(&etcd).await;

    for third in [etcd.address(1), dead.address(), silent.address()] {
        let endpoints = [stray.address(0), etcd.address(0), third].join(",");
        // Each starts at an endpoint of its own choice, and none may wait out a timeout.
        let stores = [(); 12].map(|()| etcd_store(&endpoints, &["--dial-timeout=10m"]));
        assert_eq!(join_all(stores.iter().map(|store| cluster_of(store))).await, [real; 12]);
    }
    let slow = Proxy::to(etcd.address(0)).await;
    slow.delay(Duration::from_millis(300));
    let balancer = Relay::to(&[stray.address(0), stray.address(0), slow.address()]).await;
    assert_eq!(cluster_of(&etcd_store(&balancer.address, PATIENT)).await, real);

    expect_no_use_of(&stray).await;
}

#[tokio::test]
async fn a_stray_is_named_to_a_user_with_the_least_role() {
    let start = |members| Etcd::builder().members(members).access(Access::Role).start();
    let (etcd, stray) = tokio::join!(start(3), start(1));
    let endpoints = [stray.endpoint(0), etcd.endpoint(0), etcd.endpoint(1)].join(",");

    let sidecar = Sidecar::builder().endpoints(endpoints).access(Access::Role).start().await;

    expect_locks_to_work(&sidecar).await;
    eventually("the log names it", async || {
        let names_it =
            |line: &str| line.contains("another cluster") && line.contains(&stray.endpoint(0));
        sidecar.logs().lines().any(names_it)
    })
    .await;
    expect_fix(&sidecar, &stray.endpoint(0), Severity::Error, "etcdctl member add").await;
    let finding = expect_finding(&sidecar, "cluster", Severity::Error).await;
    assert!(finding.detail.contains(&stray.endpoint(0)), "{finding:?}");
    expect_no_use_of(&stray).await;
}

#[tokio::test]
async fn nothing_is_granted_while_only_a_stray_answers_even_under_two_names() {
    let (stray, dead) = (Etcd::start().await, Port::claim());
    let alias = stray.address(0).replace("127.0.0.1", "localhost");

    let sidecar = Sidecar::on([stray.address(0), alias, dead.address()].join(",")).await;

    let why = "cannot tell which etcd cluster is meant";
    let wait = Some(prost_types::Duration { seconds: 1, nanos: 0 });
    eventually("a caller is told why", async || {
        let asked = LockRequest { wait, ..request("a") };
        sidecar.locks().lock(asked).await.unwrap_err().message().contains(why)
    })
    .await;
    sidecar.wait_for_log(why).await;
    let finding = expect_fix(&sidecar, "cluster", Severity::Error, "--endpoints").await;
    assert!(finding.detail.contains(&dead.address()), "{finding:?}");
    expect_no_use_of(&stray).await;
}

#[tokio::test]
async fn a_running_store_follows_no_stray_but_a_cluster_that_replaces_its_own() {
    let (mut etcd, stray, dead) =
        tokio::join!(Etcd::cluster(), Etcd::start(), async { Port::claim() });
    let (members, old, snapshot) = (addresses(&etcd), id_of(&etcd).await, etcd.snapshot().await);
    let balancer = Relay::to(&members).await;
    let names = join_all(members.chunks(1).map(Relay::to)).await;
    let listed: Vec<&str> = names.iter().map(|name| &*name.address).collect();
    let stores = [etcd_store(&balancer.address, &[]), etcd_store(&listed.join(","), &[])];
    let mut watchers = stores.each_ref().map(Store::watcher);
    for (store, watcher) in stores.iter().zip(&mut watchers) {
        start(watcher, deletes("a")).await;
        assert_eq!(cluster_of(store).await, old);
    }

    balancer.lead_to(&[stray.address(0)]);
    for (name, target) in names.iter().zip([stray.address(0), dead.address(), dead.address()]) {
        name.lead_to(&[target]);
    }
    let strays = format!("answers as cluster {:x}", id_of(&stray).await);
    // The connections may take a moment to close.
    for store in &stores {
        eventually("it is cut off", async || store.call(commit([put("a", 0)])).await.is_err())
            .await;
    }
    let (.., ()) = tokio::join!(
        expect_refusals(&stores[0], &strays),
        expect_refusals(&stores[1], &strays),
        etcd.restore_with(&snapshot, &["--initial-cluster-token=new"])
    );

    balancer.lead_to(&[stray.address(0), etcd.address(1), etcd.address(2)]);
    (1..3).for_each(|member| names[member].lead_to(&[etcd.address(member)]));
    let new = id_of(&etcd).await;
    assert_ne!(new, old);
    for (store, watcher) in stores.iter().zip(&mut watchers) {
        assert_eq!(cluster_of(store).await, new);
        until_started(watcher, &deletes("a")).await;
        expect_a_delete_to_be_seen(store, watcher, "a").await;
    }
    expect_no_use_of(&stray).await;
}

#[tokio::test]
async fn a_single_member_is_followed_to_its_successor_until_the_cluster_has_grown() {
    let (first, second, peer) = tokio::join!(Etcd::start(), Etcd::start(), async { Port::claim() });
    let name = Relay::to(&addresses(&first)).await;
    let store = etcd_store(&name.address, &[]);
    cluster_of(&store).await;

    name.lead_to(&addresses(&second));
    let successor = id_of(&second).await;
    eventually("it follows", async || cluster_of(&store).await == successor).await;

    retry("etcd takes a member", || async {
        let (url, learner) =
            (format!("http://{}", peer.address()), MemberAddOptions::new().with_is_learner());
        second.client().await.member_add([url], Some(learner)).await.ok()
    })
    .await;
    let method = [("grpc_method", "MemberList")];
    let counts = async || second.metrics(0).await.sum("grpc_server_handled_total", &method);
    let before = counts().await;
    eventually("it counts the members again", async || counts().await > before).await;
    // This reply comes after that one.
    insist(&store, Request::Confirm { key: key("a") }).await;

    name.lead_to(&addresses(&first));
    eventually_some("it refuses", async || match store.call(commit([put("a", 0)])).await {
        Ok(reply) => {
            assert_eq!(reply.header.cluster, successor);
            None
        }
        Err(error) => error.to_string().contains("answers as cluster").then_some(()),
    })
    .await;
}

#[tokio::test]
async fn no_reply_of_another_cluster_counts_though_it_comes_on_a_known_connection() {
    let (etcd, stray) = tokio::join!(Etcd::start(), Etcd::start());
    let (real, other) = (etcd.address(0), stray.address(0));
    let misroutes = Arc::new(AtomicBool::new(false));
    let router = Router::by({
        let misroutes = misroutes.clone();
        move |path| {
            let is_work = ["Txn", "KeepAlive", "Watch"].iter().any(|it| path.ends_with(it));
            Ok(if is_work && misroutes.load(Relaxed) { &other } else { &real }.clone())
        }
    })
    .await;
    let store = etcd_store(&router.address, PATIENT);
    store.call(grant(7)).await.unwrap();

    misroutes.store(true, Relaxed);

    for request in [commit([put("a", 0)]), Request::RenewLease { id: 7 }] {
        let result = store.call(request).await;
        let is_named = |why: &str| why.contains("answers as cluster");
        assert!(matches!(&result, Err(StoreError::Unknown(why)) if is_named(why)), "{result:?}");
    }
    let mut watcher = store.watcher();
    watcher.commands.send(WatchCommand::Start(deletes("a"))).unwrap();
    eventually("it gives that watch up and tries again", async || {
        stray.metrics(0).await.sum("grpc_server_started_total", &[("grpc_method", "Watch")]) > 1.0
    })
    .await;
    assert!(watcher.events.try_recv().is_err());
}

/// As 3.4.42, 3.5.28 and 3.6.9 do to a user other than root.
#[tokio::test]
async fn an_etcd_that_hides_its_members_is_used_and_not_left_for_a_stray() {
    let (etcd, stray) = tokio::join!(Etcd::start(), Etcd::start());
    let real = etcd.address(0);
    let router = Router::by(move |path| match path.ends_with("MemberList") {
        true => Err(Status::permission_denied("etcdserver: permission denied")),
        false => Ok(real.clone()),
    })
    .await;
    let balancer = Relay::to(&[stray.address(0), router.address.clone()]).await;

    assert_eq!(cluster_of(&etcd_store(&balancer.address, PATIENT)).await, id_of(&etcd).await);

    expect_no_use_of(&stray).await;
}
