//! The calls that wait for an unfair ticket, oldest first. etcd knows nothing of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter, mem,
    time::Instant,
};

use crate::engine::{
    call::{CallId, LockRequest},
    context::Sidecar,
    directory::{Alias, Directory, LocalQueueName},
    etcd_health::EtcdHealth,
    ticket::{
        caller::LockCall,
        waiter::{Blocked, Waiter},
    },
    timers::{Alarm, Timers},
};

/// Rises with each call.
type Number = u64;

pub struct LocalQueue {
    name: LocalQueueName,
    calls: BTreeMap<Number, (Waiter, LockRequest)>,
    /// The ticket has its place in etcd's queue, so its calls know that they are blocked.
    has_place: bool,
    /// Outlasts tickets that never got a place, so that all calls give up on etcd together.
    trying_since: Instant,
    /// Only these are looked at, because there may be thousands.
    touched: BTreeSet<Number>,
    awaiting_place: BTreeSet<Number>,
    alarms: Timers<Number>,
}

impl LocalQueue {
    pub fn new(name: LocalQueueName, now: Instant) -> Self {
        Self {
            name,
            calls: BTreeMap::new(),
            has_place: false,
            trying_since: now,
            touched: BTreeSet::new(),
            awaiting_place: BTreeSet::new(),
            alarms: Timers::default(),
        }
    }

    pub fn name(&self) -> &LocalQueueName {
        &self.name
    }

    pub fn waiters(&self) -> impl ExactSizeIterator<Item = &Waiter> {
        self.calls.values().map(|(waiter, _)| waiter)
    }

    pub fn push(&mut self, call: LockCall, request: LockRequest, sidecar: &mut Sidecar) {
        let number = sidecar.ids.next_serial();
        self.insert(number, Waiter::new(call, false), request, &mut sidecar.directory);
    }

    pub fn pop(&mut self, directory: &mut Directory) -> Option<(Waiter, LockRequest)> {
        let (mut waiter, request) = self.remove(*self.calls.keys().next()?, directory)?;
        waiter.start_trying(self.trying_since);
        Some((waiter, request))
    }

    /// Returns false unless the call is a retry of one that waits here.
    pub fn retry(&mut self, call: LockCall, sidecar: &mut Sidecar) -> bool {
        let directory = &mut sidecar.directory;
        let Some(number) = directory.find_local_call(Alias::Claim(call.caller.claim)) else {
            return false;
        };
        let (mut waiter, request) = self.remove(number, directory).expect("it was just found");
        waiter.replace(call, sidecar);
        self.insert(number, waiter, request, &mut sidecar.directory);
        true
    }

    /// Returns false unless the call waits here.
    pub fn cancel(&mut self, call: CallId, directory: &mut Directory) -> bool {
        let number = directory.find_local_call(Alias::Call(call));
        number.and_then(|number| self.remove(number, directory)).is_some()
    }

    pub fn note_place(&mut self) {
        self.has_place = true;
        self.touched.append(&mut self.awaiting_place);
    }

    /// It passes to a new ticket.
    pub fn lose_place(&mut self, now: Instant) {
        if mem::take(&mut self.has_place) {
            self.trying_since = now;
        }
    }

    /// Ends the calls whose time is up. Returns those that have to be told who is ahead.
    pub fn advance(
        &mut self,
        health: &EtcdHealth,
        sidecar: &mut Sidecar,
        alarm: &mut Alarm,
    ) -> Vec<Blocked> {
        self.touched.extend(iter::from_fn(|| self.alarms.pop_due(sidecar.now)));
        let touched = mem::take(&mut self.touched).into_iter();
        let blocked = touched.filter_map(|it| self.advance_call(it, health, sidecar)).collect();
        if let Some(moment) = self.alarms.next() {
            alarm.wait_for(moment);
        }
        blocked
    }

    fn advance_call(
        &mut self,
        number: Number,
        health: &EtcdHealth,
        sidecar: &mut Sidecar,
    ) -> Option<Blocked> {
        let ((waiter, _), mut alarm) = (self.calls.get_mut(&number)?, Alarm::new(sidecar.now));
        waiter.start_trying(self.trying_since);
        let blocked_in = self.has_place.then_some(&self.name.0);
        let outcome = waiter.advance_locally(blocked_in, health, &mut alarm);
        self.alarms.set(number, alarm.next());
        self.awaiting_place.extend((!self.has_place).then_some(number));
        let call = waiter.call().caller.call;
        if outcome.as_ref().map_or(true, |it| it.as_ref().is_some_and(Blocked::ends_the_call)) {
            self.remove(number, &mut sidecar.directory);
        }
        outcome.map_err(|error| sidecar.outbox.fail(call, error)).ok()?
    }

    fn insert(
        &mut self,
        number: Number,
        waiter: Waiter,
        request: LockRequest,
        directory: &mut Directory,
    ) {
        for alias in waiter.call().caller.aliases() {
            directory.add_local_call(alias, self.name.clone(), number);
        }
        self.calls.insert(number, (waiter, request));
        self.touched.insert(number);
    }

    fn remove(
        &mut self,
        number: Number,
        directory: &mut Directory,
    ) -> Option<(Waiter, LockRequest)> {
        let (waiter, request) = self.calls.remove(&number)?;
        waiter.call().caller.aliases().into_iter().for_each(|it| directory.remove_local_call(it));
        self.awaiting_place.remove(&number);
        self.alarms.set(number, None);
        Some((waiter, request))
    }
}
