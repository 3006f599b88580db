//! What the engine may assume of any store. Each test runs on `memory` and on `etcd`.

use std::{collections::HashSet, time::Duration};

use sidelock::internals::store::{memory::MemoryStore, *};

use crate::{calls::*, support::Etcd};

macro_rules! on_both_stores {
    ($($test:ident,)*) => {
        mod memory {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::MemoryStore::start()).await;
            })*
        }
        mod etcd {
            $(#[tokio::test]
            async fn $test() {
                // A lone member waits up to an election timeout before it serves.
                let quick = ["--heartbeat-interval=10", "--election-timeout=100"];
                let etcd = super::Etcd::builder().flags(quick).start().await;
                super::$test(&super::etcd_store(&etcd.endpoints(), super::PATIENT)).await;
            })*
        }
    };
}

on_both_stores! {
    a_lease_is_granted_once_renewed_and_revoked_with_its_keys,
    a_lease_that_is_not_renewed_takes_its_keys_with_it,
    writes_share_a_revision_and_the_reads_see_them,
    a_recheck_sees_every_write_up_to_its_revision,
    a_conditional_write_applies_only_to_the_revision_it_names,
    a_gate_holds_back_the_puts_and_nothing_else,
    a_lease_lists_its_keys,
    a_rejected_commit_writes_nothing,
    the_largest_commit_and_read_fit,
    a_range_comes_in_key_order_up_to_its_limit,
    a_range_is_filtered_and_sorted_before_its_limit,
    keys_only_leaves_out_the_value_and_the_lease,
    a_confirmation_gives_the_current_header,
    a_request_over_the_limits_is_too_large_and_writes_nothing,
    a_reply_over_the_cap_is_dropped_and_disturbs_nothing_else,
    a_key_watch_sees_only_later_deletes_of_that_key,
    a_watch_of_changes_sees_the_writes_and_the_delete_of_one_key,
    a_prefix_watch_sees_every_change_until_it_is_stopped,
    a_watch_of_deletes_tells_of_whole_revisions_and_of_what_lies_between,
    one_stream_carries_a_hundred_thousand_watches,
}

async fn a_lease_is_granted_once_renewed_and_revoked_with_its_keys(store: &dyn Store) {
    let lease = Outcome::Lease { ttl: Duration::from_secs(600) };
    let (renew, revoke) = (Request::RenewLease { id: 7 }, Request::RevokeLease { id: 7 });
    assert_eq!(store.call(renew.clone()).await, Err(StoreError::LeaseNotFound));

    assert_eq!(store.call(grant(7)).await.unwrap().outcome, lease);
    assert!(matches!(store.call(grant(7)).await, Err(StoreError::Refused(_))));
    let written = store.call(commit([put("a", 7)])).await.unwrap().header;
    for _ in 0..2 {
        let Reply { header, outcome } = store.call(renew.clone()).await.unwrap();
        assert_eq!(
            (header.cluster, header.term, &outcome),
            (written.cluster, written.term, &lease)
        );
    }

    assert_eq!(store.call(revoke.clone()).await.unwrap().outcome, Outcome::Revoked);
    assert_eq!(read(store, "a").await, None);
    assert_eq!(store.call(renew).await, Err(StoreError::LeaseNotFound));
    assert_eq!(store.call(revoke).await, Err(StoreError::LeaseNotFound));
}

async fn a_lease_that_is_not_renewed_takes_its_keys_with_it(store: &dyn Store) {
    let mut watcher = store.watcher();
    start(&mut watcher, deletes("a")).await;
    let ttl = Duration::from_millis(2500);

    let granted = store.call(Request::GrantLease { id: 7, ttl }).await.unwrap().outcome;
    assert!(matches!(granted, Outcome::Lease { ttl: given } if given >= ttl), "{granted:?}");
    let revision = write(store, [put("a", 7)]).await + 1;
    store.call(Request::RenewLease { id: 7 }).await.unwrap();

    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("a"), revision });
    assert_eq!(store.call(Request::RenewLease { id: 7 }).await, Err(StoreError::LeaseNotFound));
}

