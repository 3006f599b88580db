//! Puts a ticket's write into a transaction, and takes in what etcd says of its keys.

use std::mem;

use super::{
    Finding, Goal, Keys, Mishap, State, lease_choice::LeaseChoice, named::Named, stored::Stored,
    writer::Operation,
};
use crate::{
    engine::{
        call::Loss,
        checks::Sighting,
        commits::{Blame, Draft, Failure, Job, Lane},
        context::Context,
        format::Position,
        leases::Leases,
        watches::Interest,
    },
    store::{Key, LeaseId, Revision, Write, Written},
};

/// What a ticket did when it was offered a transaction.
pub enum Contribution {
    Made,
    /// It no longer has anything to write, or has to wait for its lease.
    Withdrawn,
    /// It has to go in a later one, though others may fit.
    Deferred,
    NoRoom,
}

impl Keys {
    /// The write is decided only now, because the ticket may have changed while it was queued.
    pub fn contribute(
        &mut self,
        goal: Goal,
        lane: Lane,
        draft: &mut Draft,
        cx: &mut Context,
    ) -> Contribution {
        if self.writer.queued_in() != Some(lane) {
            return Contribution::Made;
        }
        let Some((_, operation)) = self.prepare_write(goal, cx) else {
            self.writer.withdraw();
            return Contribution::Withdrawn;
        };
        if self.is_held_back(draft, cx) {
            self.writer.withdraw();
            return Contribution::Made;
        }
        let is_enqueue = matches!(operation, Operation::Enqueue { .. });
        if is_enqueue && draft.has_reserved(&self.queues) {
            return Contribution::Deferred;
        }
        let goes_alone = self.writer.goes_alone(operation);
        if goes_alone && !draft.is_empty() || !draft.has_room_for(&self.queues, is_enqueue) {
            return Contribution::NoRoom;
        }
        match (operation, &self.state) {
            (Operation::Enqueue { lease }, _) => self.enqueue(lease, draft, cx),
            (Operation::Rewrite { lease, .. }, State::Stored(stored)) => {
                draft.add(self.ticket, stored.rewrites(self.contents.value(), lease));
            }
            (Operation::Delete, State::Stored(stored)) => draft.add(self.ticket, stored.deletes()),
            _ => unreachable!("only stored keys are rewritten or deleted"),
        }
        if operation == Operation::Delete && self.terms().unfair {
            draft.note_no_caller();
        }
        self.writer.begin(lane, operation);
        if goes_alone {
            draft.close();
        }
        Contribution::Made
    }

    pub fn finish_write(
        &mut self,
        job: Job,
        results: Vec<Written>,
        revision: Revision,
        cx: &mut Context,
    ) -> Vec<Mishap> {
        let operation = self.writer.finish();
        if let Operation::Rewrite { version, .. } = operation
            && results.iter().all(|result| *result == Written::Applied)
        {
            self.contents.mark_stored(version);
        }
        if let Operation::Enqueue { .. } = operation {
            return self.confirm_enqueue(revision, cx).into_iter().collect();
        }
        let outcome = |(key, result)| self.finish_key(key, operation, result, revision, cx);
        job.keys.into_iter().zip(results).filter_map(outcome).collect()
    }

    /// Returns the keys of an enqueue that may still land. Reading them as absent would prove
    /// nothing, so they are looked for as long as their lease lives, and the call enqueues anew.
    pub fn fail_write(&mut self, failure: &Failure, cx: &mut Context) -> Option<Self> {
        let operation = self.writer.fail(failure, self.ticket, &mut cx.commits);
        let lease = operation.lease()?;
        if let Blame::MissingLease = failure.blame {
            cx.leases.forget(lease);
        }
        match mem::take(&mut self.state) {
            State::Enqueuing(named) if failure.may_land && cx.leases.get(lease).is_some() => {
                return Some(self.doubtful_heir(named, cx));
            }
            State::Enqueuing(named) => named.release(cx),
            other => self.state = other,
        }
        if let (State::Stored(stored), true) = (&mut self.state, failure.may_land) {
            stored.note_doubtful_move(lease);
        }
        None
    }

