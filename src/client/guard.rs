use std::{fmt, time::Duration};

use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use super::{
    Error,
    keeper::{Keeper, Validity},
    sidecar::Sidecar,
    stream::{Handle, Stream},
};
use crate::proto::Grant;

/// A held lock. A background task keeps it renewed, also through a restart of the sidecar.
///
/// Dropping the guard releases the lock in the background. If the runtime ends first, the lock
/// stays taken for up to its `ttl`, so call [`unlock`](Self::unlock) before the program exits.
#[must_use = "dropping the guard releases the lock"]
pub struct Guard {
    token: i64,
    etcd_guard: Option<EtcdGuard>,
    pub(super) handle: String,
    validity: watch::Receiver<Validity>,
    /// Dropping this tells the keeper to release.
    in_use: oneshot::Sender<()>,
    keeper: JoinHandle<Result<(), Error>>,
}

/// What to compare in your own etcd transaction, so that it applies only under the lock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EtcdGuard {
    /// The hold's etcd key for each name.
    pub keys: Vec<String>,
    /// The create revision that each of those keys must still have.
    pub create_revision: i64,
}

impl Guard {
    /// The fencing token. Pass it to the resource that you protect, and have that refuse lower ones.
    pub fn token(&self) -> i64 {
        self.token
    }

    /// Set if the lock was asked for with [`Lock::etcd_guard`](super::Lock::etcd_guard).
    pub fn etcd_guard(&self) -> Option<&EtcdGuard> {
        self.etcd_guard.as_ref()
    }

    /// How much longer the lock is held if no renewal comes, or why it is lost.
    ///
    /// This reads the clock, so it is right even after the process was paused. A loss is final.
    pub fn valid_for(&self) -> Result<Duration, Error> {
        Ok(self.validity.borrow().until()?.saturating_duration_since(Instant::now()))
    }

    /// Resolves with [`Error::Lost`] when the sidecar reports a loss or the validity runs out,
    /// whichever is first. Cancel safe.
    pub async fn lost(&self) -> Error {
        let mut validity = self.validity.clone();
        loop {
            let until = match validity.borrow_and_update().until() {
                Ok(until) => until,
                Err(loss) => return loss,
            };
            if let Ok(Err(_)) = timeout_at(until, validity.changed()).await {
                return runtime_ended();
            }
        }
    }

    /// Runs `work` for as long as the lock is held. On a loss, `work` is dropped unfinished.
    pub async fn protect<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        // After a pause, `work` may wake before the timer does.
        let checked = std::future::poll_fn(|context| {
            self.valid_for()?;
            work.as_mut().poll(context).map(Ok)
        });
        tokio::select! {
            loss = self.lost() => Err(loss),
            output = checked => output,
        }
    }

    /// Releases the lock, and returns once etcd has recorded that. Stop the work first.
    ///
    /// [`Error::Lost`] means that the lock was lost before this call. After
    /// [`Error::Unavailable`], it runs out by itself.
    pub async fn unlock(self) -> Result<(), Error> {
        let held = self.valid_for();
        drop(self.in_use);
        let released = self.keeper.await.unwrap_or_else(|_| Err(runtime_ended()));
        held.and(released)
    }

    /// Resolves on a renewal or a loss.
    #[cfg(feature = "server")]
    pub(crate) async fn changed(&mut self) {
        self.validity.changed().await.expect("the keeper outlives its guard");
    }

    pub(super) fn new(
        sidecar: Sidecar,
        stream: Stream,
        handle: Handle,
        grant: Grant,
        until: Instant,
    ) -> Self {
        let (validity, watched) = watch::channel(Validity::Until(until));
        let (in_use, dropped) = oneshot::channel();
        Self {
            token: grant.fencing_token,
            etcd_guard: grant.guard.map(|guard| EtcdGuard {
                keys: guard.keys,
                create_revision: guard.create_revision,
            }),
            handle: grant.handle,
            validity: watched,
            in_use,
            keeper: tokio::spawn(Keeper { sidecar, handle, validity }.run(stream, dropped)),
        }
    }
}

impl fmt::Debug for Guard {
    /// Leaves the handle out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Guard").field("token", &self.token).finish_non_exhaustive()
    }
}

fn runtime_ended() -> Error {
    Error::lost("ended", "the runtime that renewed it has shut down")
}
