//! One HTTP/2 connection to a member, and the signs of life on it.
//!
//! A session has a line for each [`EtcdLane`], so that no window, stream limit or socket buffer is
//! shared between the requests that keep locks and those that ask for new ones.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use etcd_client::{Channel, Client, KvClient, WatchClient};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tonic::transport;
use tower::{service_fn, util::BoxCloneSyncService};

use super::{
    connection::client_on,
    errors::Fault,
    gate::{Destination, Gate},
};
use crate::store::MAX_REPLY_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdLane {
    /// What holders depend on, and the probes by which the member is judged.
    Urgent,
    Watches,
    Bulk,
}

pub struct Line {
    pub client: Client,
    /// For the calls that the client cannot make as we need them.
    pub channel: Channel,
    gate: Arc<Gate>,
    reads: Arc<AtomicU64>,
    progress: AtomicU64,
    doubt: Notify,
    abandoned: CancellationToken,
}

/// Counts that only rise, to tell whether anything happened between two moments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pulse {
    /// Of bytes from the socket, which show that the other end is alive.
    pub reads: u64,
    /// Of calls that a quorum has answered.
    pub progress: u64,
}

impl Line {
    /// The first call connects, and so does the first after a break.
    pub async fn new(
        destination: Arc<Destination>,
        transport: transport::Endpoint,
        abandoned: CancellationToken,
    ) -> Self {
        let reads = Arc::<AtomicU64>::default();
        let gate = Gate::new(destination, transport, reads.clone());
        let through_the_gate = service_fn({
            let gate = gate.clone();
            move |request| gate.clone().pass(request)
        });
        let channel = Channel::Custom(BoxCloneSyncService::new(through_the_gate));
        Self {
            client: client_on(channel.clone()).await,
            channel,
            gate,
            reads,
            progress: AtomicU64::new(0),
            doubt: Notify::new(),
            abandoned,
        }
    }

    pub async fn connect(&self) -> Result<(), Fault> {
        self.gate.connection().await.map(drop)
    }

    pub fn kv(&self) -> KvClient {
        self.client.kv_client().max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// What a slow reader has missed comes in one reply. etcd could split it, but takes quadratic time
    /// for that: a minute for 50,000 deletes. A longer reply starts the watches again.
    pub fn watches(&self) -> WatchClient {
        self.client.watch_client().max_decoding_message_size(4 * MAX_REPLY_BYTES)
    }

    pub fn pulse(&self) -> Pulse {
        Pulse { reads: self.reads.load(Relaxed), progress: self.progress.load(Relaxed) }
    }

    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    pub fn raise_doubt(&self) {
        self.doubt.notify_one();
    }

    pub async fn doubted(&self) {
        self.doubt.notified().await;
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    pub async fn unless_abandoned<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.abandoned.run_until_cancelled(work).await
    }
}