async fn writes_share_a_revision_and_the_reads_see_them(store: &dyn Store) {
    store.call(grant(7)).await.unwrap();
    let reads = vec![Range::prefixed(&key(""), 10), Range::prefixed(&key("none"), 10)];

    let request = Request::Commit { writes: vec![put("b", 7), put("a", 0)], reads };
    let Reply { header, outcome } = store.call(request).await.unwrap();

    let (created, modified) = (header.revision, header.revision);
    let record =
        |name, lease| Record { key: key(name), value: "first".into(), created, modified, lease };
    let (a, b) = (record("a", 0), record("b", 7));
    let pages =
        vec![Page { records: vec![a.clone(), b.clone()], more: false, total: 2 }, Page::default()];
    assert_eq!(outcome, Outcome::Committed { writes: vec![Written::Applied; 2], pages });
    let got = store.call(Request::Get { keys: vec![key("b"), key("none"), key("a")] }).await;
    assert_eq!(got, Ok(Reply { header, outcome: Outcome::Records(vec![Some(b), None, Some(a)]) }));
}

async fn a_recheck_sees_every_write_up_to_its_revision(store: &dyn Store) {
    let written = write(store, [put("a", 0)]).await;
    let records = Outcome::Records(vec![read(store, "a").await, None]);

    // A revision that is still to come is what a sidecar asks for after a restore.
    for since in [written, written + 100] {
        let recheck = Request::Recheck { keys: vec![key("a"), key("none")], since };
        let Reply { header, outcome } = store.call(recheck).await.unwrap();
        assert_eq!((header.revision, &outcome), (written, &records));
    }
}

async fn a_conditional_write_applies_only_to_the_revision_it_names(store: &dyn Store) {
    store.call(grant(7)).await.unwrap();
    let first = write(store, ["a", "b", "c", "d"].map(|name| put(name, 0))).await;
    let (c, d) = (read(store, "c").await, read(store, "d").await);

    let Reply { header, outcome } = store
        .call(commit([
            replace("a", first, 7),
            delete("b", first),
            replace("c", first + 1, 7),
            delete("d", first + 1),
            delete("absent", first),
            replace("never", 0, 7),
        ]))
        .await
        .unwrap();

    let skipped = [c.clone(), d.clone(), None, None].map(Written::Skipped);
    let writes = [&[Written::Applied, Written::Applied], &skipped[..]].concat();
    assert_eq!(outcome, Outcome::Committed { writes, pages: vec![] });
    let a = read(store, "a").await.unwrap();
    assert_eq!((a.created, a.modified, a.lease), (first, header.revision, 7));
    assert_eq!(a.value, "second");
    assert_eq!(read(store, "b").await, None);
    assert_eq!((read(store, "c").await, read(store, "d").await), (c, d));
    assert_eq!(write(store, [delete("a", first)]).await, header.revision);
}

async fn a_gate_holds_back_the_puts_and_nothing_else(store: &dyn Store) {
    let gate = |expected, new_value: Option<&'static str>| Write::Gate {
        key: key("gate"),
        expected,
        new_value: new_value.map(Into::into),
    };
    // For each write, `None` if it applied, or else the value that stopped it.
    let stops = async |writes: Vec<Write>| match store.call(commit(writes)).await.unwrap().outcome {
        Outcome::Committed { writes, .. } => {
            Vec::from_iter(writes.into_iter().map(|it| match it {
                Written::Applied => None,
                Written::Skipped(record) => Some(record.map(|it| it.value).unwrap_or_default()),
            }))
        }
        other => panic!("{other:?}"),
    };
    let (absent, two, three) = (Some("".into()), Some("2".into()), Some("3".into()));
    let (below, equal) = (Expected::Below, Expected::Equal);

    let shut = stops(vec![gate(below("9".into()), Some("1")), put("a", 0)]).await;
    assert_eq!(shut, [absent.clone(), absent.clone()]);
    assert_eq!(stops(vec![put("a", 0), gate(Expected::Absent, Some("2"))]).await, [None, None]);
    let created = list(store, Range::prefixed(&key("a"), 1)).await.records[0].created;

    for expected in [Expected::Absent, equal("1".into()), below("2".into())] {
        let writes = vec![gate(expected, Some("9")), put("b", 0), delete("c", 2)];
        assert_eq!(stops(writes).await, [two.clone(), two.clone(), absent.clone()]);
    }
    let writes = vec![gate(equal("2".into()), None), put("c", 0), delete("d", 2)];
    assert_eq!(stops(writes).await, [None, None, absent]);
    assert_eq!(stops(vec![gate(below("3".into()), Some("3"))]).await, [None]);
    let writes = vec![delete("a", created), gate(equal("2".into()), None), put("b", 0)];
    assert_eq!(stops(writes).await, [None, three.clone(), three]);

    let left = list(store, Range::prefixed(&key(""), 9)).await.records;
    assert_eq!(Vec::from_iter(left.into_iter().map(|it| it.key)), [key("c"), key("gate")]);
}

