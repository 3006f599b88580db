//! How long a caller waits after a process starts or dies.

use std::{
    env,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use sidelock::internals::proto::{LockRequest, lock_service_client::LockServiceClient};
use tokio::{net::TcpStream, time::sleep};

use super::{Args, Figure, Target, stream::Stream};
use crate::{
    peers::{
        etcd,
        sidecar::{self, App, request},
    },
    statistics::milliseconds,
    support::{Etcd, Port, Process, SIDELOCK, Sidecar, clean_command, in_time},
    usage,
};

const POLL_PERIOD: Duration = Duration::from_millis(1);
/// For what follows a call in the background, such as setting up a watch.
const SETTLE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub enum Victim {
    /// While the sidecar uses a follower.
    Leader,
    /// A follower.
    OwnMember,
}

pub async fn crash(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 2).await?;
    let mut successor = App(sidecars[0].locks());
    let mut pauses = Vec::new();
    for _ in 0..args.samples {
        let mut command = clean_command(env::current_exe()?);
        command.args(["doomed-app", &sidecars[1].address()]);
        let app = Process::spawn(command);
        app.wait_for_log("holding").await;
        let mut stream = Stream::queued(&mut successor, request("crash")).await?;
        sleep(SETTLE).await;

        let killed = Instant::now();
        app.signal(Signal::KILL);
        let handle = in_time("the successor is granted", stream.granted()).await?;
        pauses.push(milliseconds(killed.elapsed()));
        successor.unlock(handle).await?;
    }
    Ok(vec![Figure::new("From SIGKILL to the next grant, ms", pauses).target(Target::AtMost(20.0))])
}

pub async fn doomed_app(address: &str) -> Result<()> {
    let request = LockRequest { release_on_disconnect: true, ..request("crash") };
    let mut stream = Stream::open(&mut connect(address).await?, request).await?;
    stream.granted().await?;
    println!("holding");
    stream.ends_well().await;
    bail!("the hold ended before the app did")
}

pub async fn start(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let (mut pauses, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..args.samples {
        // The harness's own way to start a sidecar polls too slowly for this.
        let port = Port::claim();
        let mut command = clean_command(SIDELOCK);
        command.args(["serve", "--listen", &port.address(), "--endpoints", &etcd.endpoints()]);
        command.envs(etcd.access().variables());

        let started = Instant::now();
        let sidecar = Process::spawn(command);
        in_time("the sidecar listens", async {
            while TcpStream::connect(port.address()).await.is_err() {
                sleep(POLL_PERIOD).await;
            }
        })
        .await;
        let mut app = connect(&port.address()).await?;
        let handle = app.lock(request("start")).await?;
        pauses.push(milliseconds(started.elapsed()));

        app.unlock(handle).await?;
        sleep(SETTLE).await;
        memory.push(usage::megabytes(&sidecar)?);
    }
    Ok(vec![
        Figure::new("From start to first grant, ms", pauses).target(Target::AtMost(100.0)),
        Figure::new("Idle memory after that, MB", memory).target(Target::AtMost(15.0)),
    ])
}

pub async fn etcd_kill(args: &Args, victim: Victim) -> Result<Vec<Figure>> {
    let mut etcd = Etcd::cluster().await;
    let (mut pauses, mut failures) = (Vec::new(), 0.0);
    for sample in 0..args.samples {
        let sidecar = Sidecar::start(&etcd).await;
        let mut app = App(sidecar.locks());
        app.cycle("first").await?;
        let own = member_of(&sidecar, &etcd)?;
        let leader = (own + 1) % etcd.size();
        etcd.move_leader(leader).await;
        app.cycle("first").await?;
        sleep(SETTLE).await;
        ensure!(member_of(&sidecar, &etcd)? == own, "the sidecar left a healthy member");
        let member = match victim {
            Victim::Leader => leader,
            Victim::OwnMember => own,
        };

        let (killed, request) = (Instant::now(), request(&format!("after-kill-{sample}")));
        etcd.kill(member);
        in_time("a lock is granted again", async {
            while app.lock(request.clone()).await.is_err() {
                failures += 1.0;
                sleep(POLL_PERIOD).await;
            }
        })
        .await;
        pauses.push(milliseconds(killed.elapsed()));

        etcd.restart(member);
        etcd::refresh(&etcd).await;
    }
    Ok(vec![
        Figure::new("From SIGKILL to the next grant, ms", pauses),
        Figure::new("Calls that had to be retried", [failures]),
    ])
}

async fn connect(address: &str) -> Result<App> {
    Ok(App(LockServiceClient::connect(format!("http://{address}")).await?))
}

fn member_of(sidecar: &Sidecar, etcd: &Etcd) -> Result<usize> {
    let logs = sidecar.logs();
    let line = logs.lines().rfind(|line| line.contains("connected to etcd")).unwrap_or_default();
    let member = (0..etcd.size()).find(|&member| line.contains(&etcd.address(member)));
    member.context("the sidecar's log does not say which member it uses")
}
