//! One ticket's keys in etcd. The ticket states a [`Goal`], and this part writes until it is met.

mod contents;
mod goal;
mod lease_choice;
mod news;
mod sent;
mod stored;
mod write;

use std::{mem, slice, time::Instant};

use bytes::Bytes;

pub use contents::{Contents, Version};
pub use goal::{Goal, Live};
pub use news::{Finding, KeyLoss};
pub use stored::InheritedKey;
pub use write::Contribution;

use crate::{
    engine::{
        context::EtcdState,
        format::{Label, Position, Terms, queue_of},
        ids::TicketId,
        leases::{Lease, Leases, Plan},
        queues::{Own, Queues, Standing},
        timers::Alarm,
    },
    store::{Key, LeaseId, Revision},
};
use lease_choice::LeaseChoice;
use sent::SentKeys;
use stored::Stored;
use write::Writer;

pub struct Keys {
    ticket: TicketId,
    /// One for each name.
    queues: Vec<Key>,
    /// Their queues are to say when the ticket's turn has come.
    is_waiting: bool,
    state: State,
    contents: Contents,
    leases: LeaseChoice,
    writer: Writer,
}

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Enqueuing(SentKeys),
    /// The outcome of the enqueue is unknown, so they may appear for as long as their lease lives.
    Doubtful(SentKeys),
    Stored(Stored),
}

/// What the ticket asks for.
impl Keys {
    /// Keys that have yet to be written, for a call that waits.
    pub fn new(ticket: TicketId, queues: Vec<Key>, contents: Contents) -> Self {
        let (state, leases, writer) = Default::default();
        Self { ticket, queues, is_waiting: true, state, contents, leases, writer }
    }

