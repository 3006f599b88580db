//! A ticket's one write: choosing it, putting it into a transaction, and taking in the outcome.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    Finding, Goal, KeyLoss, Keys, State, Version, lease_choice::LeaseChoice, sent::SentKeys,
    stored::Stored,
};
use crate::{
    engine::{
        checks::KeyRead,
        commits::{Blame, Draft, Failure, Job, Lane},
        context::EtcdState,
        format::Position,
        ids::{Ids, TicketId},
        queues::Queues,
        timers::Alarm,
        watches::Interest,
    },
    store::{Key, LeaseId, Revision, Write, Written},
};

/// How long a write that etcd has refused is put off, unless a call is waiting for it.
const POSTPONEMENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writer {
    progress: Progress,
    /// Its write was in a rejected transaction, so it goes alone to find out whose fault that was.
    is_suspect: bool,
    /// A delete of unknown outcome may have been applied.
    may_have_deleted: bool,
    postponed_until: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Idle,
    Queued(Lane),
    InFlight(Lane, Operation),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Enqueue {
        lease: LeaseId,
    },
    /// Stores the value, and moves the keys if there is a `lease`.
    Rewrite {
        lease: Option<LeaseId>,
        version: Version,
    },
    Delete,
}

enum NextWrite {
    Ready(Lane, Operation),
    /// That lease has to be confirmed first.
    AfterRenewal(LeaseId),
}

/// What a ticket did when it was offered a transaction.
pub enum Contribution {
    /// It is in the transaction, or no longer has to be.
    Done,
    /// It no longer has anything to write, or has to wait for its lease.
    Withdrawn,
    /// It has to go in a later one, though others may fit.
    Deferred,
    NoRoom,
}

/// Before it is sent.
impl Keys {
    /// Queues the ticket for a transaction, if the goal needs a write.
    pub(super) fn ask_to_write(&mut self, goal: Goal, etcd: &mut EtcdState, now: Instant) {
        if self.are_in_flight() {
            return;
        }
        match self.next_write(goal, etcd, now) {
            // An entry in a slower lane is skipped when its time comes.
            Some(NextWrite::Ready(lane, operation))
                if self.writer.queued_in().is_none_or(|queued| lane < queued) =>
            {
                self.writer.progress = Progress::Queued(lane);
                let is_pressing = operation == Operation::Delete
                    && self.stored().is_some_and(|stored| stored.is_in_the_way(&etcd.queues));
                let lost_at = self.lost_at(lane, etcd);
                etcd.commits.queue(self.ticket, lane, lost_at, is_pressing, now);
            }
            Some(NextWrite::AfterRenewal(lease)) => etcd.leases.renew_for(lease, self.ticket, now),
            Some(NextWrite::Ready(..)) | None => {}
        }
    }

