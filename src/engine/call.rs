//! What callers ask of the engine, and what it answers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;

pub use super::format::MAX_NAMES;
use super::format::{Handle, Label, LockName, Terms};
use crate::queueing::State;
use crate::{
    store::{Key, Revision},
    time::UnixMillis,
};

pub const MAX_REENTRIES: usize = 1000;

pub type CallId = u64;

/// Numbers the calls of all who share it, from 1.
#[derive(Clone, Default)]
pub struct CallIds(Arc<AtomicU64>);

#[derive(Clone, Debug)]
pub enum Call {
    /// Answered once, with [`Answer::Granted`].
    Lock(Box<LockRequest>),
    /// Answered with [`Answer::Queued`] if it has to wait, [`Answer::Granted`], any number of
    /// [`Answer::Renewed`], and [`Answer::Done`] after an unlock.
    Hold(Box<LockRequest>),
    /// As [`Call::Hold`], for a hold that exists.
    Resume(Handle),
    /// Answered once, with [`Answer::Granted`].
    KeepAlive(Handle),
    /// Answered once, with [`Answer::Unlocked`].
    Unlock(Handle),
    /// Answered once, with [`Answer::Done`].
    Proclaim(Handle, Bytes),
    /// Answered once, with [`Answer::Granted`], when etcd has the new durations.
    Extend(Handle, Extension),
    /// Answered once, with [`Answer::IsCurrent`].
    Query(TokenQuery),
}

/// Asks about the token of an unfair hold, of which etcd knows nothing.
#[derive(Clone, Debug)]
pub struct TokenQuery {
    pub name: LockName,
    pub token: i64,
    /// Makes a current hold the last of its turn, so that ending the ticket hits no successor.
    pub seals: bool,
}

/// New durations for a live hold, within the limits of a request. What is `None` stays as it is.
#[derive(Clone, Copy, Debug)]
pub struct Extension {
    /// A shorter one withdraws no validity that was already promised.
    pub ttl: Option<Duration>,
    /// Counts from now, and replaces what was left of the earlier one.
    pub min_hold: Option<Duration>,
}

/// A call that comes with a handle.
pub struct HandleCall {
    pub call: CallId,
    pub handle: Handle,
    pub intent: Intent,
}

pub enum Intent {
    KeepAlive,
    Resume,
    Unlock,
    Proclaim(Bytes),
    Extend(Extension),
}

/// A request whose fields are within the limits that the proto states.
#[derive(Clone, Debug)]
pub struct LockRequest {
    /// 1 to [`MAX_NAMES`], all different. An unfair call has one, and no `reentry_key`.
    pub names: Vec<LockName>,
    pub terms: Terms,
    pub wait: Option<Duration>,
    pub request_id: Option<String>,
    pub reentry_key: Option<String>,
    pub release_on_disconnect: bool,
    pub note: String,
    pub owner: String,
    /// Makes this a candidate in an election. A candidate has one name and plain terms.
    pub value: Option<Bytes>,
}

/// Any call may end with [`Answer::Failed`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Queued(Blocker),
    Granted(Grant),
    Renewed(Grant),
    Unlocked {
        was_held: bool,
    },
    /// `None` if no turn of this process can tell.
    IsCurrent(Option<bool>),
    Done,
    Failed(Error),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Grant {
    pub handle: Arc<str>,
    pub token: i64,
    pub valid_until: Instant,
    pub guard: Option<Guard>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub keys: Vec<Key>,
    pub created: Revision,
}

/// Who a call is waiting for, as last read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub name: String,
    pub ahead: usize,
    /// The ticket at the front of the queue. `None` for another etcd client.
    pub holder: Option<Box<Label>>,
    /// Of that ticket, which does not hold the lock if it waits for other names.
    pub state: State,
    pub waits_for: Vec<String>,
    /// The `limit` of a semaphore ticket ahead, if the call has another.
    pub other_limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}; {advice}", advice = .0.advice())]
    Busy(Box<Blocker>),
    #[error("the lock is lost: {0}; stop the work, then lock again")]
    Lost(Loss),
    #[error("etcd is unavailable: {0}; retry, and run `sidelock doctor` if it goes on")]
    StoreUnavailable(String),
    #[error("no fencing token can be given: {0}")]
    NoToken(NoToken),
    #[error("the sidecar is shutting down; retry")]
    ShuttingDown,
    /// `field` is spelled as in the proto.
    #[error("`{field}` {problem}")]
    Invalid { field: &'static str, problem: String },
    #[error("{0}")]
    Exhausted(Limit),
}

