//! To the last release, a whole turn is one exclusive hold.

use sidelock::internals::proto::CheckTokenRequest;

use crate::{
    kit::*,
    pod::{Pod, Version},
};

#[tokio::test]
async fn the_release_waits_for_a_turn_and_accepts_none_of_its_handles_or_tokens() {
    let etcd = Etcd::start().await;
    let old = Pod::start(&etcd, Version::Released, "old".into()).await;
    let mut new = Pod::start(&etcd, Version::Current, "new".into()).await;
    assert_eq!(verdict(old.try_lock(unfair("x")).await.unwrap_err()), "UNKNOWN_FIELD");

    let first = new.lock(unfair("x")).await;
    let (rival, next) = (old.queue(named("x")).await, new.queue(unfair("x")).await);
    let question = CheckTokenRequest { name: "x".into(), fencing_token: first.token };
    assert!(!old.sidecar.inspect().check_token(question).await.unwrap().into_inner().held);
    rival.assert_waiting().await;
    assert_order(new.unlock(&first).await, rival.granted().await.heard);
    assert_order(old.finish(&rival).await, next.granted().await.heard);
    let last = next.granted().await;
    assert!(first.token < rival.granted().await.token && rival.granted().await.token < last.token);

    new.switch_version(&etcd).await;
    assert_eq!(verdict(new.try_unlock(&last).await.unwrap_err()), "HANDLE");
    assert_eq!(etcd.queue("x").await.len(), 1);
}
