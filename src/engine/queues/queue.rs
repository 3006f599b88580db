//! One name's queue: where our waiters stand, and what to read or watch to learn more.
//!
//! Only the *first waiter* needs any of that. It is this sidecar's oldest waiter that something
//! blocks, and it blocks all later ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{
    entry::{Entry, Occupant, Own},
    passed::Passed,
    queue_read::{QueueRead, Scope},
    slots::Slots,
    view::View,
};
use crate::{
    engine::{
        format::{Digest, Mode, Position},
        ids::{LeaseIds, TicketId},
    },
    store::{Key, MAX_OPERATIONS, Record, Revision},
};

/// With more keys of our own, we will need most of the queue anyway.
const MANY_OWN_KEYS: usize = 128;

#[derive(Default)]
pub struct Queue {
    view: View,
    slots: Slots,
    /// The view is kept for as long as this sidecar has a key in the queue.
    own_keys: usize,
    first_waiter: Option<(Position, Mode)>,
    /// The keys that block the first waiter.
    watched: BTreeSet<Key>,
    /// Waiters that do not know yet whether they have to wait.
    undecided: BTreeMap<TicketId, (Position, Mode)>,
    freshness: Freshness,
    /// The last read of the keys near a waiter was up to this revision.
    near: Option<Revision>,
    is_scanning: bool,
    /// A key ahead of the first waiter is overdue, and is being deleted.
    is_sweeping: bool,
    /// An entry is from an earlier process with this sidecar's id.
    has_inheritance: bool,
    /// Of such entries, so that most calls need not search for their own.
    inherited_proofs: BTreeSet<Digest>,
    /// A waiter may have such an entry, anywhere in the queue.
    is_read_whole: bool,
    /// Most queues never have a hand-off.
    passed: Option<Box<Passed>>,
}

/// How much the entries ahead of the first waiter can be trusted to be still there.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Freshness {
    #[default]
    Current,
    /// One has left, so probably others have.
    Doubted,
    /// They are few, and are being read one by one.
    Checking,
    /// They are many, so the queue is being read from the front.
    Rereading { has_front: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unknown,
    Blocked,
    Clear,
}

/// What has to happen after a queue has changed.
#[derive(Default)]
pub struct Needs {
    pub tickets: Vec<TicketId>,
    pub checks: Vec<Key>,
    pub watch: Vec<Key>,
    pub unwatch: Vec<Key>,
    /// Keys to delete, each with its mod revision.
    pub sweeps: Vec<(Key, Revision)>,
    pub scan: bool,
}

impl Queue {
    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn own_keys(&self) -> usize {
        self.own_keys
    }

    pub fn has_inheritance(&self) -> bool {
        self.has_inheritance
    }

    pub fn may_have_inherited(&self, proof: Digest) -> bool {
        self.inherited_proofs.contains(&proof)
    }

    /// Whether a hand-off has passed a key that may still exist.
    pub fn has_passed_keys(&self) -> bool {
        self.passed.as_deref().is_some_and(Passed::has_keys)
    }

    pub fn first_waiter(&self) -> Option<Position> {
        self.first_waiter.map(|(first, _)| first)
    }

    /// Whether the first waiter will hear when its turn may have come.
    #[cfg(feature = "internals")]
    pub fn will_wake_its_waiter(&self) -> bool {
        let Some((first, _)) = self.first_waiter else { return true };
        let is_heard_of = |entry: &Entry| entry.is_own() || self.watched.contains(&entry.key);
        let blockers: Vec<_> = self.view.blockers(self.view.known_ahead_of(first)).collect();
        self.is_scanning
            || self.freshness == Freshness::Checking
            || !blockers.is_empty() && blockers.into_iter().all(is_heard_of)
    }

    pub fn standing(&self, position: Position, mode: Mode) -> Standing {
        let is_behind_a_waiter =
            |(first, mode): (Position, Mode)| first < position && self.is_blocked(first, mode);
        if self.view.is_admitted(position) {
            Standing::Clear
        } else if self.is_sweeping {
            Standing::Unknown
        } else if self.is_blocked(position, mode)
            || self.first_waiter.is_some_and(is_behind_a_waiter)
        {
            Standing::Blocked
        } else {
            Standing::Unknown
        }
    }

