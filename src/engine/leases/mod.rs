//! Grants, renews and revokes the leases that tickets share.

mod confirmations;
mod lease;
mod plan;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::{Duration, Instant},
};

pub use lease::Lease;
pub use plan::{MARGIN, Plan};

use super::{
    call::Error,
    etcd_health::refusal,
    ids::{Ids, LeaseIds, TicketId},
    throttle::{Flight, Throttle},
    timers::{Timers, earliest},
};
use crate::store::{Key, LeaseId, Outcome, Reply, Request, StoreError};
use confirmations::{Confirmations, Renewal};

const MAX_GRANTS_IN_FLIGHT: usize = 32;
/// Renewals that are due this close together leave together, and so share a confirmation.
const RENEWAL_WINDOW: Duration = Duration::from_millis(100);

pub struct Leases {
    live: BTreeMap<LeaseId, Lease>,
    /// The lease that new tickets of each plan join. Keeping to one lets them hand off.
    filling: BTreeMap<Plan, LeaseId>,
    /// Those that a ticket has left.
    left_by_a_ticket: BTreeSet<LeaseId>,
    most_keys: usize,

    to_grant: VecDeque<LeaseId>,
    /// When each lease is to be renewed or revoked.
    due: Timers<LeaseId>,
    confirmations: Confirmations,
    granting: Throttle,
    renewing: Throttle,
    revoking: usize,
    /// A lease has vanished. A restore looks just like that, and only a read tells them apart.
    suspects_restore: bool,
    is_stopping: bool,

    news: VecDeque<(TicketId, LeaseNews)>,
    /// What a confirmation reads.
    probe: Key,
    ids: LeaseIds,
}

/// A request in flight.
pub enum LeaseStep {
    Grant { lease: LeaseId, term: u64, flight: Flight },
    Renew { lease: LeaseId, flight: Flight },
    Confirm { renewals: Vec<Renewal>, flight: Flight },
    Revoke,
}

/// What a ticket has to hear.
#[derive(Clone)]
pub enum LeaseNews {
    /// A lease of its own was confirmed, or is no longer trusted.
    Changed,
    Gone(LeaseId),
    /// etcd will not grant the lease that it had joined.
    Refused(Error),
}

impl Leases {
    pub fn new(probe: Key, most_keys: usize, ids: &mut Ids) -> Self {
        Self {
            live: BTreeMap::new(),
            filling: BTreeMap::new(),
            left_by_a_ticket: BTreeSet::new(),
            most_keys,
            to_grant: VecDeque::new(),
            due: Timers::default(),
            confirmations: Confirmations::default(),
            granting: Throttle::new(ids),
            renewing: Throttle::new(ids),
            revoking: 0,
            suspects_restore: false,
            is_stopping: false,
            news: VecDeque::new(),
            probe,
            ids: LeaseIds::new(ids),
        }
    }

    pub fn get(&self, id: LeaseId) -> Option<&Lease> {
        self.live.get(&id)
    }

    #[cfg(feature = "internals")]
    pub fn iter(&self) -> impl Iterator<Item = (LeaseId, &Lease)> {
        self.live.iter().map(|(id, lease)| (*id, lease))
    }

    pub fn is_safe_at(&self, id: LeaseId, moment: Instant) -> bool {
        self.get(id).is_some_and(|lease| lease.is_safe_at(moment))
    }

    /// Of every lease that this process has had or will have.
    pub fn ids(&self) -> LeaseIds {
        self.ids
    }

    /// The first lease after `id` that a ticket has left.
    pub fn next_left_by_a_ticket(&self, id: LeaseId) -> Option<LeaseId> {
        self.left_by_a_ticket.range(id + 1..).next().copied()
    }

    pub fn has_stopped(&self) -> bool {
        self.is_stopping && self.revoking == 0 && !self.live.values().any(Lease::is_unused)
    }

