//! Calls whose handles this process does not know, waiting for a read of their keys. An earlier
//! process may have issued them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Instant,
};

use super::{
    call::{CallId, HandleCall},
    etcd_health::PATIENCE,
    ids::Ids,
    throttle::{Flight, Throttle},
    timers::{Timers, earliest},
};
use crate::store::{Outcome, Record, Reply, Request, Revision, StoreError};

const MAX_IN_FLIGHT: usize = 2;

pub struct Lookups {
    calls: BTreeMap<CallId, HandleCall>,
    unsent: BTreeSet<CallId>,
    deadlines: Timers<CallId>,
    throttle: Throttle,
}

/// One read in flight: the calls, each with its number of keys.
pub struct Lookup {
    calls: Vec<(CallId, usize)>,
    flight: Flight,
}

/// What the keys of a call's handle held at a revision.
pub struct LookedUp {
    pub request: HandleCall,
    pub records: Vec<Option<Record>>,
    pub revision: Revision,
}

impl Lookups {
    pub fn new(ids: &mut Ids) -> Self {
        Self {
            calls: BTreeMap::new(),
            unsent: BTreeSet::new(),
            deadlines: Timers::default(),
            throttle: Throttle::new(ids),
        }
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    pub fn add(&mut self, request: HandleCall, now: Instant) {
        let call = request.call;
        self.calls.insert(call, request);
        self.unsent.insert(call);
        self.deadlines.set(call, Some(now + PATIENCE));
    }

    pub fn take(&mut self, call: CallId) -> Option<HandleCall> {
        let request = self.calls.remove(&call)?;
        self.unsent.remove(&call);
        self.deadlines.set(call, None);
        Some(request)
    }

    pub fn take_overdue(&mut self, now: Instant) -> Option<HandleCall> {
        self.deadlines.pop_due(now).and_then(|call| self.take(call))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = HandleCall> + use<> {
        self.unsent.clear();
        self.deadlines = Timers::default();
        mem::take(&mut self.calls).into_values()
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        earliest([self.deadlines.next(), self.throttle.paused_until(now)])
    }

    pub fn next_request(&mut self, now: Instant) -> Option<(Request, Lookup)> {
        if self.unsent.is_empty() || !self.throttle.is_open(MAX_IN_FLIGHT, now) {
            return None;
        }
        let (mut calls, mut keys) = (Vec::new(), Vec::new());
        while let Some(&call) = self.unsent.first() {
            let wanted = &self.calls[&call].handle.keys;
            if !keys.is_empty() && keys.len() + wanted.len() > self.throttle.size(now) {
                break;
            }
            calls.push((call, wanted.len()));
            keys.extend_from_slice(wanted);
            self.unsent.pop_first();
        }
        let flight = self.throttle.begin(keys.len(), now);
        Some((Request::Get { keys }, Lookup { calls, flight }))
    }

    pub fn finish(
        &mut self,
        lookup: Lookup,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) -> Vec<LookedUp> {
        self.throttle.finish_or_pause(lookup.flight, result.as_ref().err(), now);
        let Ok(Reply { header, outcome: Outcome::Records(records) }) = result else {
            let calls = lookup.calls.into_iter().map(|(call, _)| call);
            self.unsent.extend(calls.filter(|call| self.calls.contains_key(call)));
            return Vec::new();
        };
        let mut records = records.into_iter();
        let looked_up = |(call, keys)| {
            let records = records.by_ref().take(keys).collect();
            Some(LookedUp { request: self.take(call)?, records, revision: header.revision })
        };
        lookup.calls.into_iter().filter_map(looked_up).collect()
    }
}
