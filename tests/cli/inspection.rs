//! `locks`, `inspect`, `check`, `release` and `doctor`.

use serde_json::Value;
use sidelock::client::{Candidate, Error, Lock};
use tokio::task::JoinSet;

use crate::{
    harness::*,
    support::{Etcd, Port, Process, Sidecar, eventually_some, in_time},
};

const HOSTILE: &str = "\x1b[2J\"q\"\nline\r\u{9b}31m\u{202e}evil\u{2028}";

#[tokio::test]
async fn locks_shows_each_holder_and_counts_its_waiters() {
    let sidecar = Sidecar::builder().args(["--dev", "--id", "pod"]).start().await;
    let client = client(&sidecar);
    let held = client.lock(Lock::new("db/users").note("backup")).await.unwrap();
    let _other = client.lock("mail").await.unwrap();
    let _waiter = tokio::spawn(async move { client.lock("db/users").await });
    wait_for_queue(&sidecar, "db/users", 2).await;

    let rows = table(cli(&sidecar, "locks db/")).await;

    let titles = ["NAME", "STATE", "MODE", "HOLDER", "TOKEN", "HOLDERS", "WAITERS", "NOTE"];
    let token = held.token().to_string();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| titles.map(|title| &*row[title]))),
        [["db/users", "holding", "exclusive", "pod", &token, "1", "1", "backup"]]
    );
}

#[tokio::test]
async fn locks_and_inspect_read_past_the_first_page() {
    const MANY: usize = 1010;
    let sidecar = Sidecar::dev().await;
    let (client, mut calls) = (client(&sidecar), JoinSet::new());
    for index in 0..MANY {
        let lock = Lock::new(format!("own/{index}")).extra_names(["all"]).shared();
        let client = client.clone();
        calls.spawn(async move { client.lock(lock.ttl(600 * SECOND)).await.unwrap() });
    }
    let _held = in_time("all are granted", calls.join_all()).await;

    assert_eq!(finish(cli(&sidecar, "locks own/ --json")).await.success().lines().count(), MANY);
    assert_eq!(finish(cli(&sidecar, "inspect all")).await.success().lines().count(), 1 + MANY);
}

#[tokio::test]
async fn inspect_follows_a_queue_through_a_restart_and_shows_a_disagreement() {
    let mut sidecar = Sidecar::dev().await;
    let watcher = Process::spawn(cli(&sidecar, "inspect pool --watch"));
    watcher.wait_for_log("\"pool\" is free").await;
    sidecar.kill();
    watcher.wait_for_log("cannot be reached").await;
    sidecar.restart().await;

    let _two = start(wrapping(&sidecar, "run --semaphore 2 --max-hold 1h pool", WORKER)).await;
    let _three = Process::spawn(cli(&sidecar, "run --semaphore 3 pool true"));

    watcher.wait_for_log("disagree").await;
    for text in ["holding  semaphore(2)", "waiting  semaphore(3)", "ttl=10s,max_hold=1h"] {
        assert!(watcher.logs().contains(text), "{}", watcher.logs());
    }
}

#[tokio::test]
async fn hostile_names_and_notes_stay_text() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let mut foreigner = etcd.client().await;
    foreigner.put(format!("sidelock/{HOSTILE}/1"), "", None).await.unwrap();
    foreigner.put("sidelock/foreign/1", HOSTILE, None).await.unwrap();
    let _lock =
        client(&sidecar).lock(Lock::new("ours").note(HOSTILE).owner(HOSTILE)).await.unwrap();
    let _lead = client(&sidecar).campaign(Candidate::new("boss", HOSTILE)).await.unwrap();
    let assert_is_text = |words: &str, output: String, lines: usize| {
        let plain = output.chars().all(|it| it == '\n' || (' '..='~').contains(&it));
        assert!(plain && output.lines().count() >= lines, "{words}: {output:?}");
        assert!(!output.lines().any(|line| line.starts_with("line")), "{words}: {output:?}");
        assert!(output.contains("evil"), "{words}: {output:?}");
    };

    for (words, lines) in [
        ("locks", 5),
        ("locks --json", 4),
        ("inspect foreign", 2),
        ("inspect ours --json", 1),
        ("top --count 1 --interval 100ms", 6),
        ("why ours", 4),
        ("why foreign --json", 1),
        ("leader boss", 1),
        ("leader boss --json", 1),
        ("run --wait 0 ours true", 1),
    ] {
        let Finished { stdout, stderr, .. } = finish(cli(&sidecar, words)).await;
        assert_is_text(words, stdout + &stderr, lines);
    }
    let waiter = Process::spawn(cli(&sidecar, "run ours true"));
    waiter.wait_for_log(" ahead\n").await;
    assert_is_text("run ours true", waiter.logs(), 1);
    let json = json(finish(cli(&sidecar, "inspect ours --json")).await);
    assert_eq!(json["queue"]["tickets"][0]["note"], HOSTILE);
}

#[tokio::test]
async fn check_answers_with_its_exit_code() {
    let sidecar = Sidecar::dev().await;
    let held = client(&sidecar).lock("job").await.unwrap();
    let check = format!("check job {} --json", held.token());

    let before = finish(cli(&sidecar, &check)).await;
    held.unlock().await.unwrap();
    let after = finish(cli(&sidecar, &check)).await;

    assert_eq!((before.code, &*before.stdout), (0, "{\"held\":true}\n"));
    assert_eq!((after.code, &*after.stdout), (1, "{\"held\":false}\n"));
}

#[tokio::test]
async fn a_forced_release_frees_that_hold_and_never_its_successor() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let stuck = client(&sidecar).lock(Lock::new("job").note("stuck")).await.unwrap();
    let release = format!("release job --force --token {}", stuck.token());

    assert!(finish(cli(&sidecar, &release)).await.success().contains("stuck"));
    assert!(matches!(in_time("the loss", stuck.lost()).await, Error::Lost { .. }));
    let successor = client(&sidecar).lock("job").await.unwrap();

    finish(cli(&sidecar, &release)).await.failure(1, "nothing was released");
    successor.unlock().await.unwrap();
}

#[tokio::test]
async fn release_needs_the_sidecars_consent() {
    let sidecar = Sidecar::dev().await;

    finish(cli(&sidecar, "release job --force --token 1000")).await.failure(77, "--allow-release");
}

#[tokio::test]
async fn doctor_tells_health_from_a_dead_etcd_and_a_dead_sidecar() {
    let mut etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let healthy = eventually_some("all is well", async || {
        Some(finish(cli(&sidecar, "doctor --json")).await).filter(|doctor| doctor.code == 0)
    })
    .await;
    assert!(json(healthy)["findings"].as_array().unwrap().len() > 2);

    etcd.kill(0);
    let no_etcd = finish(cli(&sidecar, "doctor")).await;
    let nobody = Port::claim();
    let no_sidecar = finish(cli(&sidecar, &format!("doctor --addr {}", nobody.address()))).await;

    for (finished, code, culprit) in
        [(no_etcd, 1, etcd.address(0)), (no_sidecar, 69, nobody.address())]
    {
        let blames = |line: &str| line.starts_with("ERROR") && line.contains(&culprit);
        assert!(finished.code == code && finished.stdout.lines().any(blames), "{finished:#?}");
        assert!(finished.stdout.contains("To fix"), "{finished:#?}");
    }
}

fn json(finished: Finished) -> Value {
    serde_json::from_str(&finished.success()).unwrap()
}
