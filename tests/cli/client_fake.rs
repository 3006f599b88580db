//! `sidelock::client::testing`, as an application's tests use it.

use std::{thread, time::Duration};

use sidelock::client::{Candidate, Client, Error, Lock, testing::FakeSidecar};

use crate::{harness::client, support::Sidecar};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn a_waiter_runs_out_of_time_or_is_granted_once_the_lock_is_free() {
    let fake = FakeSidecar::new();
    let client = fake.client();
    fake.busy("job");
    let brief = Lock::new("job").wait(Duration::from_millis(50));
    assert!(matches!(client.lock(brief).await, Err(Error::Busy(_))));
    assert!(!fake.is_held("job"));

    let other = fake.clone();
    let guard = client.lock(Lock::new("job").on_queued(move |_| other.free("job"))).await.unwrap();

    guard.extend(Duration::from_secs(60)).await.unwrap();
    assert!(fake.is_held("job"));
    assert_eq!(client.check("job", guard.token()).await, Ok(true));
    assert_eq!(client.check("job", guard.token() + 1).await, Ok(false));
    guard.unlock().await.unwrap();
    assert!(!fake.is_held("job"));
}

#[tokio::test]
async fn a_leader_loses_with_the_given_cause_and_the_next_resigns() {
    let fake = FakeSidecar::new();
    let campaign = async || fake.client().campaign(Candidate::new("boss", "")).await.unwrap();
    let lead = campaign().await;

    fake.lose("boss", "lease_gone");

    assert_eq!(lead.lost().await, Error::lost("lease_gone", "lease_gone"));
    campaign().await.resign().await.unwrap();
    assert!(!fake.is_held("boss"));
}

#[tokio::test]
async fn an_outage_fails_calls_until_it_is_over() {
    let fake = FakeSidecar::new();

    fake.unavailable(true);
    assert!(matches!(fake.client().lock("job").await, Err(Error::Unavailable(_))));

    fake.unavailable(false);
    fake.client().lock("job").await.unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_nightly_job_runs_again_once_its_min_hold_has_passed() {
    let fake = FakeSidecar::new();
    let nightly =
        async || fake.client().lock(Lock::new("job").min_hold(HOUR).wait(Duration::ZERO)).await;
    nightly().await.unwrap().unlock().await.unwrap();
    assert!(matches!(nightly().await, Err(Error::Busy(_))));

    fake.advance(HOUR);

    assert!(nightly().await.is_ok());
}

#[tokio::test]
async fn a_hold_is_renewed_through_a_blocked_runtime_until_its_max_hold() {
    let fake = FakeSidecar::new();
    let lock = Lock::new("job").ttl(Duration::from_millis(200)).max_hold(HOUR);
    let guard = fake.client().lock(lock).await.unwrap();

    thread::sleep(Duration::from_millis(300));
    guard.valid_for().unwrap();
    fake.advance(Duration::MAX);

    assert_eq!(guard.lost().await, Error::lost("max_hold", "max_hold"));
}

#[test]
fn a_hold_that_nobody_renews_runs_out_by_its_ttl() {
    let fake = FakeSidecar::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _guard = runtime.block_on(fake.client().lock(Lock::new("job").ttl(2 * HOUR))).unwrap();
    drop(runtime);

    fake.advance(HOUR);
    assert!(fake.is_held("job"));
    fake.advance(HOUR);
    assert!(!fake.is_held("job"));
}

#[tokio::test]
async fn the_fake_refuses_the_same_fields_as_the_sidecar() {
    let sidecar = Sidecar::dev().await;

    assert_eq!(refusals(FakeSidecar::new().client()).await, refusals(client(&sidecar)).await);
}

/// The field that each of many bad calls is refused for.
async fn refusals(client: Client) -> Vec<String> {
    let (job, brief, long) = (|| Lock::new("job"), Duration::from_millis(99), 721 * HOUR);
    let inner = || Lock::new("outer").reentry_key("key");
    let outer = client.lock(inner()).await.unwrap();
    let locks = [
        Lock::new(""),
        Lock::new("a\n"),
        Lock::new("a".repeat(513)),
        job().extra_names([""]),
        job().extra_names(["job"]),
        job().extra_names((0..16).map(|number| number.to_string())),
        job().ttl(brief),
        job().ttl(25 * HOUR),
        job().wait(Duration::MAX),
        job().max_hold(brief),
        job().max_hold(long),
        job().min_hold(long),
        job().lock_delay(25 * HOUR),
        job().semaphore(0),
        job().semaphore(1001),
        job().note("a".repeat(1025)),
        job().reentry_key("a".repeat(257)),
        job().unfair(true).shared(),
        job().unfair(true).etcd_guard(true),
        inner().shared(),
        inner().extra_names(["job"]),
        inner().max_hold(HOUR),
        inner().min_hold(HOUR),
        inner().lock_delay(HOUR),
        inner().etcd_guard(true),
    ];
    let unfair = client.lock(Lock::new("unfair").unfair(true)).await.unwrap();
    let lead = client.campaign(Candidate::new("boss", "")).await.unwrap();
    let mut outcomes = vec![
        outer.extend(brief).await,
        outer.set_min_hold(long).await,
        unfair.set_min_hold(HOUR).await,
        lead.extend(HOUR).await,
        lead.proclaim([0; 4097]).await,
        client.campaign(Candidate::new("other", [0; 4097])).await.map(drop),
        client.check("job", 0).await.map(drop),
    ];
    for lock in locks {
        outcomes.push(client.lock(lock).await.map(drop));
    }
    let field = |outcome| match outcome {
        Err(Error::Invalid(message)) => message.split('`').nth(1).unwrap().to_owned(),
        other => panic!("{other:?}"),
    };
    outcomes.into_iter().map(field).collect()
}