    /// The write is decided only now, because the ticket may have changed while it was queued.
    pub fn contribute(
        &mut self,
        goal: Goal,
        lane: Lane,
        draft: &mut Draft,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Contribution {
        if self.writer.queued_in() != Some(lane) {
            return Contribution::Done;
        }
        let Some(NextWrite::Ready(_, operation)) = self.next_write(goal, etcd, now) else {
            self.writer.progress = Progress::Idle;
            return Contribution::Withdrawn;
        };
        if self.hold_back(draft, &mut etcd.queues) {
            self.writer.progress = Progress::Idle;
            return Contribution::Done;
        }
        let is_enqueue = matches!(operation, Operation::Enqueue { .. });
        if is_enqueue && draft.has_reserved(&self.queues) {
            return Contribution::Deferred;
        }
        let goes_alone = self.writer.is_suspect && operation != Operation::Delete;
        let first_keys = || etcd.leases.get(operation.lease()?)?.first_keys();
        if goes_alone && !draft.is_empty()
            || !draft.has_room_for(&self.queues, is_enqueue)
            || is_enqueue && first_keys().is_some_and(|keys| draft.would_split(keys))
        {
            return Contribution::NoRoom;
        }
        operation.lease().into_iter().for_each(|id| etcd.leases.note_put(id));
        match (operation, &self.state) {
            (Operation::Enqueue { lease }, _) => self.enqueue(lease, draft, etcd, now),
            (Operation::Rewrite { lease, .. }, State::Stored(stored)) => {
                draft.add(self.ticket, stored.rewrites(self.contents.value(), lease), true);
            }
            (Operation::Delete, State::Stored(stored)) => {
                // The `Unlock` of an unfair hold has been answered already.
                draft.add(self.ticket, stored.deletes(), !self.terms().unfair);
            }
            _ => unreachable!("only stored keys are rewritten or deleted"),
        }
        self.writer.progress = Progress::InFlight(lane, operation);
        if goes_alone {
            draft.close();
        }
        Contribution::Done
    }

    pub(super) fn is_put_off(&self, goal: Goal, now: Instant) -> bool {
        let is_pressing = match goal {
            Goal::Live(live) => live.is_pressing,
            Goal::Stay => false,
            Goal::Delete => true,
        };
        self.writer.is_postponed(now) && !is_pressing
    }

    /// When a hold ends if this write has not landed.
    fn lost_at(&self, lane: Lane, etcd: &EtcdState) -> Option<Instant> {
        self.safe_until(&etcd.leases).filter(|_| lane == Lane::Hold)
    }

    /// The write that brings the goal nearer.
    fn next_write(&self, goal: Goal, etcd: &EtcdState, now: Instant) -> Option<NextWrite> {
        let rewrite = |lease| Operation::Rewrite { lease, version: self.contents.version() };
        let (live, lease) = match (&self.state, goal) {
            _ if self.is_put_off(goal, now) => return None,
            (State::Stored(stored), _) if stored.is_empty() => return None,
            (State::Absent | State::Stored(_), Goal::Live(live)) => (live, self.leases.chosen()?),
            (State::Stored(_), Goal::Delete) => {
                return Some(NextWrite::Ready(Lane::Release, Operation::Delete));
            }
            (State::Stored(_), Goal::Stay) if !self.contents.is_stored() => {
                return Some(NextWrite::Ready(Lane::Hold, rewrite(None)));
            }
            _ => return None,
        };
        let has_to_move = self.sole_lease() != Some(lease);
        if !has_to_move && self.contents.is_stored() {
            None
        } else if !etcd.leases.is_safe_at(lease, live.promised_until) {
            Some(NextWrite::AfterRenewal(lease))
        } else if self.stored().is_some() {
            let lane = if has_to_move || live.is_pressing { live.lane } else { Lane::Upkeep };
            Some(NextWrite::Ready(lane, rewrite(Some(lease))))
        } else {
            let enqueue = NextWrite::Ready(Lane::NewCall, Operation::Enqueue { lease });
            etcd.token_obstacle(now).is_none().then_some(enqueue)
        }
    }

    /// Returns true if the write has to wait for the delete of a key that a hand-off has passed.
    fn hold_back(&self, draft: &Draft, queues: &mut Queues) -> bool {
        let Some(position) = self.position().filter(|_| !self.is_waiting) else { return false };
        self.iter().any(|key| queues.hold_back(key, self.ticket, position, |it| draft.deletes(it)))
    }

    fn enqueue(&mut self, lease: LeaseId, draft: &mut Draft, etcd: &mut EtcdState, now: Instant) {
        let offset =
            draft.offset(|| etcd.numbering(now).expect("it was checked with the operation"));
        self.contents.set_place(draft.take_rank(), offset);
        let sent = SentKeys::new(&self.queues, lease, self.label(), self.ticket, etcd);
        let value = self.contents.value();
        let put = |key: &Key| Write::Put { key: key.clone(), value: value.clone(), lease };
        draft.add(self.ticket, sent.keys().map(put), true);
        for queue in &self.queues {
            draft.peek(queue, || etcd.queues.peek_range(queue, now));
            // Other clients' observers take the oldest key for the leader, so candidates must not
            // tie. And the holds of an unfair ticket get the tokens of the later places.
            if self.label().candidate || self.terms().unfair {
                draft.reserve(queue);
            }
        }
        self.state = State::Enqueuing(sent);
    }
}

/// After its reply.
impl Keys {
    pub fn finish_write(
        &mut self,
        job: Job,
        results: Vec<Written>,
        revision: Revision,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Vec<KeyLoss> {
        let (_, operation) = self.writer.land();
        self.writer.is_suspect = false;
        if let Operation::Enqueue { .. } = operation {
            return self.take_place(revision, etcd, now).into_iter().collect();
        }
        if let Operation::Rewrite { version, .. } = operation
            && results.iter().all(|result| *result == Written::Applied)
        {
            self.contents.mark_stored(version);
        }
        let outcome = |(key, result)| self.finish_key(key, operation, result, revision, etcd, now);
        job.keys.into_iter().zip(results).filter_map(outcome).collect()
    }

    /// Returns the keys of an enqueue that may still land. Reading them as absent would prove
    /// nothing, so they are looked for as long as their lease lives, and the call enqueues anew.
    pub fn fail_write(
        &mut self,
        failure: &Failure,
        ids: &mut Ids,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Option<Self> {
        let (lane, operation) = self.writer.land();
        self.writer.is_suspect = matches!(failure.blame, Blame::OneOfThem);
        self.writer.may_have_deleted |= operation == Operation::Delete && failure.may_land;
        // To the front of its lane, so that calls keep their order.
        self.writer.progress = Progress::Queued(lane);
        etcd.commits.put_back(self.ticket, lane, self.lost_at(lane, etcd));

        let lease = operation.lease()?;
        if let Blame::MissingLease = failure.blame {
            etcd.leases.forget(lease);
        }
        match mem::take(&mut self.state) {
            State::Enqueuing(sent) if failure.may_land && etcd.leases.get(lease).is_some() => {
                return Some(self.look_for(sent, ids.next_serial(), etcd, now));
            }
            State::Enqueuing(sent) => sent.release(&mut etcd.queues),
            other => self.state = other,
        }
        if let (State::Stored(stored), true) = (&mut self.state, failure.may_land) {
            stored.note_doubtful_move(lease);
        }
        None
    }

    pub(super) fn take_place(
        &mut self,
        created: Revision,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Option<KeyLoss> {
        let (State::Enqueuing(sent) | State::Doubtful(sent)) = mem::take(&mut self.state) else {
            unreachable!("keys have their names until the enqueue is answered")
        };
        let position = Position { created, place: self.label().place };
        self.enter_queues(Stored::enqueued(sent, position, now), etcd)
    }

    /// The keys of a new `ticket`, which deletes them if they appear.
    fn look_for(
        &self,
        sent: SentKeys,
        ticket: TicketId,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Self {
        // They appear together, but an operator may remove one.
        for key in sent.keys() {
            etcd.queues.give_key(key, ticket);
            etcd.checks.check_soon(key.clone());
            etcd.watches.start(Interest::Doubtful, key, now);
        }
        let leases = LeaseChoice::doubtful(sent.lease(), ticket, &mut etcd.leases, now);
        Self { state: State::Doubtful(sent), leases, ..self.for_cleanup(ticket) }
    }

    fn finish_key(
        &mut self,
        key: Key,
        operation: Operation,
        result: Written,
        revision: Revision,
        etcd: &mut EtcdState,
        now: Instant,
    ) -> Option<KeyLoss> {
        let is_known = self.iter().any(|own| *own == key);
        match (result, operation, &mut self.state) {
            (Written::Applied, Operation::Delete, State::Stored(stored)) => {
                stored.remove(&key, revision, etcd);
                None
            }
            (Written::Applied, _, State::Stored(stored)) => {
                stored.note_rewrite(&key, operation.lease(), revision);
                None
            }
            (Written::Applied, ..) => None,
            // It was seen to go while this delete was in flight, but not by this delete.
            (Written::Skipped(_), Operation::Delete, _) if !is_known => {
                Some(KeyLoss::Removed { was_ours: true })
            }
            (Written::Skipped(record), ..) => {
                // The reply is newer than the keys, even if a restore has given it a lower number.
                let revision = revision.max(self.position().map_or(0, |it| it.created));
                match self.observe(&KeyRead { key, record, revision }, etcd, now) {
                    Finding::Loss(loss) => Some(loss),
                    Finding::Nothing | Finding::Changed => None,
                }
            }
        }
    }
}

impl Writer {
    pub fn is_idle(&self) -> bool {
        self.progress == Progress::Idle
    }

    pub fn queued_in(&self) -> Option<Lane> {
        if let Progress::Queued(lane) = self.progress { Some(lane) } else { None }
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.progress, Progress::InFlight(..))
    }

    pub fn moving_to(&self) -> Option<LeaseId> {
        if let Progress::InFlight(_, operation) = self.progress { operation.lease() } else { None }
    }

    pub fn is_deleting(&self) -> bool {
        matches!(self.progress, Progress::InFlight(_, Operation::Delete))
    }

    pub fn may_have_deleted(&self) -> bool {
        self.may_have_deleted || self.is_deleting()
    }

    pub fn is_postponed(&self, now: Instant) -> bool {
        Some(now) < self.postponed_until
    }

    pub fn postpone(&mut self, now: Instant) {
        self.postponed_until = Some(now + POSTPONEMENT);
    }

    pub fn resume(&mut self) {
        self.postponed_until = None;
    }

    pub fn resume_in_time(&mut self, alarm: &mut Alarm) {
        self.postponed_until.take_if(|until| alarm.wait_for(*until));
    }

    fn land(&mut self) -> (Lane, Operation) {
        let Progress::InFlight(lane, operation) = mem::take(&mut self.progress) else {
            unreachable!("only a write in flight has an outcome")
        };
        (lane, operation)
    }
}

impl Operation {
    /// The lease that it puts the keys on.
    fn lease(self) -> Option<LeaseId> {
        match self {
            Self::Enqueue { lease } => Some(lease),
            Self::Rewrite { lease, .. } => lease,
            Self::Delete => None,
        }
    }
}
