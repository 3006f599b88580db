//! Requests in flight, the pause after a failure, and noticing that etcd is not the one we knew.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{
    Effect, Engine, Error, Loss, Report, RequestId, Scan,
    leasing::LeaseStep,
    reading::{Check, Reads},
    timers::Timer,
    writing::{Batch, Writes},
};
use crate::store::{LeaseId, Outcome, Range, Reply, Request, Revision, StoreError};

/// How long a call waits for an etcd that does not answer, unless its `wait` is shorter.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// While writes succeed, a call is only behind a backlog, and waits up to this much longer.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(30);
const STALL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

pub struct Link {
    /// With each, the highest revision that had been seen when it was sent.
    pending: HashMap<RequestId, (Pending, Revision)>,
    cluster: Option<u64>,
    highest_revision: Revision,
    last_commit: Instant,
    last_error: Option<StoreError>,
    pause: Duration,
    paused_until: Instant,
    jitter: fastrand::Rng,
}

pub enum Pending {
    Lease(LeaseId, LeaseStep),
    Commit(Batch),
    Check(Check),
    Scan(Scan, Range),
}

impl Link {
    pub fn new(now: Instant, seed: u64) -> Self {
        Self {
            pending: HashMap::new(),
            cluster: None,
            highest_revision: 0,
            last_commit: now,
            last_error: None,
            pause: FIRST_PAUSE,
            paused_until: now,
            jitter: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn is_open(&self, now: Instant) -> bool {
        now >= self.paused_until
    }

    pub fn highest_revision(&self) -> Revision {
        self.highest_revision
    }

    pub fn saw(&mut self, revision: Revision) {
        self.highest_revision = self.highest_revision.max(revision);
    }

    /// When to give up on a call whose patience ends at `deadline`.
    pub fn give_up_at(&self, deadline: Instant) -> Instant {
        (self.last_commit + STALL).clamp(deadline, deadline + BACKLOG_PATIENCE)
    }

    pub fn unavailable(&self) -> Error {
        let cause = self.last_error.as_ref().map(StoreError::to_string);
        Error::StoreUnavailable(cause.unwrap_or_else(|| "it did not answer in time".into()))
    }
}

impl Engine {
    pub(super) fn send(&mut self, request: Request, pending: Pending) {
        let id = self.next_serial();
        self.link.pending.insert(id, (pending, self.link.highest_revision));
        self.effects.push(Effect::Request(id, request));
    }

    /// Sends nothing for a while, which grows with each failure in a row.
    pub(super) fn back_off(&mut self) {
        let link = &mut self.link;
        if link.is_open(self.now) {
            link.paused_until = self.now + link.pause.mul_f64(0.5 + link.jitter.f64());
            link.pause = LONGEST_PAUSE.min(link.pause * 2);
            self.timers.set(Timer::Retry, Some(link.paused_until));
        }
    }

    pub(super) fn on_reply(&mut self, id: RequestId, result: Result<Reply, StoreError>) {
        let Some((pending, floor)) = self.link.pending.remove(&id) else { return };
        match &result {
            Ok(Reply { header, outcome }) => {
                let is_linearizable = !matches!(outcome, Outcome::Lease { .. } | Outcome::Revoked);
                let is_other_cluster = self
                    .link
                    .cluster
                    .replace(header.cluster)
                    .is_some_and(|known| known != header.cluster);
                if is_other_cluster || is_linearizable && header.revision < floor {
                    return self.start_over();
                }
                if is_linearizable {
                    self.link.saw(header.revision);
                    self.link.last_error = None;
                    self.link.pause = FIRST_PAUSE;
                }
                if matches!(outcome, Outcome::Committed { .. }) {
                    self.link.last_commit = self.now;
                }
            }
            Err(error) => self.link.last_error = Some(error.clone()),
        }
        match pending {
            Pending::Lease(lease, step) => self.on_lease_reply(lease, step, result),
            Pending::Commit(batch) => self.on_commit(batch, result),
            Pending::Check(check) => self.on_check(check, result),
            Pending::Scan(scan, range) => self.on_page(scan, range, result),
        }
    }

    /// etcd was restored or replaced, so nothing that we know of it holds.
    fn start_over(&mut self) {
        self.report(Report::Restored);
        self.link.pending.clear();
        self.link.highest_revision = 0;
        self.writes = Writes::default();
        self.reads = Reads::default();
        self.refuse_lookups(&Error::Lost(Loss::Restored));
        self.leases.disown_all();
        for id in self.tickets.keys().copied().collect::<Vec<_>>() {
            self.change_ticket(id, |engine, ticket| {
                engine.lose(ticket, Loss::Restored);
                engine.disown_keys(ticket);
            });
        }
    }
}
