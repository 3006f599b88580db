//! Finds the ticket that a call is about, and remembers why recent holds were lost.

use std::collections::{HashMap, VecDeque};

use super::{
    call::{CallId, Loss},
    format::{Digest, Handle, Terms},
    ids::TicketId,
};
use crate::store::{Key, Revision};

const LOSSES_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Directory {
    tickets: HashMap<Alias, TicketId>,
    local_queues: HashMap<LocalQueueName, TicketId>,
    /// A local queue passes from ticket to ticket, so its calls lead to it by name. Each also has
    /// its number in that queue.
    local_calls: HashMap<Alias, (LocalQueueName, u64)>,
    losses: HashMap<(Revision, Digest), Loss>,
    loss_order: VecDeque<(Revision, Digest)>,
}

/// What unfair calls must agree on to share a ticket.
pub type LocalQueueName = (Key, Terms);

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
        match self.local_calls.get(&alias) {
            Some((name, _)) => self.find_local_queue(name),
            None => self.tickets.get(&alias).copied(),
        }
    }

    pub fn add(&mut self, alias: Alias, ticket: TicketId) {
        self.tickets.insert(alias, ticket);
    }

    /// Does nothing if the alias has passed to another ticket.
    pub fn remove(&mut self, alias: Alias, ticket: TicketId) {
        if self.tickets.get(&alias) == Some(&ticket) {
            self.tickets.remove(&alias);
        }
    }

    pub fn find_local_queue(&self, name: &LocalQueueName) -> Option<TicketId> {
        self.local_queues.get(name).copied()
    }

    pub fn add_local_queue(&mut self, name: LocalQueueName, ticket: TicketId) {
        self.local_queues.insert(name, ticket);
    }

    pub fn remove_local_queue(&mut self, name: &LocalQueueName) {
        self.local_queues.remove(name);
    }

    pub fn find_local_call(&self, alias: Alias) -> Option<u64> {
        self.local_calls.get(&alias).map(|(_, number)| *number)
    }

    pub fn add_local_call(&mut self, alias: Alias, name: LocalQueueName, number: u64) {
        self.local_calls.insert(alias, (name, number));
    }

    pub fn remove_local_call(&mut self, alias: Alias) {
        self.local_calls.remove(&alias);
    }

    #[cfg(feature = "internals")]
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty() && self.local_queues.is_empty() && self.local_calls.is_empty()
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
