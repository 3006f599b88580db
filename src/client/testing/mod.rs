//! A stand-in for the sidecar, to test how your own code takes a lock that is busy, lost or
//! unavailable.
//!
//! ```
//! use std::time::Duration;
//!
//! use sidelock::client::{Error, Lock, testing::FakeSidecar};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Error> {
//! let fake = FakeSidecar::new();
//! let once = Lock::new("report").wait(Duration::ZERO);
//!
//! fake.busy("report");
//! assert!(matches!(fake.client().lock(once.clone()).await, Err(Error::Busy(_))));
//!
//! fake.free("report");
//! let guard = fake.client().lock(once).await?;
//! fake.lose("report", "key_removed");
//! assert!(matches!(guard.lost().await, Error::Lost { cause, .. } if cause == "key_removed"));
//! # Ok(())
//! # }
//! ```

mod layers;
mod queues;
mod refusals;
mod service;
mod session;
mod ticket;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use self::queues::FakeQueues;
use super::{Client, sidecar::Sidecar, wire::Destination};

/// Longer than any `wait`, and short enough that no sum overflows.
const LONGEST_ADVANCE: Duration = Duration::from_secs(1 << 50);

/// Serves a real [`Client`], in memory. Clones share their locks.
///
/// It refuses what a sidecar refuses, and keeps all modes and durations. Its clock runs with
/// tokio's, and [`advance`](Self::advance) adds to it.
#[derive(Clone, Default)]
pub struct FakeSidecar(Arc<Mutex<FakeQueues>>);

impl FakeSidecar {
    /// Starts with every lock free.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client without patience, so that a test of an outage is quick.
    pub fn client(&self) -> Client {
        let sidecar = Sidecar::at("the fake", Destination::Fake(self.clone()));
        Client { sidecar }.patience(Duration::ZERO)
    }

    /// Has someone else take the lock, after any present holder, until [`Self::free`].
    pub fn busy(&self, name: &str) {
        self.change(|queues| queues.busy.insert(name.into()));
    }

    /// Undoes [`Self::busy`], so that the first waiter is granted.
    pub fn free(&self, name: &str) {
        self.change(|queues| queues.busy.remove(name));
    }

    /// Ends the hold with a cause such as `key_removed`. Its guard hears of it a moment later.
    ///
    /// # Panics
    ///
    /// If no client holds the lock.
    #[track_caller]
    pub fn lose(&self, name: &str, cause: &str) {
        let was_held = self.change(|queues| queues.lose(name, cause));
        assert!(was_held, "no client holds {name:?}");
    }

    /// Answers new calls as a sidecar without etcd does, or serves them again. Holds go on.
    pub fn unavailable(&self, is_unavailable: bool) {
        self.change(|queues| queues.is_unavailable = is_unavailable);
    }

    /// Moves the clock on, and lets all that is due meanwhile happen, each at its own time. A hold
    /// that is still being renewed survives that, until its `max_hold`.
    pub fn advance(&self, duration: Duration) {
        self.change(|queues| {
            queues.advanced = queues.advanced.saturating_add(duration).min(LONGEST_ADVANCE);
            queues.catch_up();
        });
    }

    /// Whether a client holds the lock. [`Self::busy`] does not count.
    pub fn is_held(&self, name: &str) -> bool {
        self.queues().holders(name).next().is_some()
    }

    fn change<T>(&self, change: impl FnOnce(&mut FakeQueues) -> T) -> T {
        let mut queues = self.queues();
        let outcome = change(&mut queues);
        queues.follow_change();
        outcome
    }

    fn queues(&self) -> MutexGuard<'_, FakeQueues> {
        let mut queues = self.0.lock().expect("nothing panics under this lock");
        queues.catch_up();
        queues
    }
}

impl fmt::Debug for FakeSidecar {
    /// Leaves the handles and reentry keys out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("FakeSidecar").finish_non_exhaustive()
    }
}
