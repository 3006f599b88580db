//! What the engine knows about one call's keys, from the request until they are gone.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    CallId,
    format::{Digest, Label, Position, Terms},
};
use crate::store::{Key, LeaseId, Revision};

pub type TicketId = u64;

pub struct Ticket {
    pub id: TicketId,
    pub label: Label,
    pub secret: Digest,
    pub reentry: Option<Digest>,
    /// What a candidate stores in place of its label.
    pub proposal: Option<Bytes>,
    /// One for each name.
    pub queues: Vec<Key>,
    /// Recorded before the enqueue is sent, and removed once they are known to be gone.
    pub keys: Vec<OwnKey>,
    /// Known once the enqueue is confirmed.
    pub position: Option<Position>,

    pub phase: Phase,
    pub claims: Vec<Claim>,
    pub errands: Vec<Errand>,
    /// The keys are not deleted before this.
    pub keep_until: Instant,
    /// Set if an earlier process may have granted this ticket.
    pub inherited: Option<Box<Inheritance>>,

    /// The lease that the keys are on, or are to move to.
    pub lease: Option<LeaseId>,
    /// The leases that they may still be on.
    pub leaving: Vec<LeaseId>,
    pub write: WriteState,
    /// Counts changes of the value. etcd has those up to `stored_version`.
    pub version: u32,
    pub stored_version: u32,
    /// How many deletes that were sent may have been applied.
    pub deletes_sent: u32,
    /// Its write was in a rejected transaction, so it goes alone to find out whose fault that was.
    pub suspect: bool,
    /// It was unlocked, and the next ticket need not wait for its delete.
    pub offers_hand_off: bool,
    pub watch: OwnWatch,
    /// When to look at the ticket again if nothing touches it.
    pub wake: Option<Instant>,
}

pub struct OwnKey {
    pub key: Key,
    /// The lease in the key's name and its slot there, unless an earlier process wrote it.
    pub slot: Option<(LeaseId, u32)>,
    pub lease: LeaseId,
    /// Until the enqueue is confirmed: a revision by which the slot's earlier users were gone.
    pub modified: Revision,
    /// The latest revision at which the key is known to have existed.
    pub seen: Revision,
}

pub enum Phase {
    Waiting(Box<Waiter>),
    Held(Hold),
    /// Nobody may use the keys any more. They are deleted at `keep_until`.
    Ended,
    /// The keys of an enqueue with an unknown outcome, which may appear at any time.
    Doubtful,
}

/// The call behind a waiter, a claim or an errand.
#[derive(Clone, Copy)]
pub struct Caller {
    pub call: CallId,
    /// Identifies the request across retries, and becomes the id of its claim.
    pub claim: Digest,
    pub streaming: bool,
    pub release_on_disconnect: bool,
}

pub struct Waiter {
    pub caller: Caller,
    pub asked: Instant,
    pub wait: Option<Duration>,
    /// When it last set out to get something from etcd: its place, or its grant.
    pub trying_since: Instant,
    /// Has a `request_id`, so an earlier process may have a ticket for it.
    pub may_have_twin: bool,
    /// Has learned whether it has to wait.
    pub placed: bool,
    /// Has asked for the fresh look at the queue that lets `LOCK_BUSY` name the right holder.
    pub took_last_look: bool,
    /// The revision by which nothing blocked it. Its keys must be seen at or after that.
    pub clear_at: Option<Revision>,
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub since: Instant,
    /// The first grant, which may be older than this process, in Unix milliseconds.
    pub granted_at: u64,
    pub min_hold_until: Instant,
    pub max_hold_until: Option<Instant>,
}

/// One handle's share in a hold. There are several only after re-entry.
pub struct Claim {
    pub id: Digest,
    pub release_on_disconnect: bool,
    /// The last validity sent.
    pub promise: Option<Promise>,
    pub stream: Option<Stream>,
    /// The only call that can have seen this claim, if there is just one.
    pub sole_call: Option<CallId>,
}

pub struct Promise {
    pub valid_until: Instant,
    /// The lease did not cover the whole `ttl`.
    pub cut_short: bool,
}

#[derive(Clone, Copy)]
pub struct Stream {
    pub call: CallId,
    pub renew_at: Instant,
}

