//! A sidecar takes over what the other version left, when it starts with the same id.

use crate::{kit::*, pod::both_ways};

/// Leaves a loaded machine time to start a process.
const TIME_TO_SWITCH: Duration = secs(5);

#[tokio::test]
async fn a_hold_of_any_kind_is_adopted_and_then_adopted_back() {
    both_ways(async |etcd, mut holder, rival| {
        let (mut holds, keeps_tokens) = (Vec::new(), holder.is_released());
        for request in [
            named("exclusive"),
            shared("shared"),
            permit("semaphore", 1),
            both("first", "second"),
            lasting("long", secs(600)),
            LockRequest { guard: true, ..named("guarded") },
            LockRequest { max_hold: span(secs(600)), ..named("capped") },
            LockRequest { lock_delay: span(secs(5)), ..named("delayed") },
        ] {
            let name = request.extra_names.first().unwrap_or(&request.name).clone();
            let grant = holder.lock(request).await;
            holds.push((rival.queue(named(&name)).await, name, grant));
        }

        for _ in 0..2 {
            holder.switch_version(etcd).await;
            for (_, name, grant) in &mut holds {
                let old_lease = etcd.queue(name).await[0].lease();
                let renewed = holder.keep_alive(grant).await.unwrap();
                assert!(!keeps_tokens || renewed.token == grant.token, "{name}: {renewed:?}");
                assert_eq!(renewed.guard, grant.guard, "{name}");
                assert_ne!(etcd.queue(name).await[0].lease(), old_lease, "{name}");
                *grant = renewed;
            }
        }

        for (waiter, _, grant) in &holds {
            assert_within(PROMPTLY, holder.unlock(grant).await, waiter.granted().await.heard);
        }
    })
    .await;
}

#[tokio::test]
async fn a_retry_finds_its_hold_or_its_place_and_a_reentry_its_hold() {
    both_ways(async |etcd, mut pod, rival| {
        let (held, waiting) = (retriable(named("held")), retriable(named("x")));
        let (reentrant, keeps_tokens) = (reentrant(named("reentered")), pod.is_released());
        let (grant, outer) = (pod.lock(held.clone()).await, pod.lock(reentrant.clone()).await);
        let ahead = rival.hold(named("x")).await;
        let _cut_off = pod.queue(waiting.clone()).await;
        let behind = rival.queue(named("x")).await;

        pod.switch_version(etcd).await;

        let (retried, renewed) =
            (pod.lock(once(held)).await, pod.keep_alive(&outer).await.unwrap());
        assert!(!keeps_tokens || (retried.token, renewed.token) == (grant.token, outer.token));
        assert_eq!(pod.lock(once(reentrant)).await.token, renewed.token);
        let retry = pod.queue(waiting).await;
        rival.finish(&ahead).await;
        assert_order(pod.finish(&retry).await, behind.granted().await.heard);
    })
    .await;
}

#[tokio::test]
async fn timed_holds_keep_their_times() {
    both_ways(async |etcd, mut holder, rival| {
        let (asked, time, lock_delay) = (now(), TIME_TO_SWITCH, secs(1));
        let capped = holder.lock(LockRequest { max_hold: span(time), ..named("max") }).await;
        let kept = holder.lock(LockRequest { min_hold: span(time), ..named("min") }).await;
        let delayed = LockRequest {
            lock_delay: span(lock_delay),
            release_on_disconnect: true,
            ..named("delay")
        };
        let stream = holder.hold(delayed).await;
        let delayed = stream.granted().await;
        let ended = holder.cycle(LockRequest { min_hold: span(secs(600)), ..named("ended") }).await;
        let waiters = (rival.queue(named("min")).await, rival.queue(named("delay")).await);

        holder.switch_version(etcd).await;

        let resumed = holder.resume(&capped);
        holder.unlock(&kept).await;
        let stream = holder.resume(&delayed);
        stream.granted().await;
        let disconnected = now();
        drop(stream);

        assert_eq!(verdict(holder.keep_alive(&ended).await.unwrap_err()), "LOCK_LOST: ended");
        assert!(holder.finds_busy("ended").await);
        assert_within(PROMPTLY, disconnected + lock_delay, waiters.1.granted().await.heard);
        assert_eq!(resumed.end().await.verdict, "LOCK_LOST: max_hold");
        assert_order(resumed.expires(), capped.heard + time + millis(50));
        let freed = waiters.0.granted().await.heard;
        assert_order(asked + time, freed);
        assert_order(freed, kept.heard + time + PROMPTLY);
    })
    .await;
}

/// The release does not mark a key as re-entered, and drops the mark of one that it adopts.
#[tokio::test]
async fn one_unlock_does_not_free_a_reentered_hold_that_the_release_has_written() {
    both_ways(async |etcd, mut holder, rival| {
        let request = reentrant(lasting("x", secs(600)));
        let (outer, inner) = (holder.lock(request.clone()).await, holder.lock(request).await);
        if !holder.is_released() {
            holder.switch_version(etcd).await;
            holder.keep_alive(&inner).await.unwrap();
        }

        holder.switch_version(etcd).await;
        holder.unlock(&inner).await;

        rival.queue(named("x")).await.assert_waiting().await;
        holder.keep_alive(&outer).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn an_extended_hold_keeps_its_ttl_and_can_be_extended_again() {
    both_ways(async |etcd, mut holder, rival| {
        let (grant, hour) = (holder.lock(named("x")).await, secs(3600));
        holder.extend(&grant, Some(hour), None).await.unwrap();

        holder.switch_version(etcd).await;

        assert!(holder.keep_alive(&grant).await.unwrap().valid_for > hour - PROMPTLY);
        let extended = holder.extend(&grant, Some(2 * hour), None).await.unwrap();
        assert!(extended.valid_for > 2 * hour - PROMPTLY, "{extended:?}");
        let waiter = rival.queue(named("x")).await;
        assert_within(PROMPTLY, holder.unlock(&grant).await, waiter.granted().await.heard);
    })
    .await;
}
