//! One lease: who is on it, how far it can be trusted, and what it needs next.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use super::plan::{Plan, safe_part_of};
use crate::engine::ids::TicketId;

/// How long an unused lease is kept for the next call.
const IDLE_LIFE: Duration = Duration::from_secs(30);
/// A timed lease takes tickets for this long. For a later one, too little of it would be left.
const TIMED_INTAKE: Duration = Duration::from_millis(500);
/// A lease with this many doubtful enqueues takes no new tickets, so that it ends and they with it.
const MAX_DOUBTFUL: usize = 256;

pub struct Lease {
    plan: Plan,
    life: Life,
    is_closed: bool,
    has_had_a_put: bool,
    /// When it was planned, or when its last user left.
    idle_since: Instant,
    users: BTreeMap<TicketId, Use>,
    keys: usize,
    /// Users that cannot go on before the next confirmation.
    parked: BTreeSet<TicketId>,
    /// Enqueues with an unknown outcome, which may land for as long as the lease lives.
    doubtful: BTreeSet<TicketId>,
}

enum Life {
    Planned,
    Granted(Granted),
}

struct Granted {
    /// The leader that granted it has been replaced.
    is_distrusted: bool,
    safe_until: Instant,
    /// Goes on past `safe_until` after that: it lasts this long unless the former leader thaws.
    renewed_until: Instant,
    is_renewing: bool,
}

struct Use {
    keys: usize,
    /// Its ticket waits or holds. One that has ended needs no more time than it already has.
    is_live: bool,
}

impl Lease {
    pub fn new(plan: Plan, now: Instant) -> Self {
        Self {
            plan,
            life: Life::Planned,
            is_closed: false,
            has_had_a_put: false,
            idle_since: now,
            users: BTreeMap::new(),
            keys: 0,
            parked: BTreeSet::new(),
            doubtful: BTreeSet::new(),
        }
    }

    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// Nothing may be promised past this. Unset until the grant is confirmed.
    pub fn safe_until(&self) -> Option<Instant> {
        self.granted().map(|granted| granted.safe_until)
    }

    pub fn is_safe_at(&self, moment: Instant) -> bool {
        self.safe_until().is_some_and(|safe_until| moment < safe_until)
    }

    /// Whether the leader that granted it has been replaced, so that its keys should leave.
    pub fn is_distrusted(&self) -> bool {
        self.granted().is_some_and(|granted| granted.is_distrusted)
    }

    /// Whether no new key may be named after it.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_unused(&self) -> bool {
        self.users.is_empty()
    }

    #[cfg(feature = "internals")]
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// How many keys are to go on it, if none has yet.
    pub fn first_keys(&self) -> Option<usize> {
        (!self.has_had_a_put).then_some(self.keys)
    }

    /// Whether it takes tickets, and has no more keys than that.
    pub fn is_open_with(&self, keys: usize, now: Instant) -> bool {
        let is_late = self.plan.is_timed() && now >= self.idle_since + TIMED_INTAKE;
        !self.is_closed && !is_late && self.keys <= keys
    }

    pub fn users(&self) -> impl Iterator<Item = TicketId> {
        self.users.keys().copied()
    }

    /// Every ticket that has to hear if the lease goes.
    pub fn dependants(&self) -> impl Iterator<Item = TicketId> {
        self.users().chain(self.doubtful.iter().copied())
    }

    pub fn is_kept_alive(&self) -> bool {
        !self.plan.is_timed() || self.users.values().any(|user| user.is_live)
    }

    /// When to renew it, unless it is left to run out or a renewal is under way.
    pub fn renew_at(&self, now: Instant) -> Option<Instant> {
        let granted = self.granted().filter(|granted| !granted.is_renewing)?;
        if !self.parked.is_empty() && !granted.is_distrusted {
            return Some(now);
        }
        let due = granted.renewed_until.checked_sub(self.plan.renewal_lead()).unwrap_or(now);
        self.is_kept_alive().then_some(due)
    }

    /// When to revoke it, if nobody uses it.
    pub fn revoke_at(&self) -> Option<Instant> {
        let is_reusable = !self.is_closed && !self.plan.is_timed();
        let grace = if is_reusable { IDLE_LIFE } else { Duration::ZERO };
        self.is_unused().then(|| self.idle_since + grace)
    }

    pub fn join(&mut self, ticket: TicketId, keys: usize) {
        if self.users.insert(ticket, Use { keys, is_live: true }).is_none() {
            self.keys += keys;
        }
    }

    pub fn note_put(&mut self) {
        self.has_had_a_put = true;
    }

    pub fn retire(&mut self, ticket: TicketId) {
        self.parked.remove(&ticket);
        self.users.entry(ticket).and_modify(|user| user.is_live = false);
    }

    pub fn leave(&mut self, ticket: TicketId, now: Instant) {
        self.doubtful.remove(&ticket);
        self.parked.remove(&ticket);
        if let Some(user) = self.users.remove(&ticket) {
            self.keys -= user.keys;
            if self.is_unused() {
                self.idle_since = now;
                self.is_closed |= self.plan.is_timed();
            }
        }
    }

    pub fn park(&mut self, ticket: TicketId) {
        self.parked.insert(ticket);
    }

    pub fn add_doubtful(&mut self, ticket: TicketId) {
        self.doubtful.insert(ticket);
        self.is_closed |= self.doubtful.len() >= MAX_DOUBTFUL;
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Counts from when the request was sent, because its reply may have been delayed. Returns
    /// the tickets that were waiting for this.
    pub fn confirm_grant(&mut self, sent: Instant, length: Duration) -> BTreeSet<TicketId> {
        let safe_until = sent + safe_part_of(length);
        self.life = Life::Granted(Granted {
            is_distrusted: false,
            safe_until,
            renewed_until: safe_until,
            is_renewing: false,
        });
        mem::take(&mut self.parked)
    }

    pub fn set_renewing(&mut self, is_renewing: bool) {
        if let Life::Granted(granted) = &mut self.life {
            granted.is_renewing = is_renewing;
        }
    }

    /// Extends the safe deadline, and returns the tickets that were waiting for that.
    ///
    /// A leader that was frozen revokes, when it thaws, the leases that have run out by its own
    /// clock, whatever its successor has renewed. So a later leader's renewals keep the waiters'
    /// places, but no promise rests on them.
    pub fn confirm_renewal(&mut self, sent: Instant, length: Duration) -> BTreeSet<TicketId> {
        let Life::Granted(granted) = &mut self.life else { return BTreeSet::new() };
        granted.renewed_until = granted.renewed_until.max(sent + safe_part_of(length));
        if granted.is_distrusted {
            return BTreeSet::new();
        }
        granted.safe_until = granted.renewed_until;
        mem::take(&mut self.parked)
    }

    /// Its leader has been replaced. Returns true if its keys have to be told.
    pub fn distrust(&mut self) -> bool {
        let Life::Granted(granted) = &mut self.life else { return false };
        self.is_closed = true;
        !mem::replace(&mut granted.is_distrusted, true)
    }

    fn granted(&self) -> Option<&Granted> {
        match &self.life {
            Life::Planned => None,
            Life::Granted(granted) => Some(granted),
        }
    }
}
