//! What the unfair mode saves, what it costs others, and what it costs where it cannot help.

use std::time::Duration;

use anyhow::Result;
use sidelock::{
    client::{Client, Guard, Lock},
    internals::proto::LockRequest,
};

use super::{Args, Figure, Target};
use crate::{
    load::{Caller, Load},
    peers::{
        etcd,
        sidecar::{self, App, Manner, request},
    },
    statistics::{Samples, milliseconds},
    support::Etcd,
};

/// Takes another name each time.
struct Wanderer {
    app: App,
    unfair: bool,
}

/// Takes one of so many names each time.
struct Picker {
    client: Client,
    names: u32,
    ttl: Duration,
}

/// The waits of one fair caller on a lock that three pods take unfairly without a pause.
pub async fn rival(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 4).await?;
    let length = Duration::from_secs(args.samples.into());
    let crowd = Load { callers: 24, locks: 1, sidecars: 3, work: Duration::ZERO, length };
    let alone = Load { callers: 1, sidecars: 1, ..crowd };
    let (_, fair) = tokio::try_join!(
        crowd.run(sidecar::client_callers(&sidecars[..3], crowd, Manner::Unfair)?),
        alone.run(sidecar::callers(&sidecars[3..], alone, Manner::Plain)),
    )?;
    let waits = || fair.cycles.iter().map(|cycle| milliseconds(cycle.granted - cycle.asked));
    let longest = Samples::from_iter(waits()).max();
    Ok(vec![
        Figure::new("A fair caller's wait, ms", waits()),
        Figure::new("Its longest wait, ms", [longest]).target(Target::AtMost(250.0)),
    ])
}

pub async fn fresh_names(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 1).await?;
    let (length, mut figures) = (Duration::from_secs(1), Vec::new());
    for callers in [1, 64] {
        let load = Load { callers, locks: callers, sidecars: 1, work: Duration::ZERO, length };
        // The rate, and the commits of a cycle.
        let run = async |unfair| -> Result<[f64; 2]> {
            let (app, before) = (App(sidecars[0].locks()), etcd.revision().await);
            let trace =
                load.run((0..callers).map(|_| Wanderer { app: app.clone(), unfair })).await?;
            let commits = (etcd.revision().await - before) as f64;
            Ok([trace.rate(Duration::ZERO..length), commits / trace.cycles.len() as f64])
        };
        let mut pairs = Vec::new();
        for _ in 0..args.samples {
            pairs.push((run(true).await?, run(false).await?));
        }
        let ratios = |what: &str, index: usize| {
            let ratios = pairs.iter().map(|(unfair, fair)| unfair[index] / fair[index]);
            Figure::new(format!("{what} of {callers} at once, unfair to fair"), ratios)
        };
        figures.push(ratios("Cycles a second", 0).target(Target::AtLeast(1.0)));
        figures.push(ratios("Commits a cycle", 1).target(Target::AtMost(1.0)));
    }
    Ok(figures)
}

pub async fn own_name(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 1).await?;
    let (client, cycles) = (sidecar::clients(&sidecars)?.remove(0), 40 * u32::from(args.samples));
    let (before, mut pace) =
        (etcd.revision().await, tokio::time::interval(Duration::from_millis(50)));
    for _ in 0..cycles {
        pace.tick().await;
        client.lock(Lock::new("own").unfair(true)).await?.unlock().await?;
    }
    let commits = (etcd.revision().await - before) as f64 / f64::from(cycles);
    Ok(vec![Figure::new("Commits a cycle", [commits]).target(Target::AtMost(0.05))])
}

pub async fn shared_names(args: &Args) -> Result<Vec<Figure>> {
    const SETTLED: Duration = Duration::from_secs(2);
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 3).await?;
    let (clients, length) = (sidecar::clients(&sidecars)?, 2 * SETTLED);
    let mut figures = Vec::new();
    for names in [100, 2000] {
        let load = Load { callers: 24, locks: 24, sidecars: 3, work: Duration::ZERO, length };
        let rate = async |seconds| -> Result<f64> {
            let ttl = Duration::from_secs(seconds);
            let picker = |client: &Client| Picker { client: client.clone(), names, ttl };
            let trace = load.run(clients.iter().cycle().take(load.callers).map(picker)).await?;
            Ok(trace.rate(SETTLED..length))
        };
        let mut ratios = Vec::new();
        for _ in 0..args.samples {
            ratios.push(rate(10).await? / rate(11).await?);
        }
        let what = format!("Cycles a second on {names} names, to those with none kept");
        figures.push(Figure::new(what, ratios).target(Target::AtLeast(0.95)));
    }
    Ok(figures)
}

impl Caller for Picker {
    type Hold = Guard;

    async fn lock(&mut self) -> Result<Guard> {
        let name = format!("{}-{}", self.names, fastrand::u32(..self.names));
        Ok(self.client.lock(Lock::new(name).unfair(true).ttl(self.ttl)).await?)
    }

    async fn unlock(&mut self, guard: Guard) -> Result<()> {
        Ok(guard.unlock().await?)
    }
}

impl Caller for Wanderer {
    type Hold = String;

    async fn lock(&mut self) -> Result<String> {
        let name = format!("order-{}", fastrand::u64(..));
        self.app.lock(LockRequest { unfair: self.unfair, ..request(&name) }).await
    }

    async fn unlock(&mut self, handle: String) -> Result<()> {
        self.app.unlock(handle).await
    }
}
