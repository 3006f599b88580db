//! Lease renewals, on a few kept streams that each carry any number of leases.
//!
//! The client's own streams carry one lease each, and hide the Raft term of their first reply.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use etcd_client::{Channel, Error};
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::uri::PathAndQuery;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status, client::Grpc};
use tonic_prost::ProstCodec;

use crate::store::{Header, LeaseId};

/// etcd serves a stream's renewals one by one, and a follower asks the leader for each. Opened
/// only while all others are busy.
const MAX_STREAMS: usize = 32;
/// A member that forwarded a renewal to a frozen leader blocks that stream for seconds, even
/// after the election, while a fresh stream works at once.
const STUCK_AFTER: Duration = Duration::from_millis(400);
const PATH: &str = "/etcdserverpb.Lease/LeaseKeepAlive";

#[derive(Default)]
pub struct Renewals(Mutex<Vec<Arc<RenewalStream>>>);

impl Renewals {
    /// The reply always answers a renewal that was sent during this call.
    pub async fn renew(&self, channel: &Channel, id: LeaseId) -> Result<KeepAliveReply, Error> {
        let mut attempts = FuturesUnordered::new();
        loop {
            let stream = self.least_busy(channel);
            attempts.push(stream.clone().ask(id));
            let mut stuck_at = stream.stuck_at();
            loop {
                // An answer that has already come is taken even if the time is up.
                match timeout_at(stuck_at, attempts.next()).await {
                    Ok(Some(Some(result))) => return Ok(result?),
                    Ok(Some(None)) => {}
                    Ok(None) => break,
                    Err(_) if !stream.is_usable() => break,
                    Err(_) => stuck_at = stream.stuck_at(),
                }
            }
        }
    }

    /// Later renewals go on new streams. Each old one closes once nobody waits on it.
    pub fn retire_streams(&self) {
        lock(&self.0).clear();
    }

    fn least_busy(&self, channel: &Channel) -> Arc<RenewalStream> {
        let mut streams = lock(&self.0);
        streams.retain(|stream| stream.is_usable());
        match streams.iter().min_by_key(|stream| stream.load()) {
            Some(stream) if stream.load() == 0 || streams.len() == MAX_STREAMS => stream.clone(),
            _ => {
                let stream = Arc::new(RenewalStream::open(channel.clone()));
                streams.push(stream.clone());
                stream
            }
        }
    }
}

struct RenewalStream {
    requests: mpsc::UnboundedSender<KeepAliveQuery>,
    /// `None` once the stream has ended.
    owed: Arc<Mutex<Option<Owed>>>,
    _reader: AbortOnDropHandle<()>,
}

/// The replies that etcd owes, in the order in which it will give them.
struct Owed {
    askers: VecDeque<oneshot::Sender<Result<KeepAliveReply, Status>>>,
    /// Since when the first of them has been next.
    since: Instant,
}

impl RenewalStream {
    fn open(channel: Channel) -> Self {
        let (requests, unsent) = mpsc::unbounded_channel();
        let owed = Owed { askers: VecDeque::new(), since: Instant::now() };
        let owed = Arc::new(Mutex::new(Some(owed)));
        let reader = tokio::spawn(carry(channel, unsent, owed.clone()));
        Self { requests, owed, _reader: AbortOnDropHandle::new(reader) }
    }

    /// Sends at once. Gives `None` if the stream ends for a reason that is not this renewal's.
    fn ask(
        self: Arc<Self>,
        id: LeaseId,
    ) -> impl Future<Output = Option<Result<KeepAliveReply, Status>>> {
        let (asker, reply) = oneshot::channel();
        if let Some(owed) = &mut *lock(&self.owed) {
            if owed.askers.is_empty() {
                owed.since = Instant::now();
            }
            owed.askers.push_back(asker);
            // If nobody takes it, the reader is about to say why.
            let _ = self.requests.send(KeepAliveQuery { id });
        }
        async move {
            let _keeps_it_open = self;
            reply.await.ok()
        }
    }

    fn load(&self) -> usize {
        lock(&self.owed).as_ref().map_or(0, |owed| owed.askers.len())
    }

    fn is_usable(&self) -> bool {
        self.stuck_at() > Instant::now()
    }

    /// When to stop counting on it, unless a reply comes.
    fn stuck_at(&self) -> Instant {
        match &*lock(&self.owed) {
            None => Instant::now(),
            Some(owed) if owed.askers.is_empty() => Instant::now() + STUCK_AFTER,
            Some(owed) => owed.since + STUCK_AFTER,
        }
    }
}

async fn carry(
    channel: Channel,
    unsent: mpsc::UnboundedReceiver<KeepAliveQuery>,
    owed: Arc<Mutex<Option<Owed>>>,
) {
    let Err(status) = hand_out_replies(channel, unsent, &owed).await;
    let askers = lock(&owed).take().map(|owed| owed.askers).unwrap_or_default();
    // etcd ends the whole stream for one lease with a key that this user may not write.
    let concerned = if status.code() == Code::PermissionDenied { 1 } else { askers.len() };
    for asker in askers.into_iter().take(concerned) {
        let _ = asker.send(Err(status.clone()));
    }
}

async fn hand_out_replies(
    channel: Channel,
    unsent: mpsc::UnboundedReceiver<KeepAliveQuery>,
    owed: &Mutex<Option<Owed>>,
) -> Result<Infallible, Status> {
    let mut grpc = Grpc::new(channel);
    grpc.ready().await.map_err(Status::from_error)?;
    let requests = tonic::Request::new(UnboundedReceiverStream::new(unsent));
    let opened = grpc.streaming(requests, PathAndQuery::from_static(PATH), ProstCodec::default());
    let mut replies = opened.await?.into_inner();
    while let Some(reply) = replies.message().await? {
        if let Some(owed) = &mut *lock(owed)
            && let Some(asker) = owed.askers.pop_front()
        {
            owed.since = Instant::now();
            let _ = asker.send(Ok(reply));
        }
    }
    Err(Status::unavailable("etcd ended the stream of renewals"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic while locked")
}

/// etcd's `LeaseKeepAliveRequest`.
#[derive(Clone, PartialEq, prost::Message)]
struct KeepAliveQuery {
    #[prost(int64, tag = "1")]
    id: LeaseId,
}

/// etcd's `LeaseKeepAliveResponse`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeepAliveReply {
    #[prost(message, optional, tag = "1")]
    header: Option<WireHeader>,
    #[prost(int64, tag = "2")]
    id: LeaseId,
    /// In seconds, and zero for a lease that is gone.
    #[prost(int64, tag = "3")]
    pub ttl: i64,
}

/// etcd's `ResponseHeader`.
#[derive(Clone, Copy, PartialEq, prost::Message)]
struct WireHeader {
    #[prost(uint64, tag = "1")]
    cluster: u64,
    #[prost(int64, tag = "3")]
    revision: i64,
    #[prost(uint64, tag = "4")]
    term: u64,
}

impl KeepAliveReply {
    /// `None` unless this is a whole reply about that lease.
    pub fn header_for(&self, id: LeaseId) -> Option<Header> {
        let WireHeader { cluster, revision, term } = self.header.filter(|_| self.id == id)?;
        Some(Header { cluster, revision, term })
    }
}
