//! What every scenario runs on: etcd, two sidecars with bystanders, and caps on time and memory.

use std::time::{Duration, Instant};

use tokio::{runtime::Runtime, time::sleep};

use crate::{
    bystanders::{BYSTANDERS, Bystanders},
    figures::{floor, limit},
    size::{seconds, sized},
    support::{Access, Etcd, Proxy, Sidecar, SidecarBuilder, eventually, peak_megabytes},
};

const MEMORY_POLL: Duration = Duration::from_millis(100);
/// For each member of etcd and for the neighbour. It only protects the machine.
const OTHERS_MEGABYTES: f64 = 3000.0;

pub struct Stage {
    /// The one under strain.
    pub sidecar: Sidecar,
    /// Another pod's, on every member.
    pub neighbour: Sidecar,
    /// From `sidecar` to a follower, unless the sidecar is on all members.
    pub link: Proxy,
    pub etcd: Etcd,
}

pub struct Scenario {
    sidecar: SidecarBuilder,
    access: Access,
    has_elections: bool,
    uses_link: bool,
    time_cap: Duration,
    megabytes_cap: f64,
}

/// What one run came to, besides what its body returned.
pub struct Outcome<T> {
    pub value: T,
    /// These two with their caps.
    took: (Duration, Duration),
    megabytes: (f64, f64),
    least_left: Duration,
}

/// A runtime that can be dropped inside another.
struct Backstage(Option<Runtime>);

impl Scenario {
    /// `megabytes` caps the resident memory of the strained sidecar at the full size.
    pub fn within(megabytes: u32) -> Self {
        Self {
            sidecar: Sidecar::builder(),
            access: Access::default(),
            has_elections: false,
            uses_link: true,
            time_cap: seconds(120, 300),
            megabytes_cap: sized(100, megabytes).into(),
        }
    }

    /// In place of five minutes, at the full size.
    pub fn minutes(self, minutes: u64) -> Self {
        Self { time_cap: sized(self.time_cap, Duration::from_mins(minutes)), ..self }
    }

    pub fn sidecar(self, change: impl FnOnce(SidecarBuilder) -> SidecarBuilder) -> Self {
        Self { sidecar: change(self.sidecar), ..self }
    }

    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Three members at either size, and the strained sidecar on all of them.
    pub fn with_elections(self) -> Self {
        Self { has_elections: true, uses_link: false, ..self }
    }

    /// Three members at either size, and the strained sidecar on one of them, through the link.
    pub fn with_elections_behind_the_link(self) -> Self {
        Self { has_elections: true, ..self }
    }

    /// Runs `body` beside the bystanders, and prints how they and the sidecar fared. What it
    /// returns lives until they have left, so that a crowd can stay in place.
    pub async fn run<T>(self, body: impl AsyncFnOnce(&mut Stage) -> T) -> T {
        let outcome = self.run_quietly(body).await;
        Outcome::show_worst(std::slice::from_ref(&outcome));
        outcome.value
    }

    pub async fn run_quietly<T>(self, body: impl AsyncFnOnce(&mut Stage) -> T) -> Outcome<T> {
        let (time_cap, megabytes_cap) = (self.time_cap, self.megabytes_cap);
        let backstage = Backstage::new();
        let mut stage = self.set_up(&backstage).await;
        let here = Bystanders::hold(&stage.sidecar, "here", backstage.handle()).await;
        let there = Bystanders::hold(&stage.neighbour, "there", backstage.handle()).await;
        let pid = stage.sidecar.pid();
        let members = (0..stage.etcd.size()).map(|member| stage.etcd.process(member).pid());
        let others = members.chain([stage.neighbour.pid()]).map(|pid| (pid, OTHERS_MEGABYTES));
        let caps: Vec<_> = others.chain([(pid, megabytes_cap)]).collect();

        let play = async {
            let started = Instant::now();
            let value = body(&mut stage).await;
            let took = started.elapsed();
            let (left_here, left_there) = tokio::join!(here.leave(), there.leave());
            let megabytes = peak_megabytes(pid).expect("the sidecar runs");
            let (took, megabytes) = ((took, time_cap), (megabytes, megabytes_cap));
            Outcome { value, took, megabytes, least_left: left_here.min(left_there) }
        };
        let outcome = tokio::select! {
            outcome = play => outcome,
            () = here.watch() => unreachable!(),
            () = there.watch() => unreachable!(),
            () = async { loop { check_memory(&caps); sleep(MEMORY_POLL).await } } => unreachable!(),
            () = sleep(time_cap) => panic!("the scenario is not over after {time_cap:?}"),
        };
        check_memory(&caps);
        outcome
    }

    async fn set_up(self, backstage: &Backstage) -> Stage {
        let members = if self.has_elections { 3 } else { sized(1, 3) };
        let etcd = Etcd::builder().members(members).access(self.access).start().await;
        let follower = etcd.address(etcd.follower().await);
        let link = backstage.handle().spawn(Proxy::to(follower)).await.unwrap();
        let endpoints = if self.uses_link { link.address() } else { etcd.endpoints() };
        let sidecar = self.sidecar.endpoints(endpoints).access(self.access).start().await;
        Stage { sidecar, neighbour: Sidecar::start(&etcd).await, link, etcd }
    }
}

impl Stage {
    /// What `action` returns, and how many kilobytes passed between the sidecar and etcd meanwhile.
    pub async fn traffic<T>(&self, action: impl Future<Output = T>) -> (T, f64) {
        let so_far = || self.link.request_bytes() + self.link.reply_bytes();
        let before = so_far();
        (action.await, (so_far() - before) as f64 / 1e3)
    }

    /// Waits until the sidecar watches the keys of `holds` holds besides the bystanders'.
    pub async fn until_watched(&self, holds: usize) {
        let watches = async || self.sidecar.metrics().await.value("sidelock_watches") as usize;
        eventually("every key is watched", async || watches().await >= holds + BYSTANDERS).await;
    }

    /// So far, by etcd's own count: calls, and messages on lease and watch streams.
    pub async fn etcd_requests(&self) -> f64 {
        self.etcd_total("grpc_server_msg_received_total").await
    }

    /// The sum of one of etcd's metrics over its members.
    pub async fn etcd_total(&self, metric: &str) -> f64 {
        let mut total = 0.0;
        for member in 0..self.etcd.size() {
            total += self.etcd.metrics(member).await.value(metric);
        }
        total
    }
}

impl<T> Outcome<T> {
    pub fn show_worst(all: &[Self]) {
        let (took, time_cap) = all.iter().map(|it| it.took).max().unwrap();
        let megabytes = all.iter().map(|it| it.megabytes.0).fold(0.0, f64::max);
        let least_left = all.iter().map(|it| it.least_left).min().unwrap();
        limit("s in all", took.as_secs_f64(), time_cap.as_secs_f64());
        limit("MB in the sidecar", megabytes, all[0].megabytes.1);
        floor("s of validity left to the worst-off bystander", least_left.as_secs_f64(), 0.5);
    }
}

impl Backstage {
    fn new() -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Self(Some(builder.worker_threads(1).enable_all().build().unwrap()))
    }

    fn handle(&self) -> &tokio::runtime::Handle {
        self.0.as_ref().unwrap().handle()
    }
}

impl Drop for Backstage {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

fn check_memory(caps: &[(u32, f64)]) {
    for &(pid, cap) in caps {
        let megabytes = peak_megabytes(pid).unwrap_or(0.0);
        assert!(megabytes <= cap, "process {pid} took {megabytes:.0} MB, over its cap of {cap}");
    }
}
