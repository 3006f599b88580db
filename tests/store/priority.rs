//! Holders first: what keeps a lock does not wait for anything else.

use std::collections::HashSet;

use etcd_client::{DeleteOptions, PutOptions};
use futures_util::{StreamExt, future::join_all, stream};
use sidelock::internals::store::*;

use crate::{
    calls::*,
    relay::Relay,
    support::{Access, Etcd, Proxy, eventually, in_time},
};

/// Each fails unless it is answered at its first attempt.
async fn expect_urgent_calls_to_work(store: &dyn Store, lease: LeaseId) {
    for request in [
        grant(lease),
        Request::RenewLease { id: lease },
        Request::Confirm { key: key("probe") },
        commit([delete("absent", 1)]),
        Request::RevokeLease { id: lease },
    ] {
        store.call(request).await.unwrap();
    }
}

#[tokio::test]
async fn a_slow_link_full_of_bulk_calls_delays_no_urgent_call_and_no_watch() {
    let etcd = Etcd::start().await;
    let link = Proxy::to(etcd.address(0)).await;
    let store = etcd_store(&link.address(), &[]);
    let mut watcher = store.watcher();
    start(&mut watcher, deletes("held")).await;
    let written = insist(&store, commit([put("held", 0), put_bytes("big", 1_000_000)])).await;

    // Each of these would take eight seconds with the link to itself.
    link.throttle(1_000_000);
    let bulk = [commit([put_bytes("new", 1_000_000)]), Request::Get { keys: vec![key("big")] }];
    let flood = stream::iter(bulk.into_iter().cycle().take(16));
    let flood = flood.map(|request| store.call(request)).buffer_unordered(8).collect::<Vec<_>>();
    let holder = async {
        for lease in 1.. {
            expect_urgent_calls_to_work(&store, lease).await;
        }
    };
    tokio::select! {
        results = flood => assert!(results.iter().all(Result::is_err)),
        () = holder => {}
    }

    let revision = write(&store, [delete("held", written.header.revision)]).await;
    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("held"), revision });
}

#[tokio::test]
async fn moves_with_long_notes_on_a_slow_link_delay_no_urgent_call() {
    let etcd = Etcd::start().await;
    let link = Proxy::to(etcd.address(0)).await;
    let store = etcd_store(&link.address(), &[]);
    let names = || (0..MAX_OPERATIONS).map(|n| n.to_string());
    let if_modified = insist(&store, commit(names().map(|it| put(&it, 0)))).await.header.revision;
    insist(&store, grant(1)).await;

    // As after an election. Each of these would take four seconds with the link to itself.
    link.throttle(250_000);
    let value = Key::from(vec![b'n'; 1024]);
    let moves = names().map(|it| Write::Replace {
        key: key(&it),
        if_modified,
        value: value.clone(),
        lease: 1,
    });
    let moves = commit(moves);
    let mut flood = std::pin::pin!(join_all([(); 2].map(|()| store.call(moves.clone()))));
    for lease in 2.. {
        // A round that has begun is finished, so one that is held up fails.
        let mut round = std::pin::pin!(expect_urgent_calls_to_work(&store, lease));
        tokio::select! {
            biased;
            _ = &mut flood => return round.await,
            () = &mut round => {}
        }
    }
}

