//! Grants, renews and revokes the leases that tickets share.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    mem,
    time::{Duration, Instant},
};

use super::{
    Engine, Error, Limit, Loss,
    lease::{Lease, Plan},
    link::Pending,
    ticket::{Phase, Ticket, TicketId},
    timers::Timer,
};
use crate::store::{LeaseId, Outcome, Reply, Request, StoreError};

/// How long an unused shared lease is kept for the next call.
const IDLE_LIFE: Duration = Duration::from_secs(30);
/// A lease with this many doubtful enqueues takes no new tickets, so that it ends and they with it.
const MAX_DOUBTFUL: usize = 256;

#[derive(Default)]
pub struct Leases {
    live: BTreeMap<LeaseId, Lease>,
    /// The shared leases that take new tickets.
    open: BTreeMap<Plan, LeaseId>,
    due: BTreeSet<LeaseId>,
    revoking: usize,
    /// Leases from before a restore of etcd. Keys on them are never adopted.
    disowned: HashSet<LeaseId>,
}

/// Where a request about a lease stands.
pub enum LeaseStep {
    Grant {
        sent: Instant,
    },
    Renew {
        sent: Instant,
    },
    /// A leader that has been replaced still acknowledges renewals. So one counts only when a
    /// later linearizable read shows the same Raft term.
    Confirm {
        sent: Instant,
        ttl: Duration,
        term: u64,
    },
    Revoke,
}

impl Leases {
    pub fn get(&self, lease: LeaseId) -> Option<&Lease> {
        self.live.get(&lease)
    }

    pub fn is_safe_at(&self, lease: LeaseId, moment: Instant) -> bool {
        self.get(lease).is_some_and(|lease| lease.is_safe_at(moment))
    }

    pub fn is_disowned(&self, lease: LeaseId) -> bool {
        self.disowned.contains(&lease)
    }

    pub fn is_revoking(&self) -> bool {
        self.revoking > 0 || self.live.values().any(|lease| lease.users.is_empty())
    }

    pub fn doubtful(&self) -> impl Iterator<Item = TicketId> {
        self.live.values().flat_map(|lease| &lease.doubtful).copied()
    }

    /// False if the lease is gone, and with it the chance that the enqueue lands.
    pub fn add_doubtful(&mut self, id: LeaseId, ticket: TicketId) -> bool {
        let Some(lease) = self.live.get_mut(&id) else { return false };
        lease.doubtful.insert(ticket);
        if lease.doubtful.len() >= MAX_DOUBTFUL {
            self.close(id);
        }
        true
    }

    /// Gives the lease to no more tickets. It ends with the last that it has.
    pub fn close(&mut self, id: LeaseId) {
        self.open.retain(|_, open| *open != id);
    }

    /// Drops every lease without a revoke, because holders may still be working.
    pub fn disown_all(&mut self) {
        let mut disowned = mem::take(&mut self.disowned);
        disowned.extend(self.live.keys());
        *self = Self { disowned, ..Self::default() };
    }
}

impl Engine {
    /// Seconds until the worst lease in use stops covering a whole `ttl`.
    pub fn lease_margin(&self, now: Instant) -> Option<f64> {
        let in_use =
            self.leases.live.values().filter(|lease| lease.renewing && !lease.users.is_empty());
        let margins = in_use.filter_map(|lease| {
            let safe_until = lease.safe_until?;
            let left = (safe_until - now).as_secs_f64() - (now - safe_until).as_secs_f64();
            Some(left - lease.plan.cover.as_secs_f64())
        });
        margins.min_by(f64::total_cmp)
    }

