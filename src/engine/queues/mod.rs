//! The queues in which this sidecar has keys, and which ticket has each of those keys.

mod entry;
mod passed;
mod queue;
mod queue_read;
mod scans;
mod slots;
mod sweeps;
mod view;

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

pub use entry::{Entry, Occupant, Own, Peer};
pub use queue::{Queue, Standing};
pub use scans::PageRequest;
pub use slots::Slot;
pub use sweeps::{Sweep, Swept};
pub use view::View;

use super::{
    checks::{Checks, KeyRead},
    format::{Label, Layout, Mode, Position, queue_of},
    ids::{Ids, LeaseIds, TicketId},
    messages::{Config, Now},
    timers::earliest,
    watches::{Interest, Watches},
};
use crate::store::{Deletes, Key, LeaseId, Page, Range, Reply, Request, Revision, StoreError};
use queue_read::QueueRead;
use scans::Scans;
use sweeps::Sweeps;

/// A busy queue tells each sidecar in it of every release, so it has no more keys than this.
const SHORT_QUEUE: usize = 8;

/// A queue is named by the prefix of its keys, up to the last slash.
pub struct Queues {
    by_name: HashMap<Key, Box<Queue>>,
    owners: HashMap<Key, TicketId>,
    touched: BTreeSet<Key>,
    scans: Scans,
    sweeps: Sweeps,
    config: Config,
    own_leases: LeaseIds,
}

impl Queues {
    pub fn new(config: &Config, own_leases: LeaseIds, ids: &mut Ids) -> Self {
        Self {
            by_name: HashMap::new(),
            owners: HashMap::new(),
            touched: BTreeSet::new(),
            scans: Scans::new(config.sizes.page, ids),
            sweeps: Sweeps::new(ids),
            config: config.clone(),
            own_leases,
        }
    }

    pub fn find(&self, name: &Key) -> Option<&Queue> {
        self.by_name.get(name).map(Box::as_ref)
    }

