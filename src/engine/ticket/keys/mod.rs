//! One ticket's keys in etcd. The ticket states a [`Goal`], and this part writes until it is met.

mod contents;
mod exchange;
mod goal;
mod lease_choice;
mod named;
mod stored;
mod writer;

use std::{mem, time::Instant};

use bytes::Bytes;

pub use contents::{Contents, Version};
pub use exchange::Contribution;
pub use goal::{Goal, Mishap};
pub use stored::{Finding, Heirloom};

use crate::{
    engine::{
        commits::Lane,
        context::Context,
        format::{Label, Position, Terms, queue_of},
        ids::TicketId,
        leases::{Lease, Leases, Plan},
        queues::Local,
        timers::Alarm,
        watches::Interest,
    },
    store::{Key, LeaseId, Revision},
};
use lease_choice::{Applicant, LeaseChoice};
use named::Named;
use stored::Stored;
use writer::{Operation, Writer};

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
    Enqueuing(Named),
    /// The outcome of the enqueue is unknown, so they may appear for as long as their lease lives.
    Doubtful(Named),
    Stored(Stored),
}

/// What is known.
impl Keys {
    pub fn ticket(&self) -> TicketId {
        self.ticket
    }

    pub fn queues(&self) -> &[Key] {
        &self.queues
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

    pub fn held_position(&self) -> Position {
        self.position().expect("a hold has a place")
    }

    /// The ticket's own, once the enqueue is confirmed.
    pub fn token(&self) -> Option<i64> {
        self.position().map(|position| self.label().token(position.created))
    }

    pub fn held_token(&self) -> i64 {
        self.label().token(self.held_position().created)
    }

    /// The keys that etcd is known to have had.
    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.stored().into_iter().flat_map(Stored::keys)
    }

    /// The latest revision at which all are known to have existed.
    pub fn seen(&self) -> Revision {
        self.stored().map_or(0, Stored::seen)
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
        self.writer.in_flight().is_some()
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
        let doubtful = if let State::Doubtful(named) = &self.state { Some(named) } else { None };
        let stored = self.stored().into_iter().flat_map(Stored::possible_leases);
        // A move can still be in flight for keys that are known to have gone.
        let moving_to = self.writer.moving_to().filter(|_| !matches!(self.state, State::Absent));
        stored.chain(doubtful.map(Named::lease)).chain(moving_to)
    }

    #[cfg(feature = "internals")]
    pub fn has_joined(&self, lease: LeaseId) -> bool {
        self.leases.has_joined(lease)
    }

    #[cfg(feature = "internals")]
    pub fn queued_in(&self) -> Option<Lane> {
        self.writer.queued_in()
    }

    fn stored(&self) -> Option<&Stored> {
        if let State::Stored(stored) = &self.state { Some(stored) } else { None }
    }
}

/// What the ticket asks for.
impl Keys {
    /// Keys that have yet to be written, for a call that waits.
    pub fn new(ticket: TicketId, queues: Vec<Key>, contents: Contents) -> Self {
        let (state, leases, writer) = Default::default();
        Self { ticket, queues, is_waiting: true, state, contents, leases, writer }
    }

    /// Takes on the keys of an earlier process, which were there at the revision `seen`.
    pub fn inherit(
        &mut self,
        keys: Vec<Heirloom>,
        position: Position,
        label: &Label,
        seen: Revision,
        cx: &mut Context,
    ) -> Option<Mishap> {
        self.contents.inherit(label);
        self.seat(Stored::inherited(keys, position, seen, cx.now), cx)
    }

