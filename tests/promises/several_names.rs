//! A call with `extra_names` holds all of its names or none.

use std::cell::Cell;

use crate::kit::*;

#[tokio::test]
async fn two_callers_take_two_names_in_opposite_orders_a_thousand_times() {
    let etcd = Etcd::start().await;
    let ((_one, first), (_two, second)) = (pod(&etcd).await, pod(&etcd).await);
    let is_held = Cell::new(false);
    let caller = async |app: &App, request: LockRequest| {
        for _ in 0..500 {
            let grant = app.lock(request.clone()).await;
            assert!(!is_held.replace(true));
            pause(millis(1)).await;
            is_held.set(false);
            app.unlock(&grant).await;
        }
    };

    tokio::join!(caller(&first, both("x", "y")), caller(&second, both("y", "x")));

    etcd.assert_no_tickets().await;
}

#[tokio::test]
async fn a_call_waits_for_all_its_names_and_lets_others_use_those_that_are_not_stuck() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(named("y")).await;
    let refusal = rival.try_lock(once(both("x", "y"))).await.unwrap_err();
    assert_eq!(verdict(refusal), "LOCK_BUSY");
    etcd.queue_reaches("x", 0).await;

    let waiter = rival.queue(both("x", "y")).await;

    assert_eq!(waiter.queued().await.name, "y");
    let bystander = holder.cycle(both("x", "z")).await;
    assert_order(holder.finish(&hold).await, waiter.granted().await.heard);
    assert!(waiter.granted().await.token > bystander.token);
}

#[tokio::test]
async fn losing_one_name_loses_the_whole_hold() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(LockRequest { ttl: span(secs(3)), ..both("x", "y") }).await;
    let successor = rival.queue(named("x")).await;

    let deleted = etcd.delete("y", 0).await;

    let end = hold.end().await;
    assert_eq!(end.verdict, "LOCK_LOST: key_removed");
    assert_within(PROMPTLY, deleted, end.heard);
    // Nobody removed the key of `x`, so its promise stands.
    assert_within(PROMPTLY, hold.expires(), successor.granted().await.heard);
}
