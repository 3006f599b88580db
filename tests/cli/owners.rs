//! Who holds a lock, since when, and why it is not free.

use std::{collections::HashMap, time::SystemTime};

use sidelock::{
    client::Lock,
    internals::proto::{LockRequest, Mode},
};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt as _;

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually, in_time},
};

#[tokio::test]
async fn an_owner_shows_in_tables_and_to_those_who_wait() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock(Lock::new("job").owner("wörker 7/100%")).await.unwrap();

    let waiter = Process::spawn(cli(&sidecar, "run job true"));

    waiter.wait_for_log("owner \"wörker 7/100%\"; 1 ahead").await;
    let rows = table(cli(&sidecar, "inspect job")).await;
    assert_eq!(rows[0]["OWNER"], "wörker 7/100%");
    assert_eq!(rows[1]["OWNER"], format!("pid {}/true", waiter.pid()));
    assert_eq!(table(cli(&sidecar, "locks")).await[0]["OWNER"], "wörker 7/100%");
    let busy = try_once(&sidecar, LockRequest::default()).await;
    assert!(busy.message().contains("owner \"wörker 7/100%\""), "{busy}");
    assert_eq!(metadata(&busy)["holder_owner"], "wörker 7/100%");
}

#[tokio::test]
async fn a_bad_owner_is_refused_with_the_name_of_its_header() {
    let sidecar = Sidecar::dev().await;

    for owner in ["%ff", &"a".repeat(257)] {
        let mut request = Request::new(LockRequest { name: "job".into(), ..Default::default() });
        request.metadata_mut().insert("sidelock-owner", owner.parse().unwrap());
        let refusal = sidecar.locks().lock(request).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert!(refusal.message().contains("sidelock-owner"), "{refusal}");
    }
}

#[tokio::test]
async fn time_waited_does_not_count_as_time_held() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let first = client.lock("job").await.unwrap();
    let second = tokio::spawn(async move { client.lock("job").await.unwrap() });
    wait_for_queue(&sidecar, "job", 2).await;
    eventually("the wait has lasted", async || {
        let rows = table(cli(&sidecar, "inspect job")).await;
        assert_eq!((&*rows[0]["WAITED"], &*rows[1]["HELD"]), ("0s", "-"));
        duration(&rows[1]["WAITED"]) >= 2 * SECOND
    })
    .await;
    assert!(sidecar.metrics().await.value("sidelock_oldest_wait_seconds") > 0.0);

    let freed = SystemTime::now();
    first.unlock().await.unwrap();
    let _held = in_time("the grant", second).await.unwrap();
    let is_stamped = async || queue(&sidecar, "job").await[0].grant_time.is_some();
    eventually("the hold is stamped", is_stamped).await;

    let row = &table(cli(&sidecar, "locks")).await[0];
    assert!(duration(&row["WAITED"]) >= 2 * SECOND, "{row:?}");
    assert!(duration(&row["HELD"]) <= freed.elapsed().unwrap() + SECOND / 100, "{row:?}");
    let since = &metadata(&try_once(&sidecar, LockRequest::default()).await)["holder_grant_time"];
    assert!(humantime::parse_rfc3339(since).unwrap() + SECOND / 100 >= freed, "{since}");
}

#[tokio::test]
async fn a_finished_jobs_min_hold_shows_as_lingering_and_until_when() {
    let etcd = Etcd::start().await;
    let (mut winner, other) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
    let hour_on = SystemTime::now() + 3599 * SECOND;
    finish(cli(&winner, "run --min-hold 1h job true")).await.success();
    winner.kill();

    let row = &table(cli(&other, "locks")).await[0];

    let until = row["STATE"].strip_prefix("lingering until ").expect(&row["STATE"]);
    let late = humantime::parse_rfc3339(until).unwrap().duration_since(hour_on).unwrap();
    assert!(late < 120 * SECOND && row["HELD"] == "-", "{row:?}");
    let retry = finish(cli(&other, "run --wait 0 job true")).await;
    retry.failure(75, &format!("lingers until {}", until.trim_end_matches('Z')));
}

#[tokio::test]
async fn a_job_that_fails_can_give_up_its_min_hold_and_one_that_succeeds_keeps_it() {
    let sidecar = Sidecar::dev().await;
    let job = "run --wait 0 --min-hold 1h --free-on-failure job";

    assert_eq!(finish(wrapping(&sidecar, job, "exit 3")).await.code, 3);
    // An inner run that fails gives up nothing of the outer's.
    finish(wrapping(&sidecar, job, &format!("! sidelock {job} false"))).await.success();

    finish(wrapping(&sidecar, job, "true")).await.failure(75, "lingers");
}

#[tokio::test]
async fn a_caller_with_another_limit_is_told_why_it_waits_and_the_log_says_so() {
    let sidecar = Sidecar::dev().await;
    let _permit = client(&sidecar).lock(Lock::new("job").semaphore(3)).await.unwrap();

    let five = LockRequest { mode: Mode::Semaphore.into(), limit: 5, ..Default::default() };
    let busy = try_once(&sidecar, five).await;
    let waiter = Process::spawn(cli(&sidecar, "run --semaphore 5 job true"));

    assert!(
        busy.message().contains("limit 3") && !busy.message().contains("wait longer"),
        "{busy}"
    );
    assert_eq!(metadata(&busy)["other_limit"], "3");
    waiter.wait_for_log("a call ahead has limit 3").await;
    sidecar.wait_for_log("name=\"job\" asked=5 found=3").await;
    assert!(sidecar.metrics().await.value("sidelock_limit_conflicts_total") >= 1.0);
}

async fn try_once(sidecar: &Sidecar, terms: LockRequest) -> Status {
    let request = LockRequest { name: "job".into(), wait: Some(Default::default()), ..terms };
    sidecar.locks().lock(request).await.unwrap_err()
}

fn metadata(status: &Status) -> HashMap<String, String> {
    status.get_details_error_info().unwrap().metadata
}

fn duration(text: &str) -> std::time::Duration {
    humantime::parse_duration(text).unwrap()
}
