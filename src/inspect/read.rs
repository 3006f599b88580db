//! Reads as much of a queue as a question needs, in pages of bounded size.

use std::slice;

use bytes::Bytes;

use super::{Error, Inspector, Queue, Ticket, other_keys::OtherKeys};
use crate::{
    engine::{
        PAGE_SIZE, Scan,
        format::{Label, LockName, Position, is_child, offset},
    },
    queueing::State,
    store::{
        Key, MAX_EVENT_VALUE_BYTES, Order, Outcome, Page, Range, Record, Request, Revision,
        StoreError,
    },
};

/// Keys in the one read that usually settles a question about a single ticket.
const GLANCE: usize = 64;
/// As much as a candidate's value may have.
const MAX_FOREIGN_BYTES: usize = 4096;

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
        let queue = match extent {
            Extent::Front => self.enough(queue, |front| !front.tickets.is_empty()).await?,
            Extent::Whole => self.whole(queue).await?,
        };
        self.settled(queue).await
    }

    /// The ticket with `token` if there is one, and all that are ahead of it.
    pub(super) async fn up_to(&self, name: &LockName, token: i64) -> Result<Queue, Error> {
        // Tokens with an offset rise along the queue.
        let is_passed = |it: &Ticket| (offset::LOWEST_TOKEN..it.token()).contains(&token);
        let is_enough =
            |front: &Queue| front.find(token).is_some() || front.tickets.iter().any(is_passed);
        let queue = self.enough(self.layout.queue(name), is_enough).await?;
        match queue.find(token) {
            Some(Ticket { state: State::Unknown, .. }) => self.settled(queue).await,
            _ => Ok(queue),
        }
    }

    /// The tickets up to `position` at least.
    pub(super) async fn through(&self, queue: Key, position: Position) -> Result<Queue, Error> {
        self.enough(queue, |front| front.tickets.last().map(Ticket::position) >= Some(position))
            .await
    }

    async fn settled(&self, mut queue: Queue) -> Result<Queue, Error> {
        self.settle(slice::from_mut(&mut queue), OtherKeys::default()).await?;
        Ok(queue)
    }

    /// The oldest tickets if those are enough, and otherwise all.
    async fn enough(&self, queue: Key, is_enough: impl Fn(&Queue) -> bool) -> Result<Queue, Error> {
        let oldest = Range { order: Order::OldestFirst, ..Range::prefixed(&queue, GLANCE) };
        let (mut page, _) = self.fitting_page(oldest).await?;
        // The page may have cut through the tickets of its last revision.
        let cut = page.records.last().filter(|_| page.more).map(|last| last.created);
        page.records.retain(|it| is_child(&queue, &it.key) && Some(it.created) != cut);
        let front = self.named(&queue, page.records);
        if page.more && !is_enough(&front) { self.whole(queue).await } else { Ok(front) }
    }

    pub(super) async fn whole(&self, queue: Key) -> Result<Queue, Error> {
        let (mut scan, first) = Scan::start(queue, PAGE_SIZE);
        let mut next = Some(first);
        while let Some(range) = next {
            let (page, revision) = self.page(range).await?;
            next = scan.add(page, revision);
        }
        // A ticket that came during the scan may be behind one that the scan missed.
        scan.records.retain(|record| record.created <= scan.first_revision);
        Ok(self.named(&scan.queue, scan.records))
    }

    pub(super) fn named(&self, queue: &[u8], records: Vec<Record>) -> Queue {
        Queue::new(self.layout.name(queue).into_owned(), records)
    }

    /// A page that may be shorter than was asked, with other clients' values cut short.
    pub async fn page(&self, range: Range) -> Result<(Page, Revision), StoreError> {
        let (mut page, revision) = self.fitting_page(range).await?;
        page.records.iter_mut().for_each(clip_foreign_value);
        Ok((page, revision))
    }

    pub async fn fitting_page(&self, mut range: Range) -> Result<(Page, Revision), StoreError> {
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
