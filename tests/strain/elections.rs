//! etcd's leader freezes, dies or steps down.

use std::{
    cell::Cell,
    collections::HashSet,
    iter::repeat_n,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream};
use sidelock::client::{Client, Guard, Lock};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::{
    bystanders::BYSTANDERS,
    calls::*,
    crowd::{Crowd, numbered, ordinary},
    figures::{floor, limit, target},
    size::{seconds, sized},
    stage::{Outcome, Scenario, Stage},
    support::{Etcd, Sidecar, eventually},
};

/// Longer than the lease of a hold with the default `ttl`.
const FREEZE: Duration = Duration::from_secs(16);
/// etcd looks for expired leases twice a second.
const AFTERMATH: Duration = Duration::from_secs(2);
const PLAIN_LEASE_SECONDS: i64 = 12;
const RENEWAL: Duration = Duration::from_secs(1);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// A thawed ex-leader takes the leases that it knew for expired, and may have them revoked.
#[tokio::test]
async fn a_thawed_leader_costs_no_hold_and_no_place() {
    let (clusters, thaws_each) = sized((1, 1), (5, 20));
    let on_one_cluster = |_| {
        let scenario = Scenario::within(50).with_elections().minutes(15);
        scenario.run_quietly(async |stage| thaw_repeatedly(stage, thaws_each).await)
    };

    let outcomes = join_all((0..clusters).map(on_one_cluster)).await;

    let harmful = outcomes.iter().map(|outcome| outcome.value).sum::<usize>();
    let what = format!(
        "of {} thaws cost a plain etcd client its lease, and us nothing",
        clusters * thaws_each
    );
    floor(&what, harmful as f64, 1.0);
    Outcome::show_worst(&outcomes);
}

/// Returns how many of the thaws would have ended a hold that stayed on its lease.
async fn thaw_repeatedly(stage: &Stage, thaws: usize) -> usize {
    let etcd = &stage.etcd;
    let holder = Crowd::burst(&stage.sidecar, [ordinary("prize")]).granted().await;
    let mut waiters = Vec::new();
    for sidecar in [&stage.neighbour, &stage.sidecar] {
        waiters.push(Crowd::burst(sidecar, repeat_n(ordinary("line"), 3)));
    }
    until_queue_has(&stage.sidecar, "line", 6).await;
    let places = async || {
        let records = etcd.records("sidelock/line/").await;
        Vec::from_iter(records.iter().map(|it| (it.key().to_vec(), it.create_revision())))
    };
    let (places_before, mut harmful) = (places().await, 0);

    let faults = async {
        for _ in 0..thaws {
            harmful += usize::from(thaw_revokes_a_plain_lease(etcd).await);
            [&holder].into_iter().chain(&waiters).for_each(Crowd::assert_intact);
        }
    };
    tokio::select! {
        () = faults => {}
        _ = try_until_granted(&stage.neighbour, "prize") => panic!("the rival was granted"),
    }

    assert_eq!(places().await, places_before);
    assert_eq!(waiters.iter().map(|crowd| crowd.tally().grants.len()).sum::<usize>(), 1);
    let grant = holder.tally().grants[0].clone();
    assert!(unlock(&stage.sidecar, &grant).await);
    harmful
}

/// Freezes and thaws the leader. Only some thaws revoke anything, as a plain client's lease shows,
/// so this then does the worst that one can: it revokes every lease that the leader knew.
async fn thaw_revokes_a_plain_lease(etcd: &Etcd) -> bool {
    let leader = etcd.leader().await;
    let known = etcd.client_of(leader).await.leases().await.unwrap();
    let follower = etcd.client_of((leader + 1) % etcd.size()).await.lease_client();
    let lease = follower.clone().grant(PLAIN_LEASE_SECONDS, None).await.unwrap().id();
    let is_gone = async || follower.clone().time_to_live(lease, None).await.unwrap().ttl() < 0;
    let renewals = async {
        loop {
            // One that reaches the frozen leader is never answered.
            let mut client = follower.clone();
            _ = tokio::join!(timeout(RENEWAL, client.keep_alive(lease)), sleep(RENEWAL));
        }
    };
    let fault = async {
        etcd.freeze(leader);
        sleep(FREEZE).await;
        let outlived_the_freeze = !is_gone().await;
        etcd.thaw(leader);
        etcd.wait_until_ready().await;
        for lease in known.leases() {
            if let Err(error) = follower.clone().revoke(lease.id()).await {
                assert!(error.to_string().contains("lease not found"), "{error}");
            }
        }
        sleep(AFTERMATH).await;
        outlived_the_freeze && is_gone().await
    };
    tokio::select! {
        revoked = fault => revoked,
        () = renewals => unreachable!(),
    }
}

/// A new term's leases are what keeps holds safe from the old leader.
#[tokio::test]
async fn after_an_election_every_hold_moves_to_a_new_lease() {
    let count = sized(1100, 100_000);
    let play = Scenario::within(400).with_elections().run(async |stage| {
        let holds = hold_on_a_session(stage, count).await;
        let (old_leases, commits) = (leases_in_use(&stage.etcd).await, commits_so_far(stage).await);

        let took = time_the_move(stage, &holds).await;

        target(&format!("s to move {count} holds"), took.as_secs_f64(), 6.0);
        target("commits", commits_so_far(stage).await - commits, count as f64 / 25.0);
        until_keys_leave(&stage.etcd, &old_leases, || assert_valid(&holds)).await;
        holds
    });
    assert_valid(&play.await);
}