/// A call on a hold that cannot always be answered at once.
#[derive(Clone, Copy)]
pub struct Errand {
    pub call: CallId,
    pub claim: Digest,
    pub task: Task,
    pub deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Grant { streaming: bool },
    Proclaim { version: u32 },
    Unlock { was_held: bool },
}

pub struct Inheritance {
    /// Whatever the earlier process promised has run out by then.
    pub until: Instant,
    /// The claims that have ended since. Any other may be one of the earlier process's.
    pub ended_claims: Vec<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteState {
    Idle,
    Queued,
    InFlight,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnWatch {
    NotYet,
    At(Instant),
    Running,
}

impl Ticket {
    /// A ticket without keys that nobody wants yet.
    pub fn new(
        id: TicketId,
        label: Label,
        secret: Digest,
        queues: Vec<Key>,
        now: Instant,
    ) -> Box<Self> {
        Box::new(Self {
            id,
            label,
            secret,
            reentry: None,
            proposal: None,
            queues,
            keys: Vec::new(),
            position: None,
            phase: Phase::Ended,
            claims: Vec::new(),
            errands: Vec::new(),
            keep_until: now,
            inherited: None,
            lease: None,
            leaving: Vec::new(),
            write: WriteState::Idle,
            version: 0,
            stored_version: 0,
            deletes_sent: 0,
            suspect: false,
            offers_hand_off: false,
            watch: OwnWatch::NotYet,
            wake: None,
        })
    }

    pub fn terms(&self) -> Terms {
        self.label.terms
    }

    pub fn value(&self) -> Bytes {
        self.proposal.clone().unwrap_or_else(|| self.label.to_value())
    }

    pub fn waiter(&mut self) -> Option<&mut Waiter> {
        match &mut self.phase {
            Phase::Waiting(waiter) => Some(waiter),
            _ => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting(_))
    }

    pub fn claim_index(&self, id: Digest) -> Option<usize> {
        self.claims.iter().position(|claim| claim.id == id)
    }

    /// The lease that all keys are known to be on, if that is where they belong.
    pub fn settled_lease(&self) -> Option<LeaseId> {
        let on = |lease: &LeaseId| self.keys.iter().all(|key| key.lease == *lease);
        self.lease.filter(|lease| self.position.is_some() && on(lease))
    }

    /// Whether a handle of an earlier process may still turn up.
    pub fn expects_claims(&self, now: Instant) -> bool {
        self.inherited.as_ref().is_some_and(|inherited| {
            now < inherited.until && (self.reentry.is_some() || inherited.ended_claims.is_empty())
        })
    }

    /// Whether the next ticket may start before this one's key is deleted. Not if the key means
    /// something to anyone after `Unlock`: a guard, another handle, an observer or a timer.
    pub fn may_hand_off(&self) -> bool {
        let terms = self.terms();
        self.queues.len() == 1
            && self.reentry.is_none()
            && !(terms.guard || terms.lingers() || self.label.candidate)
    }

    /// Whether its keys are gone. While its delete is in flight, only the reply can tell whether
    /// somebody else removed them first.
    pub fn is_cleared(&self) -> bool {
        self.keys.is_empty() && !(self.deletes_sent > 0 && self.write == WriteState::InFlight)
    }

    /// Takes in that a key is gone. If no delete of ours can have done that, the hold was lost.
    pub fn note_removal(&mut self) {
        if self.deletes_sent == 0 {
            for errand in &mut self.errands {
                if let Task::Unlock { was_held } = &mut errand.task {
                    *was_held = false;
                }
            }
        }
    }

    /// Whether etcd alone will do what is left to do.
    pub fn needs_no_sidecar(&self) -> bool {
        match self.phase {
            Phase::Waiting(_) | Phase::Held(_) => false,
            Phase::Ended => self.label.ended && self.write == WriteState::Idle,
            Phase::Doubtful => true,
        }
    }

    pub fn keep_at_least_until(&mut self, moment: Instant) {
        self.keep_until = self.keep_until.max(moment);
    }

    pub fn wake_at(&mut self, moment: Instant) {
        self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
    }

    /// Whether `moment` has come. If not, the ticket is looked at again when it does.
    pub fn reached(&mut self, moment: Instant, now: Instant) -> bool {
        if now < moment {
            self.wake_at(moment);
        }
        now >= moment
    }
}
