//! The examples of the manual, taken from its pages. The tests supply the programs that they name.

use std::{env, fs, process::Command};

use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::{
    harness::*,
    support::{Etcd, Process, Sidecar, eventually},
};

const GUIDE: &str = include_str!("../../docs/guide.md");

#[tokio::test]
async fn a_migration_is_applied_once_and_every_replica_goes_on() {
    let sidecar = Sidecar::dev().await;
    let app = App::with("migrate.sh", "[ -e schema ] || { sleep 0.3; echo v2 >>schema; }");

    all_succeed((0..3).map(|_| app.recipe("A migration", &sidecar))).await;

    assert_eq!(app.read("schema"), "v2\n");
}

#[tokio::test]
async fn a_nightly_job_runs_once_even_if_the_winners_sidecar_exits_at_once() {
    let etcd = Etcd::start().await;
    let app = App::with("report.sh", "sleep 0.2; echo ran >>runs");

    for _replica in 0..3 {
        let mut sidecar = Sidecar::start(&etcd).await;
        finish(app.recipe("A nightly job that runs once", &sidecar)).await.success();
        sidecar.terminate();
        sidecar.wait_for_exit().await;
        tokio::time::sleep(SECOND).await;
    }

    assert_eq!(app.read("runs"), "ran\n");
    // So the job stays done long after the winner's ttl, too.
    let lease = etcd.records("sidelock/nightly-report/").await[0].lease();
    assert!(etcd.client().await.lease_time_to_live(lease, None).await.unwrap().ttl() > 3000);
}

#[tokio::test]
async fn the_invoices_are_sent_once_though_the_first_attempt_fails() {
    let sidecar = Sidecar::dev().await;
    let script = "sleep 0.2; [ -e tried ] && echo sent >>runs || { touch tried; exit 3; }";
    let app = App::with("send-invoices.sh", script);
    // Or a run at midnight would be another day's.
    let command = examples(GUIDE, "Once")[0].replace("$(date -u +%F)", "2031-03-01");

    let replicas = (0..4).map(|_| finish(app.shell(&command, &sidecar)));
    let finished = replicas.collect::<JoinSet<_>>().join_all().await;

    assert_eq!(finished.iter().map(|it| it.code).sum::<i32>(), 3, "{finished:#?}");
    assert_eq!(app.read("runs"), "sent\n");
}

#[tokio::test]
async fn the_welcome_is_sent_once_over_http() {
    let sidecar = Sidecar::dev().await;
    let app = App::with("send-welcome.sh", "sleep 0.2; echo sent >>runs");
    let script = examples(include_str!("../../docs/api.md"), "Once")[0];
    let script = script.replace("localhost:7420", &sidecar.address());

    all_succeed((0..3).map(|_| app.shell(&script, &sidecar))).await;

    assert_eq!(app.read("runs"), "sent\n");
    assert_eq!(queue(&sidecar, "welcome/42").await, []);
}

#[tokio::test]
async fn a_lone_replica_serves_all_tenants() {
    let sidecar = Sidecar::dev().await;
    let app = App::with("serve.sh", "echo serving=$SIDELOCK_PARTITION; exec sleep 600");
    let mut replica = Process::spawn(app.recipe("Partitions", &sidecar));

    eventually("all are served", async || numbers(&replica.logs(), "serving=").len() == 32).await;

    replica.terminate();
    assert_eq!(exit_code(&mut replica).await, 0);
    assert_eq!(numbers(&replica.logs(), "serving=").iter().sum::<i64>(), (0..32).sum::<i64>());
}

#[tokio::test]
async fn a_singleton_worker_hands_over_to_the_standby() {
    let sidecar = Sidecar::dev().await;
    let app = App::with("worker.sh", WORKER);
    let replica = |name| {
        let mut command = app.recipe("A singleton worker", &sidecar);
        command.env("POD_NAME", name);
        Process::spawn(command)
    };
    let ask = examples(GUIDE, "A singleton worker")[1];
    let active = replica("pod-0");
    active.wait_for_log("ready").await;
    let standby = replica("pod-1");
    standby.wait_for_log("waiting").await;
    assert_eq!(finish(shell(&sidecar, ask)).await.success(), "pod-0\n");

    active.terminate();

    standby.wait_for_log("ready").await;
    assert_eq!(survivors(&active.logs()), [0; 0]);
    assert_eq!(finish(shell(&sidecar, ask)).await.success(), "pod-1\n");
}