#[tokio::test]
async fn new_calls_do_not_wait_for_the_holds_to_move() {
    let count = sized(500, 10_000);
    let play = Scenario::within(100).with_elections().run(async |stage| {
        let (holds, slowest) = (hold_on_a_session(stage, count).await, Cell::new(Duration::ZERO));
        let caller = async |number| {
            loop {
                let asked = Instant::now();
                let grant = lock(&stage.sidecar, ordinary(format!("new-{number}"))).await;
                slowest.set(slowest.get().max(asked.elapsed()));
                assert!(unlock(&stage.sidecar, &grant).await);
            }
        };
        let old_leases = leases_in_use(&stage.etcd).await;

        tokio::select! {
            _ = time_the_move(stage, &holds) => {}
            _ = join_all((0..10).map(caller)) => unreachable!(),
        }

        target(&format!("s for a new call beside {count} moves"), slowest.get().as_secs_f64(), 0.3);
        until_keys_leave(&stage.etcd, &old_leases, || assert_valid(&holds)).await;
        holds
    });
    assert_valid(&play.await);
}

/// Has another member lead, and waits until etcd has had a put for each hold.
async fn time_the_move(stage: &Stage, holds: &[Guard]) -> Duration {
    let count = holds.len();
    stage.until_watched(count).await;
    let follower = stage.etcd.follower().await;
    // Reading the keys themselves would cost etcd more than the move.
    let puts = async || stage.etcd.metrics(follower).await.value("etcd_mvcc_put_total");
    let all = puts().await + (count + 2 * BYSTANDERS) as f64;
    let started = Instant::now();
    stage.etcd.move_leader(follower).await;
    while puts().await < all {
        sleep(Duration::from_millis(250)).await;
    }
    started.elapsed()
}

async fn hold_on_a_session(stage: &Stage, count: usize) -> Vec<Guard> {
    let client = Client::new(&stage.sidecar.address()).unwrap();
    let take = async |number| client.lock(Lock::new(format!("held-{number}"))).await.unwrap();
    stream::iter(0..count).map(take).buffer_unordered(512).collect().await
}

#[track_caller]
fn assert_valid(holds: &[Guard]) {
    assert_eq!(holds.iter().find_map(|hold| hold.valid_for().err()).map(|it| it.to_string()), None);
}

async fn commits_so_far(stage: &Stage) -> f64 {
    stage.etcd_total("etcd_server_proposals_committed_total").await / 3.0
}

/// A move writes the key's note again, so these fill the link for seconds.
#[tokio::test]
async fn moves_with_long_notes_on_a_slow_link_lose_no_hold() {
    // The link carries about 50 a second, and all have to be across before their old leases end.
    let (count, ttl) = sized((200, None), (800, millis(30_000)));
    let play = Scenario::within(50).with_elections_behind_the_link().run(async |stage| {
        let wordy = LockRequest { note: "n".repeat(1000), ttl, ..ordinary("wordy-") };
        let crowd = Crowd::paced(&stage.sidecar, numbered(count, wordy)).granted().await;
        stage.until_watched(count).await;
        let old_leases = leases_in_use(&stage.etcd).await;
        stage.link.throttle(1_000_000);
        let started = Instant::now();

        let ((), kilobytes) = stage
            .traffic(async {
                stage.etcd.move_leader(stage.etcd.follower().await).await;
                until_keys_leave(&stage.etcd, &old_leases, || crowd.assert_intact()).await;
            })
            .await;

        target(&format!("s to move {count} holds"), started.elapsed().as_secs_f64(), 25.0);
        assert!(kilobytes > count as f64, "the notes did not cross the link: {kilobytes} KB");
        crowd.renewed().await;
        crowd
    });
    play.await.assert_intact();
}

async fn leases_in_use(etcd: &Etcd) -> HashSet<i64> {
    etcd.tickets().await.iter().map(|record| record.lease()).collect()
}

async fn until_keys_leave(etcd: &Etcd, old_leases: &HashSet<i64>, check_holds: impl Fn()) {
    eventually("no key is on an old lease", async || {
        check_holds();
        leases_in_use(etcd).await.is_disjoint(old_leases)
    })
    .await;
}

/// Each new leader starts every lease again, and at the full size they never stop coming.
#[tokio::test]
async fn elections_make_the_min_hold_of_a_departed_pod_neither_short_nor_endless() {
    let (min_hold, most_elections) = (seconds(5, 30), sized(1, usize::MAX));
    let play = Scenario::within(50).with_elections().minutes(8).run(async |stage| {
        let mut winner = Sidecar::start(&stage.etcd).await;
        let nightly = LockRequest {
            ttl: millis(3000),
            min_hold: min_hold.try_into().ok(),
            ..ordinary("nightly")
        };
        let asked = Instant::now();
        assert!(unlock(&winner, &lock(&winner, nightly).await).await);
        winner.terminate();
        assert!(winner.wait_for_exit().await.success());

        let (etcd, mut elections) = (&mut stage.etcd, 0);
        let deaths = async {
            while elections < most_elections {
                sleep(min_hold * 2 / 3).await;
                let leader = etcd.leader().await;
                etcd.kill(leader);
                etcd.leader().await;
                etcd.restart(leader);
                elections += 1;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = try_until_granted(&stage.sidecar, "nightly") => {}
            () = deaths => {}
        }

        let late = asked.elapsed().checked_sub(min_hold).expect("the name was not free early");
        let what = format!("s late after {elections} elections");
        limit(&what, late.as_secs_f64(), 360.0);
    });
    play.await;
}

async fn try_until_granted(sidecar: &Sidecar, name: &str) {
    let (mut locks, once) = (sidecar.locks(), LockRequest { wait: millis(0), ..ordinary(name) });
    while let Err(status) = locks.lock(once.clone()).await {
        assert!([Code::Aborted, Code::Unavailable].contains(&status.code()), "{status}");
        sleep(BETWEEN_TRIES).await;
    }
}
