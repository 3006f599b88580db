//! What to ask for. The sidecar checks the values, and `proto/sidelock/v1` states their limits.

use std::{fmt, sync::Arc, time::Duration};

use uuid::Uuid;

use crate::proto::{self, LockRequest, Mode, command::Action, release::Target};

/// What to lock, and how.
///
/// ```
/// # use std::time::Duration;
/// # use sidelock::client::Lock;
/// let permit = Lock::new("vendor").semaphore(5).wait(Duration::from_secs(30));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Lock {
    pub(super) request: LockRequest,
    pub(super) waiting: Waiting,
}

/// Who stands for which election.
#[derive(Clone)]
#[must_use]
pub struct Candidate {
    pub(super) request: proto::Candidate,
    pub(super) waiting: Waiting,
}

/// Who a call has to wait for. Others wrote these texts, so escape them before you print them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queued {
    /// The name that is taken.
    pub name: String,
    /// At least this many calls are ahead, holders included.
    pub ahead: u32,
    /// The `--id` of the holder's sidecar. Empty for another etcd client.
    pub holder: String,
    /// The holder's note.
    pub holder_note: String,
    /// The holder's owner.
    pub holder_owner: String,
    /// The limit of a semaphore call ahead, if it differs from this call's and so excludes it.
    pub other_limit: Option<u32>,
}

#[derive(Clone)]
pub enum Goal {
    Lock(LockRequest),
    Lead(proto::Candidate),
}

#[derive(Clone, Default)]
pub struct Waiting {
    pub limit: Option<Duration>,
    pub owner: Option<String>,
    pub on_queued: Option<Arc<dyn Fn(Queued) + Send + Sync>>,
}

impl Lock {
    /// An exclusive lock with a `ttl` of 10 s, to be waited for without limit.
    pub fn new(name: impl Into<String>) -> Self {
        let request = LockRequest { name: name.into(), ..LockRequest::default() };
        Self { request, waiting: Waiting::default() }
    }

    /// How long the hold outlasts its last renewal: 100 ms to 24 h.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.request.ttl = Some(to_proto(ttl));
        self
    }

    /// Fails with [`Error::Busy`](super::Error::Busy) after this long. Zero tries once.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.waiting.limit = Some(wait);
        self
    }

    /// Text for whoever inspects or waits for the lock.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.request.note = note.into();
        self
    }

    /// Holds the name together with other shared holders.
    pub fn shared(mut self) -> Self {
        (self.request.mode, self.request.limit) = (Mode::Shared.into(), 0);
        self
    }

    /// Takes one of `limit` permits.
    pub fn semaphore(mut self, limit: u32) -> Self {
        (self.request.mode, self.request.limit) = (Mode::Semaphore.into(), limit);
        self
    }

    /// Takes up to 15 more names together with the first: all or none.
    pub fn extra_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.extra_names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Re-enters a hold of this sidecar that has the same private key, names, mode and `ttl`. If
    /// only the key is the same and the call would wait for that hold, it is refused.
    pub fn reentry_key(mut self, key: impl Into<String>) -> Self {
        self.request.reentry_key = key.into();
        self
    }

    /// Ends the hold this long after the grant, renewed or not.
    pub fn max_hold(mut self, max_hold: Duration) -> Self {
        self.request.max_hold = Some(to_proto(max_hold));
        self
    }

    /// Keeps the name taken this long after the grant, even past the unlock.
    pub fn min_hold(mut self, min_hold: Duration) -> Self {
        self.request.min_hold = Some(to_proto(min_hold));
        self
    }

    /// Keeps the name taken this long after a hold that ends without an unlock.
    pub fn lock_delay(mut self, lock_delay: Duration) -> Self {
        self.request.lock_delay = Some(to_proto(lock_delay));
        self
    }

    /// Trades order between pods for speed: the sidecar passes the lock among its own unfair calls
    /// for about 50 ms, with no trip to etcd.
    pub fn unfair(mut self, unfair: bool) -> Self {
        self.request.unfair = unfair;
        self
    }

    /// Frees the lock the moment this process dies or its connection breaks. In the second case,
    /// the successor overlaps with work that has not stopped yet.
    pub fn release_on_disconnect(mut self, release: bool) -> Self {
        self.request.release_on_disconnect = release;
        self
    }

    /// Asks for [`Guard::etcd_guard`](super::Guard::etcd_guard).
    pub fn etcd_guard(mut self, guard: bool) -> Self {
        self.request.guard = guard;
        self
    }

    /// Public text that names who is asking. By default the process and its task or thread.
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.waiting.owner = Some(owner.into());
        self
    }

    /// Calls `notify` once if the call has to wait. If it panics, the call leaves the queue.
    pub fn on_queued(mut self, notify: impl Fn(Queued) + Send + Sync + 'static) -> Self {
        self.waiting.on_queued = Some(Arc::new(notify));
        self
    }
}

