//! A hold's token is higher than that of every hold queued before it.

use std::collections::BTreeSet;

use etcd_client::{Compare, CompareOp, Txn, TxnOp};
use futures_util::future::join_all;

use crate::kit::*;

#[tokio::test]
async fn tokens_rise_per_lock_and_come_from_the_keys_create_revision() {
    let etcd = Etcd::start().await;
    let ((_one, first), (_two, second)) = (pod(&etcd).await, pod(&etcd).await);
    let names: Vec<String> = (0..60).map(|number| format!("lock-{number}")).collect();
    let holders = join_all(names.iter().map(|name| first.hold(named(name)))).await;
    let waiters = join_all(names.iter().map(|name| second.queue(named(name)))).await;

    join_all(holders.iter().map(|holder| first.finish(holder))).await;

    let mut tokens = BTreeSet::new();
    for ((name, holder), waiter) in names.iter().zip(holders).zip(waiters) {
        let (earlier, later) = (holder.granted().await.token, waiter.granted().await.token);
        assert!(earlier < later, "{name}");
        let key = &etcd.queue(name).await[0];
        let label: serde_json::Value = serde_json::from_slice(key.value()).unwrap();
        let offset = label["offset"].as_i64().expect("the label has an offset");
        assert_eq!(later / 1000, key.create_revision() + offset, "{name}");
        tokens.extend([earlier, later]);
    }
    assert_eq!(tokens.len(), 2 * names.len());
}

#[tokio::test]
async fn a_token_of_dev_is_below_a_real_one_that_came_before() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let real = app.cycle(named("x")).await;

    let laptop = Sidecar::dev().await;

    assert!(App::at(laptop.address()).cycle(named("x")).await.token < real.token);
}

#[tokio::test]
async fn a_guarded_etcd_write_applies_only_while_the_lock_is_held() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let write = async |grant: &Grant| {
        let guard = grant.guard.clone().unwrap();
        let is_held = |key| Compare::create_revision(key, CompareOp::Equal, guard.create_revision);
        let compares: Vec<Compare> = guard.keys.iter().cloned().map(is_held).collect();
        let txn = Txn::new().when(compares).and_then([TxnOp::put("config", "", None)]);
        etcd.client().await.txn(txn).await.unwrap().succeeded()
    };
    let guarded = LockRequest { guard: true, ..both("x", "y") };
    let old = app.lock(guarded.clone()).await;
    assert!(write(&old).await);

    app.unlock(&old).await;
    let new = app.lock(guarded).await;

    // The slots are reused, so only the revision tells the two holds apart.
    assert_eq!(old.guard.as_ref().unwrap().keys, new.guard.as_ref().unwrap().keys);
    assert_eq!((write(&old).await, write(&new).await), (false, true));
    etcd.delete("y", 0).await;
    assert!(!write(&new).await);
}

#[tokio::test]
async fn a_restore_of_etcd_ends_every_call_and_frees_its_keys() {
    let mut etcd = Etcd::start().await;
    let (sidecar, app) = pod(&etcd).await;
    let hold = app.hold(lasting("x", secs(20))).await;
    let waiter = app.queue(lasting("x", secs(20))).await;
    let snapshot = etcd.snapshot().await;
    app.cycle(lasting("later", secs(20))).await;

    etcd.restore(&snapshot).await;

    for end in [hold.end().await, waiter.end().await] {
        assert_eq!(end.verdict, "LOCK_LOST: restored");
    }
    sidecar.wait_for_log("etcd was restored").await;
    metric_reaches(&sidecar, "sidelock_etcd_restores_total", 1).await;
    let revived = app.keep_alive(&hold.granted().await).await;
    assert_eq!(verdict(revived.unwrap_err()), "LOCK_LOST: restored");
    // The holder's key has come back, and stays until the holder has stopped.
    let successor = app.queue(named("x")).await;
    successor.assert_waiting().await;
    let stopped = now();
    assert!(!app.try_unlock(&hold.granted().await).await.unwrap());
    assert_within(PROMPTLY, stopped, successor.granted().await.heard);
}

#[tokio::test]
async fn a_restore_from_before_a_hold_ends_it_and_is_reported_too() {
    let mut etcd = Etcd::start().await;
    let snapshot = etcd.snapshot().await;
    let (sidecar, app) = pod(&etcd).await;
    let hold = app.hold(lasting("x", secs(20))).await;

    etcd.restore(&snapshot).await;

    assert!(hold.end().await.verdict.starts_with("LOCK_LOST"));
    sidecar.wait_for_log("etcd was restored").await;
    app.lock_patiently(named("x")).await;
}
