//! Limits connections, without locking a holder out.
//!
//! Every HTTP/1 waiter keeps a connection, and a holder may need a new one to renew or unlock. So
//! the last slots are *spare*: a connection on one may make only calls that carry a handle, and is
//! closed if it sits idle while spare slots are short. It becomes ordinary once there is room.

use std::{
    future::pending,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::status::Refusal;

const MAX_SPARES: usize = 256;
/// How long a connection on a spare slot has to make its call.
const SPARE_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct ConnectionLimit {
    free: Arc<Semaphore>,
    spares: usize,
    /// Half of the spare slots may be kept by holders who resume a stream.
    for_streams: Arc<Semaphore>,
}

/// One connection's slot, which is free again when this is dropped.
pub struct Slot {
    _permit: OwnedSemaphorePermit,
    spare: Option<SpareSlot>,
}

/// What the calls of a connection know of its spare slot.
#[derive(Clone)]
pub struct SpareSlot(Arc<SpareState>);

struct SpareState {
    limit: ConnectionLimit,
    became_ordinary: AtomicBool,
    calls: TaskTracker,
    for_streams: OnceLock<OwnedSemaphorePermit>,
}

impl ConnectionLimit {
    pub const MIN: usize = 8;

    pub fn new(count: usize) -> Self {
        let spares = (count / 4).min(MAX_SPARES);
        let permits = |count| Arc::new(Semaphore::new(count));
        Self { free: permits(count), spares, for_streams: permits(spares / 2) }
    }

    /// While this waits, later connections wait in the kernel, where they take no descriptor.
    pub async fn take(&self) -> Slot {
        let permit = Arc::clone(&self.free).acquire_owned().await.expect("it is never closed");
        let spare = self.spares_are_in_use().then(|| {
            SpareSlot(Arc::new(SpareState {
                limit: self.clone(),
                became_ordinary: AtomicBool::new(false),
                calls: TaskTracker::new(),
                for_streams: OnceLock::new(),
            }))
        });
        Slot { _permit: permit, spare }
    }

    fn spares_are_in_use(&self) -> bool {
        self.free.available_permits() < self.spares
    }

    fn spares_are_short(&self) -> bool {
        self.free.available_permits() < self.spares / 2
    }
}

impl Slot {
    pub(super) fn spare(&self) -> Option<SpareSlot> {
        self.spare.clone()
    }

    /// Ends when the connection has to make room.
    pub(super) async fn needed_back(&self) {
        if let Some(SpareSlot(spare)) = &self.spare {
            loop {
                sleep(SPARE_PATIENCE).await;
                if spare.become_ordinary() {
                    break;
                }
                if spare.calls.is_empty() && spare.limit.spares_are_short() {
                    return;
                }
            }
        }
        pending().await
    }
}

impl SpareSlot {
    /// The connection stays open for as long as the token lives.
    pub fn admit(&self, has_handle: bool, streams: bool) -> Result<TaskTrackerToken, Refusal> {
        let admitted =
            self.0.become_ordinary() || has_handle && (!streams || self.0.keep_for_streams());
        admitted.then(|| self.0.calls.token()).ok_or(Refusal::Connections)
    }
}

impl SpareState {
    /// Only if there is room. Says whether the slot is ordinary now.
    fn become_ordinary(&self) -> bool {
        let has_room = !self.limit.spares_are_in_use();
        self.became_ordinary.fetch_or(has_room, Ordering::Relaxed) || has_room
    }

    fn keep_for_streams(&self) -> bool {
        self.for_streams.get().is_some()
            || Arc::clone(&self.limit.for_streams)
                .try_acquire_owned()
                .is_ok_and(|permit| self.for_streams.set(permit).is_ok())
    }
}
