//! The lease on which a ticket's keys belong, and the others that they may still be on.

use std::time::Instant;

use crate::{
    engine::{
        ids::TicketId,
        leases::{Leases, Plan},
    },
    store::LeaseId,
};

#[derive(Default)]
pub struct LeaseChoice {
    chosen: Option<LeaseId>,
    /// Each of these is renewed for the ticket, and none is revoked.
    joined: Vec<LeaseId>,
}

impl LeaseChoice {
    /// For keys that may appear on `lease`, but are no reason to keep it.
    pub fn doubtful(lease: LeaseId, ticket: TicketId, leases: &mut Leases, now: Instant) -> Self {
        leases.add_doubtful(lease, ticket, now);
        Self { chosen: None, joined: vec![lease] }
    }

    pub fn chosen(&self) -> Option<LeaseId> {
        self.chosen
    }

    #[cfg(feature = "internals")]
    pub fn has_joined(&self, lease: LeaseId) -> bool {
        self.joined.contains(&lease)
    }

    /// Whether the chosen lease can be kept. Keys that are new would be named after it.
    pub fn will_do(&self, plan: Plan, is_new: bool, leases: &Leases) -> bool {
        self.chosen.and_then(|id| leases.get(id)).is_some_and(|lease| {
            lease.plan().fits(plan) && !lease.is_distrusted() && !(is_new && lease.is_closed())
        })
    }

    /// A lease that the ticket has just joined.
    pub fn choose(&mut self, id: LeaseId) {
        self.chosen = Some(id);
        if !self.joined.contains(&id) {
            self.joined.reserve_exact(1);
            self.joined.push(id);
        }
    }

    pub fn reconsider(&mut self) {
        self.chosen = None;
    }

    /// The ticket needs no more time than its leases already have.
    pub fn retire(&mut self, ticket: TicketId, leases: &mut Leases, now: Instant) {
        self.chosen = None;
        self.joined.iter().for_each(|id| leases.retire(*id, ticket, now));
    }

    /// Leaves each lease that is neither chosen nor possible.
    pub fn prune(
        &mut self,
        is_possible: impl Fn(LeaseId) -> bool,
        ticket: TicketId,
        leases: &mut Leases,
        now: Instant,
    ) {
        let is_needless = |id: &mut LeaseId| self.chosen != Some(*id) && !is_possible(*id);
        self.joined.extract_if(.., is_needless).for_each(|id| leases.leave(id, ticket, now));
    }
}
