//! The result of reading some or all of a queue.

use std::ops::RangeInclusive;

use crate::{
    engine::{format::is_child, scan::Scan},
    store::{Key, MAX_EVENT_VALUE_BYTES, Page, Record, Revision},
};

/// Which part of a queue to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Whole,
    /// The oldest keys: enough to refuse a try, and to name the holder.
    Front,
    /// The newest keys created by this revision: enough to choose a watch.
    Near(Revision),
}

pub struct QueueRead {
    pub scope: Scope,
    pub queue: Key,
    /// Direct children of the queue, in key order. They all existed at `first_revision` or later.
    pub records: Vec<Record>,
    /// A key created in these revisions that is not among the records was gone by `last_revision`.
    pub covers: RangeInclusive<Revision>,
    pub first_revision: Revision,
    pub last_revision: Revision,
    /// How many keys the queue has, read or not.
    pub length: usize,
}

impl QueueRead {
    pub fn of_scan(scan: Scan) -> Self {
        Self {
            scope: Scope::Whole,
            queue: scan.queue,
            length: scan.records.len(),
            records: scan.records,
            covers: 0..=scan.first_revision,
            first_revision: scan.first_revision,
            last_revision: scan.last_revision,
        }
    }

    /// From a single page, which for [`Scope::Whole`] must not have been cut short.
    pub fn of_page(scope: Scope, queue: Key, page: Page, revision: Revision) -> Self {
        // The limit may have cut through the keys of the last revision.
        let cut = page.records.last().filter(|_| page.more).map(|last| last.created);
        let covers = match scope {
            Scope::Whole | Scope::Front => 0..=cut.map_or(revision, |cut| cut - 1),
            Scope::Near(newest) => cut.map_or(0, |cut| cut + 1)..=newest.min(revision),
        };
        let mut records = page.records;
        let read = records.len();
        records.retain(|record| is_child(&queue, &record.key));
        records.sort_by(|a, b| a.key.cmp(&b.key));
        let length = if records.len() == read { page.total } else { records.len() };
        Self {
            scope,
            queue,
            records,
            covers,
            first_revision: revision,
            last_revision: revision,
            length,
        }
    }
}

/// Keeps other clients' large values from piling up in a read of many pages.
pub fn drop_large_values(page: &mut Page) {
    for record in
        page.records.iter_mut().filter(|record| record.value.len() > MAX_EVENT_VALUE_BYTES)
    {
        record.value = Key::new();
    }
}
