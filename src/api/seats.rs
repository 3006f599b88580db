//! Limits connections, without locking a holder out.
//!
//! Every HTTP/1 waiter keeps a connection, and a holder may need a new one to renew or unlock. So
//! the last seats are *spare*: a connection on one may make only calls that carry a handle, and is
//! closed if it sits idle while spare seats are short. It becomes ordinary once there is room.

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
/// How long a connection on a spare seat has to make its call.
const SPARE_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Seats {
    free: Arc<Semaphore>,
    spares: usize,
    /// Half of the spare seats may be kept by holders who resume a stream.
    for_streams: Arc<Semaphore>,
}

/// One connection's seat, which is free again when this is dropped.
pub struct Seat {
    _permit: OwnedSemaphorePermit,
    spare: Option<SpareSeat>,
}

/// What the calls of a connection know of its spare seat.
#[derive(Clone)]
pub struct SpareSeat(Arc<SpareState>);

struct SpareState {
    seats: Seats,
    became_ordinary: AtomicBool,
    calls: TaskTracker,
    for_streams: OnceLock<OwnedSemaphorePermit>,
}

impl Seats {
    pub const FEWEST: usize = 8;

    pub fn new(count: usize) -> Self {
        let spares = (count / 4).min(MAX_SPARES);
        let permits = |count| Arc::new(Semaphore::new(count));
        Self { free: permits(count), spares, for_streams: permits(spares / 2) }
    }

    /// While this waits, later connections wait in the kernel, where they take no descriptor.
    pub async fn take(&self) -> Seat {
        let permit = Arc::clone(&self.free).acquire_owned().await.expect("it is never closed");
        let spare = self.spares_are_in_use().then(|| {
            SpareSeat(Arc::new(SpareState {
                seats: self.clone(),
                became_ordinary: AtomicBool::new(false),
                calls: TaskTracker::new(),
                for_streams: OnceLock::new(),
            }))
        });
        Seat { _permit: permit, spare }
    }

    fn spares_are_in_use(&self) -> bool {
        self.free.available_permits() < self.spares
    }

    fn spares_are_short(&self) -> bool {
        self.free.available_permits() < self.spares / 2
    }
}

impl Seat {
    pub(super) fn spare(&self) -> Option<SpareSeat> {
        self.spare.clone()
    }

    /// Ends when the connection has to make room.
    pub(super) async fn needed_back(&self) {
        if let Some(SpareSeat(spare)) = &self.spare {
            loop {
                sleep(SPARE_PATIENCE).await;
                if spare.settle() {
                    break;
                }
                if spare.calls.is_empty() && spare.seats.spares_are_short() {
                    return;
                }
            }
        }
        pending().await
    }
}

impl SpareSeat {
    /// The connection stays open for as long as the token lives.
    pub fn admit(&self, has_handle: bool, streams: bool) -> Result<TaskTrackerToken, Refusal> {
        let admitted = self.0.settle() || has_handle && (!streams || self.0.keep_for_streams());
        admitted.then(|| self.0.calls.token()).ok_or(Refusal::Connections)
    }
}

impl SpareState {
    /// Makes the seat an ordinary one if there is room, and says whether it is one.
    fn settle(&self) -> bool {
        let has_room = !self.seats.spares_are_in_use();
        self.became_ordinary.fetch_or(has_room, Ordering::Relaxed) || has_room
    }

    fn keep_for_streams(&self) -> bool {
        self.for_streams.get().is_some()
            || Arc::clone(&self.seats.for_streams)
                .try_acquire_owned()
                .is_ok_and(|permit| self.for_streams.set(permit).is_ok())
    }
}
