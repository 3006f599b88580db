use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use super::{CallId, ticket::TicketId};
use crate::store::LeaseId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    Ticket(TicketId),
    Lease(LeaseId),
    Lookup(CallId),
    /// The slow read that backs the watches.
    Backing,
    /// The end of a pause after a failed request.
    Retry,
    /// The end of the wait for a fuller transaction.
    Gathering,
}

/// At most one deadline for each timer.
#[derive(Default)]
pub struct Timers {
    due: BTreeSet<(Instant, Timer)>,
    deadlines: HashMap<Timer, Instant>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline: Option<Instant>) {
        let previous = match deadline {
            Some(deadline) => self.deadlines.insert(timer, deadline),
            None => self.deadlines.remove(&timer),
        };
        if let Some(previous) = previous {
            self.due.remove(&(previous, timer));
        }
        self.due.extend(deadline.map(|deadline| (deadline, timer)));
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.deadlines.contains_key(&timer)
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        let (_, timer) = *self.due.first().filter(|(deadline, _)| *deadline <= now)?;
        self.set(timer, None);
        Some(timer)
    }
}
