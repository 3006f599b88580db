//! Ways to be looked at again later.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

/// At most one deadline for each id.
pub struct Timers<Id> {
    due: BTreeSet<(Instant, Id)>,
    /// Ids come due in about their order, so a tree stays in the cache where a hash table does not.
    deadlines: BTreeMap<Id, Instant>,
}

/// Collects the moments that one ticket is waiting for, and keeps the earliest.
pub struct Alarm {
    now: Instant,
    next: Option<Instant>,
}

impl<Id> Default for Timers<Id> {
    fn default() -> Self {
        Self { due: BTreeSet::new(), deadlines: BTreeMap::new() }
    }
}

impl<Id: Clone + Ord> Timers<Id> {
    pub fn set(&mut self, id: Id, deadline: Option<Instant>) {
        let previous = match deadline {
            Some(deadline) => self.deadlines.insert(id.clone(), deadline),
            None => self.deadlines.remove(&id),
        };
        if previous != deadline {
            if let Some(previous) = previous {
                self.due.remove(&(previous, id.clone()));
            }
            self.due.extend(deadline.map(|deadline| (deadline, id)));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.due.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Id> {
        let (_, id) = self.due.first().filter(|(deadline, _)| *deadline <= now)?.clone();
        self.set(id.clone(), None);
        Some(id)
    }
}

impl Alarm {
    pub fn new(now: Instant) -> Self {
        Self { now, next: None }
    }

    pub fn now(&self) -> Instant {
        self.now
    }

    /// Returns true if `moment` has come, and otherwise sets the alarm for it.
    pub fn wait_for(&mut self, moment: Instant) -> bool {
        if self.now < moment {
            self.next = earliest([self.next, Some(moment)]);
        }
        self.now >= moment
    }

    pub fn next(&self) -> Option<Instant> {
        self.next
    }
}

pub fn earliest(moments: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    moments.into_iter().flatten().min()
}