    /// Passes stored keys on, for a ticket that only deletes them.
    pub fn split_off(&mut self, cx: &mut Context) -> Self {
        let mut heir = self.heir(cx);
        if let State::Stored(stored) = mem::take(&mut self.state) {
            heir.seat(stored, cx);
        }
        heir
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

    pub fn stop_waiting(&mut self, cx: &mut Context) {
        self.is_waiting = false;
        if let Some(stored) = self.stored() {
            stored.keys().for_each(|key| cx.queues.stop_waiting(key, stored.position()));
        }
    }

    /// Returns how long they are sure to last, if that is past `moment`. Otherwise their leases
    /// are renewed, and the ticket hears when that is confirmed.
    ///
    /// A move may land at any time, so the earliest deadline of all possible leases counts.
    pub fn demand(&self, moment: Instant, cx: &mut Context) -> Option<Instant> {
        let deadlines = self.stored().map(|_| self.possible_leases())?.map(|id| {
            let is_safe = cx.leases.demand(id, moment, self.ticket, cx.now);
            cx.leases.get(id).filter(|_| is_safe)?.safe_until()
        });
        deadlines.min().flatten()
    }

    /// Counts them as seen at `revision`, on other evidence than a read.
    pub fn vouch(&mut self, revision: Revision) {
        if let State::Stored(stored) = &mut self.state {
            stored.vouch(revision);
        }
    }

    /// Asks for the lease, the write and the watches that the goal needs.
    pub fn pursue(&mut self, goal: Goal, cx: &mut Context, alarm: &mut Alarm) {
        self.writer.resume_in_time(alarm);
        match goal {
            Goal::Live { .. } if self.is_put_off(goal, cx.now) => {}
            Goal::Live { plan, .. } => {
                let is_new = matches!(self.state, State::Absent);
                let applicant = Applicant { ticket: self.ticket, keys: self.queues.len(), is_new };
                self.leases.choose(plan, applicant, &mut cx.leases, cx.now);
            }
            Goal::Stay | Goal::Delete => self.leases.retire(self.ticket, &mut cx.leases, cx.now),
        }
        let mut leases = mem::take(&mut self.leases);
        let is_possible = |id| !self.are_gone() && self.possible_leases().any(|lease| lease == id);
        leases.prune(is_possible, self.ticket, &mut cx.leases, cx.now);
        self.leases = leases;

        if let State::Stored(stored) = &mut self.state {
            stored.watch_in_time(cx, alarm);
        }
        if !self.are_in_flight()
            && let Some((lane, operation)) = self.prepare_write(goal, cx)
            && self.writer.enter(lane)
        {
            let is_pressing = operation == Operation::Delete
                && self.stored().is_some_and(|stored| stored.is_in_the_way(&cx.queues));
            cx.commits.queue(self.ticket, lane, is_pressing, cx.now);
        }
    }

    /// Lets go of keys that are not ours to delete.
    pub fn disown(&mut self, cx: &mut Context) {
        match mem::take(&mut self.state) {
            State::Absent => {}
            State::Stored(stored) => stored.disown(cx),
            State::Enqueuing(named) | State::Doubtful(named) => {
                named.keys().for_each(|key| cx.watches.stop(Interest::Doubtful, key));
                named.release(cx);
            }
        }
    }

    /// etcd was restored, so the revisions that are known of them mean nothing.
    pub fn start_over(&mut self, cx: &mut Context) {
        match &mut self.state {
            State::Stored(stored) => stored.forget_revisions(),
            // If they appear, an audit finds them.
            _ => self.disown(cx),
        }
    }

    /// Holds their writes back until the keys are gone that an earlier process had passed.
    pub fn clear_passed_keys(&self, cx: &mut Context) {
        let Some(stored) = self.stored() else { return };
        for key in stored.keys() {
            cx.queues.clear_passed_keys(&queue_of(key), stored.position(), self.terms().mode);
        }
    }

    /// Puts off every write that no call is waiting for.
    pub fn postpone(&mut self, now: Instant) {
        self.writer.postpone(now);
    }

    fn is_put_off(&self, goal: Goal, now: Instant) -> bool {
        let is_pressing = matches!(goal, Goal::Delete | Goal::Live { is_pressing: true, .. });
        self.writer.is_postponed(now) && !is_pressing
    }

    /// The write that brings the goal nearer. If it has to wait for its lease, the ticket hears
    /// when that is confirmed.
    fn prepare_write(&self, goal: Goal, cx: &mut Context) -> Option<(Lane, Operation)> {
        if self.is_put_off(goal, cx.now) {
            return None;
        }
        let rewrite = |lease| Operation::Rewrite { lease, version: self.contents.version() };
        let mut lease_until = |moment| {
            self.leases.chosen().filter(|id| cx.leases.demand(*id, moment, self.ticket, cx.now))
        };
        match (&self.state, goal) {
            (State::Absent, Goal::Live { promised_until, .. }) => {
                let enqueue = Operation::Enqueue { lease: lease_until(promised_until)? };
                cx.token_obstacle().is_none().then_some((Lane::NewCall, enqueue))
            }
            (State::Absent | State::Enqueuing(_) | State::Doubtful(_), _) => None,
            (State::Stored(stored), _) if stored.is_empty() => None,
            (State::Stored(_), Goal::Delete) => Some((Lane::Release, Operation::Delete)),
            (State::Stored(_), Goal::Stay) => {
                (!self.contents.is_stored()).then(|| (Lane::Hold, rewrite(None)))
            }
            (State::Stored(_), Goal::Live { promised_until, lane, is_pressing, .. }) => {
                let has_to_move = self.sole_lease() != self.leases.chosen();
                if !has_to_move && self.contents.is_stored() {
                    return None;
                }
                let lane = if has_to_move || is_pressing { lane } else { Lane::Upkeep };
                Some((lane, rewrite(Some(lease_until(promised_until)?))))
            }
        }
    }

    fn heir(&self, cx: &mut Context) -> Self {
        let keys = Self::new(cx.ids.next_serial(), self.queues.clone(), self.contents.clone());
        Self { is_waiting: false, ..keys }
    }

    fn seat(&mut self, mut stored: Stored, cx: &mut Context) -> Option<Mishap> {
        let Self { ticket, is_waiting, .. } = *self;
        let local = Local { ticket, is_waiting, is_adopted: stored.is_adopted() };
        let mishap = stored.seat(self.terms().mode, local, cx);
        self.state = State::Stored(stored);
        mishap
    }
}
