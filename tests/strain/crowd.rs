//! Many open `Hold` streams, and what they have heard.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinSet,
};
use tonic::{Status, transport::Channel};

use crate::{
    calls::{hold_response::Event, lock_service_client::LockServiceClient, *},
    support::Sidecar,
};

const STREAMS_PER_CONNECTION: usize = 1000;
const CALLS_AT_ONCE: usize = 512;

/// Dropping it cancels its calls.
pub struct Crowd {
    tally: watch::Sender<Tally>,
    streams: JoinSet<()>,
}

#[derive(Default)]
pub struct Tally {
    pub queued: usize,
    pub grants: Vec<Grant>,
    /// For each call, when it last heard of a grant or a renewal.
    pub heard_at: Vec<Option<SystemTime>>,
    /// The least validity that a hold had left when it was renewed. Zero if one had run out.
    pub least_left: Option<Duration>,
    /// Of the streams that ended other than by `Unlock`.
    pub failures: Vec<Status>,
}

/// With the default `ttl`, and no limit on the wait.
pub fn ordinary(name: impl Into<String>) -> LockRequest {
    LockRequest { name: name.into(), ..Default::default() }
}

/// Requests like `model` for the names `model.name` + 0, 1, 2 and so on.
pub fn numbered(count: usize, model: LockRequest) -> impl Iterator<Item = LockRequest> {
    (0..count).map(move |n| LockRequest { name: format!("{}{n}", model.name), ..model.clone() })
}

impl Crowd {
    /// Makes every call at once.
    pub fn burst(sidecar: &Sidecar, requests: impl IntoIterator<Item = LockRequest>) -> Self {
        Self::start(sidecar, requests, Semaphore::MAX_PERMITS)
    }

    /// Makes the calls a few hundred at a time.
    pub fn paced(sidecar: &Sidecar, requests: impl IntoIterator<Item = LockRequest>) -> Self {
        Self::start(sidecar, requests, CALLS_AT_ONCE)
    }

    pub async fn granted(self) -> Self {
        self.until(|tally| tally.grants.len() == self.streams.len()).await;
        self
    }

    pub async fn queued(self) -> Self {
        self.until(|tally| tally.queued == self.streams.len()).await;
        self
    }

    /// Waits until every hold has been renewed from now on.
    pub async fn renewed(&self) {
        let now = Some(SystemTime::now());
        self.until(|tally| tally.heard_at.iter().all(|heard| *heard > now)).await;
    }

    /// Fails as soon as any call does.
    pub async fn until(&self, mut condition: impl FnMut(&Tally) -> bool) {
        self.wait_for(|tally| !tally.failures.is_empty() || condition(tally)).await;
        self.assert_intact();
    }

    pub async fn wait_for(&self, condition: impl FnMut(&Tally) -> bool) {
        self.tally.subscribe().wait_for(condition).await.unwrap();
    }

    pub fn tally(&self) -> watch::Ref<'_, Tally> {
        self.tally.borrow()
    }

    #[track_caller]
    pub fn assert_intact(&self) {
        let failures = self.tally().failures.clone();
        if let Some(first) = failures.first() {
            panic!("{} of {} calls failed, first with {first}", failures.len(), self.streams.len());
        }
    }

    fn start(
        sidecar: &Sidecar,
        requests: impl IntoIterator<Item = LockRequest>,
        at_once: usize,
    ) -> Self {
        let requests: Vec<_> = requests.into_iter().collect();
        let tally =
            watch::Sender::new(Tally { heard_at: vec![None; requests.len()], ..<_>::default() });
        let turns = Arc::new(Semaphore::new(at_once));
        let connections: Vec<_> =
            requests.chunks(STREAMS_PER_CONNECTION).map(|_| sidecar.locks()).collect();
        let mut streams = JoinSet::new();
        for (index, request) in requests.into_iter().enumerate() {
            let locks = connections[index / STREAMS_PER_CONNECTION].clone();
            let (notes, turns) = (tally.clone(), turns.clone());
            streams.spawn(async move {
                let turn = turns.acquire_owned().await.ok();
                if let Err(status) = follow(locks, request, turn, index, &notes).await {
                    notes.send_modify(|tally| tally.failures.push(status));
                }
            });
        }
        Self { tally, streams }
    }
}

async fn follow(
    mut locks: LockServiceClient<Channel>,
    request: LockRequest,
    mut turn: Option<OwnedSemaphorePermit>,
    index: usize,
    notes: &watch::Sender<Tally>,
) -> Result<(), Status> {
    let mut stream = locks.hold(hold_request(request)).await?.into_inner();
    let mut valid_until: Option<SystemTime> = None;
    while let Some(HoldResponse { event }) = stream.message().await? {
        let (is_first, now) = (turn.take().is_some(), SystemTime::now());
        notes.send_modify(|tally| match event.unwrap() {
            Event::Queued(_) => tally.queued += usize::from(is_first),
            Event::Granted(grant) | Event::Renewed(grant) => {
                tally.heard_at[index] = Some(now);
                match valid_until.replace(grant.expire_time.unwrap().try_into().unwrap()) {
                    None => tally.grants.push(grant),
                    Some(before) => {
                        let left = before.duration_since(now).unwrap_or_default();
                        tally.least_left = Some(tally.least_left.map_or(left, |it| it.min(left)));
                    }
                }
            }
        });
    }
    Ok(())
}
