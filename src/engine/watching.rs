//! Finds out when a key goes: the predecessor of each queue's first waiter, and our own.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    ops::Bound,
    time::Duration,
};

use super::{
    Effect, Engine,
    queue::{Entry, Freshness},
    ticket::{OwnWatch, Ticket, TicketId},
    timers::Timer,
};
use crate::store::{Key, MAX_OPERATIONS, WatchCommand, WatchEvent, WatchTarget};

/// A ticket that is gone sooner never pays for a watch on its own key.
const MOMENT: Duration = Duration::from_millis(250);
/// etcd has had bugs that lose events, so a read backs the watches this often.
const BACKING_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Watches {
    /// How many parties want each key watched.
    counts: HashMap<Key, u32>,
    /// The queues in which something blocks a waiter of ours.
    blocked: BTreeSet<Key>,
    /// The backing read takes our own keys in turns, so that it costs the same for any number.
    backed_through: TicketId,
}

impl Engine {
    pub fn watches(&self) -> usize {
        self.watches.counts.len()
    }

    /// The longest queue in which a call of this sidecar is waiting.
    pub fn longest_queue(&self) -> usize {
        self.watches.blocked.iter().map(|name| self.queues[name].entries().len()).max().unwrap_or(0)
    }

    /// Admits whoever can be, and arranges to hear when the first waiter's turn may have come.
    pub(super) fn advance_queue(&mut self, name: &Key) {
        self.hand_off(name);
        let Some(queue) = self.queues.get_mut(name) else { return };
        while let Some(entry) = queue.admit_next() {
            self.touched_tickets.extend(entry.ticket());
        }
        let tickets = &mut self.tickets;
        queue.newcomers.retain(|id| {
            tickets
                .get_mut(id)
                .and_then(|ticket| ticket.waiter())
                .is_some_and(|waiter| !waiter.placed)
        });
        queue.newcomers.shrink_to_fit();
        self.touched_tickets.extend(&queue.newcomers);

        let is_waiting = |entry: &Entry| {
            entry.ticket().and_then(|id| tickets.get(&id)).is_some_and(|ticket| ticket.is_waiting())
        };
        let first = (queue.admitted()..queue.entries().len())
            .find(|index| is_waiting(&queue.entries()[*index]));
        let position = first.map(|index| queue.entries()[index].position);
        if mem::replace(&mut queue.first_waiter, position) != position {
            queue.freshness = Freshness::Current;
        }
        let mut needs_scan = position.is_some_and(|position| !queue.is_complete_for(position));
        let mut blockers = BTreeSet::new();
        if let Some(index) = first.filter(|_| !needs_scan) {
            if queue.freshness == Freshness::Doubted {
                queue.freshness = Freshness::Checking;
                let others = queue.entries().range(..index).filter(|entry| !entry.is_local());
                let keys: Vec<Key> =
                    others.take(MAX_OPERATIONS).map(|entry| entry.key.clone()).collect();
                needs_scan = keys.len() == MAX_OPERATIONS;
                if !needs_scan {
                    // With its own key, so that the same read can grant it.
                    keys.into_iter()
                        .chain([queue.entries()[index].key.clone()])
                        .for_each(|key| self.reads.check_now(key));
                }
            }
            // We learn of our own deletes without a watch. And while a read is out that will
            // probably find the other blockers gone too, a new watch would be wasted.
            let is_worth_a_watch = |entry: &&Entry| {
                !entry.is_local()
                    && (queue.freshness == Freshness::Current || queue.watched.contains(&entry.key))
            };
            blockers = queue
                .blockers(index)
                .filter(is_worth_a_watch)
                .map(|entry| entry.key.clone())
                .collect();
        }
        if needs_scan && !mem::replace(&mut queue.scanning, true) {
            self.reads.scan(name.clone(), self.config.page_size);
        }
        if first.is_some() {
            self.watches.blocked.insert(name.clone());
        } else {
            self.watches.blocked.remove(name);
        }
        let before = mem::replace(&mut queue.watched, blockers.clone());
        before.difference(&blockers).for_each(|key| self.unwatch(key));
        blockers.difference(&before).for_each(|key| self.watch(key));
    }

