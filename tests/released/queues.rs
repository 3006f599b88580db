//! Old and new sidecars share one queue for each name, in every mode.

use crate::{kit::*, pod::both_ways};

#[tokio::test]
async fn exclusive_calls_and_calls_with_several_names_take_turns_in_order() {
    both_ways(async |etcd, one, other| {
        let first = one.hold(named("x")).await;
        assert!(other.finds_busy("x").await);
        let mut waiters = Vec::new();
        // Nobody is behind the call with several names, since it may step aside.
        for (pod, request) in [
            (&other, LockRequest { guard: true, ..named("x") }),
            (&one, lasting("x", secs(600))),
            (&other, both("y", "x")),
        ] {
            waiters.push((pod, pod.queue(request).await));
        }

        let (mut holder, mut grant) = (&one, first.granted().await);
        for (pod, waiter) in &waiters {
            waiter.assert_waiting().await;
            let unlocked = holder.unlock(&grant).await;
            let next = waiter.granted().await;
            assert_within(PROMPTLY, unlocked, next.heard);
            assert!(pod.is_released() || next.token > grant.token);
            (holder, grant) = (pod, next);
        }
        assert!(one.finds_busy("x").await && one.finds_busy("y").await);
        holder.unlock(&grant).await;
        etcd.assert_no_tickets().await;
    })
    .await;
}

#[tokio::test]
async fn readers_hold_together_and_do_not_pass_a_waiting_writer() {
    both_ways(async |_, one, other| {
        let readers = (one.hold(shared("x")).await, other.hold(shared("x")).await);
        let writer = other.queue(named("x")).await;
        let late_reader = one.queue(shared("x")).await;

        other.finish(&readers.1).await;
        writer.assert_waiting().await;
        assert_order(one.finish(&readers.0).await, writer.granted().await.heard);
        late_reader.assert_waiting().await;
        assert_order(other.finish(&writer).await, late_reader.granted().await.heard);
    })
    .await;
}

#[tokio::test]
async fn a_semaphore_counts_the_permits_of_both() {
    both_ways(async |_, one, other| {
        let holds = (one.hold(permit("x", 2)).await, other.hold(permit("x", 2)).await);
        let third = other.queue(permit("x", 2)).await;
        let fourth = one.queue(permit("x", 2)).await;

        third.assert_waiting().await;
        assert_order(one.finish(&holds.0).await, third.granted().await.heard);
        fourth.assert_waiting().await;
        assert_order(other.finish(&holds.1).await, fourth.granted().await.heard);
    })
    .await;
}

#[tokio::test]
async fn a_name_that_is_kept_for_min_hold_blocks_the_other_version() {
    both_ways(async |_, one, other| {
        let (asked, min_hold) = (now(), secs(2));
        one.cycle(LockRequest { min_hold: span(min_hold), ..named("x") }).await;

        assert_order(asked + min_hold, other.lock(named("x")).await.heard);
    })
    .await;
}

#[tokio::test]
async fn a_refusal_names_the_holder_of_the_other_version() {
    both_ways(async |_, one, other| {
        let _hold = one.hold(LockRequest { note: "nightly".into(), ..named("x") }).await;

        let refusal = other.try_lock(once(named("x"))).await.unwrap_err();

        let message = refusal.message();
        assert!(message.contains(&one.id) && message.contains("nightly"), "{message}");
    })
    .await;
}
