//! `release` without `--force`.

use std::time::{Duration, Instant};

use sidelock::{
    client::{Candidate, Error, Lock},
    internals::proto::{KeepAliveRequest, LockRequest},
};

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually, eventually_some, in_time},
};

/// The holder's sidecar, and the operator's.
async fn sidecars(etcd: &Etcd) -> (Sidecar, Sidecar) {
    let operator = Sidecar::builder().endpoints(etcd.endpoints()).access(etcd.access());
    tokio::join!(Sidecar::start(etcd), operator.arg("--allow-release").start())
}

fn recall(operator: &Sidecar, name: &str, token: i64) -> std::process::Command {
    cli(operator, &format!("release {name} --token {token}"))
}

#[tokio::test]
async fn the_successor_starts_only_once_the_recalled_command_has_cleaned_up() {
    recall_a_command("", 0.5).await;
}

#[tokio::test]
async fn a_recall_waits_for_a_slow_command_with_a_lock_delay_and_not_for_the_delay() {
    recall_a_command("--lock-delay 10m", 4.0).await;
}

async fn recall_a_command(flags: &str, seconds_to_stop: f64) {
    let etcd = Etcd::start().await;
    let (pod, operator) = sidecars(&etcd).await;
    let scratch = tempfile::tempdir().unwrap();
    let done = scratch.path().join("done").display().to_string();
    let tidy = format!("trap 'sleep {seconds_to_stop}; touch {done}; exit' TERM; {WORKER}");
    // Far longer than the test's patience, so only the unlock can free the name.
    let mut holder =
        start(wrapping(&pod, &format!("run --ttl 10m --grace 1m {flags} job"), &tidy)).await;
    let mut successor = Process::spawn(cli(&operator, &format!("run job test -e {done}")));
    wait_for_queue(&operator, "job", 2).await;
    let token = queue(&operator, "job").await[0].fencing_token;

    let said = finish(recall(&operator, "job", token)).await.success();

    assert!(said.contains(&format!("released token {token}")), "{said}");
    assert!(said.ends_with(" has stopped\n"), "{said}");
    assert_eq!(exit_code(&mut successor).await, 0);
    assert_eq!(exit_code(&mut holder).await, 76);
    assert!(holder.logs().contains("an operator asked for it"), "{}", holder.logs());
    finish(recall(&operator, "job", token)).await.failure(1, "nothing was released");
}

#[tokio::test]
async fn a_holder_who_does_not_unlock_keeps_the_name_for_all_the_validity_it_was_given() {
    let etcd = Etcd::start().await;
    let (pod, operator) = sidecars(&etcd).await;
    let request =
        LockRequest { name: "job".into(), ttl: (3 * SECOND).try_into().ok(), ..Default::default() };
    let (mut locks, mut asked) = (pod.locks(), Instant::now());
    let mut grant = locks.lock(request).await.unwrap().into_inner().grant.unwrap();
    let mut release = Process::spawn(recall(&operator, "job", grant.fencing_token));

    let refusal = in_time("a renewal is refused", async {
        loop {
            let (sent, handle) = (Instant::now(), grant.handle.clone());
            match locks.keep_alive(KeepAliveRequest { handle }).await {
                Ok(renewed) => (asked, grant) = (sent, renewed.into_inner().grant.unwrap()),
                Err(refusal) => break refusal,
            }
            tokio::time::sleep(SECOND / 20).await;
        }
    })
    .await;
    let _next = in_time("the name is free", client(&operator).lock("job")).await.unwrap();

    assert!(asked.elapsed() >= Duration::try_from(grant.valid_for.unwrap()).unwrap());
    assert!(refusal.message().contains("an operator asked for it"), "{refusal}");
    assert_eq!(exit_code(&mut release).await, 0);
    release.wait_for_log("it ran out").await;
    assert!(!release.logs().contains("released"), "{}", release.logs());
}

