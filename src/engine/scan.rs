//! Reads one queue, a page at a time.

use super::format::is_child;
use crate::store::{Key, Page, Range, Record, Revision, prefix_end};

/// Pages in key order. Paging by create revision would skip tied keys, and could not jump over
/// the keys of a nested name.
///
/// The pages are read at different revisions. Together they hold every ticket that was created by
/// `first_revision` and still existed at `last_revision`.
#[derive(Debug)]
pub struct Scan {
    pub queue: Key,
    /// The queue's direct children, in key order.
    pub records: Vec<Record>,
    pub first_revision: Revision,
    pub last_revision: Revision,
}

impl Scan {
    /// The scan, and its first page to read.
    pub fn start(queue: Key, page_size: usize) -> (Self, Range) {
        let range = Range::prefixed(&queue, page_size);
        (Self { queue, records: Vec::new(), first_revision: 0, last_revision: 0 }, range)
    }

    /// Takes a page in, and returns the next one to read if there is one.
    pub fn add(&mut self, page: Page, revision: Revision) -> Option<Range> {
        if self.first_revision == 0 {
            self.first_revision = revision;
        }
        self.last_revision = revision;
        let next = page.records.last().filter(|_| page.more).map(|last| Range {
            start: self.resume_after(&last.key),
            ..Range::prefixed(&self.queue, page.records.len())
        });
        let children = page.records.into_iter().filter(|record| is_child(&self.queue, &record.key));
        self.records.extend(children);
        next.filter(|range| range.start < range.end)
    }

    /// The same page with fewer keys, for when its reply was too long. `None` at one key.
    pub fn shrink(range: &Range) -> Option<Range> {
        (range.limit > 1).then(|| Range { limit: range.limit.div_ceil(8), ..range.clone() })
    }

    fn resume_after(&self, key: &Key) -> Key {
        match key[self.queue.len()..].iter().position(|byte| *byte == b'/') {
            Some(slash) => prefix_end(&key[..=self.queue.len() + slash]),
            None => [&key[..], &[0]].concat().into(),
        }
    }
}