async fn a_lease_lists_its_keys(store: &dyn Store) {
    let request = Request::ListLease { id: 7 };
    assert_eq!(store.call(request.clone()).await, Err(StoreError::LeaseNotFound));
    store.call(grant(7)).await.unwrap();
    store.call(commit([put("a", 7), put("b", 0)])).await.unwrap();
    assert_eq!(store.call(request).await.unwrap().outcome, Outcome::Keys(vec![key("a")]));
}

async fn a_rejected_commit_writes_nothing(store: &dyn Store) {
    let first = write(store, [put("a", 0)]).await;

    for no_lease in [put("a", 7), replace("a", first, 7)] {
        let result = store.call(commit([put("b", 0), no_lease])).await;
        assert_eq!(result, Err(StoreError::LeaseNotFound));
    }
    let twice = commit([put("b", 0), put("b", 0)]);
    assert!(matches!(store.call(twice).await, Err(StoreError::Refused(_))));

    assert_eq!(write(store, [put("c", 0)]).await, first + 1);
}

async fn the_largest_commit_and_read_fit(store: &dyn Store) {
    let names: Vec<String> = (0..MAX_OPERATIONS).map(|n| n.to_string()).collect();
    let first = write(store, names.iter().map(|name| put(name, 0))).await;

    write(store, names.iter().map(|name| delete(name, first))).await;

    let got = store.call(Request::Get { keys: names.iter().map(|name| key(name)).collect() });
    assert_eq!(got.await.unwrap().outcome, Outcome::Records(vec![None; MAX_OPERATIONS]));
}

async fn a_range_comes_in_key_order_up_to_its_limit(store: &dyn Store) {
    for name in ["d", "c", "a", "b", "0"] {
        write(store, [put(name, 0)]).await;
    }

    for (limit, names, more) in [
        (0, &[][..], true),
        (2, &["a", "b"], true),
        (3, &["a", "b", "c"], false),
        (usize::MAX, &["a", "b", "c"], false),
    ] {
        let page = list(store, Range { end: key("d"), ..Range::prefixed(&key("a"), limit) }).await;
        let keys: Vec<Key> = page.records.into_iter().map(|record| record.key).collect();
        assert_eq!((keys, page.more), (names.iter().map(|name| key(name)).collect(), more));
    }
}

async fn a_range_is_filtered_and_sorted_before_its_limit(store: &dyn Store) {
    let first = write(store, [put("c", 0)]).await;
    for name in ["a", "e", "b", "d"] {
        write(store, [put(name, 0)]).await;
    }
    write(store, [replace("c", first, 0)]).await;
    let all = 0..=Revision::MAX;
    let elsewhere = || Write::Put { key: "elsewhere".into(), value: "".into(), lease: 0 };

    for (created, order, limit, names, more) in [
        (all.clone(), Order::OldestFirst, 2, "ca", true),
        (all.clone(), Order::OldestFirst, 5, "caebd", false),
        (all, Order::NewestFirst, 1, "d", true),
        (first + 2..=Revision::MAX, Order::ByKey, 2, "bd", true),
        (first + 2..=first + 2, Order::ByKey, 1, "e", false),
        (0..=first + 2, Order::NewestFirst, 2, "ea", true),
        (0..=first + 2, Order::NewestFirst, 3, "eac", false),
        (0..=first, Order::OldestFirst, 0, "", true),
        (0..=first - 1, Order::OldestFirst, 0, "", false),
        (0..=0, Order::ByKey, 5, "", false),
        (first + 1..=first, Order::ByKey, 5, "", false),
    ] {
        for keys_only in [false, true] {
            let created = created.clone();
            let range = Range { created, order, keys_only, ..Range::prefixed(&key(""), limit) };
            let page = list(store, range.clone()).await;

            let keys: Vec<Key> = page.records.iter().map(|record| record.key.clone()).collect();
            let expected = names.chars().map(|name| key(&name.to_string())).collect();
            assert_eq!((keys, page.more, page.total), (expected, more, 5), "{range:?}");
            let twice = store.call(Request::ListEach(vec![range.clone(); 2])).await;
            assert_eq!(twice.unwrap().outcome, Outcome::Pages(vec![page.clone(); 2]));
            let in_commit = Request::Commit { writes: vec![elsewhere()], reads: vec![range] };
            let committed =
                Outcome::Committed { writes: vec![Written::Applied], pages: vec![page] };
            assert_eq!(store.call(in_commit).await.unwrap().outcome, committed);
        }
    }
}