    /// Seconds until the worst lease in use stops covering a whole `ttl`.
    pub fn margin(&self, now: Instant) -> Option<f64> {
        let in_use = self.live.values().filter(|lease| !lease.is_unused() && lease.is_kept_alive());
        let margins = in_use.filter_map(|lease| {
            let safe_until = lease.safe_until()?;
            let left = (safe_until - now).as_secs_f64() - (now - safe_until).as_secs_f64();
            Some(left - lease.plan().cover().as_secs_f64())
        });
        margins.min_by(f64::total_cmp)
    }

    /// Puts a ticket of `keys` keys on a lease of that plan, which may not be granted yet.
    pub fn join(&mut self, plan: Plan, ticket: TicketId, keys: usize, now: Instant) -> LeaseId {
        let filling = self.filling.get(&plan).copied();
        let others = self.most_keys.saturating_sub(keys);
        let id =
            filling.filter(|id| self.live[id].is_open_with(others, now)).unwrap_or_else(|| {
                let id = self.find_roomy(plan, others, now).unwrap_or_else(|| self.add(plan, now));
                self.filling.insert(plan, id);
                id
            });
        self.change(id, now, |lease| lease.join(ticket, keys));
        id
    }

    /// A transaction puts a key on the lease.
    pub fn note_put(&mut self, id: LeaseId) {
        self.live.entry(id).and_modify(Lease::note_put);
    }

    /// The ticket has ended, and its keys only wait to be deleted.
    pub fn retire(&mut self, id: LeaseId, ticket: TicketId, now: Instant) {
        self.change(id, now, |lease| lease.retire(ticket));
    }

    pub fn leave(&mut self, id: LeaseId, ticket: TicketId, now: Instant) {
        self.change(id, now, |lease| lease.leave(ticket, now));
        self.left_by_a_ticket.extend(self.get(id).and_then(Lease::safe_until).map(|_| id));
    }

    /// Has the lease renewed at once. The ticket hears when that, or its grant, is confirmed.
    pub fn renew_for(&mut self, id: LeaseId, ticket: TicketId, now: Instant) {
        self.change(id, now, |lease| lease.park(ticket));
    }

    pub fn add_doubtful(&mut self, id: LeaseId, ticket: TicketId, now: Instant) {
        self.change(id, now, |lease| lease.add_doubtful(ticket));
    }

    /// Gives the lease to no more tickets. It ends with the last that it has.
    pub fn close(&mut self, id: LeaseId, now: Instant) {
        self.change(id, now, Lease::close);
    }

    /// Forgets a lease that etcd no longer has, or that we have given up.
    pub fn forget(&mut self, id: LeaseId) {
        let Some(lease) = self.live.remove(&id) else { return };
        if self.filling.get(&lease.plan()) == Some(&id) {
            self.filling.remove(&lease.plan());
        }
        self.due.set(id, None);
        self.left_by_a_ticket.remove(&id);
        self.news.extend(lease.dependants().map(|ticket| (ticket, LeaseNews::Gone(id))));
    }

    /// From now on nothing is renewed, and each lease is revoked as soon as it is unused.
    pub fn stop(&mut self, now: Instant) {
        self.is_stopping = true;
        self.close_all(now);
    }

    /// etcd was restored or replaced. Each lease is revoked once its tickets have gone, and takes
    /// along any key that came back.
    pub fn start_over(&mut self, now: Instant) {
        self.close_all(now);
        self.confirmations.doubt_term();
    }

    /// Takes in the Raft term that a confirmation has shown. True if there was an election.
    pub fn enter_term(&mut self, term: u64) -> bool {
        self.suspects_restore = false;
        self.confirmations.enter_term(term)
    }

    /// Has the next confirmation count as an election.
    pub fn forget_term(&mut self) {
        self.confirmations.forget_term();
    }