    /// Gives the ticket a lease of that plan, unless it has one.
    pub(super) fn choose_lease(&mut self, ticket: &mut Ticket, plan: Plan) {
        let current = ticket.lease.and_then(|lease| self.leases.get(lease));
        if !current.is_some_and(|lease| lease.plan == plan || lease.plan.private && plan.private) {
            let id = self.leases.open.get(&plan).copied().unwrap_or_else(|| self.add_lease(plan));
            self.leases.live.get_mut(&id).expect("open leases are live").users.insert(ticket.id);
            ticket.leaving.extend(ticket.lease.replace(id));
            ticket.leaving.retain(|lease| *lease != id);
        }
        if ticket.settled_lease().is_some() {
            for left in mem::take(&mut ticket.leaving) {
                self.leave_lease(left, ticket.id);
            }
        }
    }

    /// Whether the ticket's lease is safe at `moment`. If not, the ticket is looked at again
    /// after the next confirmation.
    pub(super) fn await_lease(&mut self, ticket: &Ticket, moment: Instant) -> bool {
        let Some(id) = ticket.lease else { return false };
        let Some(lease) = self.leases.live.get_mut(&id) else { return false };
        let is_safe = lease.is_safe_at(moment);
        if !is_safe {
            lease.parked.insert(ticket.id);
            self.leases.due.insert(id);
        }
        is_safe
    }

    /// Lets a private lease run out, so that its key goes on time even if the pod does not last.
    pub(super) fn stop_renewing(&mut self, ticket: &Ticket) {
        if let Some(lease) = ticket.lease.and_then(|lease| self.leases.live.get_mut(&lease)) {
            lease.renewing &= !lease.plan.private;
        }
    }

    pub(super) fn leave_lease(&mut self, id: LeaseId, ticket: TicketId) {
        let Some(lease) = self.leases.live.get_mut(&id) else { return };
        lease.doubtful.remove(&ticket);
        lease.parked.remove(&ticket);
        if lease.users.remove(&ticket) && lease.users.is_empty() {
            lease.idle_since = self.now;
            if self.is_spent(id) {
                self.leases.due.insert(id);
            }
        }
    }

    pub(super) fn lease_is_due(&mut self, lease: LeaseId) {
        self.leases.due.insert(lease);
    }

    pub(super) fn revoke_unused_leases(&mut self) {
        self.leases.due.extend(self.leases.live.keys());
    }

    pub(super) fn send_lease_requests(&mut self) {
        while let Some(id) = self.leases.due.pop_first() {
            let is_spent = self.is_spent(id);
            let Some(lease) = self.leases.live.get_mut(&id).filter(|lease| !lease.in_flight) else {
                continue;
            };
            let (sent, ttl, is_granted) = (self.now, lease.plan.length, lease.safe_until.is_some());
            if is_spent {
                self.drop_lease(id);
                if is_granted {
                    self.leases.revoking += 1;
                    self.send(Request::RevokeLease { id }, Pending::Lease(id, LeaseStep::Revoke));
                }
            } else if !is_granted {
                lease.in_flight = true;
                self.send(
                    Request::GrantLease { id, ttl },
                    Pending::Lease(id, LeaseStep::Grant { sent }),
                );
            } else if lease.renewing && !self.stopping {
                lease.in_flight = true;
                self.send(
                    Request::RenewLease { id },
                    Pending::Lease(id, LeaseStep::Renew { sent }),
                );
            }
        }
    }

    pub(super) fn on_lease_reply(
        &mut self,
        id: LeaseId,
        step: LeaseStep,
        result: Result<Reply, StoreError>,
    ) {
        match (step, result) {
            // If it failed, the lease runs out by itself.
            (LeaseStep::Revoke, _) => self.leases.revoking -= 1,
            (LeaseStep::Grant { sent }, Ok(Reply { outcome: Outcome::Lease { ttl }, .. })) => {
                self.confirm_lease(id, sent, ttl);
            }
            (LeaseStep::Grant { .. }, result) => self.abandon_grant(id, result.err()),
            (LeaseStep::Renew { sent }, Ok(Reply { outcome: Outcome::Lease { ttl }, header })) => {
                let step = LeaseStep::Confirm { sent, ttl, term: header.term };
                self.send(
                    Request::Get { keys: vec![self.config.layout.probe()] },
                    Pending::Lease(id, step),
                );
            }
            (LeaseStep::Confirm { sent, ttl, term }, Ok(reply)) if reply.header.term == term => {
                self.confirm_lease(id, sent, ttl);
            }
            (LeaseStep::Renew { .. }, Err(StoreError::LeaseNotFound)) => {
                self.drop_lease(id);
                // A restore looks just like this, and only a read tells them apart.
                self.reads.check_now(self.config.layout.probe());
            }
            (LeaseStep::Renew { .. } | LeaseStep::Confirm { .. }, _) => {
                if let Some(lease) = self.leases.live.get_mut(&id) {
                    lease.in_flight = false;
                    self.leases.due.insert(id);
                    self.back_off();
                }
            }
        }
    }

