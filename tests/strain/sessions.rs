//! Very much on one session, through the Rust client.

use std::time::Instant;

use futures_util::future::{join_all, try_join_all};
use sidelock::client::Client;

use crate::{calls::until_queue_has, figures::target, size::sized, stage::Scenario};

#[tokio::test]
async fn holds_outlast_a_flood_of_waiters_and_cancellations_on_their_own_session() {
    let (holds, waiters) = (sized(300, 10_000), sized(1000, 20_000));
    let play = Scenario::within(300).run(async |stage| {
        let client = Client::new(&stage.sidecar.address()).unwrap();
        let names: Vec<String> = (0..holds).map(|n| format!("held-{n}")).collect();
        let started = Instant::now();
        let guards = try_join_all(names.iter().map(|it| client.lock(it.as_str()))).await.unwrap();
        target(&format!("s to grant {holds}"), started.elapsed().as_secs_f64(), 10.0);

        let started = Instant::now();
        tokio::select! {
            _ = try_join_all((0..waiters).map(|_| client.lock("held-0"))) => panic!("a wait ended"),
            () = until_queue_has(&stage.sidecar, "held-0", waiters as u32 + 1) => {}
        }
        // These are sent behind the cancellations.
        for unlocked in join_all(guards.into_iter().map(|guard| guard.unlock())).await {
            unlocked.unwrap();
        }
        until_queue_has(&stage.sidecar, "held-0", 0).await;
        target(&format!("s to queue and cancel {waiters}"), started.elapsed().as_secs_f64(), 20.0);
    });
    play.await;
}
