//! What one stuck account does to the transfers that never touch it.

use std::time::{Duration, Instant};

use anyhow::Result;
use sidelock::internals::proto::LockRequest;
use tokio::task::JoinSet;

use super::{Args, Figure, Target};
use crate::{
    peers::{
        etcd,
        sidecar::{self, App, request},
    },
    statistics::{Samples, milliseconds},
    support::{Etcd, Sidecar},
};

const ACCOUNTS: usize = 100;
const BETWEEN_TRANSFERS: Duration = Duration::from_millis(20);
const WORK: Duration = Duration::from_millis(5);

pub async fn measure(args: &Args) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecars = sidecar::start(&etcd::members(&etcd).await, 3).await?;
    let count = 150 * usize::from(args.samples);

    let before = etcd.revision().await;
    let usual = transfer(&sidecars, count, None).await?;
    let commits = (etcd.revision().await - before) as f64 / count as f64;

    let ttl = Duration::from_hours(1).try_into().ok();
    App(sidecars[0].locks()).lock(LockRequest { ttl, ..request(&account(0)) }).await?;
    let beside = transfer(&sidecars, count, Some(0)).await?;

    Ok(vec![
        Figure::new("Commits a transfer, with none stuck", [commits]).target(Target::AtMost(2.05)),
        Figure::new("Its median wait, ms", [usual.median()]),
        Figure::new("The same for the others, with one stuck", [beside.median()])
            .target(Target::AtMost((usual.median() * 1.5).ceil())),
        Figure::new("Their wait at p99, ms", [beside.percentile(99)])
            .target(Target::AtMost(2000.0)),
    ])
}

/// Returns the waits of the transfers that do not touch the `stuck` account.
async fn transfer(sidecars: &[Sidecar], count: usize, stuck: Option<usize>) -> Result<Samples> {
    let apps: Vec<App> = sidecars.iter().map(|sidecar| App(sidecar.locks())).collect();
    let (mut unrelated, mut waiting) = (JoinSet::new(), JoinSet::new());
    let mut pace = tokio::time::interval(BETWEEN_TRANSFERS);
    for mut app in apps.into_iter().cycle().take(count) {
        pace.tick().await;
        let from = fastrand::usize(..ACCOUNTS);
        let to = (from + fastrand::usize(1..ACCOUNTS)) % ACCOUNTS;
        let is_stuck = stuck.is_some_and(|stuck| [from, to].contains(&stuck));
        if is_stuck { &mut waiting } else { &mut unrelated }.spawn_local(async move {
            let asked = Instant::now();
            let both = LockRequest { extra_names: vec![account(to)], ..request(&account(from)) };
            let (handle, waited) = (app.lock(both).await?, asked.elapsed());
            tokio::time::sleep(WORK).await;
            app.unlock(handle).await.map(|()| milliseconds(waited))
        });
    }
    tokio::time::timeout(Duration::from_mins(1), unrelated.join_all()).await?.into_iter().collect()
}

fn account(number: usize) -> String {
    format!("account-{number}")
}
