//! Reads of single keys, which share transactions, and of whole queues.

use std::collections::{HashSet, VecDeque};

use super::{
    CallId, Engine, Scan,
    format::{is_child, queue_of},
    link::Pending,
    queue::Freshness,
};
use crate::store::{
    Key, MAX_OPERATIONS, Outcome, Page, Range, Record, Reply, Request, Revision, StoreError,
};

const MAX_CHECKS_IN_FLIGHT: usize = 2;
const MAX_SCANS_IN_FLIGHT: usize = 16;
/// A read inside a write holds up all of etcd's writes, so it is kept this short.
const PEEK_SIZE: usize = 128;
const MAX_CROWDED: usize = 1024;

#[derive(Default)]
pub struct Reads {
    /// Keys that a grant is waiting for. A read of these only has to be as new as all that this
    /// sidecar has heard, which makes it no different from a linearizable one with a slow reply.
    urgent: Backlog,
    routine: Backlog,
    checks_in_flight: usize,
    scans: VecDeque<(Scan, Range)>,
    scans_in_flight: usize,
    /// Queues with so many nested names under them that a peek does not get past those.
    crowded: HashSet<Key>,
}

/// One read of several keys: first those of the handles being looked up, then `keys`.
pub struct Check {
    lookups: Vec<(CallId, usize)>,
    keys: Vec<Key>,
    is_recheck: bool,
}

/// First in, first out, and each key at most once.
#[derive(Default)]
struct Backlog {
    order: VecDeque<Key>,
    members: HashSet<Key>,
}

impl Reads {
    pub fn check_now(&mut self, key: Key) {
        self.urgent.push(key);
    }

    pub fn check_soon(&mut self, key: Key) {
        self.routine.push(key);
    }

    pub fn scan(&mut self, queue: Key, page_size: usize) {
        self.scans.push_back(Scan::start(queue, page_size));
    }
}

impl Engine {
    pub(super) fn is_worth_a_peek(&self, name: &Key) -> bool {
        self.queues[name].entries().len() < self.peek_size() && !self.reads.crowded.contains(name)
    }

    pub(super) fn peek_range(&self, name: &Key) -> Range {
        Range::prefixed(name, self.peek_size())
    }

    pub(super) fn on_peek(&mut self, name: Key, page: Page, revision: Revision) {
        if !page.more {
            let (mut scan, _) = Scan::start(name, self.peek_size());
            scan.add(page, revision);
            self.on_scanned(&scan);
        } else if page.records.iter().any(|record| !is_child(&name, &record.key)) {
            if self.reads.crowded.len() == MAX_CROWDED {
                self.reads.crowded.clear();
            }
            self.reads.crowded.insert(name);
        }
    }

    pub(super) fn send_reads(&mut self) {
        while self.reads.checks_in_flight < MAX_CHECKS_IN_FLIGHT {
            let (lookups, mut wanted) = self.lookups.take_batch();
            let Reads { urgent, routine, .. } = &mut self.reads;
            let is_recheck = lookups.is_empty() && routine.order.is_empty();
            let backlog = std::iter::from_fn(|| urgent.pop().or_else(|| routine.pop()));
            let keys: Vec<Key> = backlog.take(MAX_OPERATIONS - wanted.len()).collect();
            wanted.extend_from_slice(&keys);
            if wanted.is_empty() {
                break;
            }
            self.reads.checks_in_flight += 1;
            let request = match is_recheck {
                true => Request::Recheck { keys: wanted, since: self.link.highest_revision() },
                false => Request::Get { keys: wanted },
            };
            self.send(request, Pending::Check(Check { lookups, keys, is_recheck }));
        }
        while self.reads.scans_in_flight < MAX_SCANS_IN_FLIGHT
            && let Some((scan, range)) = self.reads.scans.pop_front()
        {
            if self.queues.contains_key(&scan.queue) {
                self.reads.scans_in_flight += 1;
                self.send(Request::List(range.clone()), Pending::Scan(scan, range));
            }
        }
    }

    pub(super) fn on_check(&mut self, check: Check, result: Result<Reply, StoreError>) {
        self.reads.checks_in_flight -= 1;
        let Ok(Reply { header, outcome: Outcome::Records(records) }) = result else {
            self.lookups.retry(check.lookups.iter().map(|(call, _)| *call));
            let retry = if check.is_recheck { Reads::check_now } else { Reads::check_soon };
            for key in check.keys {
                if self.queues.contains_key(&queue_of(&key)) || key == self.config.layout.probe() {
                    retry(&mut self.reads, key);
                }
            }
            return self.back_off();
        };
        let mut records = records.into_iter();
        for (call, keys) in check.lookups {
            self.on_looked_up(call, records.by_ref().take(keys).collect(), header.revision);
        }
        for (key, record) in check.keys.iter().zip(records) {
            self.observe(key, record.as_ref(), header.revision);
        }
        for key in &check.keys {
            self.mark_current(queue_of(key));
        }
    }

    pub(super) fn on_page(
        &mut self,
        mut scan: Scan,
        range: Range,
        result: Result<Reply, StoreError>,
    ) {
        self.reads.scans_in_flight -= 1;
        let Ok(Reply { header, outcome: Outcome::Page(page) }) = result else {
            self.reads.scans.push_front((scan, range));
            return self.back_off();
        };
        if let Some(next) = scan.add(page, header.revision) {
            return self.reads.scans.push_front((scan, next));
        }
        if let Some(queue) = self.queues.get_mut(&scan.queue) {
            queue.scanning = false;
        }
        self.on_scanned(&scan);
        self.mark_current(scan.queue);
    }

    /// Takes in what a key held at `revision`, whoever's it is.
    pub(super) fn observe(&mut self, key: &Key, record: Option<&Record>, revision: Revision) {
        let name = queue_of(key);
        if let Some(queue) = self.queues.get_mut(&name)
            && queue.observe(key, record, revision)
        {
            self.doubt(name);
        }
        self.observe_if_own(key, record, revision);
    }

    fn observe_if_own(&mut self, key: &Key, record: Option<&Record>, revision: Revision) {
        let Some(ticket) = self.by_key.get(key).and_then(|id| self.tickets.get_mut(id)) else {
            return;
        };
        let id = ticket.id;
        // Most reads tell a ticket nothing new, and should not cost it a step.
        let awaits_read = ticket.waiter().is_some_and(|waiter| waiter.clear_at.is_some());
        if !awaits_read
            && let (Some(_), Some(record)) = (ticket.position, record)
            && let Some(own) =
                ticket.keys.iter_mut().find(|own| own.key == key && own.modified == record.modified)
        {
            own.seen = own.seen.max(revision);
            return;
        }
        self.change_ticket(id, |engine, ticket| engine.observe_own(ticket, key, record, revision));
    }

    fn on_scanned(&mut self, scan: &Scan) {
        let Some(queue) = self.queues.get_mut(&scan.queue) else { return };
        for key in queue.absorb(scan, &self.config.id) {
            self.observe_if_own(&key, None, scan.last_revision);
        }
        for record in &scan.records {
            self.observe_if_own(&record.key, Some(record), scan.first_revision);
        }
        self.touched_queues.insert(scan.queue.clone());
    }

    fn mark_current(&mut self, name: Key) {
        if let Some(queue) =
            self.queues.get_mut(&name).filter(|queue| queue.freshness == Freshness::Checking)
        {
            queue.freshness = Freshness::Current;
            self.touched_queues.insert(name);
        }
    }

    fn peek_size(&self) -> usize {
        PEEK_SIZE.min(self.config.page_size)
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
