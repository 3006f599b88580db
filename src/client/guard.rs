use std::{fmt, future::poll_fn, pin::pin, task::Poll, time::Duration};

use tokio::time::timeout;

use super::{
    Error,
    request::{Goal, Waiting, to_proto},
    session::Call,
    sidecar::Sidecar,
    validity::Validity,
};
use crate::proto::ExtendRequest;

/// Timers stand still while the machine is suspended, so none runs longer than this.
const LONGEST_TIMER: Duration = Duration::from_secs(1);

/// A held lock. It is renewed in the background, also through a restart of the sidecar.
///
/// Dropping the guard releases the lock in the background. A runtime that shuts down waits up to a
/// second for that. Only [`unlock`](Self::unlock) tells you whether the lock was held to the end.
#[must_use = "dropping the guard releases the lock"]
pub struct Guard {
    pub(super) sidecar: Sidecar,
    token: i64,
    etcd_guard: Option<EtcdGuard>,
    pub(super) handle: String,
    pub(crate) validity: Validity,
    call: Call,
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
    /// This reads the clock, so it is right even after the process was paused or the runtime was
    /// blocked. It then blocks for up to 500 ms, to read the renewals that came meanwhile.
    /// A loss is final.
    pub fn valid_for(&self) -> Result<Duration, Error> {
        self.call.session.check(&self.validity)
    }

    /// Resolves with [`Error::Lost`] when the sidecar reports a loss or the validity runs out,
    /// whichever is first. Each poll checks as [`Self::valid_for`] does. Cancel safe.
    pub async fn lost(&self) -> Error {
        let mut changes = self.validity.subscribe();
        loop {
            // A timer of its own, because the runtime that took the lock may be another, and blocked.
            let left = self.valid_for().unwrap_or_default();
            let mut change = pin!(timeout(left.min(LONGEST_TIMER), changes.changed()));
            // To stay pending while renewals are read would let the rest of a `select!` work on.
            let checked = poll_fn(|context| match self.valid_for() {
                Ok(_) => change.as_mut().poll(context).map(|_| None),
                Err(loss) => Poll::Ready(Some(loss)),
            });
            if let Some(loss) = checked.await {
                return loss;
            }
        }
    }

    /// Runs `work` for as long as the lock is held. On a loss, `work` is dropped. It succeeds only
    /// if the lock was still held when `work` ended.
    pub async fn protect<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            // So each step of `work` follows a check.
            biased;
            loss = self.lost() => Err(loss),
            output = work => self.valid_for().map(|_| output),
        }
    }

    /// Gives the hold a new `ttl`, and returns once etcd has recorded it. A shorter one withdraws
    /// no validity that was already granted. An election's hold is refused.
    pub async fn extend(&self, ttl: Duration) -> Result<(), Error> {
        self.change(ExtendRequest { ttl: Some(to_proto(ttl)), ..ExtendRequest::default() }).await
    }

    /// Keeps the name taken for this long from now, in place of what was left of the lock's
    /// `min_hold`. Zero gives that up, so that a job that has failed can be run again.
    pub async fn set_min_hold(&self, min_hold: Duration) -> Result<(), Error> {
        let min_hold = Some(to_proto(min_hold));
        self.change(ExtendRequest { min_hold, ..ExtendRequest::default() }).await
    }

    /// Releases the lock, and returns once etcd has recorded that, or at once if it is unfair. Stop
    /// the work first.
    ///
    /// [`Error::Lost`] means that the lock was lost before this call. After
    /// [`Error::Unavailable`], it runs out by itself. Dropping the future still releases.
    pub async fn unlock(self) -> Result<(), Error> {
        let held = self.valid_for();
        let released = self.call.release().await;
        held.and(released)
    }

    pub(super) async fn acquire(
        sidecar: &Sidecar,
        goal: Goal,
        waiting: Waiting,
    ) -> Result<Self, Error> {
        let (call, grant, validity) =
            Call::acquire(sidecar.session(), sidecar.patience, goal, waiting).await?;
        Ok(Self {
            sidecar: sidecar.clone(),
            token: grant.fencing_token,
            etcd_guard: grant.guard.map(|guard| EtcdGuard {
                keys: guard.keys,
                create_revision: guard.create_revision,
            }),
            handle: grant.handle,
            validity,
            call,
        })
    }

    async fn change(&self, durations: ExtendRequest) -> Result<(), Error> {
        let request = ExtendRequest { handle: self.handle.clone(), ..durations };
        let outcome = self.protect(self.call.extend(request, self.validity.clone())).await?;
        // The hold's own event may not have come yet.
        if let Err(loss @ Error::Lost { .. }) = &outcome {
            self.validity.lose(loss.clone());
        }
        outcome
    }
}

impl fmt::Debug for Guard {
    /// Leaves the handle out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Guard").field("token", &self.token).finish_non_exhaustive()
    }
}
