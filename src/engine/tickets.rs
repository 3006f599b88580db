//! All tickets: how many there are of each kind, and which have to be looked at.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use super::{
    checks::KeyRead,
    context::Context,
    format::eldest_of,
    ids::TicketId,
    ticket::{Step, Ticket},
    timers::Timers,
};

#[derive(Default)]
pub struct Tickets {
    all: BTreeMap<TicketId, Box<Ticket>>,
    counts: Counts,
    touched: BTreeSet<TicketId>,
    alarms: Timers<TicketId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// With the calls that wait locally.
    pub waiters: usize,
    pub local_calls: usize,
    pub holds: usize,
}

impl Tickets {
    pub fn get(&self, id: TicketId) -> Option<&Ticket> {
        self.all.get(&id).map(Box::as_ref)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Ticket> {
        self.all.values().map(Box::as_ref)
    }

    /// With the calls that wait locally, which take as much memory.
    pub fn count(&self) -> usize {
        self.all.len() + self.counts.local_calls
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.alarms.next()
    }

    /// When the oldest of the calls for a lock was made. A candidate is meant to wait.
    pub fn oldest_wait(&self) -> Option<Instant> {
        self.waiters().filter(|(it, _)| !it.keys().label().candidate).map(|(_, asked)| asked).min()
    }

    /// The oldest of the calls whose owner has another ticket here. Every deadlock has such a call.
    pub fn oldest_nested_wait(&self) -> Option<Instant> {
        let mut live: HashMap<&str, usize> =
            self.waiters().map(|(it, _)| (root_owner(it), 0)).collect();
        live.remove("");
        for ticket in
            self.iter().take_while(|_| self.counts.waiters > 0).filter(|it| !it.has_ended())
        {
            live.entry(root_owner(ticket)).and_modify(|count| *count += 1);
        }
        let nested = self.waiters().filter(|(it, _)| live.get(root_owner(it)) > Some(&1));
        nested.map(|(_, asked)| asked).min()
    }

    pub fn insert(&mut self, ticket: Box<Ticket>) {
        self.counts.replace(Counts::default(), Counts::of(&ticket));
        self.touch(ticket.id());
        self.all.insert(ticket.id(), ticket);
    }

    /// Changes a ticket, if it is still there, and has it advance in this flush.
    pub fn change<T>(&mut self, id: TicketId, change: impl FnOnce(&mut Ticket) -> T) -> Option<T> {
        self.change_quietly(id, change).inspect(|_| self.touch(id))
    }

    pub fn change_quietly<T>(
        &mut self,
        id: TicketId,
        change: impl FnOnce(&mut Ticket) -> T,
    ) -> Option<T> {
        let ticket = self.all.get_mut(&id)?;
        let before = Counts::of(ticket);
        let outcome = change(ticket);
        self.counts.replace(before, Counts::of(ticket));
        Some(outcome)
    }

    pub fn change_each(&mut self, mut change: impl FnMut(&mut Ticket)) {
        for id in self.all.keys().copied().collect::<Vec<_>>() {
            self.change(id, &mut change);
        }
    }

    /// Takes in what a key held, if it is a ticket's.
    pub fn observe(&mut self, read: &KeyRead, cx: &mut Context) {
        if let Some(id) = cx.etcd.queues.owner_of(&read.key)
            && self.change_quietly(id, |ticket| ticket.observe(read, cx)) == Some(true)
        {
            self.touch(id);
        }
    }

    pub fn touch(&mut self, id: TicketId) {
        self.touched.insert(id);
    }

    pub fn touch_due(&mut self, now: Instant) {
        while let Some(id) = self.alarms.pop_due(now) {
            self.touch(id);
        }
    }

    pub fn take_touched(&mut self) -> Option<TicketId> {
        self.touched.pop_first()
    }

    /// Advances a ticket, and forgets it once its keys are gone.
    pub fn advance(&mut self, id: TicketId, cx: &mut Context) -> Step {
        let step = self.change_quietly(id, |ticket| ticket.advance(cx)).unwrap_or_default();
        let is_over = self.get(id).is_some_and(|it| it.has_ended() && it.keys().are_gone());
        if is_over {
            self.all.remove(&id);
        }
        self.alarms.set(id, step.wake.filter(|_| !is_over));
        step
    }

    /// Each waiting call, and when it was made.
    fn waiters(&self) -> impl Iterator<Item = (&Ticket, Instant)> {
        let calls =
            self.iter().flat_map(|it| it.waiters().map(move |waiter| (it, waiter.call().asked)));
        calls.take(self.counts.waiters)
    }
}

/// etcd has no owner for an unfair ticket, so no search could find a deadlock through it.
fn root_owner(ticket: &Ticket) -> &str {
    let label = ticket.keys().label();
    if label.terms.unfair { "" } else { eldest_of(&label.owner) }
}

impl Counts {
    pub fn of(ticket: &Ticket) -> Self {
        let (local_calls, holds) = (ticket.local_calls(), ticket.hold().iter().count());
        Self { waiters: ticket.waiter().iter().count() + local_calls, local_calls, holds }
    }

    pub fn replace(&mut self, before: Self, after: Self) {
        self.waiters = self.waiters + after.waiters - before.waiters;
        self.local_calls = self.local_calls + after.local_calls - before.local_calls;
        self.holds = self.holds + after.holds - before.holds;
    }
}
