//! The command never works without the lock, and is not stopped without need.

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually, in_time},
};

/// Survives TERM, as do a child and an orphan in a session of its own.
const STUBBORN: &str = "
    trap '' TERM
    sleep 100 & echo pid=$!
    (setsid sleep 100 & echo pid=$!)
    trap 'echo got TERM' TERM
    echo ready pid=$$ warden=$PPID
    while :; do sleep 100 & wait $!; done";

const DEFAULT_TTL_SECONDS: u32 = 10;

#[tokio::test]
async fn a_frozen_sidecar_means_term_then_kill_before_the_successor() {
    let etcd = Etcd::start().await;
    let (sidecar, other) = tokio::join!(Sidecar::start(&etcd), Sidecar::start(&etcd));
    let mut run = start(wrapping(&sidecar, "run --ttl 4s job", STUBBORN)).await;

    sidecar.freeze();

    assert_stopped_before_a_successor(&run, &other).await;
    assert_eq!(exit_code(&mut run).await, 76);
    assert!(run.logs().contains("cannot reach the sidecar"), "{}", run.logs());
}

#[tokio::test]
async fn a_lost_quorum_is_named_as_the_cause() {
    let mut etcd = Etcd::cluster().await;
    let sidecar = Sidecar::start(&etcd).await;
    let mut run = start(wrapping(&sidecar, "run --ttl 4s job", WORKER)).await;

    etcd.kill(0);
    etcd.kill(1);

    assert_eq!(exit_code(&mut run).await, 76);
    assert!(run.logs().contains("no quorum") && !run.logs().contains("max-hold"), "{}", run.logs());
}

#[tokio::test]
async fn a_killed_wrapper_takes_the_command_with_it() {
    let sidecar = Sidecar::dev().await;
    let mut run = start(wrapping(&sidecar, "run --ttl 3s job", STUBBORN)).await;

    run.kill();

    assert_stopped_before_a_successor(&run, &sidecar).await;
}

#[tokio::test]
async fn a_stopped_wrapper_does_not_let_the_command_work_on() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "1s"]).start().await;
    let mut run = start(wrapping(&sidecar, "run --ttl 3s job", STUBBORN)).await;

    run.freeze();

    assert_stopped_before_a_successor(&run, &sidecar).await;
    run.thaw();
    assert_eq!(exit_code(&mut run).await, 76);
}

#[tokio::test]
async fn a_killed_warden_takes_the_command_with_it() {
    let sidecar = Sidecar::dev().await;
    let mut run = start(wrapping(&sidecar, "run job", STUBBORN)).await;

    signal_warden(&run, Signal::KILL);

    let _successor = in_time("a successor", client(&sidecar).lock("job")).await.unwrap();
    assert_eq!(survivors(&run.logs()), [0; 0]);
    assert_eq!(exit_code(&mut run).await, 137);
}

#[tokio::test]
async fn killing_the_wrapper_and_the_warden_still_ends_the_command() {
    let sidecar = Sidecar::dev().await;
    let script = "echo ready pid=$$ warden=$PPID; exec sleep 100";
    let run = start(wrapping(&sidecar, "run job", script)).await;

    run.freeze();
    signal_warden(&run, Signal::KILL);

    eventually("the command ends", async || survivors(&run.logs()).is_empty()).await;
}

#[tokio::test]
async fn a_command_that_ended_while_nobody_could_stop_it_is_not_reported_as_a_success() {
    let sidecar = Sidecar::builder().args(["--dev", "--app-timeout", "1s"]).start().await;
    let script = "kill -STOP $PPID; echo ready warden=$PPID";
    let mut run = start(wrapping(&sidecar, "run --ttl 2s job", script)).await;
    run.freeze();
    wait_for_queue(&sidecar, "job", 0).await;

    signal_warden(&run, Signal::CONT);
    run.thaw();

    assert_eq!(exit_code(&mut run).await, 76);
}

#[tokio::test]
async fn a_removed_key_stops_the_command_long_before_its_ttl() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let mut run = start(wrapping(&sidecar, "run --ttl 1h --grace 300ms job", STUBBORN)).await;

    let key = etcd.keys("sidelock/job/").await.remove(0);
    etcd.client().await.delete(key, None).await.unwrap();

    assert_eq!(exit_code(&mut run).await, 76);
    assert_eq!(survivors(&run.logs()), [0; 0]);
    assert!(run.logs().contains("key was removed"), "{}", run.logs());
}

#[tokio::test]
async fn the_command_rides_through_a_sidecar_restart() {
    let etcd = Etcd::start().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let run = start_patient_command(&sidecar).await;

    sidecar.restart().await;

    assert_outlives_its_ttl(run).await;
    assert_eq!(sidecar.metrics().await.value("sidelock_adoptions_total"), 1.0);
}

#[tokio::test]
async fn the_command_rides_through_the_death_of_etcds_leader() {
    let mut etcd = Etcd::cluster().await;
    let sidecar = Sidecar::start(&etcd).await;
    let run = start_patient_command(&sidecar).await;

    etcd.kill(etcd.leader().await);

    assert_outlives_its_ttl(run).await;
}

async fn assert_stopped_before_a_successor(run: &Process, sidecar: &Sidecar) {
    let _successor = in_time("a successor", client(sidecar).lock("job")).await.unwrap();
    let output = run.logs();
    assert_eq!(survivors(&output), [0; 0]);
    assert!(output.contains("got TERM"), "{output}");
}

/// On USR1 it exits with 0 if it still holds the lock, and a nested run still re-enters.
async fn start_patient_command(sidecar: &Sidecar) -> Process {
    let check = "exec sidelock run --wait 0 job -- sidelock check job $SIDELOCK_FENCING_TOKEN";
    start(wrapping(sidecar, "run job", &format!("trap '{check}' USR1; {WORKER}"))).await
}

async fn assert_outlives_its_ttl(mut run: Process) {
    sleep(DEFAULT_TTL_SECONDS * SECOND).await;
    assert!(run.is_running());
    run.signal(Signal::USR1);
    assert_eq!(exit_code(&mut run).await, 0);
}

fn signal_warden(run: &Process, signal: Signal) {
    let warden = numbers(&run.logs(), "warden=")[0];
    kill_process(Pid::from_raw(warden as i32).unwrap(), signal).unwrap();
}
