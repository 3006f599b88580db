//! What etcd's replies say about etcd itself: how far it has got, whether it works, and whether it
//! is still the etcd that we knew.

use std::time::{Duration, Instant};

use super::call::{Error, Limit};
use crate::store::{Outcome, Reply, Revision, StoreError};

/// How long a call waits for an etcd that does not answer, unless its `wait` is shorter.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// While writes succeed, a call is only behind a backlog, and waits up to this much longer.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(30);
const STALL: Duration = Duration::from_secs(2);

pub struct Contact {
    cluster: Option<u64>,
    highest_revision: Revision,
    last_commit: Instant,
    last_error: Option<StoreError>,
}

/// etcd was restored from a snapshot or replaced, so nothing that we know of it holds.
pub struct Restored;

impl Contact {
    pub fn new(now: Instant) -> Self {
        Self { cluster: None, highest_revision: 0, last_commit: now, last_error: None }
    }

    pub fn highest_revision(&self) -> Revision {
        self.highest_revision
    }

    pub fn last_commit(&self) -> Instant {
        self.last_commit
    }

    pub fn saw(&mut self, revision: Revision) {
        self.highest_revision = self.highest_revision.max(revision);
    }

    /// `floor` is the highest revision that had been seen when the request was sent.
    pub fn hear(
        &mut self,
        result: &Result<Reply, StoreError>,
        floor: Revision,
        now: Instant,
    ) -> Result<(), Restored> {
        let Reply { header, outcome } = match result {
            Ok(reply) => reply,
            Err(error) => {
                self.last_error = Some(error.clone());
                return Ok(());
            }
        };
        let is_linearizable = !matches!(outcome, Outcome::Lease { .. } | Outcome::Revoked);
        let known_cluster = self.cluster.replace(header.cluster);
        if known_cluster.is_some_and(|known| known != header.cluster)
            || is_linearizable && header.revision < floor
        {
            self.highest_revision = 0;
            return Err(Restored);
        }
        if is_linearizable {
            self.saw(header.revision);
            self.last_error = None;
        }
        if matches!(outcome, Outcome::Committed { .. }) {
            self.last_commit = now;
        }
        Ok(())
    }

    /// When to give up on a call whose patience ends at `deadline`.
    pub fn give_up_at(&self, deadline: Instant) -> Instant {
        (self.last_commit + STALL).clamp(deadline, deadline + BACKLOG_PATIENCE)
    }

    /// The error for a call that has given up.
    pub fn unavailable(&self) -> Error {
        let cause = self.last_error.as_ref().map(StoreError::to_string);
        Error::StoreUnavailable(cause.unwrap_or_else(|| "it did not answer in time".into()))
    }
}

/// What to tell callers at once, if sending the same request again would not help.
pub fn refusal(error: &StoreError) -> Option<Error> {
    match error {
        StoreError::QuotaFull => Some(Error::Exhausted(Limit::Quota)),
        StoreError::Refused(_) | StoreError::RequestTooLarge => {
            Some(Error::StoreUnavailable(error.to_string()))
        }
        StoreError::Unavailable(_)
        | StoreError::Unknown(_)
        | StoreError::LeaseNotFound
        | StoreError::ReplyTooLarge => None,
    }
}
