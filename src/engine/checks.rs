//! Reads of single keys, many to a request.

use std::{
    collections::{HashSet, VecDeque},
    iter,
    time::Instant,
};

use super::{
    ids::Ids,
    throttle::{Flight, Throttle},
};
use crate::store::{Key, Outcome, Record, Reply, Request, Revision, StoreError};

const MAX_IN_FLIGHT: usize = 2;

pub struct Checks {
    /// Keys that a grant is waiting for. A read of these only has to be as new as all that this
    /// sidecar has heard, which makes it no different from a linearizable one with a slow reply.
    urgent: Backlog,
    routine: Backlog,
    throttle: Throttle,
}

/// One read in flight.
pub struct Check {
    keys: Vec<Key>,
    is_urgent: bool,
    flight: Flight,
}

/// What a key held at a revision.
pub struct KeyRead {
    pub key: Key,
    pub record: Option<Record>,
    pub revision: Revision,
}

/// First in, first out, and each key at most once.
#[derive(Default)]
struct Backlog {
    order: VecDeque<Key>,
    members: HashSet<Key>,
}

impl Checks {
    pub fn new(ids: &mut Ids) -> Self {
        Self {
            urgent: Backlog::default(),
            routine: Backlog::default(),
            throttle: Throttle::new(ids),
        }
    }

    pub fn check_now(&mut self, key: Key) {
        self.urgent.push(key);
    }

    pub fn check_soon(&mut self, key: Key) {
        self.routine.push(key);
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        self.throttle.paused_until(now)
    }

    /// `since` is the highest revision that this sidecar has heard of.
    pub fn next_request(&mut self, since: Revision, now: Instant) -> Option<(Request, Check)> {
        if !self.throttle.is_open(MAX_IN_FLIGHT, now) {
            return None;
        }
        let is_urgent = self.routine.order.is_empty();
        let backlog = iter::from_fn(|| self.urgent.pop().or_else(|| self.routine.pop()));
        let keys: Vec<Key> = backlog.take(self.throttle.size(now)).collect();
        let request = match (keys.is_empty(), is_urgent) {
            (true, _) => return None,
            (false, true) => Request::Recheck { keys: keys.clone(), since },
            (false, false) => Request::Get { keys: keys.clone() },
        };
        let flight = self.throttle.begin(keys.len(), now);
        Some((request, Check { keys, is_urgent, flight }))
    }

    /// After a failure, the keys that still matter are read again.
    pub fn finish(
        &mut self,
        check: Check,
        result: Result<Reply, StoreError>,
        matters: impl Fn(&Key) -> bool,
        now: Instant,
    ) -> Vec<KeyRead> {
        self.throttle.finish_or_pause(check.flight, result.as_ref().err(), now);
        let Ok(Reply { header, outcome: Outcome::Records(records) }) = result else {
            let backlog = if check.is_urgent { &mut self.urgent } else { &mut self.routine };
            check.keys.into_iter().filter(matters).for_each(|key| backlog.push(key));
            return Vec::new();
        };
        let read = |(key, record)| KeyRead { key, record, revision: header.revision };
        check.keys.into_iter().zip(records).map(read).collect()
    }
}

impl Backlog {
    fn push(&mut self, key: Key) {
        if self.members.insert(key.clone()) {
            self.order.push_back(key);
        }
    }

    fn pop(&mut self) -> Option<Key> {
        self.order.pop_front().inspect(|key| _ = self.members.remove(key))
    }
}