#[tokio::test]
async fn a_hung_job_shows_as_recalled_with_its_time_left_until_it_has_stopped() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let job = Lock::new("job").ttl(600 * SECOND).min_hold(60 * SECOND);
    let hung = client(&sidecar).lock(job).await.unwrap();
    let (token, says) = (hung.token(), async |words: &str| finish(cli(&sidecar, words)).await);
    let briefly = format!("release job --token {token} --wait 0 --json");

    let is_told = async || Some(says(&briefly).await).filter(|it| it.stderr.contains("was told"));
    let pending = eventually_some("its sidecar answers", is_told).await;

    assert!(pending.stdout.contains(r#""outcome":"pending","secondsLeft":5"#), "{pending:#?}");
    pending.failure(75, "has not stopped, and has 9m");
    let state = &table(cli(&sidecar, "locks")).await[0]["STATE"];
    assert!(state.starts_with("recalled, not acknowledged, 9m"), "{state}");
    assert!(says("why job").await.success().contains("was told to stop, and has not"));
    says(&format!("check job {token}")).await.success();
    let is_counted = async || sidecar.metrics().await.value("sidelock_stopping_holds") == 1.0;
    eventually("the metrics count it", is_counted).await;
    says("run --wait 0 job true").await.failure(75, "is held by");

    let mut release = Process::spawn(cli(&sidecar, &format!("release job --token {token} --json")));
    release.wait_for_log("was told").await;
    hung.unlock().await.unwrap_err();
    assert_eq!(exit_code(&mut release).await, 0);
    release.wait_for_log(r#""outcome":"stopped""#).await;
}

#[tokio::test]
async fn a_recalled_leader_steps_down_before_the_next_leads() {
    let etcd = Etcd::start().await;
    let (pod, operator) = sidecars(&etcd).await;
    let lead =
        client(&pod).campaign(Candidate::new("boss", "old").ttl(600 * SECOND)).await.unwrap();
    let standby = client(&operator);
    let next = tokio::spawn(async move { standby.campaign(Candidate::new("boss", "new")).await });
    wait_for_queue(&operator, "boss", 2).await;

    let mut release = Process::spawn(recall(&operator, "boss", lead.token()));

    let loss = in_time("the leader is told", lead.lost()).await;
    assert!(matches!(&loss, Error::Lost { cause, .. } if cause == "recalled"), "{loss}");
    release.wait_for_log("was told").await;
    assert_eq!(finish(cli(&operator, "leader boss")).await.code, 1);
    assert!(!next.is_finished());
    drop(lead);
    let _next = in_time("the next leads", next).await.unwrap().unwrap();
    assert_eq!(exit_code(&mut release).await, 0);
    release.wait_for_log("has stopped").await;
    assert_eq!(finish(cli(&operator, "leader boss")).await.success(), "new\n");
}

#[tokio::test]
async fn a_recalled_waiter_leaves_and_a_recalled_holder_keeps_no_min_hold() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let client = client(&sidecar);
    let held = client.lock(Lock::new("job").min_hold(3600 * SECOND)).await.unwrap();
    let waiter = tokio::spawn(async move { client.lock("job").await });
    wait_for_queue(&sidecar, "job", 2).await;

    let waiting = queue(&sidecar, "job").await[1].fencing_token;
    let left = finish(cli(&sidecar, &format!("release job --graceful --token {waiting}"))).await;
    assert!(left.success().contains("was only waiting"));
    let loss = in_time("the waiter is told", waiter).await.unwrap().unwrap_err();
    assert!(matches!(&loss, Error::Lost { cause, .. } if cause == "recalled"), "{loss}");

    let (release, _) = tokio::join!(finish(recall(&sidecar, "job", held.token())), async {
        held.lost().await;
        held.unlock().await
    });
    release.success();
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn a_lingering_name_is_freed_by_its_sidecar_or_else_said_to_need_force() {
    let etcd = Etcd::start().await;
    let (mut pod, operator) = sidecars(&etcd).await;
    let mut tokens = Vec::new();
    for name in ["first", "second"] {
        finish(cli(&pod, &format!("run --min-hold 1h {name} true"))).await.success();
        tokens.push(queue(&pod, name).await[0].fencing_token);
    }

    // On a busy machine, the sidecar may take longer than the command waits.
    let is_freed = async || finish(recall(&operator, "first", tokens[0])).await.code != 75;
    eventually("the name is freed", is_freed).await;
    assert_eq!(queue(&operator, "first").await, []);
    pod.kill();

    let lingering = finish(recall(&operator, "second", tokens[1])).await;
    assert!(lingering.stderr.contains("lingering until"), "{lingering:#?}");
    lingering.failure(75, "--force");
}

#[tokio::test]
async fn a_ticket_that_nobody_would_tell_stays_until_it_is_forced() {
    let etcd = Etcd::start().await;
    let (pod, operator) = sidecars(&etcd).await;
    etcd.client().await.put("sidelock/foreign/1", "", None).await.unwrap();
    let before = queue(&operator, "foreign").await;
    let token = before[0].fencing_token;

    let refused = finish(recall(&operator, "foreign", token)).await;
    assert!(refused.stderr.contains("another etcd client"), "{refused:#?}");
    refused.failure(77, "--force");
    assert_eq!(queue(&operator, "foreign").await, before);

    let forced = finish(cli(&operator, &format!("release foreign --force --token {token}"))).await;
    assert!(forced.success().contains("may still be working"));
    assert_eq!(queue(&operator, "foreign").await, []);
    let forbidden = finish(recall(&pod, "boss", 1000)).await;
    assert!(!forbidden.stderr.contains("--force"), "{forbidden:#?}");
    forbidden.failure(77, "--allow-release");
}
