//! Deletes keys that are no ticket's: those whose `min_hold` or `lock_delay` is long over, those
//! that an earlier process had handed off, and our own that a restore has brought back.

use std::{collections::VecDeque, time::Instant};

use crate::{
    engine::{
        checks::KeyRead,
        ids::Ids,
        throttle::{Flight, Throttle},
    },
    store::{Key, Outcome, Reply, Request, Revision, StoreError, Write, Written},
};

const MAX_IN_FLIGHT: usize = 16;

pub struct Sweeps {
    /// Each key with the mod revision at which it was found.
    backlog: VecDeque<(Key, Revision)>,
    throttle: Throttle,
}

/// One delete in flight.
pub struct Sweep {
    key: Key,
    modified: Revision,
    flight: Flight,
}

/// What the key holds after a sweep.
pub enum Swept {
    Deleted(KeyRead),
    /// It had gone or changed.
    Spared(KeyRead),
}

impl Sweeps {
    pub fn new(ids: &mut Ids) -> Self {
        Self { backlog: VecDeque::new(), throttle: Throttle::new(ids) }
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        self.throttle.paused_until(now)
    }

    pub fn start_over(&mut self) {
        self.backlog.clear();
    }

    pub fn add(&mut self, key: Key, modified: Revision) {
        self.backlog.push_back((key, modified));
    }

    pub fn next_request(&mut self, now: Instant) -> Option<(Request, Sweep)> {
        if !self.throttle.is_open(MAX_IN_FLIGHT, now) {
            return None;
        }
        let (key, modified) = self.backlog.pop_front()?;
        let writes = vec![Write::Delete { key: key.clone(), if_modified: modified }];
        let sweep = Sweep { key, modified, flight: self.throttle.begin(1, now) };
        Some((Request::Commit { writes, reads: Vec::new() }, sweep))
    }

    /// After a failure, a key that still matters is tried again.
    pub fn finish(
        &mut self,
        sweep: Sweep,
        result: Result<Reply, StoreError>,
        matters: impl Fn(&Key) -> bool,
        now: Instant,
    ) -> Option<Swept> {
        self.throttle.finish_or_pause(sweep.flight, result.as_ref().err(), now);
        let Ok(Reply { header, outcome: Outcome::Committed { mut writes, .. } }) = result else {
            if matters(&sweep.key) {
                self.add(sweep.key, sweep.modified);
            }
            return None;
        };
        let read = |record| KeyRead { key: sweep.key, record, revision: header.revision };
        Some(match writes.pop()? {
            Written::Applied => Swept::Deleted(read(None)),
            Written::Skipped(record) => Swept::Spared(read(record)),
        })
    }
}
