//! Finds the ticket that a call is about, and remembers why recent holds were lost.

use std::collections::{HashMap, VecDeque};

use super::{
    call::{CallId, Loss},
    format::{Digest, Handle},
    ids::TicketId,
};
use crate::store::Revision;

const LOSSES_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Directory {
    tickets: HashMap<Alias, TicketId>,
    losses: HashMap<(Revision, Digest), Loss>,
    loss_order: VecDeque<(Revision, Digest)>,
}

/// What leads to a ticket.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Alias {
    /// A call that will hang up.
    Call(CallId),
    /// A waiter or a claim, for a retry with the same `request_id`.
    Claim(Digest),
    /// A hold that can be re-entered.
    Reentry(Digest),
}

impl Directory {
    pub fn find(&self, alias: Alias) -> Option<TicketId> {
        self.tickets.get(&alias).copied()
    }

    pub fn add(&mut self, alias: Alias, ticket: TicketId) {
        self.tickets.insert(alias, ticket);
    }

    /// Does nothing if the alias has passed to another ticket.
    pub fn remove(&mut self, alias: Alias, ticket: TicketId) {
        if self.find(alias) == Some(ticket) {
            self.tickets.remove(&alias);
        }
    }

    #[cfg(feature = "internals")]
    pub fn aliases(&self) -> impl Iterator<Item = (Alias, TicketId)> {
        self.tickets.iter().map(|(alias, ticket)| (*alias, *ticket))
    }

    /// Lets a unary holder's next call say why its hold is gone.
    pub fn remember_loss(&mut self, created: Revision, claim: Digest, loss: Loss) {
        self.losses.insert((created, claim), loss);
        self.loss_order.push_back((created, claim));
        if self.loss_order.len() > LOSSES_REMEMBERED
            && let Some(oldest) = self.loss_order.pop_front()
        {
            self.losses.remove(&oldest);
        }
    }

    pub fn loss_of(&self, handle: &Handle) -> Option<Loss> {
        self.losses.get(&(handle.created, handle.claim)).copied()
    }
}
