//! `sidelock partitions`, `run --once`, `record` and `run --leave-running`.

use std::collections::BTreeSet;

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    harness::*,
    support::{Process, Sidecar, eventually},
};

/// Fails if another command is in its partition's directory, which it leaves slowly.
const TENANT: &str = r#"mkdir "$SIDELOCK_PARTITION" || echo overlap
    trap 'sleep 0.3; rmdir "$SIDELOCK_PARTITION"; echo stop=$SIDELOCK_PARTITION; exit' TERM
    trap 'echo reload=$SIDELOCK_PARTITION' USR1
    echo start=$SIDELOCK_PARTITION pid=$$ of=$SIDELOCK_PARTITIONS; while :; do sleep 0.2; done"#;

async fn said(worker: &Process, label: &str, count: usize) -> BTreeSet<i64> {
    let what = format!("{count} commands say {label}");
    eventually(&what, async || numbers(&worker.logs(), label).len() == count).await;
    numbers(&worker.logs(), label).into_iter().collect()
}

#[tokio::test]
async fn a_partition_moves_after_its_command_has_ended_and_locks_shows_who_has_it() {
    let (sidecar, directory) = (Sidecar::dev().await, tempfile::tempdir().unwrap());
    let join = || {
        let mut command = wrapping(&sidecar, "partitions g --count 4 --ttl 1m", TENANT);
        command.current_dir(&directory);
        Process::spawn(command)
    };
    let mut first = join();
    assert_eq!(said(&first, "start=", 4).await, BTreeSet::from([0, 1, 2, 3]));
    assert_eq!(said(&first, "of=", 4).await, BTreeSet::from([4]));

    let mut second = join();

    let moved = said(&second, "start=", 2).await;
    assert_eq!(said(&first, "stop=", 2).await, moved);
    let rows = table(cli(&sidecar, "locks g/partitions/")).await;
    for number in 0..4 {
        let pid = if moved.contains(&number) { second.pid() } else { first.pid() };
        let row = rows.iter().find(|row| row["NAME"] == format!("g/partitions/{number}")).unwrap();
        assert!(row["OWNER"].starts_with(&format!("pid {pid}/")), "{row:?}");
    }
    second.signal(Signal::USR1);
    assert_eq!(said(&second, "reload=", 2).await, moved);
    for (worker, stops) in [(&mut first, 4), (&mut second, 4)] {
        said(worker, "start=", 4).await;
        worker.terminate();
        assert_eq!(exit_code(worker).await, 0);
        let logs = worker.logs();
        assert!(numbers(&logs, "stop=").len() == stops && !logs.contains("overlap"), "{logs}");
    }
    assert_eq!(queue(&sidecar, "g/partitions/workers").await, []);
    assert_eq!(queue(&sidecar, "g/partitions/0").await, []);
}

#[tokio::test]
async fn the_commands_of_a_killed_worker_end_before_their_partitions_move() {
    let sidecar = Sidecar::dev().await;
    let join = || Process::spawn(wrapping(&sidecar, "partitions g --count 2 --ttl 4s", WORKER));
    let mut doomed = join();
    said(&doomed, "pid=", 2).await;

    doomed.kill();
    let mut heir = join();

    said(&heir, "pid=", 2).await;
    assert_eq!(survivors(&doomed.logs()), [0; 0]);
    heir.terminate();
    assert_eq!(exit_code(&mut heir).await, 0);
}

#[tokio::test]
async fn a_command_that_fails_is_started_again_and_one_that_cannot_start_is_not() {
    let sidecar = Sidecar::dev().await;
    let script = "echo token=$SIDELOCK_FENCING_TOKEN; exit 3";
    let worker = Process::spawn(wrapping(&sidecar, "partitions g --count 1", script));

    eventually("it ran twice", async || numbers(&worker.logs(), "token=").len() > 1).await;

    assert!(worker.logs().contains("partition 0: the command exited with 3"), "{}", worker.logs());
    assert!(matches!(numbers(&worker.logs(), "token=")[..], [one, other, ..] if one == other));
    finish(cli(&sidecar, "partitions h --count 2 no-such-program")).await.failure(127, "no-such");
}

#[tokio::test]
async fn an_operator_sees_a_record_and_has_the_work_run_again() {
    let sidecar = Sidecar::builder().args(["--dev", "--allow-release"]).start().await;
    let run = async || finish(wrapping(&sidecar, "run --once 1h --owner me job", "echo ran")).await;
    finish(cli(&sidecar, "record job")).await.failure(1, "has no record");
    assert_eq!(run().await.success(), "ran\n");

    let again = run().await;

    assert!(again.stderr.contains("\"job\" was done by"), "{again:#?}");
    assert_eq!(again.success(), "");
    assert_eq!(table(cli(&sidecar, "record job")).await[0]["OWNER"], "me");
    assert!(!finish(cli(&sidecar, "locks")).await.stdout.contains("job"));
    assert!(finish(cli(&sidecar, "record job --forget --json")).await.success().contains("\"me\""));
    assert_eq!(run().await.success(), "ran\n");
}

#[tokio::test]
async fn only_a_sidecar_for_operators_forgets() {
    let sidecar = Sidecar::dev().await;
    finish(cli(&sidecar, "run --once 1h job true")).await.success();

    finish(cli(&sidecar, "record job --forget")).await.failure(77, "--allow-release");

    finish(cli(&sidecar, "record job")).await.success();
}

#[tokio::test]
async fn a_run_that_is_killed_is_not_done() {
    let sidecar = Sidecar::dev().await;
    // Its command takes the TERM that follows for a reason to succeed.
    let script = format!("trap 'exit 0' TERM; {WORKER}");
    let mut doomed = start(wrapping(&sidecar, "run --once 1h --ttl 2s job", &script)).await;

    doomed.kill();

    assert_eq!(finish(cli(&sidecar, "run --once 1h job echo ran")).await.success(), "ran\n");
}

#[tokio::test]
async fn a_daemon_outlives_the_lock_only_with_the_flag_that_the_message_names() {
    let sidecar = Sidecar::dev().await;
    let daemon = "setsid sleep 600 >/dev/null 2>&1 & echo pid=$!";

    let stopped = finish(wrapping(&sidecar, "run reload", daemon)).await;
    let killed = format!("{daemon}; kill -KILL $$");
    let killed = finish(wrapping(&sidecar, "run --leave-running reload", &killed)).await;
    let left = finish(wrapping(&sidecar, "run --leave-running reload", daemon)).await;

    let running = survivors(&left.stdout);
    for pid in &running {
        kill_process(Pid::from_raw(*pid as i32).unwrap(), Signal::KILL).unwrap();
    }
    assert_eq!((running.len(), left.code, &*left.stderr), (1, 0, ""));
    assert!(stopped.stderr.contains("--leave-running"), "{stopped:#?}");
    assert_eq!(survivors(&(stopped.stdout + &killed.stdout)), [0; 0]);
    assert_eq!(queue(&sidecar, "reload").await, []);
}

#[tokio::test]
async fn a_command_that_was_told_to_stop_is_not_done_whatever_it_exits_with() {
    let sidecar = Sidecar::dev().await;
    let script = format!("trap 'exit 0' TERM; {WORKER}");
    let mut halfway = start(wrapping(&sidecar, "run --once 1h job", &script)).await;

    halfway.terminate();

    assert_eq!(exit_code(&mut halfway).await, 143);
    let again = finish(wrapping(&sidecar, "run --once 1h job", "echo again")).await;
    assert_eq!(again.success().trim(), "again");
}