    /// A queue in which we have a key.
    pub fn get(&self, name: &Key) -> &Queue {
        &self.by_name[name]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Queue> {
        self.by_name.values().map(Box::as_ref)
    }

    pub fn owner_of(&self, key: &Key) -> Option<TicketId> {
        self.owners.get(key).copied()
    }

    /// The ticket at the front of a queue, if it is one of ours.
    pub fn front_ticket(&self, name: &Key) -> Option<TicketId> {
        Some(self.find(name)?.view().entries().front()?.own()?.ticket)
    }

    pub fn has_queue_of(&self, key: &Key) -> bool {
        self.by_name.contains_key(&queue_of(key))
    }

    /// Makes up a key that nothing else has. A candidate's label is part of it.
    pub fn name_key(
        &mut self,
        name: &Key,
        lease: LeaseId,
        candidate: Option<&Label>,
        ticket: TicketId,
    ) -> (Key, Slot) {
        let queue = self.by_name.entry(name.clone()).or_default();
        queue.add_own_key();
        let slot = queue.slots().take(lease);
        let key = Layout::key(name, lease, slot.number, candidate);
        self.owners.insert(key.clone(), ticket);
        (key, slot)
    }

    /// Gives a ticket a key that exists, or that another ticket had.
    pub fn give_key(&mut self, key: &Key, ticket: TicketId) {
        if self.owners.insert(key.clone(), ticket).is_none() {
            self.by_name.entry(queue_of(key)).or_default().add_own_key();
        }
    }

    /// Lets go of one of our keys. Unless it was `gone_by` a revision, it goes on blocking.
    pub fn release_key(
        &mut self,
        key: &Key,
        slot: Option<Slot>,
        position: Option<Position>,
        gone_by: Option<Revision>,
    ) {
        self.owners.remove(key);
        let queue = self.touch(queue_of(key));
        queue.remove_own_key(key, position, gone_by);
        slot.into_iter().for_each(|slot| queue.slots().free(slot));
    }

    /// Enters one of our keys in its queue. False if it is known to have been deleted since.
    #[must_use]
    pub fn enter_key(&mut self, key: &Key, position: Position, mode: Mode, own: Own) -> bool {
        self.touch(queue_of(key)).enter_key(position, key, mode, own)
    }

    pub fn stop_waiting(&mut self, key: &Key, position: Position) {
        let name = queue_of(key);
        let queue = self.queue_mut(&name);
        queue.stop_waiting(position, key);
        // A grant changes nothing for those behind, and thousands of readers may get one at once.
        if queue.first_waiter().is_some() && !queue.view().is_admitted(position) {
            self.touched.insert(name);
        }
    }

    /// Has the ticket looked at again once its standing in the queue is known.
    pub fn await_standing(&mut self, name: &Key, ticket: TicketId, position: Position, mode: Mode) {
        self.queue_mut(name).add_undecided(ticket, position, mode);
    }

    /// From now on a waiter's standing is known only once all of the queue has been read.
    pub fn read_whole(&mut self, name: &Key) {
        if self.queue_mut(name).read_whole() {
            self.touch(name.clone());
        }
    }

    /// Has the keys ahead of the queue's first waiter read again.
    pub fn doubt(&mut self, name: &Key) {
        self.touch(name.clone()).doubt();
    }

    /// Lets the entries behind the front one go on as if its key were gone.
    pub fn pass_front(&mut self, name: &Key) {
        self.queue_mut(name).pass_front();
    }

    /// Has the keys deleted that an earlier process had passed to grant the adopted hold there.
    pub fn clear_passed_keys(&mut self, name: &Key, position: Position, mode: Mode) {
        self.touch(name.clone()).passed().get_or_insert_default().add_successor(position, mode);
    }

    /// Returns true if the ticket's write has to wait for the delete of a key that it has passed.
    pub fn hold_back(
        &mut self,
        key: &Key,
        ticket: TicketId,
        position: Position,
        is_deleted_along: impl Fn(&Key) -> bool,
    ) -> bool {
        let passed = self.queue_mut(&queue_of(key)).passed().as_mut();
        passed.is_some_and(|passed| passed.hold_back(ticket, position, is_deleted_along))
    }

    /// Has the queue advanced in this flush.
    pub fn touch_queue(&mut self, name: &Key) {
        self.touched.insert(name.clone());
    }

    pub fn take_touched(&mut self) -> Option<Key> {
        self.touched.pop_first()
    }

    /// Moves a queue on, and returns the tickets that have to be looked at.
    pub fn advance(
        &mut self,
        name: &Key,
        checks: &mut Checks,
        watches: &mut Watches,
        now: Now,
    ) -> Vec<TicketId> {
        let Some(queue) = self.by_name.get_mut(name) else { return Vec::new() };
        let needs = queue.advance(&self.config.id, now.unix_millis);
        let is_unused = queue.own_keys() == 0;
        needs.unwatch.iter().for_each(|key| watches.stop(Interest::Blocker, key));
        if let Some(waiter) = queue.first_waiter().filter(|_| !needs.watch.is_empty()) {
            if queue.view().length() <= SHORT_QUEUE {
                watches.note_wait(name, now.instant);
            }
            if watches.is_past(name, waiter.created) {
                self.doubt(name);
            }
        }
        if is_unused {
            self.by_name.remove(name);
        }
        needs.watch.iter().for_each(|key| watches.start(Interest::Blocker, key, now.instant));
        needs.checks.into_iter().for_each(|key| checks.check_now(key));
        needs.sweeps.into_iter().for_each(|(key, modified)| self.sweeps.add(key, modified));
        if needs.scan {
            self.scans.want(name.clone());
        }
        needs.tickets
    }

    /// Takes in what another's key held.
    pub fn observe(&mut self, read: &KeyRead) {
        let name = queue_of(&read.key);
        if let Some(record) = &read.record
            && self.own_leases.contains(record.lease)
            && !self.owners.contains_key(&record.key)
            && Label::of(record).is_some()
        {
            self.sweeps.add(record.key.clone(), record.modified);
        }
        // Searching the queue for each of our own keys would be quadratic. But an earlier user of
        // the same key may still have an entry, which is watched once it is in the way.
        if let Some(queue) = self.by_name.get_mut(&name)
            && (!self.owners.contains_key(&read.key) || queue.watches(&read.key))
            && queue.observe(&read.key, read.record.as_ref(), read.revision)
        {
            self.touched.insert(name);
        }
    }

    /// Takes out others' keys, and returns our tickets near the front.
    pub fn observe_deletes(&mut self, deletes: &Deletes) -> Vec<TicketId> {
        let Some(queue) = self.by_name.get_mut(&deletes.prefix) else { return Vec::new() };
        deletes.keys.iter().for_each(|key| queue.take_out(key, deletes.revision));
        self.touched.insert(deletes.prefix.clone());
        let front = queue.view().entries().iter().take(SHORT_QUEUE);
        front.filter_map(|entry| Some(entry.own()?.ticket)).collect()
    }

    /// A read of single keys that included this one has been taken in.
    pub fn finish_check(&mut self, key: &Key) {
        let name = queue_of(key);
        if self.by_name.get_mut(&name).is_some_and(|queue| queue.finish_check()) {
            self.touched.insert(name);
        }
    }

    pub fn peek_range(&self, name: &Key, now: Instant) -> Option<Range> {
        self.scans.peek_range(name, self.get(name).view().length(), now)
    }

    /// Returns what the peek shows of our own keys.
    pub fn finish_peek(
        &mut self,
        name: Key,
        page: Page,
        revision: Revision,
        now: Instant,
    ) -> Vec<KeyRead> {
        let read = self.scans.finish_peek(name, page, revision, now);
        read.map(|read| self.absorb(read)).unwrap_or_default()
    }

    pub fn avoid_peeks(&mut self, name: &Key, now: Instant) {
        self.scans.avoid_peeks(name, now);
    }

    pub fn next_page_request(&mut self, now: Instant) -> Option<(Request, PageRequest)> {
        let scope_for = |name: &Key| {
            let queue = self.by_name.get_mut(name)?;
            let scope = queue.wanted_scan();
            if scope.is_none() {
                queue.finish_scan();
            }
            scope
        };
        self.scans.next_request(scope_for, now)
    }

    /// Returns what the read shows of our own keys.
    pub fn finish_page(
        &mut self,
        request: PageRequest,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) -> Vec<KeyRead> {
        let Some(read) = self.scans.finish(request, result, now) else { return Vec::new() };
        if let Some(queue) = self.by_name.get_mut(&read.queue) {
            queue.finish_scan();
        }
        self.absorb(read)
    }

    pub fn next_sweep(&mut self, now: Instant) -> Option<(Request, Sweep)> {
        self.sweeps.next_request(now)
    }

    pub fn finish_sweep(
        &mut self,
        sweep: Sweep,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) -> Option<Swept> {
        self.sweeps.finish(sweep, result, |key| self.by_name.contains_key(&queue_of(key)), now)
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        earliest([self.scans.next_wake(now), self.sweeps.next_wake(now)])
    }

    pub fn forget_hints(&mut self) {
        self.scans.forget_hints();
    }

    /// Forgets all that was read, since etcd was restored.
    pub fn start_over(&mut self) {
        self.by_name.values_mut().for_each(|queue| queue.start_over());
        self.touched.extend(self.by_name.keys().cloned());
        self.scans.start_over();
        self.sweeps.start_over();
    }

    fn absorb(&mut self, read: QueueRead) -> Vec<KeyRead> {
        let Some(queue) = self.by_name.get_mut(&read.queue) else { return Vec::new() };
        let gone = queue.absorb(&read, &self.config.id, self.own_leases).into_iter();
        let gone = gone.map(|key| KeyRead { key, record: None, revision: read.last_revision });
        let own = read.records.into_iter().filter(|record| self.owners.contains_key(&record.key));
        let present = own.map(|record| KeyRead {
            key: record.key.clone(),
            record: Some(record),
            revision: read.first_revision,
        });
        self.touched.insert(read.queue);
        gone.chain(present).collect()
    }

    fn touch(&mut self, name: Key) -> &mut Queue {
        self.touched.insert(name.clone());
        self.queue_mut(&name)
    }

    fn queue_mut(&mut self, name: &Key) -> &mut Queue {
        self.by_name.get_mut(name).expect("a queue outlives our keys in it")
    }
}