    /// The smallest read that tells the first waiter what it still has to know.
    pub fn wanted_scan(&self) -> Option<Scope> {
        if self.last_successor().is_some_and(|it| !self.view.is_complete_for(it)) {
            return Some(Scope::Whole);
        }
        let (first, mode) = self.first_waiter?;
        let has_front = match self.freshness {
            Freshness::Rereading { has_front } => has_front,
            _ if self.view.is_complete_for(first) => return None,
            _ => self.view.has_read_front_for(first),
        };
        if self.needs_whole() || has_front && !self.view.front_blocks(first, mode) {
            Some(Scope::Whole)
        } else if !has_front {
            Some(Scope::Front)
        } else {
            (self.near != Some(first.created)).then_some(Scope::Near(first.created))
        }
    }

    pub(super) fn watches(&self, key: &Key) -> bool {
        self.watched.contains(key)
    }

    pub(super) fn slots(&mut self) -> &mut Slots {
        &mut self.slots
    }

    pub(super) fn passed(&mut self) -> &mut Option<Box<Passed>> {
        &mut self.passed
    }

    /// Forgets all that was read, since etcd was restored. Our own tickets have ended.
    pub(super) fn start_over(&mut self) {
        let Self { slots, own_keys, watched, .. } = mem::take(self);
        *self = Self { slots, own_keys, watched, ..Self::default() };
    }

    pub(super) fn add_own_key(&mut self) {
        self.own_keys += 1;
    }

    /// Lets go of one of our keys. If it may still exist, it goes on blocking.
    pub(super) fn remove_own_key(
        &mut self,
        key: &Key,
        position: Option<Position>,
        gone_by: Option<Revision>,
    ) {
        self.own_keys -= 1;
        let Some(position) = position else { return };
        self.passed.iter_mut().for_each(|passed| passed.remove(position));
        if let Some(revision) = gone_by {
            self.view.remove(position, key, revision);
        } else if let Some(occupant) = self.view.occupant_mut(position, key) {
            *occupant = Occupant::Unknown;
        }
    }

    #[must_use]
    pub(super) fn enter_key(
        &mut self,
        position: Position,
        key: &Key,
        mode: Mode,
        own: Own,
    ) -> bool {
        self.has_inheritance |= own.is_adopted;
        self.view.enter_key(position, key, mode, own)
    }

    pub(super) fn stop_waiting(&mut self, position: Position, key: &Key) {
        if let Some(Occupant::Own(own)) = self.view.occupant_mut(position, key) {
            own.is_waiting = false;
            self.undecided.remove(&own.ticket);
        }
    }

    pub(super) fn add_undecided(&mut self, ticket: TicketId, position: Position, mode: Mode) {
        self.undecided.insert(ticket, (position, mode));
    }

    /// Returns true the first time.
    pub(super) fn read_whole(&mut self) -> bool {
        !mem::replace(&mut self.is_read_whole, true)
    }

    /// Takes the front entry out of the way although its key still exists.
    pub(super) fn pass_front(&mut self) {
        if let Some((position, key)) =
            self.view.entries().front().map(|it| (it.position, it.key.clone()))
        {
            self.view.remove(position, &key, 0);
            self.passed.get_or_insert_default().add_key(position, key);
        }
    }

    /// Has the keys ahead of the first waiter read again.
    pub(super) fn doubt(&mut self) {
        if self.freshness == Freshness::Current {
            self.freshness = Freshness::Doubted;
        }
    }

    /// Takes in what a key held at `revision`. True if the queue has to be looked at again.
    pub(super) fn observe(
        &mut self,
        key: &Key,
        record: Option<&Record>,
        revision: Revision,
    ) -> bool {
        let Some(limit) = self.first_waiter().max(self.last_successor()) else { return false };
        if self.view.observe(key, record, revision, limit) {
            self.doubt();
            return true;
        }
        // It may have become overdue since the last look.
        self.is_sweeping || self.last_successor().is_some() || self.watched.contains(key)
    }

    /// For a watch on all deletes, which leaves no doubt about the other keys.
    pub(super) fn take_out(&mut self, key: &Key, revision: Revision) {
        if let Some(limit) = self.first_waiter() {
            self.view.observe(key, None, revision, limit);
        }
    }

    /// A read of single keys has come back. True if the queue was waiting for one.
    pub(super) fn finish_check(&mut self) -> bool {
        let was_checking = self.freshness == Freshness::Checking;
        if was_checking {
            self.freshness = Freshness::Current;
        }
        was_checking
    }

    pub(super) fn finish_scan(&mut self) {
        self.is_scanning = false;
    }

