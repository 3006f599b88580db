//! The command of one partition, among the many of a worker.

use std::{future::ready, process::Stdio};

use futures_util::{FutureExt as _, StreamExt as _, stream};
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;

use super::{Ending, Job, link::Order};
use crate::client::Partition;

pub enum Outcome {
    Stopped,
    Exited(u8),
    CannotStart(u8),
}

impl Job {
    /// Runs the command until it ends or the partition has to go. It leaves the lock as it is.
    pub async fn run_partition(
        mut self,
        partition: &Partition,
        signals: broadcast::Receiver<i32>,
    ) -> anyhow::Result<Outcome> {
        // The commands could only steal each other's input.
        self.warden.stdin(Stdio::null());
        let signals = BroadcastStream::new(signals).filter_map(|it| ready(it.ok()));
        let stop = partition.stopped().map(|()| Order::Stop).into_stream();
        let orders = stream::select(signals.map(Order::Signal), stop);
        Ok(match self.supervise(partition, orders).await? {
            Ending { code, has_started: false, .. } => Outcome::CannotStart(code),
            Ending { cut_short: true, .. } => Outcome::Stopped,
            _ if partition.stopped().now_or_never().is_some() => Outcome::Stopped,
            Ending { code, .. } => Outcome::Exited(code),
        })
    }
}
