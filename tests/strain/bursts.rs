//! Very much at once, or through a link that is far, slow or briefly still.

use std::time::{Duration, Instant};

use etcd_client::DeleteOptions;
use futures_util::future::join_all;
use tokio::time::sleep;
use tonic::Code;

use crate::{
    calls::*,
    crowd::{Crowd, numbered, ordinary},
    figures::{floor, target},
    size::sized,
    stage::{Scenario, Stage},
    support::Process,
};

#[tokio::test]
async fn a_burst_of_calls_with_min_hold_is_granted_whole() {
    let count = sized(500, 20_000);
    let play = Scenario::within(250).run(async |stage| {
        let nightly = LockRequest { min_hold: millis(3_600_000), ..ordinary("job-") };
        let started = Instant::now();

        let crowd = Crowd::burst(&stage.sidecar, numbered(count, nightly)).granted().await;

        target(&format!("s to grant {count}"), started.elapsed().as_secs_f64(), 25.0);
        crowd
    });
    play.await.assert_intact();
}

#[tokio::test]
async fn a_burst_of_unfair_calls_for_one_name_is_refused_and_then_served() {
    let count = sized(500, 20_000);
    let play = Scenario::within(250).run(async |stage| {
        let (locks, request) =
            (stage.sidecar.locks(), LockRequest { unfair: true, ..ordinary("hot") });
        let lock = async |wait| locks.clone().lock(LockRequest { wait, ..request.clone() }).await;
        let unlock = async |reply: LockResponse| {
            let handle = reply.grant.unwrap().handle;
            assert!(
                locks.clone().unlock(UnlockRequest { handle }).await.unwrap().get_ref().was_held
            );
        };
        let rival =
            locks.clone().lock(LockRequest { ttl: millis(25_000), ..ordinary("hot") }).await;
        let started = Instant::now();

        for refused in join_all((0..count).map(|_| lock(millis(0)))).await {
            failure(refused, Code::Aborted, "LOCK_BUSY");
        }
        target(&format!("s to refuse {count}"), started.elapsed().as_secs_f64(), 10.0);
        unlock(rival.unwrap().into_inner()).await;

        let started = Instant::now();
        join_all((0..count).map(async |_| unlock(lock(None).await.unwrap().into_inner()).await))
            .await;
        target(&format!("s to serve {count}"), started.elapsed().as_secs_f64(), 10.0);
    });
    play.await;
}

#[tokio::test]
async fn every_holder_is_told_of_a_mass_delete() {
    let count = sized(1000, 50_000);
    let play = Scenario::within(400).run(async |stage| {
        let crowd = Crowd::paced(&stage.sidecar, numbered(count, ordinary("doomed-")));
        let crowd = crowd.granted().await;
        stage.until_watched(count).await;
        let (mut etcd, all) = (stage.etcd.client().await, DeleteOptions::new().with_prefix());
        let started = Instant::now();

        etcd.delete("sidelock/doomed-", Some(all)).await.unwrap();

        crowd.wait_for(|tally| tally.failures.len() == count).await;
        target(&format!("s to tell {count}"), started.elapsed().as_secs_f64(), 10.0);
        for status in crowd.tally().failures.clone() {
            failure(Err::<(), _>(status), Code::FailedPrecondition, "LOCK_LOST");
        }
    });
    play.await;
}

#[tokio::test]
async fn calls_without_a_wait_outlast_a_pause_of_etcd() {
    outlast_a_pause(|stage| (0..stage.etcd.size()).map(|it| stage.etcd.process(it)).collect())
        .await;
}

#[tokio::test]
async fn calls_without_a_wait_outlast_a_pause_of_the_sidecar() {
    outlast_a_pause(|stage| vec![&stage.sidecar]).await;
}

async fn outlast_a_pause(victims: fn(&Stage) -> Vec<&Process>) {
    let count = sized(600, 20_000);
    let play = Scenario::within(250).run(async |stage| {
        stage.link.delay(Duration::from_millis(100));
        let started = Instant::now();
        let crowd = Crowd::burst(&stage.sidecar, numbered(count, ordinary("far-")));
        // At the full size, those behind have then waited longer than an outage may last.
        crowd.until(|tally| tally.grants.len() >= count / sized(10, 2)).await;

        victims(stage).into_iter().for_each(Process::freeze);
        sleep(Duration::from_secs(2)).await;
        victims(stage).into_iter().for_each(Process::thaw);

        let crowd = crowd.granted().await;
        target(&format!("s to grant {count}"), started.elapsed().as_secs_f64(), 40.0);
        crowd
    });
    play.await.assert_intact();
}

#[tokio::test]
async fn a_slow_link_makes_grants_slow_and_loses_no_lock() {
    let (callers, rounds) = sized((300, 1), (1000, 3));
    let play = Scenario::within(100).run(async |stage| {
        stage.link.throttle(1_000_000);
        let (locks, started) = (stage.sidecar.locks(), Instant::now());
        let wordy = LockRequest { note: "n".repeat(1000), ..ordinary("slow-") };

        let retries = join_all(numbered(callers, wordy).map(async |request| {
            let (mut locks, mut grants, mut retries) = (locks.clone(), 0, 0);
            while grants < rounds {
                match locks.lock(request.clone()).await {
                    Ok(reply) => {
                        let handle = reply.into_inner().grant.unwrap().handle;
                        let reply = locks.unlock(UnlockRequest { handle }).await.unwrap();
                        assert!(reply.get_ref().was_held);
                        grants += 1;
                    }
                    refused => {
                        failure(refused, Code::Unavailable, "STORE_UNAVAILABLE");
                        retries += 1;
                    }
                }
            }
            retries
        }));

        target("calls retried", retries.await.iter().sum::<usize>() as f64, callers as f64);
        let rate = (callers * rounds) as f64 / started.elapsed().as_secs_f64();
        floor(&format!("grants a second to {callers} callers"), rate, 15.0);
    });
    play.await;
}
