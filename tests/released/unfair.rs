//! To the other version a whole turn is one exclusive hold, and the release's turns are adopted.

use crate::{
    kit::*,
    pod::{Pod, Version, both_ways},
};

#[tokio::test]
async fn a_turn_excludes_fair_and_unfair_calls_of_the_other_version() {
    both_ways(async |_, one, other| {
        for request in [named("x"), unfair("x")] {
            let first = one.lock(unfair("x")).await;
            let rival = other.queue(request).await;
            rival.assert_waiting().await;

            assert_order(one.unlock(&first).await, rival.granted().await.heard);

            let next = one.queue(unfair("x")).await;
            next.assert_waiting().await;
            assert_order(other.finish(&rival).await, next.granted().await.heard);
            assert!(first.token < next.granted().await.token);
            one.finish(&next).await;
        }
    })
    .await;
}

/// The release's stamp does not say which hold of the turn is the current one.
#[tokio::test]
async fn an_unfair_hold_of_the_release_is_adopted_with_its_token_whether_stamped_or_not() {
    let etcd = Etcd::start().await;
    let mut holder = Pod::start(&etcd, Version::Released, "holder".into()).await;
    let rival = Pod::start(&etcd, Version::Current, "rival".into()).await;
    let mut turns = vec![("stamped", holder.two_holds_of_a_turn(unfair("stamped")).await)];
    etcd.grant_is_stamped("stamped").await;
    turns.push(("young", holder.two_holds_of_a_turn(unfair("young")).await));

    holder.switch_version(&etcd).await;

    for (name, (spent, live)) in turns {
        holder.try_unlock(&spent).await.unwrap();
        assert!(rival.finds_busy(name).await, "{name}");
        assert_eq!(holder.keep_alive(&live).await.unwrap().token, live.token, "{name}");
        assert_eq!(verdict(holder.keep_alive(&spent).await.unwrap_err()), "LOCK_LOST: ended");
        holder.unlock(&live).await;
    }
}

#[tokio::test]
async fn a_rollback_does_not_free_the_name_of_a_live_unfair_hold() {
    let etcd = Etcd::start().await;
    let mut holder = Pod::start(&etcd, Version::Current, "holder".into()).await;
    let (spent, _live) = holder.two_holds_of_a_turn(unfair("x")).await;

    holder.switch_version(&etcd).await;

    // The release may refuse the handle.
    _ = holder.try_unlock(&spent).await;
    assert!(holder.finds_busy("x").await);
}
