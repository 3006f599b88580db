//! A waiter does not miss its turn.

use crate::kit::*;

#[tokio::test]
async fn a_release_between_a_waiters_read_and_its_watch_grants_at_once() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival, network)) =
        (pod(&etcd).await, pod_behind_proxy(&etcd).await);
    let hold = holder.hold(named("x")).await;
    rival.cycle(named("other")).await;

    // The reply that shows the holder ahead arrives when the holder has already gone.
    network.hold_replies();
    let waiter = rival.open(named("x"));
    etcd.queue_reaches("x", 2).await;
    holder.finish(&hold).await;
    let healed = now();
    network.heal();

    assert_within(PROMPTLY, healed, waiter.granted().await.heard);
}

#[tokio::test]
async fn a_waiter_whose_member_is_cut_off_moves_to_another_and_is_granted() {
    let etcd = Etcd::builder().members(3).peer_proxies().start().await;
    let (leader, follower) = (etcd.leader().await, etcd.follower().await);
    let (_one, holder) = pod_on(etcd.endpoint(leader), &[]).await;
    let hold = holder.hold(lasting("x", secs(20))).await;
    // Out of reach at first, so that the sidecar settles on the follower.
    let detour = Proxy::to(etcd.address(leader)).await;
    detour.blackhole();
    let endpoints = format!("{},{}", etcd.endpoint(follower), detour.address());
    let (_two, rival) = pod_on(endpoints, &[]).await;
    let waiter = rival.queue(named("x")).await;
    detour.heal();

    etcd.isolate(follower);
    let released = holder.finish(&hold).await;

    println!("granted after {:?}", assert_order(released, waiter.granted().await.heard));
}

#[tokio::test]
async fn a_compaction_under_a_waiting_watch_delays_no_grant() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (sidecar, rival)) = (pod(&etcd).await, pod(&etcd).await);
    let hold = holder.hold(named("x")).await;
    let waiter = rival.queue(named("x")).await;
    metric_reaches(&sidecar, "sidelock_watches", 2).await;

    holder.cycle(named("other")).await;
    etcd.compact().await;

    assert_within(PROMPTLY, holder.finish(&hold).await, waiter.granted().await.heard);
}

#[tokio::test]
async fn a_release_that_was_compacted_while_the_watch_was_down_still_grants() {
    let etcd = Etcd::start().await;
    let ((_one, holder), (_two, rival, network)) =
        (pod(&etcd).await, pod_behind_proxy(&etcd).await);
    let hold = holder.hold(named("x")).await;
    let waiter = rival.queue(named("x")).await;

    network.blackhole();
    holder.finish(&hold).await;
    holder.cycle(named("other")).await;
    etcd.compact().await;
    let healed = now();
    network.heal();

    assert_within(PROMPTLY, healed, waiter.granted().await.heard);
}
