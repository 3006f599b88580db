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

mod queues;
mod service;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use self::queues::FakeQueues;
use super::{Client, sidecar::Sidecar, wire::Destination};

/// Serves `lock`, `campaign` and `check` to a real [`Client`], in memory. Clones share their locks.
///
/// Every lock is exclusive, on its first name, and never runs out.
#[derive(Clone, Debug, Default)]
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
        self.queues().set_busy(name, true);
    }

    /// Undoes [`Self::busy`], so that the first waiter is granted.
    pub fn free(&self, name: &str) {
        self.queues().set_busy(name, false);
    }

    /// Ends the hold with a cause such as `key_removed`. Its guard hears of it a moment later.
    ///
    /// # Panics
    ///
    /// If no client holds the lock.
    #[track_caller]
    pub fn lose(&self, name: &str, cause: &str) {
        let was_held = self.queues().lose(name, cause);
        assert!(was_held, "no client holds {name:?}");
    }

    /// Answers new calls as a sidecar without etcd does, or serves them again. Holds go on.
    pub fn unavailable(&self, is_unavailable: bool) {
        self.queues().is_unavailable = is_unavailable;
    }

    /// Whether a client holds the lock. [`Self::busy`] does not count.
    pub fn is_held(&self, name: &str) -> bool {
        self.queues().token(name).is_some()
    }

    fn queues(&self) -> MutexGuard<'_, FakeQueues> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
