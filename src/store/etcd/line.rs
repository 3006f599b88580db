//! One HTTP/2 connection to a member, and the signs of life on it.
//!
//! A session has a line for each [`Lane`], so that no window, stream limit or socket buffer is
//! shared between the requests that keep locks and those that ask for new ones.

use std::{
    error::Error as _,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use etcd_client::{Channel, Client, Error, KvClient, WatchClient};
use http::HeaderValue;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, transport};
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use super::{errors::Fault, socket};
use crate::store::MAX_REPLY_BYTES;

/// What etcd may send on one stream ahead of its reader.
const STREAM_WINDOW: u32 = 256 << 10;
/// Never filled, since each stream has its own. h2 closes a connection once its unread frames,
/// at up to 256 bytes each however small, come to half of this, and a mass delete sends many.
const CONNECTION_WINDOW: u32 = 1 << 30;
const LOGIN_PATH: &str = "/etcdserverpb.Auth/Authenticate";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// What holders depend on, and the probes by which the member is judged.
    Urgent,
    Watches,
    Bulk,
}

/// The session's token, which all of its lines show.
pub type LoginToken = watch::Receiver<Option<HeaderValue>>;

pub struct Line {
    pub client: Client,
    /// For the calls that the client cannot make as we need them.
    pub channel: Channel,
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
    /// The first call connects.
    pub async fn new(
        transport: transport::Endpoint,
        dial_timeout: Duration,
        token: LoginToken,
        abandoned: CancellationToken,
    ) -> Self {
        // No HTTP/2 pings: etcd punishes frequent ones, and they say nothing about its health.
        let transport = transport
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // The rest of a reply that we gave up on counts as such an error.
            .http2_max_local_error_reset_streams(None);
        let reads = Arc::<AtomicU64>::default();
        let channel = socket::channel(&transport, dial_timeout, reads.clone())
            .map_request(move |request| with_headers(request, &token))
            .map_err(BoxError::from);
        let channel = Channel::Custom(BoxCloneSyncService::new(channel));
        let client = Client::from_channel(channel.clone(), None).await;
        Self {
            client: client.expect("without a user, making a client calls nobody"),
            channel,
            reads,
            progress: AtomicU64::new(0),
            doubt: Notify::new(),
            abandoned,
        }
    }

    /// Succeeds if anything that speaks gRPC answers, even with an error.
    pub async fn connect(&self, timeout: Duration) -> Result<(), Fault> {
        match tokio::time::timeout(timeout, self.client.maintenance_client().status()).await {
            Ok(Err(Error::GRpcStatus(status))) if status.source().is_some() => {
                Err(Error::GRpcStatus(status).into())
            }
            Ok(_) => Ok(()),
            Err(_) => Err(Fault::no_answer(timeout)),
        }
    }

    pub fn kv(&self) -> KvClient {
        self.client.kv_client().max_decoding_message_size(MAX_REPLY_BYTES)
    }

    pub fn watches(&self) -> WatchClient {
        self.client.watch_client().max_decoding_message_size(MAX_REPLY_BYTES)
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

fn with_headers(mut request: http::Request<Body>, token: &LoginToken) -> http::Request<Body> {
    // A member without a leader then says so, instead of keeping the call waiting.
    request.headers_mut().insert("hasleader", HeaderValue::from_static("true"));
    // Some versions refuse a login that bears an expired token.
    if request.uri().path() != LOGIN_PATH
        && let Some(token) = token.borrow().clone()
    {
        request.headers_mut().insert("token", token);
    }
    request
}
