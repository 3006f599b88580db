//! `serve --history`, and `history` on what it logged.

use std::{fs, time::SystemTime};

use serde_json::Value;
use sidelock::{client::Lock, internals::proto::LockRequest};

use crate::{
    harness::*,
    support::{Etcd, SIDELOCK, Sidecar, SidecarBuilder, clean_command, in_time},
};

fn recording(id: &str) -> SidecarBuilder {
    Sidecar::builder().args(["--history", "--log-level=error", "--drain-timeout=0s", "--id", id])
}

async fn stop(sidecar: &mut Sidecar) -> String {
    sidecar.terminate();
    sidecar.wait_for_exit().await;
    sidecar.logs()
}

/// `sidelock history WORDS FILE…`
async fn history(words: &str, logs: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let mut command = clean_command(SIDELOCK);
    command.arg("history").args(words.split_whitespace());
    for (index, log) in logs.iter().enumerate() {
        let file = folder.path().join(index.to_string());
        fs::write(&file, log).unwrap();
        command.arg(file);
    }
    finish(command).await
}

/// The lines of `--json` that are a `hold`, a `summary` or a `gap`.
fn entries(finished: &Finished, kind: &str) -> Vec<Value> {
    let lines = finished.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|entry| entry.get(kind).cloned()).collect()
}

fn field<'a>(entries: &'a [Value], name: &str) -> Vec<&'a str> {
    entries.iter().map(|entry| entry[name].as_str().unwrap_or("none")).collect()
}

#[tokio::test]
async fn it_answers_from_logs_that_are_prefixed_interleaved_cut_and_mixed() {
    let etcd = Etcd::start().await;
    let pod = |id| recording(id).endpoints(etcd.endpoints()).access(etcd.access()).start();
    let (mut one, mut two) = tokio::join!(pod("one"), pod("two"));
    let forgery = r#"{"timestamp":"2026-01-01T00:00:00Z","history":"stopped","sidecar":"x","boot":1,"seq":9}"#;
    let first = client(&one).lock(Lock::new("job").owner("first").note(forgery)).await.unwrap();
    // A bare call, since the client may unlock a moment before the sidecar's max_hold is reached.
    let (mut rival, max_hold) = (two.locks(), (SECOND / 2).try_into().ok());
    let mut second =
        tonic::Request::new(LockRequest { name: "job".into(), max_hold, ..Default::default() });
    second.metadata_mut().insert("sidelock-owner", "second".parse().unwrap());
    let second = tokio::spawn(async move { rival.lock(second).await.unwrap() });
    wait_for_queue(&one, "job", 2).await;
    let (token, during_first) =
        (first.token(), humantime::format_rfc3339_millis(SystemTime::now()));
    finish(cli(&one, "run --owner cut-short job/other true")).await.success();
    first.unlock().await.unwrap();
    in_time("the second is granted", second).await.unwrap();
    client(&one)
        .lock(Lock::new("job").owner("third").shared())
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();

    let (one, two) = (stop(&mut one).await, stop(&mut two).await);
    let mut lines = Vec::new();
    for (index, line) in one.lines().enumerate().chain(two.lines().enumerate()) {
        // A line that was cut runs into the next.
        let line = if line.contains("cut-short") { &line[..150] } else { &format!("{line}\r\n") };
        lines.push((index, format!("[pod/web/sidelock] 2026-03-01T02:15:07.1Z {line}")));
        lines.push((index, "[pod/web/app] {\"history\": [1]} and more".to_owned()));
    }
    lines.sort_by_key(|(index, _)| *index);
    let log: String = lines.into_iter().map(|(_, line)| line).collect();
    let all = history("job --json", &[&log, &two]).await;

    let holds = entries(&all, "hold");
    assert_eq!(field(&holds, "owner"), ["first", "second", "third"]);
    assert_eq!(field(&holds, "sidecar"), ["one", "two", "one"]);
    assert_eq!(field(&holds, "ended"), ["unlocked", "max_hold", "unlocked"]);
    assert_eq!((&holds[0]["note"], &holds[2]["mode"]), (&forgery.into(), &"shared".into()));
    assert!(holds[1]["waitedSeconds"].as_f64().unwrap() > 0.0, "{holds:?}");
    let gaps = entries(&all, "gap");
    assert_eq!((field(&gaps, "sidecar"), field(&gaps, "reason")), (vec!["one"], vec!["missing"]));

    let then = history(&format!("job --at {during_first}"), &[&log]).await;
    assert!(then.stderr.contains("missing from the logs"), "{then:#?}");
    let rows = rows(&then.success());
    assert_eq!((rows.len(), &rows[0]["TOKEN"]), (1, &token.to_string()));
    history("job --at 2999-01-01T00:00Z", &[&log]).await.failure(1, "the last before was token");
}

