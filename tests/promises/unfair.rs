//! Unfair calls share a key for a turn, and keep exclusion, fencing and notice.

use std::cell::Cell;

use futures_util::future::join_all;
use sidelock::internals::proto::{CheckTokenRequest, GetQueueRequest, ReleaseRequest};

use crate::{kit::*, support::retry};

async fn check(sidecar: &Sidecar, fencing_token: i64) -> Result<bool, String> {
    let request = CheckTokenRequest { name: "x".into(), fencing_token };
    Ok(sidecar.inspect().check_token(request).await.map_err(verdict)?.into_inner().held)
}

async fn release(sidecar: &Sidecar, fencing_token: i64) -> Result<bool, String> {
    let request = ReleaseRequest { name: "x".into(), fencing_token };
    Ok(sidecar.inspect().release(request).await.map_err(verdict)?.into_inner().released.is_some())
}

#[tokio::test]
async fn fair_and_unfair_callers_of_two_pods_count_exactly_with_rising_tokens() {
    let etcd = Etcd::start().await;
    let pods = [pod(&etcd).await, pod(&etcd).await];
    let request = |caller| if caller < 2 { named("x") } else { unfair("x") };
    let callers: Vec<_> = (0..10).map(|caller| (&pods[caller % 2].1, request(caller))).collect();

    let tokens = count_under_lock(&callers, 50).await;

    let revisions = tokens.chunk_by(|one, next| one / 1000 == next / 1000).count();
    assert!(revisions < 500, "every hold had a key of its own");
    assert_eq!(pods[0].0.metrics().await.value("sidelock_unfair_grants_total"), 200.0);
    etcd.queue_reaches("x", 0).await;
}

#[tokio::test]
async fn a_pod_that_always_has_a_caller_lets_a_fair_one_in() {
    let etcd = Etcd::start().await;
    let ((_busy_sidecar, busy), (_fair_sidecar, fair)) = (pod(&etcd).await, pod(&etcd).await);
    let (first, is_over) = (busy.lock(unfair("x")).await, Cell::new(false));
    let rival = fair.queue(named("x")).await;

    let crowd = join_all((0..4).map(async |_| {
        while !is_over.get() {
            busy.cycle(unfair("x")).await;
        }
    }));
    let (_, grant) = tokio::join!(crowd, async {
        busy.unlock(&first).await;
        let grant = rival.granted().await;
        is_over.set(true);
        fair.unlock(&grant).await;
        grant
    });

    assert!(grant.token > first.token);
}

#[tokio::test]
async fn a_name_that_only_one_pod_uses_is_kept_until_another_asks() {
    let etcd = Etcd::start().await;
    let ((_own_sidecar, own), (_other_sidecar, other)) = (pod(&etcd).await, pod(&etcd).await);
    let kept = retry("a turn outlasts a pause", || async {
        let before = own.cycle(unfair("x")).await;
        pause(millis(60)).await;
        Some(own.cycle(unfair("x")).await).filter(|after| after.token == before.token + 1)
    });
    let kept = kept.await;

    assert!(other.cycle(named("x")).await.token > kept.token);

    etcd.queue_reaches("x", 0).await;
}

#[tokio::test]
async fn a_holder_whose_key_is_deleted_is_told_and_the_next_call_gets_a_new_key() {
    let etcd = Etcd::start().await;
    let (_sidecar, app) = pod(&etcd).await;
    let (holder, next) = (app.hold(unfair("x")).await, app.queue(unfair("x")).await);
    assert_eq!(etcd.queue("x").await.len(), 1);

    let deleted = etcd.delete("x", 0).await;

    let end = holder.end().await;
    assert_eq!(end.verdict, "LOCK_LOST: key_removed");
    assert_within(PROMPTLY, deleted, end.heard);
    assert!(next.granted().await.token / 1000 > holder.granted().await.token / 1000);
}

#[tokio::test]
async fn an_unlock_that_is_replayed_after_a_restart_frees_nothing() {
    let etcd = Etcd::start().await;
    let ((mut sidecar, app), (_other_sidecar, other)) = (pod(&etcd).await, pod(&etcd).await);
    let (spent, live) =
        app.two_holds_of_a_turn(LockRequest { unfair: true, ..lasting("x", secs(5)) }).await;
    let rival = other.queue(named("x")).await;

    let app = restart(&mut sidecar).await;
    app.try_unlock(&spent).await.unwrap();

    rival.assert_waiting().await;
    assert_eq!(app.keep_alive(&live).await.unwrap().token, live.token);
    assert_eq!(verdict(app.keep_alive(&spent).await.unwrap_err()), "LOCK_LOST: ended");
    app.unlock(&live).await;
    assert_order(live.expires, rival.granted().await.heard);
}

#[tokio::test]
async fn only_its_own_sidecar_can_check_or_release_a_holds_token() {
    let etcd = Etcd::start().await;
    let (own, app) = pod_on(etcd.endpoints(), &["--allow-release"]).await;
    let (other, _) = pod_on(etcd.endpoints(), &["--allow-release"]).await;
    let (spent, live) = app.two_holds_of_a_turn(unfair("x")).await;
    let request = GetQueueRequest { name: "x".into(), after_token: 0 };
    let queue = other.inspect().get_queue(request).await.unwrap().into_inner().queue.unwrap();
    let ticket = &queue.tickets[0];
    assert!(ticket.unfair && ticket.fencing_token < spent.token);

    assert_eq!(check(&own, live.token).await, Ok(true));
    assert_eq!(check(&own, spent.token).await, Ok(false));
    assert_eq!(check(&own, ticket.fencing_token).await, Ok(false));
    assert_eq!(check(&other, ticket.fencing_token).await, Ok(false));
    assert_eq!(check(&other, live.token).await, Err("UNFAIR_TOKEN".into()));
    assert_eq!(release(&other, live.token).await, Err("UNFAIR_TOKEN".into()));
    assert_eq!(release(&own, spent.token).await, Ok(false));

    assert_eq!(release(&own, live.token).await, Ok(true));
    assert_eq!(check(&other, live.token).await, Ok(false));
}
