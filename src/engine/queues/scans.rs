//! Reads of queues, and what they have taught about names that are costly to read.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use super::queue_read::{QueueRead, Scope, drop_large_values};
use crate::{
    engine::{
        format::is_child,
        ids::Ids,
        scan::Scan,
        throttle::{Flight, Throttle},
    },
    store::{Key, Order, Outcome, Page, Range, Reply, Request, Revision, StoreError},
};

const MAX_IN_FLIGHT: usize = 16;
/// The size of a partial read, which is more than one transaction can write. It is also that of a
/// peek, because a read inside a write holds up all of etcd's writes.
const GLANCE_SIZE: usize = 128;
/// A timeout shrinks a page no further, since it is then not the page that is slow.
const SMALL_PAGE: usize = 16;
const MAX_HINTS: usize = 1024;
const HINT_LIFE: Duration = Duration::from_mins(10);

pub struct Scans {
    /// Queues that have asked for a read. Which read is decided when it is sent.
    wanted: VecDeque<Key>,
    unfinished: VecDeque<Reading>,
    hints: HashMap<Key, Hint>,
    page_size: usize,
    throttle: Throttle,
}

/// One page in flight.
pub struct PageRequest {
    reading: Reading,
    flight: Flight,
}

struct Reading {
    scope: Scope,
    scan: Scan,
    next: Range,
}

/// A name with a hint is never peeked at.
struct Hint {
    expires: Instant,
    /// The most keys that fit in a reply, where another client stores large values.
    limit: usize,
    /// Set where nested names crowd out the queue's own keys. Of those, every one that was created
    /// by this revision is gone, so a filter can leave out the nested keys that are as old.
    gone_through: Option<Revision>,
}

impl Scans {
    pub fn new(page_size: usize, ids: &mut Ids) -> Self {
        Self {
            wanted: VecDeque::new(),
            unfinished: VecDeque::new(),
            hints: HashMap::new(),
            page_size,
            throttle: Throttle::new(ids),
        }
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        self.throttle.paused_until(now)
    }

    pub fn want(&mut self, queue: Key) {
        self.wanted.push_back(queue);
    }

    /// The read to add to a write, unless the queue is known to be too long for one.
    pub fn peek_range(&self, queue: &Key, length: usize, now: Instant) -> Option<Range> {
        let size = self.glance_size();
        (length < size && self.hint(queue, now).is_none()).then(|| Range::prefixed(queue, size))
    }

    pub fn finish_peek(
        &mut self,
        queue: Key,
        mut page: Page,
        revision: Revision,
        now: Instant,
    ) -> Option<QueueRead> {
        self.note_nesting(&queue, &page, now);
        drop_large_values(&mut page);
        (!page.more).then(|| QueueRead::of_page(Scope::Whole, queue, page, revision))
    }

    /// A restore may have given out again the revisions that a read would leave out.
    pub fn forget_hints(&mut self) {
        self.hints.values_mut().flat_map(|hint| &mut hint.gone_through).for_each(|gone| *gone = 0);
    }

    /// Drops the reads that are half done.
    pub fn start_over(&mut self) {
        self.wanted.clear();
        self.unfinished.clear();
        self.forget_hints();
    }

    pub fn avoid_peeks(&mut self, queue: &Key, now: Instant) {
        self.hint_mut(queue, now);
    }

    /// `scope_for` says what a queue needs by now, if anything.
    pub fn next_request(
        &mut self,
        mut scope_for: impl FnMut(&Key) -> Option<Scope>,
        now: Instant,
    ) -> Option<(Request, PageRequest)> {
        while self.throttle.is_open(MAX_IN_FLIGHT, now) {
            let reading = match self.unfinished.pop_front() {
                Some(reading) => scope_for(&reading.scan.queue).map(|_| reading),
                None => {
                    let queue = self.wanted.pop_front()?;
                    scope_for(&queue).map(|scope| self.start(queue, scope, now))
                }
            };
            if let Some(reading) = reading {
                let request = Request::List(reading.next.clone());
                return Some((
                    request,
                    PageRequest { reading, flight: self.throttle.begin(1, now) },
                ));
            }
        }
        None
    }

    /// Returns the read if that was its last page.
    pub fn finish(
        &mut self,
        request: PageRequest,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) -> Option<QueueRead> {
        let Reading { scope, mut scan, next } = request.reading;
        self.throttle.finish_or_pause(request.flight, result.as_ref().err(), now);
        let next = match result {
            Ok(Reply { header, outcome: Outcome::Page(mut page) }) => {
                self.note_nesting(&scan.queue, &page, now);
                drop_large_values(&mut page);
                if scope != Scope::Whole {
                    return Some(QueueRead::of_page(scope, scan.queue, page, header.revision));
                }
                let Some(next) = scan.add(page, header.revision) else {
                    self.note_whole(&scan);
                    return Some(QueueRead::of_scan(scan));
                };
                next
            }
            Err(StoreError::ReplyTooLarge) => {
                let smaller = Scan::shrink(&next).unwrap_or(next);
                self.hint_mut(&scan.queue, now).limit = smaller.limit;
                smaller
            }
            Err(StoreError::Unknown(_)) if next.limit > SMALL_PAGE => {
                Scan::shrink(&next).unwrap_or(next)
            }
            _ => next,
        };
        self.unfinished.push_back(Reading { scope, scan, next });
        None
    }

    fn start(&self, queue: Key, scope: Scope, now: Instant) -> Reading {
        let hint = self.hint(&queue, now);
        let gone_through = hint.and_then(|hint| hint.gone_through);
        let (scan, whole) = Scan::start(queue, hint.map_or(self.page_size, |hint| hint.limit));
        let limit = whole.limit.min(self.glance_size());
        let (scope, next) = match (scope, gone_through) {
            // Only a read in key order can jump over nested names.
            (_, Some(0)) | (Scope::Whole, None) => (Scope::Whole, whole),
            (_, Some(gone)) => (Scope::Whole, Range { created: gone + 1..=Revision::MAX, ..whole }),
            (Scope::Front, None) => (scope, Range { order: Order::OldestFirst, limit, ..whole }),
            (Scope::Near(newest), None) => {
                (scope, Range { order: Order::NewestFirst, created: 0..=newest, limit, ..whole })
            }
        };
        Reading { scope, scan, next }
    }

    fn note_nesting(&mut self, queue: &Key, page: &Page, now: Instant) {
        if page.more && page.records.iter().any(|record| !is_child(queue, &record.key)) {
            self.hint_mut(queue, now).gone_through.get_or_insert(0);
        }
    }

    fn note_whole(&mut self, scan: &Scan) {
        if let Some(gone) =
            self.hints.get_mut(&scan.queue).and_then(|hint| hint.gone_through.as_mut())
        {
            let before_each = scan.records.iter().map(|record| record.created - 1);
            *gone = before_each.fold(scan.first_revision, Revision::min);
        }
    }

    fn hint(&self, queue: &Key, now: Instant) -> Option<&Hint> {
        self.hints.get(queue).filter(|hint| now < hint.expires)
    }

    fn hint_mut(&mut self, queue: &Key, now: Instant) -> &mut Hint {
        if self.hint(queue, now).is_none() {
            if self.hints.len() >= MAX_HINTS {
                self.hints.clear();
            }
            let hint = Hint { expires: now + HINT_LIFE, limit: self.page_size, gone_through: None };
            self.hints.insert(queue.clone(), hint);
        }
        self.hints.get_mut(queue).expect("it was there or has been added")
    }

    fn glance_size(&self) -> usize {
        GLANCE_SIZE.min(self.page_size)
    }
}
