//! `sidelock::client::testing`, as an application's tests use it.

use std::time::Duration;

use sidelock::client::{Candidate, Error, Lock, testing::FakeSidecar};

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
