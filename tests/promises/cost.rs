//! What a lock costs etcd.

use crate::kit::*;

/// The cycles span more time than tokens may trail the clock, so the offset has to rise among them.
#[tokio::test]
async fn a_lone_fair_cycle_takes_two_commits() {
    let etcd = Etcd::start().await;
    let ((_sidecar, app), cycles) = (pod(&etcd).await, 11);
    app.cycle(named("x")).await;
    let before = etcd.commits().await;

    for _ in 0..cycles {
        pause(millis(500)).await;
        app.cycle(named("x")).await;
    }

    assert_eq!(etcd.commits().await - before, 2 * cycles);
}
