//! Two conflicting holds are never both live.

use etcd_client::{Txn, TxnOp};

use crate::kit::*;

/// Has every app add 1 to an unprotected counter `rounds` times, and checks what they leave.
async fn count(etcd: &Etcd, apps: &[App], rounds: usize) {
    let callers: Vec<_> = apps.iter().map(|app| (app, named("counter"))).collect();
    count_under_lock(&callers, rounds).await;
    etcd.assert_no_tickets().await;
}

#[tokio::test]
async fn ten_callers_on_two_sidecars_and_three_members_count_to_a_thousand() {
    let etcd = Etcd::cluster().await;
    let sidecars = [Sidecar::start(&etcd).await, Sidecar::start(&etcd).await];
    let apps: Vec<App> = (0..10).map(|caller| App::at(sidecars[caller % 2].address())).collect();

    count(&etcd, &apps, 100).await;
}

#[tokio::test]
async fn fifty_callers_of_one_sidecar_never_overlap() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;

    count(&etcd, &vec![app; 50], 4).await;
}

#[tokio::test]
async fn similar_and_nested_names_are_unrelated_locks() {
    let etcd = Etcd::start().await;
    let ((_one, first), (_two, second)) = (pod(&etcd).await, pod(&etcd).await);
    for name in ["a/b", "ab", "a/", "A"] {
        first.lock(lasting(name, secs(120))).await;
    }
    // More than a page of nested names, which sort on both sides of the keys of `a`.
    let mut client = etcd.client().await;
    for batch in 0..9 {
        let key =
            |number: usize| format!("sidelock/a/{}{batch}.{number}/1", ["-", "z"][number % 2]);
        let puts: Vec<TxnOp> = (0..128).map(|number| TxnOp::put(key(number), "", None)).collect();
        client.txn(Txn::new().and_then(puts)).await.unwrap();
    }

    second.lock(once(lasting("a", secs(120)))).await;

    assert!(first.finds_busy("a").await);
    assert!(second.finds_busy("a/b").await);
}

#[tokio::test]
async fn a_unary_hold_lasts_while_it_is_kept_alive_and_no_longer() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let first = holder.lock(brief("x")).await;
    let waiter = rival.open(named("x"));

    let mut last = first.clone();
    while now() < first.expires + BRIEF {
        pause(BRIEF / 5).await;
        last = holder.keep_alive(&first).await.unwrap();
    }

    assert_within(PROMPTLY, last.expires, waiter.granted().await.heard);
    assert_eq!(verdict(holder.keep_alive(&first).await.unwrap_err()), "LOCK_LOST: expired");
    assert!(!holder.try_unlock(&first).await.unwrap());
}

#[tokio::test]
async fn a_hold_outlasts_its_ttl_while_its_stream_is_open() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(brief("x")).await;
    let waiter = rival.queue(named("x")).await;

    hold.renewed_after(now() + BRIEF * 2).await;

    hold.assert_unbroken();
    assert_order(holder.finish(&hold).await, waiter.granted().await.heard);
    assert_eq!(hold.end().await.verdict, "OK");
}