/// Why a hold or a place in the queue is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("it was not renewed within its ttl")]
    Expired,
    #[error("etcd did not confirm its lease in time")]
    Unconfirmed,
    #[error("it reached its max_hold")]
    MaxHold,
    #[error("its etcd key was removed, by an operator or with its lease")]
    KeyRemoved,
    #[error("its etcd lease expired or was revoked")]
    LeaseGone,
    #[error("etcd was restored from a snapshot or replaced")]
    Restored,
    #[error("another process with this sidecar's --id took it over")]
    TakenOver,
    #[error("an operator asked for it, and it is freed as soon as you unlock")]
    Recalled,
    #[error("a later call took it over from this one")]
    Detached,
    #[error("it was unlocked, ran out or was removed earlier")]
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoToken {
    #[error("this machine's clock is not between 2026 and 2083; set it right")]
    Clock,
    #[error("the key `offset` under this sidecar's --prefix is not sidelock's; delete or move it")]
    ForeignKey,
    #[error("it would be over 2^53, because etcd's revision or a sidecar's clock was far too high")]
    TooHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("{0} calls are already waiting on this sidecar; retry later or raise --max-waiters")]
    Waiters(usize),
    #[error("this sidecar already has {0} tickets; unlock some or raise --max-tickets")]
    Tickets(usize),
    #[error("the hold already has {MAX_REENTRIES} handles; unlock some")]
    Reentries,
    #[error("etcd's storage quota is full; compact and defragment etcd, then disarm its alarm")]
    Quota,
}

impl CallIds {
    pub fn next(&self) -> CallId {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Call {
    /// Whether it is about a hold that exists. Such calls go first.
    pub fn has_handle(&self) -> bool {
        !matches!(self, Self::Lock(_) | Self::Hold(_) | Self::Query(_))
    }
}

impl HandleCall {
    /// The answer when its handle has no hold. For `Unlock`, a loss is no error.
    pub fn refusal(&self, error: Error) -> Answer {
        match (&self.intent, error) {
            (Intent::Unlock, Error::Lost(_)) => Answer::Unlocked { was_held: false },
            (_, error) => Answer::Failed(error),
        }
    }
}

impl Error {
    pub(super) fn invalid_handle(problem: impl Into<String>) -> Self {
        Self::Invalid { field: "handle", problem: problem.into() }
    }
}

impl Loss {
    pub const ALL: [Self; 10] = [
        Self::Expired,
        Self::Unconfirmed,
        Self::MaxHold,
        Self::KeyRemoved,
        Self::LeaseGone,
        Self::Restored,
        Self::TakenOver,
        Self::Recalled,
        Self::Detached,
        Self::Ended,
    ];

    /// The name in errors, logs and metrics.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Unconfirmed => "unconfirmed",
            Self::MaxHold => "max_hold",
            Self::KeyRemoved => "key_removed",
            Self::LeaseGone => "lease_gone",
            Self::Restored => "restored",
            Self::TakenOver => "taken_over",
            Self::Recalled => "recalled",
            Self::Detached => "detached",
            Self::Ended => "ended",
        }
    }
}

impl Limit {
    /// The reason in errors.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Waiters(_) => "MAX_WAITERS",
            Self::Tickets(_) => "MAX_TICKETS",
            Self::Reentries => "MAX_REENTRIES",
            Self::Quota => "STORE_QUOTA",
        }
    }
}

impl Blocker {
    fn advice(&self) -> &'static str {
        match self.other_limit {
            Some(_) => "callers who disagree on the limit exclude each other, so give all the same",
            None => "wait longer or try again later",
        }
    }
}

impl std::fmt::Display for Blocker {
    /// Quotes every text, because another client may have written it.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.state {
            State::Holding | State::Stopping => "is held",
            State::Lingering => "was held",
            State::Waiting => "is reserved",
            State::Unknown => "is held or reserved",
        };
        write!(formatter, "{:?} {verb} by ", self.name)?;
        let Some(holder) = &self.holder else { return write!(formatter, "another etcd client") };
        write!(formatter, "{:?}", holder.sidecar)?;
        if !holder.note.is_empty() {
            write!(formatter, " ({:?})", holder.note)?;
        }
        if !holder.owner.is_empty() {
            write!(formatter, ", owner {:?}", holder.owner)?;
        }
        let time = if holder.ended { holder.until } else { holder.granted_at };
        match (self.state, time.map(UnixMillis)) {
            (State::Holding, Some(granted)) => write!(formatter, ", since {granted}"),
            (State::Lingering, Some(until)) if holder.ended => {
                write!(formatter, ", and lingers until {until}")
            }
            (State::Holding | State::Lingering, _) => Ok(()),
            (State::Stopping, _) => write!(formatter, ", which has to stop"),
            (State::Waiting, _) => write!(formatter, ", which waits for {:?}", self.waits_for[0]),
            (State::Unknown, _) => {
                write!(formatter, ", which may wait for another name; `sidelock why` tells")
            }
        }?;
        self.other_limit
            .map_or(Ok(()), |limit| write!(formatter, "; a call ahead has limit {limit}"))
    }
}

impl std::fmt::Debug for Grant {
    /// Leaves the handle out.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Grant")
            .field("token", &self.token)
            .field("valid_until", &self.valid_until)
            .finish_non_exhaustive()
    }
}
