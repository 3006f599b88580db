//! Operators who watch the whole cluster through the strained sidecar.

use std::time::Instant;

use futures_util::future::join_all;

use crate::{
    calls::*,
    crowd::{Crowd, numbered, ordinary},
    figures::{limit, target},
    size::sized,
    stage::Scenario,
    support::{Process, peak_megabytes},
};

#[tokio::test]
async fn open_tops_cost_no_holder_its_lock_even_if_some_are_suspended() {
    let count = sized(500, 100_000);
    let play = Scenario::within(100).run(async |stage| {
        let held = Crowd::paced(&stage.neighbour, numbered(count, ordinary("held-")));
        let held = held.granted().await;
        let start_top = || {
            let mut top = stage.sidecar.cli();
            top.args(["top", "--json", "--rows=1", "--interval=200ms"]);
            Process::spawn(top)
        };

        let (started, tops) = (Instant::now(), [(); 8].map(|()| start_top()));
        join_all(tops.iter().map(|top| top.wait_for_log("\"stale\":null"))).await;
        target(
            &format!("s until 8 tops show {count} locks"),
            started.elapsed().as_secs_f64(),
            60.0,
        );
        tops[4..].iter().for_each(Process::freeze);
        let churn = async |_| {
            for _ in 0..count / 50 {
                let grant = lock(&stage.neighbour, ordinary("hot")).await;
                assert!(unlock(&stage.neighbour, &grant).await);
            }
        };
        join_all((0..10).map(churn)).await;
        let show_hot = async |tops: &[Process]| {
            join_all(tops.iter().map(|top| top.wait_for_log("\"name\":\"hot\""))).await
        };
        show_hot(&tops[..4]).await;

        // One that has fallen too far behind starts again, and sees only what is there by then.
        let _holder = Crowd::burst(&stage.neighbour, [ordinary("hot")]).granted().await;
        let _waiter = wait_in_line(&stage.neighbour, ordinary("hot")).await;
        tops[4..].iter().for_each(Process::thaw);
        show_hot(&tops[4..]).await;
        limit("MB in one top", peak_megabytes(tops[0].pid()).unwrap(), 300.0);
        let ninth = &mut start_top();
        assert_eq!(ninth.wait_for_exit().await.code(), Some(77), "{}", ninth.logs());
        held
    });
    play.await.assert_intact();
}
