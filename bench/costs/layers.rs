//! Partitions and once.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sidelock::{
    client::{Client, Error, Partition},
    internals::proto::ListLocksRequest,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Args, Figure, Target, held::requests_so_far};
use crate::{
    peers::sidecar::App,
    report::Progress,
    support::{Etcd, Sidecar, eventually},
    usage,
};

/// Each worker has its own sidecar up to this many, and then they share.
const MOST_SIDECARS: usize = 32;
const SETTLING_LIMIT: Duration = Duration::from_secs(300);
/// For the one write that stamps a hold which has waited.
const STAMPS: Duration = Duration::from_secs(3);
const CALLS_AT_ONCE: usize = 256;
const KEEP: Duration = Duration::from_hours(24);
const RESULT: [u8; 256] = [b'x'; 256];

struct Group {
    clients: Vec<Client>,
    partitions: u32,
    workers: Vec<(usize, AbortOnDropHandle<()>)>,
    tally: Arc<watch::Sender<Tally>>,
}

#[derive(Default)]
struct Tally {
    /// How many partitions each worker that ever joined has now.
    shares: Vec<usize>,
    is_owned: Vec<bool>,
    starts: usize,
    overlaps: usize,
}

/// Counts a partition as its worker's until it is dropped.
struct Owned(Arc<watch::Sender<Tally>>, usize, Partition);

pub async fn partitions(args: &Args, progress: &Progress) -> Result<Vec<Figure>> {
    let (etcd, workers) = (Etcd::cluster().await, usize::from(args.workers));
    ensure!(workers <= args.partitions as usize, "give no more --workers than --partitions");
    let mut sidecars = Vec::new();
    for _ in 0..workers.min(MOST_SIDECARS) {
        sidecars.push(Sidecar::start(&etcd).await);
    }
    let clients = sidecars.iter().map(|it| Client::new(&it.address())).collect::<Result<_, _>>()?;
    let tally = Tally { is_owned: vec![false; args.partitions as usize], ..Tally::default() };
    let tally = Arc::new(watch::Sender::new(tally));
    let mut group = Group { clients, partitions: args.partitions, workers: Vec::new(), tally };

    let (cold, _) = group.settle(|group| (0..workers).for_each(|_| group.join())).await?;
    progress.note(format!("all joined in {cold:.1} s"));
    let (mut joins, mut departures, mut needless) = (Vec::new(), Vec::new(), 0);
    for _ in 0..args.samples {
        sleep(STAMPS).await;
        let index = fastrand::usize(..workers);
        let share = group.tally.borrow().shares[group.workers[index].0];
        let (seconds, starts) = group.settle(|group| drop(group.workers.remove(index))).await?;
        departures.push(seconds);
        needless += starts - share;
        sleep(STAMPS).await;
        let (seconds, starts) = group.settle(Group::join).await?;
        joins.push(seconds);
        needless += starts - args.partitions as usize / workers;
    }
    sleep(STAMPS).await;
    let (revision, requests) = (etcd.revision().await, requests_so_far(&etcd).await);
    sleep(args.idle).await;
    let rate = (requests_so_far(&etcd).await - requests) / args.idle.as_secs_f64();
    let writes = etcd.revision().await - revision;
    let memory = sidecars.iter().map(|it| usage::megabytes(it)).collect::<Result<Vec<_>>>()?;
    let overlaps = group.tally.borrow().overlaps;
    // Each client would otherwise wait at the exit to unlock on a sidecar that is gone.
    group.workers.clear();
    eventually("every worker has left", async || etcd.tickets().await.is_empty()).await;
    Ok(vec![
        Figure::new(
            format!("{workers} workers start on {} partitions, s", args.partitions),
            [cold],
        ),
        Figure::new("Even shares after a join, s", joins).target(Target::AtMost(2.0)),
        Figure::new("After a departure, s", departures),
        Figure::new("Moves that were not needed", [needless as f64]).target(Target::Zero),
        Figure::new("Partitions with two owners", [overlaps as f64]).target(Target::Zero),
        Figure::new("Writes while idle", [writes as f64]).target(Target::Zero),
        Figure::new("etcd requests a second while idle", [rate]),
        Figure::new("Memory of a sidecar, MB", memory),
    ])
}