    /// Has every key leave the leases that have been granted so far.
    pub fn distrust_all(&mut self, now: Instant) {
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            let mut movers = Vec::new();
            self.change(id, now, |lease| {
                if lease.distrust() {
                    movers.extend(lease.users());
                }
            });
            self.tell(movers, &LeaseNews::Changed);
        }
    }

    /// Lets grants go at once, whatever has failed before.
    pub fn resume(&mut self) {
        self.granting.resume();
    }

    pub fn take_news(&mut self) -> Option<(TicketId, LeaseNews)> {
        self.news.pop_front()
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let due = self.renewing.paused_until(now).or(self.due.next());
        earliest([due, self.granting.paused_until(now)])
    }

    pub fn take_requests(&mut self, now: Instant) -> Vec<(Request, LeaseStep)> {
        let mut requests = Vec::new();
        if self.renewing.is_open(usize::MAX, now) {
            if self.due.next().is_some_and(|first| first <= now) {
                self.renew_and_revoke(&mut requests, now);
            }
            let needs_term = !self.to_grant.is_empty() || self.suspects_restore;
            if let Some(renewals) = self.confirmations.begin(needs_term) {
                let step = LeaseStep::Confirm { renewals, flight: self.renewing.begin(1, now) };
                requests.push((Request::Confirm { key: self.probe.clone() }, step));
            }
        }
        // A reply's term may be later than the grant's, so the term has to be known beforehand.
        while let Some(term) = self.confirmations.term()
            && self.granting.is_open(MAX_GRANTS_IN_FLIGHT, now)
            && let Some(id) = self.to_grant.pop_front()
        {
            if let Some(ttl) = self.get(id).map(|lease| lease.plan().length()) {
                let step =
                    LeaseStep::Grant { lease: id, term, flight: self.granting.begin(1, now) };
                requests.push((Request::GrantLease { id, ttl }, step));
            }
        }
        requests
    }

    pub fn finish(&mut self, step: LeaseStep, result: Result<Reply, StoreError>, now: Instant) {
        let error = result.as_ref().err();
        match step {
            // If it failed, the lease runs out by itself.
            LeaseStep::Revoke => self.revoking -= 1,
            LeaseStep::Grant { lease, term, flight } => {
                self.granting.finish(flight, error, now);
                self.finish_grant(lease, term, flight.sent(), result, now);
            }
            LeaseStep::Renew { lease, flight } => {
                self.renewing.finish(flight, error, now);
                self.finish_renewal(lease, flight.sent(), result, now);
            }
            LeaseStep::Confirm { renewals, flight } => {
                self.renewing.finish_or_pause(flight, error, now);
                self.finish_confirmation(renewals, result, now);
            }
        }
    }

    fn renew_and_revoke(&mut self, requests: &mut Vec<(Request, LeaseStep)>, now: Instant) {
        let mut kept = Vec::new();
        while let Some(id) = self.due.pop_due(now + RENEWAL_WINDOW) {
            let lease = &self.live[&id];
            if lease.revoke_at().is_some_and(|due| due <= now) {
                if lease.safe_until().is_some() {
                    self.revoking += 1;
                    requests.push((Request::RevokeLease { id }, LeaseStep::Revoke));
                }
                self.forget(id);
                continue;
            }
            if self.is_worth_renewing(lease, now) {
                let step = LeaseStep::Renew { lease: id, flight: self.renewing.begin(1, now) };
                requests.push((Request::RenewLease { id }, step));
                self.live.get_mut(&id).expect("it was just found").set_renewing(true);
            }
            kept.push(id);
        }
        kept.into_iter().for_each(|id| self.change(id, now, |_| {}));
    }

    fn is_worth_renewing(&self, lease: &Lease, now: Instant) -> bool {
        !self.is_stopping && lease.renew_at(now).is_some_and(|due| due <= now + RENEWAL_WINDOW)
    }

    fn finish_grant(
        &mut self,
        id: LeaseId,
        term: u64,
        sent: Instant,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) {
        match result {
            Ok(Reply { header, outcome: Outcome::Lease { ttl } }) if header.term == term => {
                let mut parked = BTreeSet::new();
                self.change(id, now, |lease| parked = lease.confirm_grant(sent, ttl));
                self.tell(parked, &LeaseNews::Changed);
            }
            // Either leader may have granted it, so it is left to run out.
            Ok(_) => {
                self.confirmations.doubt_term();
                self.granting.pause(now);
                self.forget(id);
            }
            Err(error) => match refusal(&error) {
                Some(refusal) => self.refuse(id, refusal),
                // The grant may still land, so the next attempt uses another id.
                None => {
                    self.granting.pause(now);
                    self.forget(id);
                }
            },
        }
    }

    fn finish_renewal(
        &mut self,
        id: LeaseId,
        sent: Instant,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) {
        match result {
            Ok(Reply { header, outcome: Outcome::Lease { ttl } }) => {
                self.confirmations.add(Renewal { lease: id, sent, length: ttl, term: header.term });
            }
            Err(StoreError::LeaseNotFound) => {
                self.forget(id);
                self.confirmations.doubt_term();
                self.suspects_restore = true;
            }
            _ => {
                self.change(id, now, |lease| lease.set_renewing(false));
                self.renewing.pause(now);
            }
        }
    }

    fn finish_confirmation(
        &mut self,
        renewals: Vec<Renewal>,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) {
        let term = result.as_ref().ok().map(|reply| reply.header.term);
        self.confirmations.finish();
        // A replaced leader would acknowledge the next ones just as fast.
        if renewals.iter().any(|renewal| term != Some(renewal.term)) {
            self.renewing.pause(now);
        }
        for renewal in renewals {
            let mut parked = BTreeSet::new();
            self.change(renewal.lease, now, |lease| {
                lease.set_renewing(false);
                if term == Some(renewal.term) {
                    parked = lease.confirm_renewal(renewal.sent, renewal.length);
                }
            });
            self.tell(parked, &LeaseNews::Changed);
        }
        if let Some(refusal) = result.as_ref().err().and_then(refusal) {
            mem::take(&mut self.to_grant)
                .into_iter()
                .for_each(|id| self.refuse(id, refusal.clone()));
        }
    }

    fn close_all(&mut self, now: Instant) {
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            self.close(id, now);
        }
    }

    fn refuse(&mut self, id: LeaseId, refusal: Error) {
        let users: Vec<TicketId> = self.get(id).into_iter().flat_map(Lease::users).collect();
        self.forget(id);
        self.tell(users, &LeaseNews::Refused(refusal));
    }

    fn tell(&mut self, tickets: impl IntoIterator<Item = TicketId>, news: &LeaseNews) {
        self.news.extend(tickets.into_iter().map(|ticket| (ticket, news.clone())));
    }

    /// A lease that is at most half full, so that it is not full again at once.
    fn find_roomy(&self, plan: Plan, others: usize, now: Instant) -> Option<LeaseId> {
        let keys = others.min(self.most_keys / 2);
        let is_roomy = |lease: &Lease| lease.plan() == plan && lease.is_open_with(keys, now);
        let mut reusable = self.live.iter().take_while(|_| !plan.is_timed());
        reusable.find(|(_, lease)| is_roomy(lease)).map(|(id, _)| *id)
    }

    fn add(&mut self, plan: Plan, now: Instant) -> LeaseId {
        // Chosen here, so that keys can be named after it.
        let id = self.ids.next();
        self.live.insert(id, Lease::new(plan, now));
        if self.is_stopping {
            self.close(id, now);
        }
        self.to_grant.push_back(id);
        id
    }

    /// Every change of a lease goes through here, so that its timer is always set.
    fn change(&mut self, id: LeaseId, now: Instant, change: impl FnOnce(&mut Lease)) {
        if let Some(lease) = self.live.get_mut(&id) {
            change(lease);
            let renew_at = lease.renew_at(now).filter(|_| !self.is_stopping);
            self.due.set(id, earliest([renew_at, lease.revoke_at()]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::format::Terms;

    #[test]
    fn a_full_lease_takes_no_more_keys_until_half_have_left() {
        let (mut leases, now) = (Leases::new(Key::new(), 128, &mut Ids::new(0)), Instant::now());
        let plan = Plan::for_waiting(Terms::plain(Duration::from_secs(10)));
        let mut join = |ticket| leases.join(plan, ticket, 64, now);
        let [first, also_first, second, also_second] = [1, 2, 3, 4].map(&mut join);
        assert!(first == also_first && second == also_second && first != second);

        leases.leave(first, 1, now);
        assert_eq!(leases.join(plan, 5, 1, now), first);
    }
}