#[tokio::test]
async fn any_one_connection_that_is_stuck_is_replaced() {
    let etcd = &Etcd::start().await;

    join_all((0..3).map(|stuck| async move {
        let paths = join_all((0..3).map(|_| Proxy::to(etcd.address(0)))).await;
        let relay = Relay::to(&paths.iter().map(Proxy::address).collect::<Vec<_>>()).await;
        let (store, name) = (etcd_store(&relay.address, &[]), stuck.to_string());
        let mut watcher = store.watcher();
        start(&mut watcher, deletes(&name)).await;
        insist(&store, grant(stuck as i64 + 1)).await;
        read(&store, &name).await;

        paths[stuck].blackhole();

        // Other calls that are answered meanwhile must not hide it.
        let busy = async {
            loop {
                read(&store, &name).await;
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        };
        let recovery = async {
            insist(&store, Request::RenewLease { id: stuck as i64 + 1 }).await;
            expect_a_delete_to_be_seen(&store, &mut watcher, &name).await;
        };
        tokio::select! {
            () = recovery => {}
            () = busy => {}
        }
    }))
    .await;
}

#[tokio::test]
async fn a_mass_delete_that_nobody_reads_at_first_breaks_no_watch() {
    let etcd = Etcd::start().await;
    let store = etcd_store(&etcd.endpoints(), PATIENT);
    let names: Vec<String> = (0..25_000).map(|n| n.to_string()).collect();
    let mut watcher = store.watcher();
    for batch in names.chunks(MAX_OPERATIONS) {
        write(&store, batch.iter().map(|name| put(name, 0))).await;
    }
    for name in &names {
        watcher.commands.send(WatchCommand::Start(deletes(name))).unwrap();
    }
    for _ in &names {
        assert!(matches!(next(&mut watcher).await, WatchEvent::Started { .. }));
    }

    let all = Some(DeleteOptions::new().with_prefix());
    etcd.client().await.delete(key(""), all).await.unwrap();
    eventually("our queue is full", async || watcher.events.capacity() == 0).await;
    for lease in 1..50 {
        expect_urgent_calls_to_work(&store, lease).await;
    }

    let mut untold: HashSet<Key> = names.iter().map(|name| key(name)).collect();
    while !untold.is_empty() {
        let event = next(&mut watcher).await;
        assert!(
            matches!(&event, WatchEvent::Deleted { key, .. } if untold.remove(key)),
            "{event:?}"
        );
    }
}

#[tokio::test]
async fn thousands_of_leases_are_renewed_at_once_on_a_few_streams_each_with_its_own_answer() {
    const LEASES: LeaseId = 3000;
    let etcd = Etcd::start().await;
    let store = etcd_store(&etcd.endpoints(), PATIENT);
    let ttl = |id| std::time::Duration::from_secs(600 + id as u64);
    let exists = |id: &LeaseId| id % 10 != 0;
    let grants = (1..=LEASES).filter(exists).map(|id| Request::GrantLease { id, ttl: ttl(id) });
    stream::iter(grants)
        .for_each_concurrent(200, async |it| drop(store.call(it).await.unwrap()))
        .await;

    let renewals = (1..=LEASES).map(|id| store.call(Request::RenewLease { id }));
    let replies = in_time("all are renewed", join_all(renewals)).await;

    for (id, reply) in (1..).zip(replies) {
        let expected = exists(&id).then(|| Outcome::Lease { ttl: ttl(id) });
        assert_eq!(reply.map(|reply| reply.outcome), expected.ok_or(StoreError::LeaseNotFound));
    }
    // Far more than one set of streams, since a starved etcd makes us open fresh ones.
    let method = [("grpc_method", "LeaseKeepAlive")];
    let streams = etcd.metrics(0).await.sum("grpc_server_started_total", &method);
    assert!((1.0..500.0).contains(&streams), "{streams}");
}

#[tokio::test]
async fn a_lease_that_may_not_be_renewed_fails_no_other_renewal() {
    let mut etcd = Etcd::builder().access(Access::Open).flags(["--bcrypt-cost=4"]).start().await;
    crate::auth::add_user(&etcd).await;
    etcd.enable_auth().await;
    let user = format!("--user=sidelock:{}", crate::auth::PASSWORD);
    let store = etcd_store(&etcd.endpoints(), &[PATIENT, &[&user]].concat());
    join_all((1..=100).map(|id| insist(&store, grant(id)))).await;
    // From 3.4.42, 3.5.28 and 3.6.9 on, etcd then refuses to renew it.
    etcd.client().await.put("foreign", "", Some(PutOptions::new().with_lease(1))).await.unwrap();

    let replies = join_all((1..=100).map(|id| store.call(Request::RenewLease { id }))).await;

    assert!(matches!(replies[0], Ok(_) | Err(StoreError::Refused(_))), "{:?}", replies[0]);
    assert_eq!(replies[1..].iter().find(|reply| reply.is_err()), None);
}