pub async fn records(args: &Args, progress: &Progress) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let mut sidecar = Sidecar::start(&etcd).await;
    let client = Client::new(&sidecar.address())?;
    let once = async |name: String| {
        let work = |_| async { Ok::<_, Error>(RESULT.into()) };
        anyhow::Ok(client.once(name, KEEP, work).await?.ran)
    };
    let runs_among_all = async || {
        let calls = stream::iter(0..args.records).map(|number| once(format!("job/{number}")));
        let count = async |runs, ran| Ok(runs + u32::from(ran));
        calls.buffer_unordered(CALLS_AT_ONCE).try_fold(0, count).await
    };
    let fresh = async || once(format!("fresh/{}", fastrand::u64(..))).await.map(drop);
    let with_none = time(args, fresh).await?;

    let started = Instant::now();
    ensure!(runs_among_all().await? == args.records, "new work counted as done");
    let rate = f64::from(args.records) / started.elapsed().as_secs_f64();
    progress.note(format!("recorded {} in {:.1?}", args.records, started.elapsed()));
    let with_all = time(args, fresh).await?;
    let done = time(args, async || once("job/0".into()).await.map(drop)).await?;
    let (app, inspect) = (App(sidecar.locks()), sidecar.inspect());
    let cycle = time(args, async || app.clone().cycle("lock").await).await?;
    let list =
        async || Ok(inspect.clone().list_locks(ListLocksRequest::default()).await.map(drop)?);
    let listing = time(args, list).await?;
    let memory = usage::megabytes(&sidecar)?;
    let stored = etcd.metrics(0).await.value("etcd_mvcc_db_total_size_in_bytes") / 1e6;
    let leases = etcd.client().await.leases().await?.leases().len();

    sidecar.restart().await;
    let requests = requests_so_far(&etcd).await;
    sleep(args.idle).await;
    let idle = (requests_so_far(&etcd).await - requests) / args.idle.as_secs_f64();
    etcd.move_leader(etcd.follower().await).await;
    let repeated = runs_among_all().await?;
    Ok(vec![
        Figure::new(format!("Recording {} of 256 bytes, a second", args.records), [rate]),
        Figure::new("New work with no records, ms", with_none),
        Figure::new("New work with all of them, ms", with_all),
        Figure::new("Work that is done, ms", done),
        Figure::new("A lock and unlock beside them, ms", cycle),
        Figure::new("Listing the locks, ms", listing),
        Figure::new("Memory of the sidecar, MB", [memory]),
        Figure::new("etcd's database before compaction, MB", [stored]),
        Figure::new("Leases", [leases as f64]),
        Figure::new("etcd requests a second while idle", [idle]),
        Figure::new("Run again after a restart and an election", [repeated.into()])
            .target(Target::Zero),
    ])
}

/// In milliseconds.
async fn time(args: &Args, call: impl AsyncFn() -> Result<()>) -> Result<Vec<f64>> {
    let mut samples = Vec::new();
    for _ in 0..10 * u32::from(args.samples) {
        let started = Instant::now();
        call().await?;
        samples.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(samples)
}

impl Group {
    fn join(&mut self) {
        let worker = self.tally.borrow().shares.len();
        self.tally.send_modify(|tally| tally.shares.push(0));
        let (client, count) = (self.clients[worker % self.clients.len()].clone(), self.partitions);
        let tally = self.tally.clone();
        let work = move |partition| {
            let owned = Owned::new(tally.clone(), worker, partition);
            async move {
                let _owned = owned;
                pending().await
            }
        };
        let task = tokio::spawn(async move {
            client.partitions("group", count, work).await.expect("a worker can join");
        });
        self.workers.push((worker, AbortOnDropHandle::new(task)));
    }

    /// Returns the seconds from the change until shares are even, and how many partitions started.
    async fn settle(&mut self, change: impl FnOnce(&mut Self)) -> Result<(f64, usize)> {
        let (started, starts) = (Instant::now(), self.tally.borrow().starts);
        change(self);
        let (count, mut tally) = (self.partitions as usize, self.tally.subscribe());
        let least = count / self.workers.len();
        let is_even = |tally: &Tally| {
            let mut shares = self.workers.iter().map(|(worker, _)| tally.shares[*worker]);
            shares.clone().sum::<usize>() == count
                && shares.all(|it| (least..=least + 1).contains(&it))
        };
        let tally =
            timeout(SETTLING_LIMIT, tally.wait_for(is_even)).await.context("no even shares")??;
        Ok((started.elapsed().as_secs_f64(), tally.starts - starts))
    }
}

impl Owned {
    fn new(tally: Arc<watch::Sender<Tally>>, worker: usize, partition: Partition) -> Self {
        tally.send_modify(|tally| {
            let is_owned = &mut tally.is_owned[partition.number() as usize];
            tally.overlaps += usize::from(std::mem::replace(is_owned, true));
            tally.shares[worker] += 1;
            tally.starts += 1;
        });
        Self(tally, worker, partition)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.send_modify(|tally| {
            tally.is_owned[self.2.number() as usize] = false;
            tally.shares[self.1] -= 1;
        });
    }
}
