//! A read costs what its answer needs, however much else is under the name.

use std::{
    iter::repeat_n,
    time::{Duration, Instant},
};

use tonic::Code;

use crate::{
    calls::*,
    crowd::{Crowd, numbered, ordinary},
    figures::{limit, target},
    size::sized,
    stage::{Scenario, Stage},
};

/// What 128 keys of a queue can take. The smallest queue here has eight times as many.
const PAGE_KILOBYTES: f64 = 40.0;

/// The cheapest of a few, because the sidecar also renews and checks its bystanders' keys.
async fn kilobytes_for(stage: &Stage, action: impl AsyncFn()) -> f64 {
    let mut least = f64::INFINITY;
    for _ in 0..3 {
        least = least.min(stage.traffic(action()).await.1);
    }
    least
}

async fn expect_busy(stage: &Stage, name: &str) {
    let once = LockRequest { wait: millis(0), ..ordinary(name) };
    failure(stage.sidecar.locks().lock(once).await, Code::Aborted, "LOCK_BUSY");
}

async fn lock_and_unlock(stage: &Stage, name: &str) {
    assert!(unlock(&stage.sidecar, &lock(&stage.sidecar, ordinary(name)).await).await);
}

#[tokio::test]
async fn a_try_and_a_new_waiter_read_little_of_a_deep_queue() {
    let count = sized(1000, 20_000);
    let play = Scenario::within(50).run(async |stage| {
        let holder = Crowd::burst(&stage.neighbour, [ordinary("deep")]).granted().await;
        let queue = Crowd::paced(&stage.neighbour, repeat_n(ordinary("deep"), count));
        let queue = queue.queued().await;
        stage.link.delay(Duration::from_millis(100));

        let a_try = kilobytes_for(stage, async || expect_busy(stage, "deep").await).await;
        let (waiter, a_waiter) =
            stage.traffic(wait_in_line(&stage.sidecar, ordinary("deep"))).await;

        limit(&format!("KB for a try behind {count}"), a_try, 2.0 * PAGE_KILOBYTES);
        limit("KB for a new waiter", a_waiter, 3.0 * PAGE_KILOBYTES);
        (holder, queue, waiter)
    });
    play.await.1.assert_intact();
}

#[tokio::test]
async fn a_lock_reads_the_names_nested_in_it_only_once() {
    let count = sized(1000, 50_000);
    let play = Scenario::within(50).run(async |stage| {
        let nested = Crowd::paced(&stage.neighbour, numbered(count, ordinary("a/")));
        let nested = nested.granted().await;

        let ((), first) = stage.traffic(lock_and_unlock(stage, "a")).await;
        let started = Instant::now();
        let later = kilobytes_for(stage, async || lock_and_unlock(stage, "a").await).await;

        let what = format!("KB for the first lock and unlock of a, above {count} held names");
        limit(&what, first, 0.4 * count as f64);
        limit("KB for a later one", later, 2.0 * PAGE_KILOBYTES);
        target("ms for a later one", started.elapsed().as_secs_f64() * 1e3 / 3.0, 1000.0);
        nested
    });
    play.await.assert_intact();
}

#[tokio::test]
async fn readers_who_leave_newest_first_cost_waiting_writers_linear_traffic() {
    let count = sized(300, 1000);
    let play = Scenario::within(50).run(async |stage| {
        let few = kilobytes_to_outwait(stage, count / 10).await;
        let many = kilobytes_to_outwait(stage, count).await;

        limit(&format!("KB for each of {count} readers"), many / count as f64, 5.0);
        target(&format!("times the traffic of {}", count / 10), many / few, 15.0);
    });
    play.await;
}

#[tokio::test]
async fn a_crowd_of_readers_is_granted_at_once_though_a_writer_waits_behind() {
    let count = sized(300, 50_000);
    let play = Scenario::within(400).run(async |stage| {
        let first = lock(&stage.sidecar, LockRequest { ttl: millis(300_000), ..ordinary("page") });
        let first = first.await;
        let reader = LockRequest { mode: Mode::Shared.into(), ..ordinary("page") };
        let readers = Crowd::paced(&stage.sidecar, repeat_n(reader, count)).queued().await;
        let writer = Crowd::burst(&stage.sidecar, [ordinary("page")]).queued().await;
        let started = Instant::now();

        assert!(unlock(&stage.sidecar, &first).await);

        let readers = readers.granted().await;
        target(&format!("s to grant {count} readers"), started.elapsed().as_secs_f64(), 5.0);
        assert!(writer.tally().grants.is_empty(), "a writer holds beside a reader");
        (readers, writer)
    });
    play.await.0.assert_intact();
}

async fn kilobytes_to_outwait(stage: &Stage, readers: usize) -> f64 {
    let name = format!("read-by-{readers}");
    let reader = LockRequest { mode: Mode::Shared.into(), ..ordinary(&name) };
    let readers = Crowd::paced(&stage.neighbour, repeat_n(reader, readers)).granted().await;
    let mut grants = readers.tally().grants.clone();
    grants.sort_by_key(|grant| -grant.fencing_token);
    let writers = Crowd::burst(&stage.sidecar, repeat_n(ordinary(&name), 4)).queued().await;
    let mut locks = stage.neighbour.locks();

    let departures = stage.traffic(async {
        for Grant { handle, .. } in grants {
            assert!(writers.tally().grants.is_empty(), "a writer holds beside a reader");
            assert!(locks.unlock(UnlockRequest { handle }).await.unwrap().get_ref().was_held);
        }
        writers.until(|tally| tally.grants.len() == 1).await;
    });
    departures.await.1
}

#[tokio::test]
async fn huge_foreign_values_fill_no_memory_and_delay_no_other_lock() {
    let count = sized(40, 300);
    let play = Scenario::within(100).run(async |stage| {
        let (mut etcd, sidecar) = (stage.etcd.client().await, &stage.sidecar);
        let keys: Vec<_> = (0..count).map(|index| format!("sidelock/huge/{index:x}")).collect();
        for key in &keys {
            etcd.put(key.as_str(), vec![b'x'; 1_000_000], None).await.unwrap();
        }

        let callers = stage.traffic(async {
            expect_busy(stage, "huge").await;
            wait_in_line(sidecar, ordinary("huge")).await
        });
        let mut slowest = Duration::ZERO;
        let others = async {
            loop {
                let started = Instant::now();
                lock_and_unlock(stage, "other").await;
                slowest = slowest.max(started.elapsed());
            }
        };
        let (mut waiter, kilobytes) = tokio::select! {
            outcome = callers => outcome,
            () = others => unreachable!(),
        };

        let what = format!("MB read for a try and a waiter behind {count} MB");
        limit(&what, kilobytes / 1e3, 4.0 * f64::from(count));
        target("ms for the slowest other lock and unlock", slowest.as_secs_f64() * 1e3, 1000.0);
        assert_eq!(queue(sidecar, "huge").await.length, count + 1);
        for key in keys {
            etcd.delete(key, None).await.unwrap();
        }
        granted(&mut waiter).await;
    });
    play.await;
}
