//! This sidecar's unfair calls for one name on the same terms, oldest first. Only the first has a
//! key. The others *stand by*, until they get its lock or its place, or come first themselves.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use super::{
    format::{Position, Terms},
    ids::TicketId,
};
use crate::store::Key;

#[derive(Default)]
pub struct Rotas {
    by_request: HashMap<(Key, Terms), Rota>,
    /// What each member asked for. A hold's terms may have changed since.
    requests: HashMap<TicketId, (Key, Terms)>,
    woken: Vec<TicketId>,
}

struct Rota {
    members: BTreeSet<TicketId>,
    front: Front,
    /// Members that wait for the first to have its place.
    curious: BTreeSet<TicketId>,
}

/// How far the first member has got.
#[derive(Clone, Copy)]
pub enum Front {
    /// `since` outlasts members that never got a place, so that all give up together.
    Placing {
        since: Instant,
    },
    Placed(Position),
}

impl Rotas {
    pub fn join(&mut self, ticket: TicketId, queue: Key, terms: Terms, now: Instant) {
        let rota = self.by_request.entry((queue.clone(), terms)).or_insert_with(|| Rota {
            members: BTreeSet::new(),
            front: Front::Placing { since: now },
            curious: BTreeSet::new(),
        });
        // It may have the lock to spare.
        self.woken.extend(rota.members.first());
        rota.members.insert(ticket);
        self.requests.insert(ticket, (queue, terms));
    }

    pub fn leave(&mut self, ticket: TicketId, now: Instant) {
        let Some(request) = self.requests.remove(&ticket) else { return };
        let rota = self.by_request.get_mut(&request).expect("a rota outlives its members");
        let was_first = rota.members.first() == Some(&ticket);
        rota.members.remove(&ticket);
        rota.curious.remove(&ticket);
        if rota.members.is_empty() {
            self.by_request.remove(&request);
        } else if was_first {
            self.woken.extend(rota.members.first());
            if let Front::Placed(_) = rota.front {
                rota.front = Front::Placing { since: now };
            }
        }
    }

    pub fn stands_by(&self, ticket: TicketId) -> bool {
        self.of(ticket).is_some_and(|rota| rota.members.first() != Some(&ticket))
    }

    /// The second member, if `ticket` is the first.
    pub fn next(&self, ticket: TicketId) -> Option<TicketId> {
        let mut members = self.of(ticket)?.members.iter().copied();
        members.next().filter(|first| *first == ticket).and(members.next())
    }

    pub fn wake(&mut self, ticket: TicketId) {
        self.woken.push(ticket);
    }

    /// `None` for a ticket that is in no rota.
    pub fn front(&self, ticket: TicketId) -> Option<Front> {
        self.of(ticket).map(|rota| rota.front)
    }

    /// Has the ticket looked at again once the first member has its place.
    pub fn await_front(&mut self, ticket: TicketId) {
        if let Some(rota) = self.of_mut(ticket) {
            rota.curious.insert(ticket);
        }
    }

    pub fn note_place(&mut self, ticket: TicketId, position: Position) {
        if let Some(rota) = self.of_mut(ticket) {
            rota.front = Front::Placed(position);
            let curious = std::mem::take(&mut rota.curious);
            self.woken.extend(curious);
        }
    }

    pub fn take_woken(&mut self) -> Option<TicketId> {
        self.woken.pop()
    }

    #[cfg(feature = "internals")]
    pub fn members(&self) -> impl Iterator<Item = TicketId> {
        self.requests.keys().copied()
    }

    fn of(&self, ticket: TicketId) -> Option<&Rota> {
        self.by_request.get(self.requests.get(&ticket)?)
    }

    fn of_mut(&mut self, ticket: TicketId) -> Option<&mut Rota> {
        self.by_request.get_mut(self.requests.get(&ticket)?)
    }
}