async fn keys_only_leaves_out_the_value_and_the_lease(store: &dyn Store) {
    store.call(grant(7)).await.unwrap();
    let created = write(store, [put("a", 7)]).await;
    let modified = write(store, [replace("a", created, 7)]).await;

    let page = list(store, Range { keys_only: true, ..Range::prefixed(&key(""), 10) }).await;

    let record = Record { key: key("a"), value: "".into(), created, modified, lease: 0 };
    assert_eq!(page.records, [record]);
}

async fn a_confirmation_gives_the_current_header(store: &dyn Store) {
    let header = store.call(commit([put("a", 0)])).await.unwrap().header;

    let confirmed = store.call(Request::Confirm { key: key("probe") }).await;

    assert_eq!(confirmed, Ok(Reply { header, outcome: Outcome::Records(vec![None]) }));
}

async fn a_request_over_the_limits_is_too_large_and_writes_nothing(store: &dyn Store) {
    let first = write(store, [put("a", 0)]).await;
    let names = |count| (0..count).map(|n: usize| n.to_string());

    for request in [
        commit(names(MAX_OPERATIONS + 2).map(|name| put(&name, 0))),
        commit(names(MAX_OPERATIONS).map(|name| put(&name, 0)).chain([delete("absent", first)])),
        Request::Get { keys: names(MAX_OPERATIONS + 2).map(|name| key(&name)).collect() },
        // etcd refuses the first, and its gRPC library the second.
        commit([put_bytes("b", 1_700_000)]),
        commit([put_bytes("b", 3_000_000)]),
    ] {
        assert_eq!(store.call(request).await, Err(StoreError::RequestTooLarge));
    }

    assert_eq!(write(store, [put("c", 0)]).await, first + 1);
}

async fn a_reply_over_the_cap_is_dropped_and_disturbs_nothing_else(store: &dyn Store) {
    let mut watcher = store.watcher();
    start(&mut watcher, deletes("x")).await;
    for name in ["a", "b", "c", "d", "e"] {
        write(store, [put_bytes(name, 1_000_000)]).await;
    }
    let all = Range::prefixed(&key(""), 10);

    for _ in 0..20 {
        assert_eq!(store.call(Request::List(all.clone())).await, Err(StoreError::ReplyTooLarge));
    }
    let request = Request::Commit { writes: vec![put("x", 0)], reads: vec![all.clone()] };
    assert_eq!(store.call(request).await, Err(StoreError::ReplyTooLarge));

    assert_eq!(list(store, Range { limit: 4, ..all.clone() }).await.records.len(), 4);
    assert_eq!(list(store, Range { keys_only: true, ..all }).await.records.len(), 6);
    let revision = write(store, [delete("x", read(store, "x").await.unwrap().modified)]).await;
    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("x"), revision });
}

async fn a_key_watch_sees_only_later_deletes_of_that_key(store: &dyn Store) {
    let mut watcher = store.watcher();
    let earlier = write(store, [put("a", 0)]).await;
    write(store, [delete("a", earlier)]).await;

    start(&mut watcher, deletes("a")).await;
    watcher.commands.send(WatchCommand::Start(deletes("a"))).unwrap();
    watcher.commands.send(WatchCommand::Stop(deletes("unknown"))).unwrap();
    let written = write(store, [put("a", 0), put("ab", 0)]).await;
    write(store, [delete("ab", written)]).await;
    let revision = write(store, [delete("a", written)]).await;

    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("a"), revision });
}