    /// Takes in a read, and returns this sidecar's keys that it shows as gone.
    pub(super) fn absorb(
        &mut self,
        read: &QueueRead,
        own_id: &str,
        own_leases: LeaseIds,
    ) -> Vec<Key> {
        let own_gone = self.view.absorb(read, own_leases, |entry| {
            if let Some(peer) = entry.peer().filter(|_| entry.is_inherited_by(own_id)) {
                self.has_inheritance = true;
                self.inherited_proofs.insert(peer.label.proof);
            }
        });
        if let Scope::Near(newest) = read.scope {
            self.near = Some(newest);
        }
        if let (Freshness::Rereading { .. }, Some((first, _))) = (self.freshness, self.first_waiter)
        {
            let is_done = read.scope != Scope::Front || read.covers.contains(&first.created);
            self.freshness =
                if is_done { Freshness::Current } else { Freshness::Rereading { has_front: true } };
        }
        own_gone
    }

    /// Admits whoever can be, and arranges to hear when the first waiter's turn may have come.
    pub(super) fn advance(&mut self, own_id: &str, unix_millis: u64) -> Needs {
        let mut needs = Needs::default();
        if let Some(passed) = &mut self.passed {
            needs.tickets = passed.take_held_back();
            if passed.has_front(&self.view, own_id) {
                needs.sweeps.extend(self.view.entries_mut(1).filter_map(Entry::begin_sweep));
            }
        }
        while let Some(entry) = self.view.admit_next() {
            needs.tickets.extend(entry.own().map(|own| own.ticket));
        }
        let first = self.find_first_waiter();
        self.sweep(first.unwrap_or(0), unix_millis, &mut needs);
        if let Some(first) = first.filter(|_| self.freshness == Freshness::Doubted) {
            self.look_again(first, &mut needs);
        }
        let needs_scan = self.wanted_scan().is_some();
        needs.scan = needs_scan && !mem::replace(&mut self.is_scanning, true);

        // We learn of our own deletes without a watch. And while a read is out that will probably
        // find the other blockers gone too, a new watch would be wasted.
        let is_settled = !needs_scan && self.freshness == Freshness::Current;
        let is_worth_a_watch =
            |entry: &&Entry| !entry.is_own() && (is_settled || self.watched.contains(&entry.key));
        let blockers = first.into_iter().flat_map(|first| self.view.blockers(first));
        let watched = blockers.filter(is_worth_a_watch).map(|entry| entry.key.clone()).collect();
        let before = mem::replace(&mut self.watched, watched);
        needs.unwatch.extend(before.difference(&self.watched).cloned());
        needs.watch.extend(self.watched.difference(&before).cloned());

        let mut undecided = mem::take(&mut self.undecided);
        let has_learned = |_: &TicketId, (position, mode): &mut (Position, Mode)| {
            self.standing(*position, *mode) != Standing::Unknown
        };
        needs.tickets.extend(undecided.extract_if(.., has_learned).map(|(ticket, _)| ticket));
        self.undecided = undecided;
        needs
    }

    fn is_blocked(&self, position: Position, mode: Mode) -> bool {
        self.view.is_complete_for(position)
            || !self.needs_whole() && self.view.front_blocks(position, mode)
    }

    fn last_successor(&self) -> Option<Position> {
        self.passed.as_deref()?.last_successor()
    }

    fn needs_whole(&self) -> bool {
        self.has_inheritance || self.is_read_whole || self.own_keys > MANY_OWN_KEYS
    }

    /// Returns its index.
    fn find_first_waiter(&mut self) -> Option<usize> {
        let entries = self.view.entries();
        let first =
            (self.view.admitted()..entries.len()).find(|index| entries[*index].is_own_waiter());
        let waiter = first.map(|index| (entries[index].position, entries[index].mode));
        if mem::replace(&mut self.first_waiter, waiter) != waiter {
            self.freshness = Freshness::Current;
        }
        first
    }

    fn sweep(&mut self, ahead: usize, unix_millis: u64, needs: &mut Needs) {
        self.is_sweeping = false;
        for entry in self.view.entries_mut(ahead) {
            if entry.peer().is_some_and(|peer| peer.is_overdue(unix_millis)) {
                self.is_sweeping = true;
                needs.sweeps.extend(entry.begin_sweep());
            }
        }
    }

    fn look_again(&mut self, first: usize, needs: &mut Needs) {
        let entries = self.view.entries();
        let others = entries.range(..first).filter(|entry| !entry.is_own());
        let keys: Vec<Key> = others.take(MAX_OPERATIONS).map(|entry| entry.key.clone()).collect();
        if keys.len() < MAX_OPERATIONS && self.view.is_complete_for(entries[first].position) {
            self.freshness = Freshness::Checking;
            needs.checks = keys;
            // With its own key, so that the same read can grant it.
            needs.checks.push(entries[first].key.clone());
        } else {
            self.freshness = Freshness::Rereading { has_front: false };
            self.near = None;
        }
    }
}