    /// Asks for the lease, the reads, the watches and the write that the goal needs.
    pub fn pursue(&mut self, goal: Goal, etcd: &mut EtcdState, alarm: &mut Alarm) {
        let now = alarm.now();
        self.writer.resume_in_time(alarm);
        if let Goal::Live(live) = goal {
            self.ask_for_proof(live, etcd, now);
        }
        self.choose_lease(goal, &mut etcd.leases, now);
        if let State::Stored(stored) = &mut self.state {
            stored.watch_in_time(&mut etcd.watches, alarm);
        }
        self.ask_to_write(goal, etcd, now);
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Label)) {
        self.contents.edit(edit);
        self.writer.resume();
    }

    /// Names the next caller of an unfair ticket. That is not worth a write of its own.
    pub fn set_caller(&mut self, note: String, owner: String) {
        self.contents.set_caller(note, owner);
    }

    pub fn propose(&mut self, proposal: Bytes) {
        self.contents.propose(proposal);
    }

    /// Has them choose a lease anew, although the plan may look the same.
    pub fn reconsider_lease(&mut self) {
        self.leases.reconsider();
    }

    /// Puts off every write that no call is waiting for.
    pub fn postpone(&mut self, now: Instant) {
        self.writer.postpone(now);
    }

    /// Has the ticket looked at again once its standing in that queue is known.
    pub fn await_standing(&self, name: &Key, queues: &mut Queues) {
        queues.await_standing(name, self.ticket, self.known_position(), self.terms().mode);
    }

    pub fn stop_waiting(&mut self, queues: &mut Queues) {
        self.is_waiting = false;
        self.iter().for_each(|key| queues.stop_waiting(key, self.known_position()));
    }

    /// Takes the word of the ticket that hands off to them for their being there at `revision`.
    pub fn count_as_seen(&mut self, revision: Revision) {
        if let State::Stored(stored) = &mut self.state {
            stored.count_as_seen(revision);
        }
    }

    /// Takes on the keys of an earlier process, which were there at the revision `seen`.
    pub fn inherit(
        &mut self,
        keys: Vec<InheritedKey>,
        position: Position,
        label: &Label,
        seen: Revision,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Option<KeyLoss> {
        self.contents.inherit(label);
        self.enter_queues(Stored::inherited(keys, position, seen, now), etcd)
    }

    /// Holds their writes back until the keys are gone that an earlier process had passed.
    pub fn clear_passed_keys(&self, queues: &mut Queues) {
        for key in self.iter() {
            queues.clear_passed_keys(&queue_of(key), self.known_position(), self.terms().mode);
        }
    }

    /// Passes stored keys on to a new `ticket`, which only deletes them.
    pub fn split_off(&mut self, ticket: TicketId, etcd: &mut EtcdState) -> Self {
        let mut cleanup = self.for_cleanup(ticket);
        if let State::Stored(stored) = mem::take(&mut self.state) {
            cleanup.enter_queues(stored, etcd);
        }
        cleanup
    }

    /// The same for all but the key in `queue`.
    pub fn keep_only(&mut self, queue: &Key, ticket: TicketId, etcd: &mut EtcdState) -> Self {
        let mut cleanup = self.for_cleanup(ticket);
        if let State::Stored(stored) = &mut self.state {
            let index = self.queues.iter().position(|it| it == queue).expect("it has joined it");
            cleanup.enter_queues(stored.keep_only(queue, index as u8), etcd);
        }
        cleanup
    }

    /// Asks for the read and the renewals that a call is waiting for. The ticket hears of each.
    fn ask_for_proof(&self, live: Live, etcd: &mut EtcdState, now: Instant) {
        if self.seen() < live.seen_at {
            self.iter().for_each(|key| etcd.checks.check_now(key.clone()));
        }
        let Some(moment) = live.safe_past.filter(|_| self.stored().is_some()) else { return };
        for lease in self.possible_leases() {
            if !etcd.leases.is_safe_at(lease, moment) {
                etcd.leases.renew_for(lease, self.ticket, now);
            }
        }
    }

    fn choose_lease(&mut self, goal: Goal, leases: &mut Leases, now: Instant) {
        let mut choice = mem::take(&mut self.leases);
        match goal {
            Goal::Live(_) if self.is_put_off(goal, now) => {}
            Goal::Live(live) => {
                let is_new = matches!(self.state, State::Absent);
                if !choice.will_do(live.plan, is_new, leases) {
                    choice.choose(leases.join(live.plan, self.ticket, self.queues.len(), now));
                }
            }
            Goal::Stay | Goal::Delete => choice.retire(self.ticket, leases, now),
        }
        let is_possible = |id| !self.are_gone() && self.possible_leases().any(|lease| lease == id);
        choice.prune(is_possible, self.ticket, leases, now);
        self.leases = choice;
    }

    fn for_cleanup(&self, ticket: TicketId) -> Self {
        Self { is_waiting: false, ..Self::new(ticket, self.queues.clone(), self.contents.clone()) }
    }

    fn enter_queues(&mut self, mut stored: Stored, etcd: &mut EtcdState) -> Option<KeyLoss> {
        let Self { ticket, is_waiting, .. } = *self;
        let occupant = Own { ticket, is_waiting, is_adopted: stored.is_adopted() };
        let loss = stored.enter_queues(self.terms().mode, occupant, etcd);
        self.state = State::Stored(stored);
        loss
    }
}

/// What is known.
impl Keys {
    pub fn ticket(&self) -> TicketId {
        self.ticket
    }

    pub fn queues(&self) -> &[Key] {
        &self.queues
    }

    /// Those in which it has, or is to have, a key.
    pub fn queues_joined(&self) -> &[Key] {
        let aside_in = self.stored().and_then(Stored::aside_in);
        aside_in.map_or(&self.queues, |index| slice::from_ref(&self.queues[index as usize]))
    }

    pub fn are_aside(&self) -> bool {
        self.stored().and_then(Stored::aside_in).is_some()
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn label(&self) -> &Label {
        self.contents.label()
    }

    pub fn terms(&self) -> Terms {
        self.label().terms
    }

    /// Known once the enqueue is confirmed.
    pub fn position(&self) -> Option<Position> {
        self.stored().map(Stored::position)
    }

    pub fn known_position(&self) -> Position {
        self.position().expect("the keys have a place")
    }

    /// The ticket's own, once the enqueue is confirmed.
    pub fn token(&self) -> Option<i64> {
        self.position().map(|position| self.label().token(position.created))
    }

    pub fn known_token(&self) -> i64 {
        self.label().token(self.known_position().created)
    }

    /// The keys that etcd is known to have had.
    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.stored().into_iter().flat_map(Stored::keys)
    }

    /// The latest revision at which all are known to have existed.
    pub fn seen(&self) -> Revision {
        self.stored().map_or(0, Stored::seen)
    }