    /// Has the keys ahead of the queue's first waiter read again.
    pub(super) fn doubt(&mut self, name: Key) {
        if let Some(queue) = self.queues.get_mut(&name) {
            if queue.freshness == Freshness::Current {
                queue.freshness = Freshness::Doubted;
            }
            self.touched_queues.insert(name);
        }
    }

    pub(super) fn drop_queue(&mut self, name: &Key) {
        self.watches.blocked.remove(name);
        for key in self.queues.remove(name).into_iter().flat_map(|queue| queue.watched) {
            self.unwatch(&key);
        }
    }

    pub(super) fn watch_own_keys(&mut self, ticket: &mut Ticket) {
        if !self.timers.is_set(Timer::Backing) {
            self.timers.set(Timer::Backing, Some(self.now + BACKING_PERIOD));
        }
        if ticket.watch == OwnWatch::NotYet && ticket.position.is_some() {
            ticket.watch = OwnWatch::At(self.now + MOMENT);
        }
        if let OwnWatch::At(moment) = ticket.watch
            && ticket.reached(moment, self.now)
        {
            ticket.watch = OwnWatch::Running;
            ticket.keys.iter().for_each(|own| self.watch(&own.key));
        }
    }

    pub(super) fn on_watch_event(&mut self, event: WatchEvent) {
        match event {
            // A watch that started in the past would wait for etcd's 100 ms catch-up loop. So it
            // starts from now, and this read closes the gap.
            WatchEvent::Started { target: WatchTarget::Deletes(key), revision }
                if self.watches.counts.contains_key(&key) =>
            {
                self.link.saw(revision);
                if self.by_key.contains_key(&key) {
                    self.reads.check_soon(key);
                } else {
                    self.reads.check_now(key);
                }
            }
            WatchEvent::Deleted { key, revision } if self.watches.counts.contains_key(&key) => {
                self.link.saw(revision);
                self.observe(&key, None, revision);
            }
            _ => {}
        }
    }

    pub(super) fn back_watches(&mut self) {
        let blockers = self.watches.blocked.iter().flat_map(|name| &self.queues[name].watched);
        blockers.for_each(|key| self.reads.check_soon(key.clone()));

        let after = self.watches.backed_through;
        let later = self.tickets.range((Bound::Excluded(after), Bound::Unbounded));
        let mut turn = Vec::new();
        for (id, ticket) in later.chain(self.tickets.range(..=after)) {
            if turn.len() + ticket.keys.len() > MAX_OPERATIONS {
                break;
            }
            turn.extend(&ticket.keys);
            self.watches.backed_through = *id;
        }
        let doubtful = self.leases.doubtful().filter_map(|id| self.tickets.get(&id)?.keys.first());
        turn.into_iter().chain(doubtful).for_each(|own| self.reads.check_soon(own.key.clone()));

        if !self.tickets.is_empty() {
            self.timers.set(Timer::Backing, Some(self.now + BACKING_PERIOD));
        }
    }

    fn watch(&mut self, key: &Key) {
        let count = self.watches.counts.entry(key.clone()).or_default();
        *count += 1;
        if *count == 1 {
            self.effects
                .push(Effect::Watch(WatchCommand::Start(WatchTarget::Deletes(key.clone()))));
        } else {
            self.reads.check_now(key.clone());
        }
    }

    pub(super) fn unwatch(&mut self, key: &Key) {
        let count = self.watches.counts.get_mut(key).expect("only a watched key is unwatched");
        *count -= 1;
        if *count == 0 {
            self.watches.counts.remove(key);
            self.effects.push(Effect::Watch(WatchCommand::Stop(WatchTarget::Deletes(key.clone()))));
        }
    }
}
