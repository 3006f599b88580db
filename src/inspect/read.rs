//! Reads as much of a queue as a question needs, in pages of bounded size.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::{Error, Inspector, Queue, State};
use crate::{
    engine::{
        PAGE_SIZE, Scan,
        format::{Label, LockName, Position, is_child},
    },
    store::{
        Key, MAX_EVENT_VALUE_BYTES, Order, Outcome, Page, Range, Record, Request, Revision,
        StoreError,
    },
};

/// Keys in the one read that usually settles a question about a single ticket.
const GLANCE: usize = 64;
/// As much as a candidate's value may have.
const MAX_FOREIGN_BYTES: usize = 4096;
const ANY_REVISION: RangeInclusive<Revision> = 0..=Revision::MAX;

/// How much of a queue to read.
#[derive(Clone, Copy)]
pub enum Extent {
    /// At least the oldest ticket, with its whole value.
    Front,
    Whole,
}

impl Inspector {
    pub async fn queue(&self, name: &LockName, extent: Extent) -> Result<Queue, Error> {
        let queue = self.layout.queue(name);
        if let Extent::Front = extent {
            let oldest = Range { order: Order::OldestFirst, ..Range::prefixed(&queue, GLANCE) };
            let (mut page, _) = self.fitting_page(oldest).await?;
            // The page may have cut through the tickets of its last revision.
            let cut = page.records.last().filter(|_| page.more).map(|last| last.created);
            page.records.retain(|it| is_child(&queue, &it.key) && Some(it.created) != cut);
            if !(page.more && page.records.is_empty()) {
                return Ok(self.named(&queue, page.records));
            }
        }
        self.whole(queue).await
    }

    /// The ticket with `token` if there is one, and enough of those ahead to show its state.
    pub(super) async fn up_to(&self, name: &LockName, token: i64) -> Result<Queue, Error> {
        let (queue, revision) = (self.layout.queue(name), Position::of_token(token).created);
        if revision == 0 {
            // No key is that old, and etcd takes a bound of zero for no bound.
            return Ok(self.named(&queue, Vec::new()));
        }
        let older = Range { created: 0..=revision, ..Range::prefixed(&queue, GLANCE) };
        let (Page { mut records, more, .. }, _) = self.page(older).await?;
        records.retain(|record| is_child(&queue, &record.key));
        if more {
            records.retain(|record| record.created < revision);
            records.extend(self.scan(queue.clone(), revision..=revision).await?);
        }
        let part = self.named(&queue, records);
        // Some of the tickets ahead can show that a ticket waits, but only all that it holds.
        if more && part.find(token).is_some_and(|ticket| ticket.state == State::Holding) {
            return self.whole(queue).await;
        }
        Ok(part)
    }

    pub(super) async fn whole(&self, queue: Key) -> Result<Queue, Error> {
        Ok(self.named(&queue, self.scan(queue.clone(), ANY_REVISION).await?))
    }

    pub(super) fn named(&self, queue: &[u8], records: Vec<Record>) -> Queue {
        Queue::new(self.layout.name(queue).into_owned(), records)
    }

    /// A page that may be shorter than was asked, with other clients' values cut short.
    pub(super) async fn page(&self, range: Range) -> Result<(Page, Revision), StoreError> {
        let (mut page, revision) = self.fitting_page(range).await?;
        page.records.iter_mut().for_each(clip_foreign_value);
        Ok((page, revision))
    }

    async fn scan(
        &self,
        queue: Key,
        created: RangeInclusive<Revision>,
    ) -> Result<Vec<Record>, StoreError> {
        let (mut scan, first) = Scan::start(queue, PAGE_SIZE);
        let mut next = Some(first);
        while let Some(range) = next {
            let (page, revision) = self.page(Range { created: created.clone(), ..range }).await?;
            next = scan.add(page, revision);
        }
        // A ticket that came during the scan may be behind one that the scan missed.
        scan.records.retain(|record| record.created <= scan.first_revision);
        Ok(scan.records)
    }

    async fn fitting_page(&self, mut range: Range) -> Result<(Page, Revision), StoreError> {
        loop {
            match self.call(Request::List(range.clone())).await {
                Err(StoreError::ReplyTooLarge) if range.limit > 1 => {
                    range.limit = range.limit.div_ceil(8);
                }
                // No label is that large, so the key says all that matters.
                Err(StoreError::ReplyTooLarge) if !range.keys_only => range.keys_only = true,
                Err(error) => return Err(error),
                Ok(reply) => {
                    let Outcome::Page(page) = reply.outcome else {
                        unreachable!("a list gets a page")
                    };
                    return Ok((page, reply.header.revision));
                }
            }
        }
    }
}

/// Copies what it keeps, since a slice would keep the whole value in memory.
fn clip_foreign_value(record: &mut Record) {
    let length = record.value.len();
    if length > MAX_EVENT_VALUE_BYTES || length > MAX_FOREIGN_BYTES && Label::of(record).is_none() {
        record.value = Bytes::copy_from_slice(&record.value[..MAX_FOREIGN_BYTES]);
    }
}