impl Candidate {
    /// Stands for `name`. Observers see `value`, such as an address, while this candidate leads.
    pub fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        let request =
            proto::Candidate { name: name.into(), value: value.into(), ..Default::default() };
        Self { request, waiting: Waiting::default() }
    }

    /// As [`Lock::ttl`].
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.request.ttl = Some(to_proto(ttl));
        self
    }

    /// As [`Lock::wait`].
    pub fn wait(mut self, wait: Duration) -> Self {
        self.waiting.limit = Some(wait);
        self
    }

    /// As [`Lock::release_on_disconnect`].
    pub fn release_on_disconnect(mut self, release: bool) -> Self {
        self.request.release_on_disconnect = release;
        self
    }

    /// As [`Lock::owner`].
    pub fn owner(mut self, owner: impl Into<String>) -> Self {
        self.waiting.owner = Some(owner.into());
        self
    }

    /// As [`Lock::on_queued`].
    pub fn on_queued(mut self, notify: impl Fn(Queued) + Send + Sync + 'static) -> Self {
        self.waiting.on_queued = Some(Arc::new(notify));
        self
    }
}

impl Goal {
    /// The same for every attempt, so that a retry finds the ticket of the one before.
    pub fn with_request_id(mut self) -> Self {
        let (Self::Lock(LockRequest { request_id, .. })
        | Self::Lead(proto::Candidate { request_id, .. })) = &mut self;
        *request_id = Uuid::new_v4().to_string();
        self
    }

    pub fn action(&self, wait: Option<Duration>) -> Action {
        let wait = wait.map(to_proto);
        match self.clone() {
            Self::Lock(lock) => Action::Lock(LockRequest { wait, ..lock }),
            Self::Lead(candidate) => Action::Campaign(proto::Candidate { wait, ..candidate }),
        }
    }
}

impl From<Goal> for Target {
    fn from(goal: Goal) -> Self {
        match goal {
            Goal::Lock(lock) => Self::Lock(lock),
            Goal::Lead(candidate) => Self::Campaign(candidate),
        }
    }
}

impl Queued {
    pub(super) fn new(queued: proto::Queued) -> Self {
        let proto::Queued { name, ahead, holder, holder_note, holder_owner, other_limit } = queued;
        let other_limit = Some(other_limit).filter(|limit| *limit > 0);
        Self { name, ahead, holder, holder_note, holder_owner, other_limit }
    }
}

impl From<&str> for Lock {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Lock {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for Lock {
    /// Leaves the reentry key out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Lock").field("name", &self.request.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for Candidate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.request.name;
        formatter.debug_struct("Candidate").field("name", name).finish_non_exhaustive()
    }
}

/// Zero if it is unset.
pub(super) fn from_proto(duration: Option<prost_types::Duration>) -> Duration {
    duration.and_then(|duration| duration.try_into().ok()).unwrap_or_default()
}

pub(super) fn to_proto(duration: Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}