    /// Forgets a lease. Tickets with keys on it are lost, and those on their way to it choose anew.
    pub(super) fn drop_lease(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.live.remove(&id) else { return };
        self.leases.close(id);
        self.timers.set(Timer::Lease(id), None);
        for ticket in lease.users.into_iter().chain(lease.doubtful) {
            self.change_ticket(ticket, |engine, ticket| {
                // A read that is under way may yet show that a move to it landed.
                let ended = ticket.lease.take_if(|chosen| *chosen == id);
                ticket.leaving.extend(ended.filter(|_| lease.safe_until.is_some()));
                // An enqueue in flight is left to its reply.
                let is_stored =
                    ticket.position.is_some() || matches!(ticket.phase, Phase::Doubtful);
                if is_stored && ticket.keys.iter().any(|key| key.lease == id) {
                    engine.lose(ticket, Loss::LeaseGone);
                    engine.disown_keys(ticket);
                }
            });
        }
    }

    fn add_lease(&mut self, plan: Plan) -> LeaseId {
        // Chosen here, so that keys can be named after it. Zero would mean no lease.
        let id = (self.random().to_u64() >> 1).max(1) as LeaseId;
        self.leases.live.insert(id, Lease::new(plan, self.now));
        self.leases.due.insert(id);
        if !plan.private {
            self.leases.open.insert(plan, id);
        }
        id
    }

    fn is_spent(&self, id: LeaseId) -> bool {
        self.leases.get(id).is_some_and(|lease| {
            let is_open = self.leases.open.get(&lease.plan) == Some(&id);
            lease.users.is_empty()
                && (self.stopping || !is_open || self.now >= lease.idle_since + IDLE_LIFE)
        })
    }

    fn confirm_lease(&mut self, id: LeaseId, sent: Instant, ttl: Duration) {
        let is_spent = self.is_spent(id);
        let Some(lease) = self.leases.live.get_mut(&id) else { return };
        lease.in_flight = false;
        lease.confirm(sent, ttl);
        self.touched_tickets.append(&mut lease.parked);
        let next = lease.renew_at().filter(|_| !is_spent).unwrap_or(self.now);
        self.timers.set(Timer::Lease(id), Some(next));
    }

    /// The grant may still land, so the next attempt uses another id.
    fn abandon_grant(&mut self, id: LeaseId, error: Option<StoreError>) {
        let users = self.leases.get(id).map(|lease| lease.users.clone()).unwrap_or_default();
        self.drop_lease(id);
        let Some(refusal) = error.as_ref().and_then(refusal) else { return self.back_off() };
        for ticket in users {
            self.change_ticket(ticket, |engine, ticket| engine.refuse(ticket, &refusal));
        }
    }
}

/// What to tell callers at once, if trying again would not help.
pub fn refusal(error: &StoreError) -> Option<Error> {
    match error {
        StoreError::QuotaFull => Some(Error::Exhausted(Limit::Quota)),
        StoreError::Refused(cause) => Some(Error::StoreUnavailable(cause.clone())),
        StoreError::RequestTooLarge => Some(Error::StoreUnavailable(error.to_string())),
        StoreError::Unavailable(_)
        | StoreError::Unknown(_)
        | StoreError::LeaseNotFound
        | StoreError::ReplyTooLarge => None,
    }
}