async fn a_watch_of_changes_sees_the_writes_and_the_delete_of_one_key(store: &dyn Store) {
    let mut watcher = store.watcher();
    start(&mut watcher, WatchTarget::Changes(key("a"))).await;

    let revision = write(store, [put("ab", 0), put("a", 0)]).await;
    assert_eq!(next(&mut watcher).await, created("a", revision));
    let revision = write(store, [delete("ab", revision), delete("a", revision)]).await;
    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("a"), revision });
}

async fn a_prefix_watch_sees_every_change_until_it_is_stopped(store: &dyn Store) {
    let mut watcher = store.watcher();
    start(&mut watcher, WatchTarget::Prefix(key("a/"))).await;

    let revision = write(store, [put("ab", 0), put("a/1", 0)]).await;
    assert_eq!(next(&mut watcher).await, created("a/1", revision));
    let revision = write(store, [delete("a/1", revision)]).await;
    assert_eq!(next(&mut watcher).await, WatchEvent::Deleted { key: key("a/1"), revision });

    watcher.commands.send(WatchCommand::Stop(WatchTarget::Prefix(key("a/")))).unwrap();
    start(&mut watcher, WatchTarget::Prefix(key("b/"))).await;
    write(store, [put("a/2", 0)]).await;
    let revision = write(store, [put("b/1", 0)]).await;
    assert_eq!(next(&mut watcher).await, created("b/1", revision));
}

async fn a_watch_of_deletes_tells_of_whole_revisions_and_of_what_lies_between(store: &dyn Store) {
    let mut watcher = store.watcher();
    let written = write(store, ["a/1", "a/2", "a/3", "ab"].map(|name| put(name, 0))).await;
    start(&mut watcher, WatchTarget::DeletesUnder(key("a/"))).await;

    let first = write(store, ["a/1", "a/2", "ab"].map(|name| delete(name, written))).await;
    write(store, [put("a/4", 0)]).await;
    let second = write(store, [delete("a/3", written)]).await;

    for (names, after, revision) in
        [(&["a/1", "a/2"][..], written, first), (&["a/3"], first, second)]
    {
        let keys = names.iter().map(|name| key(name)).collect();
        let deletes = Deletes { prefix: key("a/"), keys, after, revision };
        assert_eq!(next(&mut watcher).await, WatchEvent::DeletedUnder(deletes));
    }
}

async fn one_stream_carries_a_hundred_thousand_watches(store: &dyn Store) {
    let mut watcher = store.watcher();
    let mut pending: HashSet<WatchTarget> = (0..100_000).map(|n| deletes(&n.to_string())).collect();

    // All commands go out before any event is read, which fills every queue on the way.
    for target in &pending {
        watcher.commands.send(WatchCommand::Start(target.clone())).unwrap();
    }
    while !pending.is_empty() {
        let event = next(&mut watcher).await;
        assert!(
            matches!(&event, WatchEvent::Started { target, .. } if pending.remove(target)),
            "{event:?}"
        );
    }

    expect_a_delete_to_be_seen(store, &mut watcher, "54321").await;
}

async fn list(store: &dyn Store, range: Range) -> Page {
    match store.call(Request::List(range)).await.unwrap().outcome {
        Outcome::Page(page) => page,
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_what_keeps_or_ends_a_hold_is_urgent() {
    let range = Range::prefixed(&key(""), 1);
    for request in [
        grant(7),
        Request::RenewLease { id: 7 },
        Request::RevokeLease { id: 7 },
        Request::Confirm { key: key("probe") },
        commit([delete("a", 2), delete("b", 2)]),
    ] {
        assert!(request.is_urgent(), "{request:?}");
    }
    for request in [
        commit([delete("a", 2), put("b", 7)]),
        commit([delete("a", 2), replace("b", 2, 7)]),
        Request::Commit { writes: vec![delete("a", 2)], reads: vec![range.clone()] },
        Request::Get { keys: vec![key("a")] },
        Request::List(range),
    ] {
        assert!(!request.is_urgent(), "{request:?}");
    }
}