    /// For keys that have a place.
    pub fn first_queue_that_is(&self, standing: Standing, queues: &Queues) -> Option<&Key> {
        let (position, mode) = (self.position()?, self.terms().mode);
        let mut joined = self.queues_joined().iter();
        joined.find(|name| queues.get(name).standing(position, mode) == standing)
    }

    /// How long they are sure to last. A move may land at any time, so the earliest deadline of all
    /// possible leases counts.
    pub fn safe_until(&self, leases: &Leases) -> Option<Instant> {
        let possible = self.stored().map(|_| self.possible_leases())?;
        possible.map(|id| leases.get(id)?.safe_until()).min().flatten()
    }

    /// Whether the next ticket may start before these are deleted. Not if they mean something to
    /// anyone after `Unlock`: a guard, another handle, an observer or a timer.
    pub fn may_hand_off(&self) -> bool {
        let Label { terms, reentrant, candidate, .. } = self.label();
        let has_other_handles = *reentrant || terms.unfair;
        self.queues.len() == 1
            && !(terms.guard || has_other_handles || *candidate || terms.lingers())
    }

    /// While a delete is in flight, only its reply can tell whether somebody else was first.
    pub fn are_gone(&self) -> bool {
        match &self.state {
            State::Absent => !self.writer.is_deleting(),
            State::Stored(stored) => stored.is_empty() && !self.writer.is_deleting(),
            State::Enqueuing(_) | State::Doubtful(_) => false,
        }
    }

    pub fn are_doubtful(&self) -> bool {
        matches!(self.state, State::Doubtful(_))
    }

    /// Whether none is, or may yet land, on a lease of this process.
    pub fn are_foreign(&self) -> bool {
        let is_foreign =
            |stored: &Stored| !stored.may_be_ours() && self.writer.moving_to().is_none();
        self.stored().is_none_or(|stored| stored.is_empty() || is_foreign(stored))
    }

    pub fn are_in_flight(&self) -> bool {
        self.writer.is_in_flight()
    }

    /// Whether etcd has their contents, or has refused them.
    pub fn are_at_rest(&self, now: Instant) -> bool {
        self.writer.is_idle() && (self.contents.is_stored() || self.writer.is_postponed(now))
    }

    pub fn may_have_deleted(&self) -> bool {
        self.writer.may_have_deleted()
    }

    pub fn chosen_lease(&self) -> Option<LeaseId> {
        self.leases.chosen()
    }

    /// The lease of all keys, if there is no doubt about it.
    pub fn sole_lease(&self) -> Option<LeaseId> {
        let mut possible = self.stored().map(|_| self.possible_leases())?;
        possible.next().filter(|first| possible.all(|other| other == *first))
    }

    /// Whether they are stored, and every lease that they may be on is of that plan.
    pub fn are_on(&self, plan: Plan, leases: &Leases) -> bool {
        let fits = |id| leases.get(id).is_some_and(|lease| lease.plan().fits(plan));
        self.stored().is_some() && self.possible_leases().all(fits)
    }

    /// Whether one of those is a former leader's.
    pub fn have_to_leave(&self, leases: &Leases) -> bool {
        self.possible_leases().filter_map(|id| leases.get(id)).any(Lease::is_distrusted)
    }

    /// With repeats.
    pub fn possible_leases(&self) -> impl Iterator<Item = LeaseId> {
        let doubtful = if let State::Doubtful(sent) = &self.state { Some(sent) } else { None };
        let stored = self.stored().into_iter().flat_map(Stored::possible_leases);
        // A move can still be in flight for keys that are known to have gone.
        let moving_to = self.writer.moving_to().filter(|_| !matches!(self.state, State::Absent));
        stored.chain(doubtful.map(SentKeys::lease)).chain(moving_to)
    }

    #[cfg(feature = "internals")]
    pub fn has_joined(&self, lease: LeaseId) -> bool {
        self.leases.has_joined(lease)
    }

    #[cfg(feature = "internals")]
    pub fn queued_in(&self) -> Option<crate::engine::commits::Lane> {
        self.writer.queued_in()
    }

    fn stored(&self) -> Option<&Stored> {
        if let State::Stored(stored) = &self.state { Some(stored) } else { None }
    }
}