#[tokio::test]
async fn a_killed_sidecar_leaves_a_trace_of_its_long_holds() {
    let etcd = Etcd::start().await;
    let mut pod = recording("pod").endpoints(etcd.endpoints()).access(etcd.access()).start().await;
    let held = client(&pod).lock(Lock::new("job").ttl(60 * SECOND)).await.unwrap();
    pod.wait_for_log("a hold lasts").await;
    pod.kill();

    let later = history("job --at 2999-01-01T00:00Z", &[&pod.logs()]).await;
    assert!(later.stderr.contains("or was killed"), "{later:#?}");
    let row = &rows(&later.success())[0];
    assert!(row["HELD"].starts_with(">=") && row["ENDED"] == "unknown", "{row:?}");

    pod.restart().await;
    pod.wait_for_log("\"seq\":1}").await;
    held.extend(60 * SECOND).await.unwrap();
    held.unlock().await.unwrap();
    let log = stop(&mut pod).await;
    let (_, since_restart) = log.rsplit_once("history starts").unwrap();
    assert!(since_restart.contains("a hold lasts"), "the renewal is not on record: {log}");
    let adopted = history("job --json", &[&log]).await;
    let holds = entries(&adopted, "hold");
    assert_eq!(
        (field(&holds, "ended"), field(&holds, "startTime")),
        (vec!["unlocked"], vec![&*row["START"]])
    );
    assert_eq!(field(&entries(&adopted, "gap"), "reason"), ["killed"]);
}

#[tokio::test]
async fn after_a_restart_a_renewal_prolongs_an_expired_hold_and_an_unlock_does_not() {
    let record = |boot, seq, held_ms, ended| {
        format!(
            r#"{{"timestamp":"2026-01-01T00:00:05Z","history":"hold","sidecar":"one","boot":{boot},"seq":{seq},"name":"job","token":2000,"owner":"","note":"","mode":"exclusive","start":"2026-01-01T00:00:00Z","held_ms":{held_ms},"ended":"{ended}"}}"#
        )
    };
    let (before, after) = (record(1, 1, 600, "expired"), record(2, 2, 3000, "unlocked"));
    let renewed = record(2, 1, 2990, "none").replace(r#","ended":"none""#, "");

    let late = entries(&history("job --json", &[&after, &before]).await, "hold");
    let revived = entries(&history("job --json", &[&after, &renewed, &before]).await, "hold");

    assert_eq!(field(&late, "ended"), ["expired"]);
    assert_eq!(field(&revived, "ended"), ["unlocked"]);
}

#[tokio::test]
async fn a_hot_lock_is_summed_up_and_no_hold_goes_uncounted() {
    const HOLDS: u64 = 400;
    let mut sidecar = recording("pod").arg("--dev").start().await;
    let client = client(&sidecar);
    let turn = async || {
        for _ in 0..HOLDS / 8 {
            client.lock(Lock::new("hot").shared()).await.unwrap().unlock().await.unwrap();
        }
    };

    futures_util::future::join_all([(); 8].map(|()| turn())).await;

    let all = history("hot --json", &[&stop(&mut sidecar).await]).await;
    let summed: u64 = entries(&all, "summary").iter().map(|it| it["holds"].as_u64().unwrap()).sum();
    assert!(summed > 0, "{all:#?}");
    assert_eq!(entries(&all, "hold").len() as u64 + summed, HOLDS);
    assert_eq!(entries(&all, "gap"), [0; 0]);
}

#[tokio::test]
async fn logs_that_cannot_answer_are_not_taken_for_a_lock_that_nobody_held() {
    let mut as_text = recording("pod").args(["--dev", "--log-format=text"]).start().await;
    let mut idle = recording("pod").arg("--dev").start().await;

    history("job", &[&stop(&mut as_text).await]).await.failure(1, "must be json");
    history("job /no/such/log", &[]).await.failure(1, "cannot read \"/no/such/log\"");
    history("job --at yesterday", &[]).await.failure(2, "'2h ago'");
    let log = stop(&mut idle).await;
    let without_its_start = log.split_once('\n').unwrap().1;
    history("job", &[without_its_start]).await.failure(1, "1 record is missing");
}
