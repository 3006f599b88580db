//! `sidelock run` while all is well.

use std::{os::unix::ffi::OsStrExt as _, time::Instant};

use rustix::process::Signal;
use sidelock::{client::Lock, internals::proto::Mode};

use crate::{
    harness::*,
    support::{Etcd, Port, Process, Proxy, Sidecar, eventually},
};

#[tokio::test]
async fn the_command_gets_stdin_its_name_and_a_rising_token() {
    let sidecar = Sidecar::dev().await;
    let script = "echo $(cat) $SIDELOCK_NAME token=$SIDELOCK_FENCING_TOKEN";
    let twice = format!("for _ in 1 2; do echo hi | sidelock run job -- sh -c '{script}'; done");

    let finished = finish(shell(&sidecar, &twice)).await;

    assert_eq!(finished.stderr, "");
    let output = finished.success();
    assert!(output.starts_with("hi job token="), "{output}");
    assert!(matches!(numbers(&output, "token=")[..], [first, second] if first < second));
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn arguments_and_descriptors_reach_the_command_unchanged() {
    let sidecar = Sidecar::dev().await;
    let mut command = cli(&sidecar, "run job sh -c");
    command.args(["printf '%s|' \"$@\" | tr '\\377' X", "sh", "--ttl", "--", "", "a b"]);
    command.arg(std::ffi::OsStr::from_bytes(b"\xff"));
    assert_eq!(finish(command).await.success(), "--ttl|--||a b|X|");

    let wrapped = finish(shell(&sidecar, "sidelock run job -- ls /proc/self/fd 3>&1")).await;
    let bare = finish(shell(&sidecar, "ls /proc/self/fd 3>&1")).await;
    assert_eq!(wrapped.success(), bare.success());
}

#[tokio::test]
async fn the_exit_status_is_the_commands() {
    let sidecar = Sidecar::dev().await;

    assert_eq!(finish(wrapping(&sidecar, "run job", "exit 7")).await.code, 7);
    assert_eq!(finish(wrapping(&sidecar, "run job", "kill -KILL $$")).await.code, 137);
    finish(cli(&sidecar, "run job -- no-such-program")).await.failure(127, "no-such-program");
    finish(cli(&sidecar, "run job -- /dev/null")).await.failure(126, "/dev/null");
    assert_eq!(queue(&sidecar, "job").await, []);
}

#[tokio::test]
async fn a_busy_lock_exits_75_after_the_whole_wait_and_names_the_holder() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock(Lock::new("job").note("the backup")).await.unwrap();

    for (wait, least) in [("0", 0), ("500ms", 500), ("1.5s", 1500)] {
        let started = Instant::now();
        let finished = finish(cli(&sidecar, &format!("run -q --wait {wait} job echo ran"))).await;
        assert!(started.elapsed().as_millis() >= least);
        assert_eq!((&*finished.stdout, finished.stderr.lines().count()), ("", 1));
        finished.failure(75, "the backup");
    }
}

#[tokio::test]
async fn skip_if_busy_is_silent_when_busy_and_hides_no_other_failure() {
    let (sidecar, nobody) = (Sidecar::dev().await, Port::claim());
    let _held = client(&sidecar).lock("taken").await.unwrap();

    for flags in ["--skip-if-busy", "--skip-if-busy --wait 200ms"] {
        let skipped = finish(cli(&sidecar, &format!("run {flags} taken echo ran"))).await;
        assert_eq!((skipped.code, &*skipped.stdout, &*skipped.stderr), (0, "", ""));
    }
    assert_eq!(finish(wrapping(&sidecar, "run --skip-if-busy free", "exit 75")).await.code, 75);
    let away = format!("run --skip-if-busy --addr {} --connect-timeout 0 a true", nobody.address());
    finish(cli(&sidecar, &away)).await.failure(69, "cannot reach");
}

#[tokio::test]
async fn an_unreachable_sidecar_exits_69() {
    let (sidecar, nobody) = (Sidecar::dev().await, Port::claim());
    let words = format!("run --addr {} --connect-timeout 200ms job echo ran", nobody.address());

    finish(cli(&sidecar, &words)).await.failure(69, &nobody.address());
}

#[tokio::test]
async fn a_waiter_says_who_holds_the_lock_now_and_how_long_it_has_waited() {
    let sidecar = Sidecar::dev().await;
    let client = client(&sidecar);
    let first = client.lock(Lock::new("job").note("first")).await.unwrap();
    let second = tokio::spawn(async move { client.lock(Lock::new("job").note("second")).await });
    wait_for_queue(&sidecar, "job", 2).await;

    let mut waiter = Process::spawn(cli(&sidecar, "run job true"));
    waiter.wait_for_log("(\"first\")").await;
    first.unlock().await.unwrap();
    waiter.wait_for_log("(\"second\")").await;
    second.await.unwrap().unwrap().unlock().await.unwrap();

    assert_eq!(exit_code(&mut waiter).await, 0);
    let said = waiter.logs();
    assert!(said.contains("sidelock: waited ") && said.contains("got \"job\" after "), "{said}");
}

