//! What locks cost while they are merely held.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sidelock::{
    client::{Client, Error, Guard, Lock},
    internals::proto::LockRequest,
};
use tokio::time::sleep;

use super::{Args, Figure, Target};
use crate::{
    peers::sidecar::{App, request},
    report::Progress,
    support::{Etcd, Sidecar},
    usage,
};

const CALLS_AT_ONCE: usize = 512;
/// For the watches that follow the last grants.
const SETTLE: Duration = Duration::from_secs(3);
const READINGS: u32 = 10;

#[derive(Clone, Copy)]
pub enum Kind {
    Unary,
    Session,
}

enum Hold {
    Unary(App, String),
    Renewed(Guard),
}

pub async fn footprint(args: &Args, kind: Kind, progress: &Progress) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let sidecar = Sidecar::start(&etcd).await;
    let ttl = match kind {
        Kind::Unary => args.long + Duration::from_secs(3600),
        Kind::Session => args.stream_ttl,
    };
    let started = Instant::now();
    let holds = take(&sidecar, kind, ttl, args.holds).await?;
    let taking = started.elapsed();
    progress.note(format!("took {} locks in {taking:.1?}", args.holds));
    sleep(SETTLE).await;

    let (started, cpu_before) = (Instant::now(), usage::cpu_time(&sidecar)?);
    let (mut peak, mut cpu_share) = (0.0_f64, 0.0);
    for _ in 0..READINGS {
        sleep(args.long / READINGS).await;
        let memory = usage::megabytes(&sidecar)?;
        peak = peak.max(memory);
        cpu_share = (usage::cpu_time(&sidecar)? - cpu_before).div_duration_f64(started.elapsed());
        progress.note(format!("{memory:.0} MB, {:.1}% of a core so far", cpu_share * 100.0));
    }
    let lost = release(holds).await?;
    Ok(vec![
        Figure::new(format!("Taking {} locks, s", args.holds), [taking.as_secs_f64()]),
        Figure::new("Highest memory while held, MB", [peak]).target(Target::AtMost(200.0)),
        Figure::new("CPU, % of a core", [cpu_share * 100.0]).target(Target::AtMost(10.0)),
        Figure::new(format!("Lost in {:?}", args.long), [lost as f64]).target(Target::Zero),
    ])
}

pub async fn idle_requests(args: &Args, progress: &Progress) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let rate_with = async |count| {
        let sidecar = Sidecar::start(&etcd).await;
        let holds = take(&sidecar, Kind::Session, args.stream_ttl, count).await?;
        progress.note(format!("counting with {count} held"));
        sleep(SETTLE).await;
        let (before, started) = (requests_so_far(&etcd).await, Instant::now());
        sleep(args.idle).await;
        let seconds = started.elapsed().as_secs_f64();
        let rate = (requests_so_far(&etcd).await - before) / seconds;
        ensure!(release(holds).await? == 0, "holds were lost");
        Ok(rate)
    };
    let count = args.holds / 10;
    let (one, many) = (rate_with(1).await?, rate_with(count).await?);
    Ok(vec![
        Figure::new("etcd requests a second with 1 hold", [one]),
        Figure::new(format!("With {count} holds"), [many]).target(Target::AtMost(100.0)),
    ])
}

async fn take(sidecar: &Sidecar, kind: Kind, ttl: Duration, count: u32) -> Result<Vec<Hold>> {
    let (app, client) = (App(sidecar.locks()), Client::new(&sidecar.address())?);
    let take_one = async |index| {
        let name = format!("held-{index}");
        Ok(match kind {
            Kind::Unary => {
                let request = LockRequest { ttl: Some(ttl.try_into()?), ..request(&name) };
                Hold::Unary(app.clone(), app.clone().lock(request).await?)
            }
            Kind::Session => Hold::Renewed(client.lock(Lock::new(name).ttl(ttl)).await?),
        })
    };
    stream::iter(0..count).map(take_one).buffer_unordered(CALLS_AT_ONCE).try_collect().await
}

/// Returns how many had been lost.
async fn release(holds: Vec<Hold>) -> Result<usize> {
    let was_kept = async |hold| match hold {
        Hold::Unary(mut app, handle) => app.was_held(handle).await,
        Hold::Renewed(guard) => match guard.unlock().await {
            Err(Error::Lost { .. }) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        },
    };
    let outcomes = stream::iter(holds).map(was_kept).buffer_unordered(CALLS_AT_ONCE);
    outcomes.try_fold(0, async |lost, was_kept| Ok(lost + usize::from(!was_kept))).await
}

/// By etcd's own count: unary calls, and messages on lease and watch streams.
pub async fn requests_so_far(etcd: &Etcd) -> f64 {
    let mut total = 0.0;
    for member in 0..etcd.size() {
        total += etcd.metrics(member).await.value("grpc_server_msg_received_total");
    }
    total
}
