use std::{fmt, future::poll_fn, pin::pin, task::Poll, time::Duration};

use super::{
    Error,
    clean_up::{CleanUp, Leftover},
    clock::{LONGEST_CATCH_UP, SidecarClock},
    keeper::Kept,
    moment::Moment,
    request::to_proto,
    sidecar::Sidecar,
    stream::{Handle, Stream},
    validity::Validity,
};
use crate::proto::{ExtendRequest, Grant, lock_service_client::LockServiceClient};

/// A held lock. A background task keeps it renewed, also through a restart of the sidecar.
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
    release: CleanUp,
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
    /// blocked. It then blocks for up to 500 ms, to ask the sidecar whether the hold was renewed.
    /// A loss is final.
    pub fn valid_for(&self) -> Result<Duration, Error> {
        if let Some(late) = self.validity.overdue() {
            let (asked_at, handle) = (Moment::now(), Handle::Lock(self.handle.clone()));
            let ask = |channel| handle.keep_alive(channel);
            if let Some(grant) = self.sidecar.call_blocking(late.min(LONGEST_CATCH_UP), ask) {
                self.validity.extend(SidecarClock::new(asked_at, &grant).deadline(&grant));
            }
        }
        self.validity.left()
    }

    /// Resolves with [`Error::Lost`] when the sidecar reports a loss or the validity runs out,
    /// whichever is first. Each poll checks as [`Self::valid_for`] does. Cancel safe.
    pub async fn lost(&self) -> Error {
        let mut ended = pin!(self.validity.ended());
        // To stay pending while renewals are read would let the rest of a `select!` work on.
        poll_fn(|context| match self.valid_for() {
            Ok(_) => ended.as_mut().poll(context),
            Err(loss) => Poll::Ready(loss),
        })
        .await
    }

    /// Runs `work` for as long as the lock is held. On a loss, `work` is dropped. It succeeds only
    /// if the lock was still held when `work` ended.
    pub async fn protect<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = pin!(work);
        loop {
            // After a pause, `work` may wake before the timer does.
            let checked = poll_fn(|context| match self.validity.is_current() {
                true => work.as_mut().poll(context).map(Some),
                false => Poll::Ready(None),
            });
            let output = tokio::select! {
                biased;
                loss = self.validity.ended() => return Err(loss),
                output = checked => output,
            };
            self.validity.settled().await?;
            if let Some(output) = output {
                return Ok(output);
            }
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
        let held = self.validity.settled().await;
        let released = self.release.finish().await;
        held.and(released)
    }

    pub(super) fn new(
        sidecar: Sidecar,
        stream: Stream,
        handle: Handle,
        grant: Grant,
        clock: SidecarClock,
    ) -> Self {
        let validity = Validity::new(clock.deadline(&grant));
        let kept = Kept::start(sidecar.clone(), handle, validity.clone(), stream, clock);
        Self {
            sidecar: sidecar.clone(),
            token: grant.fencing_token,
            etcd_guard: grant.guard.map(|guard| EtcdGuard {
                keys: guard.keys,
                create_revision: guard.create_revision,
            }),
            handle: grant.handle,
            validity,
            release: CleanUp::new(sidecar, Leftover::Hold(kept)),
        }
    }

    async fn change(&self, durations: ExtendRequest) -> Result<(), Error> {
        let request = &ExtendRequest { handle: self.handle.clone(), ..durations };
        let extend = self.sidecar.call(|channel| async move {
            let asked_at = Moment::now();
            let reply = LockServiceClient::new(channel).extend(request.clone()).await?;
            Ok(reply.map(|reply| {
                let grant = reply.grant.unwrap_or_default();
                SidecarClock::new(asked_at, &grant).deadline(&grant)
            }))
        });
        match self.protect(extend).await? {
            Ok(deadline) => self.validity.extend(deadline),
            // The stream may not have told of it yet.
            Err(loss @ Error::Lost { .. }) => self.validity.lose(loss),
            Err(error) => return Err(error),
        }
        self.validity.settled().await.map(drop)
    }
}

impl fmt::Debug for Guard {
    /// Leaves the handle out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Guard").field("token", &self.token).finish_non_exhaustive()
    }
}