#[tokio::test]
async fn on_a_slow_etcd_a_run_says_so_and_does_not_take_itself_for_the_holder() {
    let etcd = Etcd::start().await;
    let network = Proxy::to(etcd.endpoints()).await;
    let sidecar = Sidecar::on(network.address()).await;
    // So that the run finds a lease, and has its key at the front when it first reports.
    client(&sidecar).lock("warm").await.unwrap().unlock().await.unwrap();
    network.delay(3 * SECOND / 2);

    let run = Process::spawn(cli(&sidecar, "run --ttl 1h job true"));

    run.wait_for_log("for etcd to grant \"job\"").await;
    assert!(!run.logs().contains("held by") && !run.logs().contains("behind"), "{}", run.logs());
}

#[tokio::test]
async fn a_signal_ends_the_wait_and_leaves_the_queue() {
    let sidecar = Sidecar::dev().await;
    let _held = client(&sidecar).lock("job").await.unwrap();
    let mut waiter = Process::spawn(cli(&sidecar, "run job true"));
    waiter.wait_for_log("waiting").await;

    waiter.terminate();

    assert_eq!(exit_code(&mut waiter).await, 143);
    wait_for_queue(&sidecar, "job", 1).await;
}

#[tokio::test]
async fn a_signal_that_crosses_the_grant_does_not_leave_the_lock_held() {
    let sidecar = Sidecar::dev().await;
    let network = Proxy::to(sidecar.address()).await;
    let held = client(&sidecar).lock("job").await.unwrap();
    let words = format!("run --addr {} --ttl 1h job true", network.address());
    let mut waiter = Process::spawn(cli(&sidecar, &words));
    waiter.wait_for_log("waiting").await;
    network.hold_replies();
    held.unlock().await.unwrap();
    let grants = async || sidecar.metrics().await.value("sidelock_wait_seconds_count");
    eventually("the waiter is granted", async || grants().await == 2.0).await;

    waiter.terminate();

    assert_eq!(exit_code(&mut waiter).await, 143);
    network.cut();
    wait_for_queue(&sidecar, "job", 0).await;
}

#[tokio::test]
async fn on_a_signal_the_command_ends_before_the_lock_is_released() {
    let sidecar = Sidecar::dev().await;
    let clean_up = "sleep 0.3; sidelock check job $SIDELOCK_FENCING_TOKEN && exit 9";
    let signals = [Signal::TERM, Signal::HUP, Signal::QUIT, Signal::INT, Signal::USR1];

    for (signal, name) in signals.into_iter().zip(["TERM", "HUP", "QUIT", "INT", "USR1"]) {
        let script = format!("trap '{clean_up}' {name}; {WORKER}");
        let mut run = start(wrapping(&sidecar, "run job", &script)).await;
        run.signal(signal);
        assert_eq!(exit_code(&mut run).await, 9, "{name}");
        assert_eq!(queue(&sidecar, "job").await, []);
    }
}

#[tokio::test]
async fn nohup_still_shields_the_command() {
    let sidecar = Sidecar::dev().await;
    let script = "nohup sidelock run job -- sh -c 'kill -HUP $$; echo alive'";

    assert_eq!(finish(shell(&sidecar, script)).await.success(), "alive\n");
}

#[tokio::test]
async fn what_the_command_leaves_running_is_stopped_before_the_release() {
    let sidecar = Sidecar::dev().await;
    let script = "trap '' TERM; setsid sleep 100 >/dev/null 2>&1 & echo pid=$!; exit 3";

    let finished = finish(wrapping(&sidecar, "run --grace 200ms job", script)).await;

    assert_eq!(survivors(&finished.stdout), [0; 0]);
    finished.failure(3, "left running");
}

#[tokio::test]
async fn every_flag_reaches_the_ticket() {
    let sidecar = Sidecar::dev().await;
    let flags = "--ttl 20s --semaphore 3 --also b --max-hold 1h --min-hold 2s --lock-delay 3s";
    let _run = start(wrapping(&sidecar, &format!("run {flags} --note hi a"), WORKER)).await;
    let mut shared = wrapping(&sidecar, "run --guard c", WORKER);
    shared.env("SIDELOCK_SHARED", "1");
    let _shared = start(shared).await;

    let ticket = &queue(&sidecar, "b").await[0];
    let times = [ticket.ttl, ticket.max_hold, ticket.min_hold, ticket.lock_delay];
    assert_eq!(times.map(|time| time.unwrap().seconds), [20, 3600, 2, 3]);
    assert_eq!((ticket.mode(), ticket.limit, &*ticket.note), (Mode::Semaphore, 3, "hi"));
    let ticket = &queue(&sidecar, "c").await[0];
    assert_eq!((ticket.mode(), ticket.guard), (Mode::Shared, true));
    assert!(ticket.note.starts_with("sh, pid "), "{ticket:?}");
}

#[tokio::test]
async fn max_hold_stops_the_command_and_lock_delay_follows() {
    let sidecar = Sidecar::dev().await;

    let finished =
        finish(wrapping(&sidecar, "run --max-hold 2s --lock-delay 1h job", WORKER)).await;

    assert_eq!(survivors(&finished.stdout), [0; 0]);
    assert!(finished.stderr.contains("--max-hold 2s is near"), "{finished:#?}");
    finished.failure(76, "stopping the command");
    let inspect = async || finish(cli(&sidecar, "inspect job")).await.success();
    eventually("the name lingers", async || inspect().await.contains("lingering")).await;
}