#[tokio::test]
async fn opposite_transfers_neither_deadlock_nor_lose_money() {
    let sidecar = Sidecar::dev().await;
    let script =
        "from=$(cat $1) to=$(cat $2); sleep 0.05; echo $((from - $3)) >$1; echo $((to + $3)) >$2";
    let app = App::with("transfer.sh", script);
    app.write("one", "100");
    app.write("two", "100");

    all_succeed([("one", "two", "10"), ("two", "one", "3")].repeat(4).into_iter().map(
        |transfer| {
            let mut command = app.recipe("A transfer between two accounts", &sidecar);
            command.envs([("FROM", transfer.0), ("TO", transfer.1), ("AMOUNT", transfer.2)]);
            command
        },
    ))
    .await;

    assert_eq!([app.read("one"), app.read("two")], ["72\n", "128\n"]);
}

#[tokio::test]
async fn three_calls_to_the_vendor_run_together_and_no_more() {
    let sidecar = Sidecar::dev().await;
    let app = App::with("call-vendor.sh", "echo call >>calls; until [ -e go ]; do sleep 0.1; done");
    app.write("calls", "");
    let calls = || app.read("calls").lines().count();

    let callers = all_succeed((0..5).map(|_| app.recipe("A cap on calls to a vendor", &sidecar)));
    tokio::join!(callers, async {
        wait_for_queue(&sidecar, "vendor/geocoder", 5).await;
        eventually("three calls run", async || calls() >= 3).await;
        assert_eq!(calls(), 3);
        app.write("go", "");
    });

    assert_eq!(calls(), 5);
}

#[tokio::test]
async fn etcd_takes_a_guarded_write_from_the_holder_and_from_no_former_one() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::start(&etcd).await;
    let write = async |render: &str| {
        let app = App::with("render-config.sh", render);
        let mut command = app.recipe("An etcd write under guard", &sidecar);
        command.env("ETCDCTL_ENDPOINTS", etcd.endpoints());
        finish(command).await
    };

    write("echo good").await.success();
    // With its warden stopped, this holder does not hear of its loss until it has tried to write.
    let stale = "warden=$(cut -d' ' -f4 /proc/$PPID/stat); kill -STOP $warden
        etcdctl del $SIDELOCK_GUARD_KEY >&2; echo stale
        (while [ -e /proc/$PPID/fd/1 ]; do sleep 0.1; done; kill -CONT $warden) >&2 &";
    let refused = write(stale).await;

    assert_eq!((refused.code, &*refused.stdout), (76, ""), "{refused:#?}");
    assert_eq!(etcd.records("app/config").await[0].value(), b"good");
}

mod quick_start {
    include!("quick_start.in.rs");

    /// Runs itself again as the app, because the app finds the sidecar through its environment.
    #[test]
    fn the_rust_quick_start_takes_a_lock() {
        if std::env::var_os("RUN_QUICK_START").is_some() {
            return main().unwrap();
        }
        let page = include_str!("../../docs/clients/rust.md");
        assert_eq!(super::examples(page, "Quick start"), [include_str!("quick_start.in.rs")]);
        super::run_this_test_as_an_app();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run_this_test_as_an_app() {
    let sidecar = Sidecar::dev().await;
    let mut app = aimed(env::current_exe().unwrap().to_str().unwrap(), &sidecar);
    app.args(["the_rust_quick_start_takes_a_lock", "--nocapture"]).env("RUN_QUICK_START", "1");

    assert!(finish(app).await.success().contains("writing the report with token "));
    assert_eq!(queue(&sidecar, "report").await, []);
}

/// A directory with a user's scripts and data.
struct App(TempDir);

impl App {
    /// Has `install` write the script: one that this process had open for writing while another
    /// test forked could not be executed.
    fn with(name: &str, script: &str) -> Self {
        let app = Self(tempfile::tempdir().unwrap());
        app.write("draft", &format!("#!/bin/sh\n{script}\n"));
        let installed = Command::new("install").args(["draft", name]).current_dir(&app.0).status();
        assert!(installed.unwrap().success());
        app
    }

    fn recipe(&self, heading: &str, sidecar: &Sidecar) -> Command {
        self.shell(examples(GUIDE, heading)[0], sidecar)
    }

    fn shell(&self, script: &str, sidecar: &Sidecar) -> Command {
        let mut command = shell(sidecar, script);
        command.current_dir(&self.0);
        command
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

/// The code blocks under a heading.
fn examples<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let mut sections = page.split("\n##").map(|section| section.trim_start_matches(['#', ' ']));
    let section = sections.find(|section| section.starts_with(heading)).unwrap();
    section.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1).collect()
}

async fn all_succeed(commands: impl Iterator<Item = Command>) {
    for finished in commands.map(finish).collect::<JoinSet<_>>().join_all().await {
        finished.success();
    }
}
