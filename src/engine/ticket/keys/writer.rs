//! A ticket's part in the transactions. It has at most one write queued or in flight.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::contents::Version;
use crate::{
    engine::{
        commits::{Blame, Commits, Failure, Lane},
        ids::TicketId,
        timers::Alarm,
    },
    store::LeaseId,
};

/// How long a write that etcd has refused is put off, unless a call is waiting for it.
const POSTPONEMENT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Writer {
    state: State,
    /// Its write was in a rejected transaction, so it goes alone to find out whose fault that was.
    is_suspect: bool,
    /// A delete of unknown outcome may have been applied.
    may_have_deleted: bool,
    postponed_until: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Queued(Lane),
    InFlight(Lane, Operation),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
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

impl Writer {
    pub fn is_idle(&self) -> bool {
        self.state == State::Idle
    }

    pub fn queued_in(&self) -> Option<Lane> {
        if let State::Queued(lane) = self.state { Some(lane) } else { None }
    }

    pub fn in_flight(&self) -> Option<Operation> {
        if let State::InFlight(_, operation) = self.state { Some(operation) } else { None }
    }

    pub fn moving_to(&self) -> Option<LeaseId> {
        self.in_flight().and_then(Operation::lease)
    }

    pub fn is_deleting(&self) -> bool {
        self.in_flight() == Some(Operation::Delete)
    }

    pub fn may_have_deleted(&self) -> bool {
        self.may_have_deleted || self.is_deleting()
    }

    pub fn goes_alone(&self, operation: Operation) -> bool {
        self.is_suspect && operation != Operation::Delete
    }

    pub fn is_postponed(&self, now: Instant) -> bool {
        self.postponed_until.is_some_and(|until| now < until)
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

    /// Returns true if the ticket has to be queued. Its entry in a slower lane is then skipped.
    pub fn enter(&mut self, lane: Lane) -> bool {
        let is_sooner = self.is_idle() || self.queued_in().is_some_and(|queued| lane < queued);
        if is_sooner {
            self.state = State::Queued(lane);
        }
        is_sooner
    }

    pub fn withdraw(&mut self) {
        self.state = State::Idle;
    }

    pub fn begin(&mut self, lane: Lane, operation: Operation) {
        self.state = State::InFlight(lane, operation);
    }

    pub fn finish(&mut self) -> Operation {
        self.is_suspect = false;
        self.land().1
    }

    /// Goes back to the front of its lane, so that calls keep their order.
    pub fn fail(
        &mut self,
        failure: &Failure,
        ticket: TicketId,
        commits: &mut Commits,
    ) -> Operation {
        let (lane, operation) = self.land();
        self.is_suspect = matches!(failure.blame, Blame::OneOfThem);
        self.may_have_deleted |= operation == Operation::Delete && failure.may_land;
        self.state = State::Queued(lane);
        commits.put_back(ticket, lane);
        operation
    }

    fn land(&mut self) -> (Lane, Operation) {
        let State::InFlight(lane, operation) = mem::take(&mut self.state) else {
            unreachable!("only a write in flight has an outcome")
        };
        (lane, operation)
    }
}

impl Operation {
    /// The lease that it puts the keys on.
    pub fn lease(self) -> Option<LeaseId> {
        match self {
            Self::Enqueue { lease } => Some(lease),
            Self::Rewrite { lease, .. } => lease,
            Self::Delete => None,
        }
    }
}
