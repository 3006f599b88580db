//! What etcd's replies say about etcd itself: how far it has got, whether it works, and whether it
//! is still the etcd that we knew.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::call::{Error, Limit};
use crate::store::{Outcome, Reply, Revision, StoreError};

/// How long a call waits for an etcd that does not answer, unless its `wait` is shorter.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// While writes succeed, a call is only behind a backlog, and waits up to this much longer.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(30);
const STALL: Duration = Duration::from_secs(2);
const RECENT: Duration = Duration::from_secs(2);
/// Over the period of the read that backs the watches, so that a holder hears from etcd sooner.
const SHORTEST_RESTORE: Duration = Duration::from_secs(6);

pub struct EtcdHealth {
    cluster: Option<u64>,
    highest_revision: Revision,
    /// When the latest request was sent whose reply showed how far etcd has got.
    last_sample: Option<Instant>,
    /// When the latest request was sent that had any answer.
    last_answered: Option<Instant>,
    last_commit: Instant,
    last_error: Option<StoreError>,
    has_seen_restore: bool,
}

/// When a request was sent, and the highest revision that had been seen by then.
#[derive(Clone, Copy)]
pub struct Sent {
    time: Instant,
    revision: Revision,
}

impl EtcdHealth {
    pub fn new(now: Instant) -> Self {
        Self {
            cluster: None,
            highest_revision: 0,
            last_sample: None,
            last_answered: None,
            last_commit: now,
            last_error: None,
            has_seen_restore: false,
        }
    }

    pub fn sent_now(&self, now: Instant) -> Sent {
        Sent { time: now, revision: self.highest_revision }
    }

    /// Whether [`Self::highest_revision`] cannot be far behind etcd's.
    pub fn is_recent(&self, now: Instant) -> bool {
        self.last_sample.is_some_and(|sent| now < sent + RECENT)
    }

    /// Whether etcd could have been restored since we last heard from it.
    pub fn has_been_silent(&self, now: Instant) -> bool {
        self.last_answered.is_some_and(|sent| now >= sent + SHORTEST_RESTORE)
    }

    /// etcd has shown something that only a restore or a replacement explains.
    pub fn note_restore(&mut self) {
        self.has_seen_restore = true;
    }

    /// Returns true once for each restore, and then counts revisions anew.
    pub fn take_restore(&mut self) -> bool {
        if self.has_seen_restore {
            (self.highest_revision, self.last_sample) = (0, None);
        }
        mem::take(&mut self.has_seen_restore)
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

    /// Returns false for a reply from an etcd that is not the one we knew.
    #[must_use]
    pub fn hear(&mut self, result: &Result<Reply, StoreError>, sent: Sent, now: Instant) -> bool {
        let Reply { header, outcome } = match result {
            Ok(reply) => reply,
            Err(error) => {
                self.last_error = Some(error.clone());
                return true;
            }
        };
        self.last_answered = self.last_answered.max(Some(sent.time));
        let is_linearizable =
            !matches!(outcome, Outcome::Lease { .. } | Outcome::Revoked | Outcome::Keys(_));
        let known_cluster = self.cluster.replace(header.cluster);
        if known_cluster.is_some_and(|known| known != header.cluster)
            || is_linearizable && header.revision < sent.revision
        {
            self.note_restore();
            return false;
        }
        if is_linearizable {
            self.saw(header.revision);
            self.last_sample = self.last_sample.max(Some(sent.time));
            self.last_error = None;
        }
        if matches!(outcome, Outcome::Committed { .. }) {
            self.last_commit = now;
        }
        true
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