    pub fn observe(&mut self, sighting: &Sighting, cx: &mut Context) -> Finding {
        let finding = match (&mut self.state, &sighting.record) {
            (State::Stored(stored), _) => stored.observe(sighting, self.writer.moving_to(), cx),
            (State::Doubtful(named), Some(record)) if named.is_shown_by(record) => {
                named.keys().for_each(|key| cx.watches.stop(Interest::Doubtful, key));
                self.confirm_enqueue(record.created, cx);
                Finding::Changed
            }
            (State::Doubtful(named), Some(_)) if !named.may_be_stale(sighting.revision) => {
                cx.contact.note_restore();
                Finding::Nothing
            }
            _ => Finding::Nothing,
        };
        if let Finding::Mishap(Mishap::Recalled) = finding {
            self.contents.note_recall();
        }
        finding
    }

    /// Where a move may have saved the keys, the next write finds out. An enqueue in flight is
    /// left to its reply.
    pub fn lose_lease(&self, lease: LeaseId, leases: &Leases) -> Option<Mishap> {
        let are_gone = match &self.state {
            State::Stored(stored) => stored.went_with(lease, self.writer.moving_to(), leases),
            State::Doubtful(named) => named.lease() == lease,
            State::Absent | State::Enqueuing(_) => false,
        };
        are_gone.then_some(Mishap::Left(Loss::LeaseGone))
    }

    fn is_held_back(&self, draft: &Draft, cx: &mut Context) -> bool {
        let Some(position) = self.position().filter(|_| !self.is_waiting) else { return false };
        self.iter()
            .any(|key| cx.queues.hold_back(key, self.ticket, position, |it| draft.deletes(it)))
    }

    fn enqueue(&mut self, lease: LeaseId, draft: &mut Draft, cx: &mut Context) {
        let offset = draft.offset(|| cx.numbering().expect("it was checked with the operation"));
        self.contents.set_place(draft.take_place(), offset);
        let named = Named::new(&self.queues, lease, self.label(), self.ticket, cx);
        let value = self.contents.value();
        let put = |key: &Key| Write::Put { key: key.clone(), value: value.clone(), lease };
        draft.add(self.ticket, named.keys().map(put));
        for queue in &self.queues {
            draft.peek(queue, || cx.queues.peek_range(queue, cx.now));
            // Other clients' observers take the oldest key for the leader, so candidates must not
            // tie. And the holds of an unfair ticket get the tokens of the later places.
            if self.label().candidate || self.terms().unfair {
                draft.reserve(queue);
            }
        }
        self.state = State::Enqueuing(named);
    }

    fn confirm_enqueue(&mut self, created: Revision, cx: &mut Context) -> Option<Mishap> {
        let (State::Enqueuing(named) | State::Doubtful(named)) = mem::take(&mut self.state) else {
            unreachable!("keys have their names until the enqueue is answered")
        };
        let position = Position { created, place: self.label().place };
        self.seat(Stored::enqueued(named, position, cx.now), cx)
    }

    fn doubtful_heir(&self, named: Named, cx: &mut Context) -> Self {
        let heir = self.heir(cx);
        // They appear together, but an operator may remove one.
        for key in named.keys() {
            cx.queues.give_key(key, heir.ticket);
            cx.checks.check_soon(key.clone());
            cx.watches.start(Interest::Doubtful, key, cx.now);
        }
        let leases = LeaseChoice::doubtful(named.lease(), heir.ticket, &mut cx.leases, cx.now);
        Self { state: State::Doubtful(named), leases, ..heir }
    }

    fn finish_key(
        &mut self,
        key: Key,
        operation: Operation,
        result: Written,
        revision: Revision,
        cx: &mut Context,
    ) -> Option<Mishap> {
        let is_known = self.iter().any(|own| *own == key);
        match (result, operation, &mut self.state) {
            (Written::Applied, Operation::Delete, State::Stored(stored)) => {
                stored.remove(&key, revision, cx);
                None
            }
            (Written::Applied, _, State::Stored(stored)) => {
                stored.note_rewrite(&key, operation.lease(), revision);
                None
            }
            (Written::Applied, ..) => None,
            // It was seen to go while this delete was in flight, but not by this delete.
            (Written::Skipped(_), Operation::Delete, _) if !is_known => {
                Some(Mishap::Removed { was_ours: true })
            }
            (Written::Skipped(record), ..) => {
                // The reply is newer than the keys, even if a restore has given it a lower number.
                let revision = revision.max(self.position().map_or(0, |it| it.created));
                match self.observe(&Sighting { key, record, revision }, cx) {
                    Finding::Mishap(mishap) => Some(mishap),
                    Finding::Nothing | Finding::Changed => None,
                }
            }
        }
    }
}
