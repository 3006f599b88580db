//! Whether a hand-off costs more in a long queue.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;

use super::{Args, Figure, Target, stream::Stream};
use crate::{
    load::join,
    peers::{
        etcd,
        sidecar::{self, App, request},
    },
    report::Progress,
    statistics::milliseconds,
    support::Etcd,
};

const NAME: &str = "drain";

pub async fn measure(args: &Args, sidecars: usize, progress: &Progress) -> Result<Vec<Figure>> {
    let etcd = Etcd::cluster().await;
    let (short, long) = (args.waiters / 10, args.waiters);
    let in_short = hand_off_ms(&etcd, sidecars, short, progress).await?;
    let in_long = hand_off_ms(&etcd, sidecars, long, progress).await?;
    Ok(vec![
        Figure::new(format!("A hand-off among {short} waiters, ms"), [in_short]),
        Figure::new(format!("Among {long}, ms"), [in_long]),
        Figure::new("Ratio", [in_long / in_short]).target(Target::AtMost(1.5)),
    ])
}

async fn hand_off_ms(etcd: &Etcd, count: usize, waiters: u32, progress: &Progress) -> Result<f64> {
    etcd::refresh(etcd).await;
    let sidecars = sidecar::start(&etcd::members(etcd).await, count).await?;
    let apps: Vec<App> = sidecars.iter().map(|sidecar| App(sidecar.locks())).collect();
    let mut holder = apps[count - 1].clone();
    let mut hold = Stream::open(&mut holder, request(NAME)).await?;
    let handle = hold.granted().await?;
    tokio::task::spawn_local(hold.ends_well());

    // Calls that arrive together share a transaction, so sidecars take turns only call by call.
    let calls_at_once = if count == 1 { 512 } else { 1 };
    let enqueue = async |mut app: App| {
        Stream::queued(&mut app, request(NAME)).await.map(|stream| (app, stream))
    };
    let started = Instant::now();
    let turns = stream::iter(apps.into_iter().cycle().take(waiters as usize));
    let queue: Vec<_> = turns.map(enqueue).buffer_unordered(calls_at_once).try_collect().await?;
    progress.note(format!("queued {waiters} waiters in {:.1?}", started.elapsed()));

    let mut tasks = JoinSet::new();
    for (mut app, mut stream) in queue {
        tasks.spawn_local(async move { app.unlock(stream.granted().await?).await });
    }
    let started = Instant::now();
    holder.unlock(handle).await?;
    join(tasks).await?;
    progress.note(format!("drained them in {:.1?}", started.elapsed()));
    Ok(milliseconds(started.elapsed()) / f64::from(waiters))
}
