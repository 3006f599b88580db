//! A transaction in the making.

use crate::{
    engine::{format::offset::Block, ids::TicketId, tokens::Numbering},
    store::{Key, Range, Request, Write},
};

/// This many bytes count as one operation, which keeps a full transaction near 1 MiB. etcd takes
/// 1.5 MiB, and that leaves room for the largest ticket on top.
const BYTES_PER_OPERATION: usize = 8 << 10;

/// The order in which writes go: a holder can release, and then keep its lock, however many calls
/// are waiting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Release,
    Hold,
    /// A waiter's move, or a write that nobody waits for.
    Upkeep,
    NewCall,
}

pub struct Draft {
    room: usize,
    last_lane: Lane,
    may_peek: bool,
    is_closed: bool,

    jobs: Vec<Job>,
    writes: Vec<Write>,
    bytes: usize,
    /// The queues that the transaction reads after its writes, to spare a second round trip.
    peeks: Vec<Range>,
    places: u16,
    /// Set with the first enqueue, unless tokens are plain revisions.
    numbering: Option<Numbering>,
    /// The queues that no further ticket may join in this transaction.
    reserved: Vec<Key>,
}

/// One ticket's part in a transaction: a write for each of `keys`.
pub struct Job {
    pub ticket: TicketId,
    pub keys: Vec<Key>,
    pub is_enqueue: bool,
    pub is_delete: bool,
    /// Whether its reply may bring a caller back with another write.
    pub has_caller: bool,
}

impl Lane {
    pub const ALL: [Self; 4] = [Self::Release, Self::Hold, Self::Upkeep, Self::NewCall];
}

impl Draft {
    pub(super) fn new(room: usize, last_lane: Lane, may_peek: bool) -> Self {
        Self {
            room,
            last_lane,
            may_peek,
            is_closed: false,
            jobs: Vec::new(),
            writes: Vec::new(),
            bytes: 0,
            peeks: Vec::new(),
            places: 0,
            numbering: None,
            reserved: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn takes(&self, lane: Lane) -> bool {
        !self.is_closed && lane <= self.last_lane
    }

    /// Whether the rest of it is for new calls, if any wait. Otherwise thousands of moves would
    /// keep them all out. On a slow link, holders need all of it.
    pub fn is_down_to_the_last_eighth(&self) -> bool {
        self.may_peek && self.size() >= self.room - self.room / 8
    }

    /// Whether a write to each of `queues` fits. The first job always does.
    pub fn has_room_for(&self, queues: &[Key], is_enqueue: bool) -> bool {
        let peeks = queues.iter().filter(|queue| is_enqueue && self.would_peek(queue)).count();
        let gate = usize::from(is_enqueue && self.places == 0);
        self.is_empty() || self.size() + queues.len() + peeks + gate <= self.room
    }

    /// Whether the first `keys` of a lease had better be enqueued by the next transaction. etcd checks a
    /// put against the keys that its lease had before, so a lease that is filled at once costs nothing.
    pub fn would_split(&self, keys: usize) -> bool {
        // The first enqueue is never put off, or it could be for as long as others write.
        self.places > 0 && 2 * keys < self.room && self.size() + 2 * keys > self.room
    }

    pub fn deletes(&self, key: &Key) -> bool {
        let mut latest_first = self.writes.iter().rev();
        latest_first.any(|write| matches!(write, Write::Delete { .. }) && write.key() == key)
    }

    pub fn has_reserved(&self, queues: &[Key]) -> bool {
        queues.iter().any(|queue| self.reserved.contains(queue))
    }

    pub fn reserve(&mut self, queue: &Key) {
        self.reserved.push(queue.clone());
    }

    /// The rank of a new ticket among those of this transaction.
    pub fn take_rank(&mut self) -> u16 {
        self.places += 1;
        self.places - 1
    }

    /// The offset of its new tickets. The first one decides.
    pub fn offset(&mut self, numbering: impl FnOnce() -> Option<Numbering>) -> i64 {
        self.numbering = self.numbering.take().or_else(numbering);
        self.numbering.as_ref().map_or(0, |numbering| numbering.block.offset)
    }

    pub fn add(&mut self, ticket: TicketId, writes: impl Iterator<Item = Write>, has_caller: bool) {
        let mut job =
            Job { ticket, keys: Vec::new(), is_enqueue: false, is_delete: true, has_caller };
        for write in writes {
            // A conditional write names its key three times.
            self.bytes += 3 * write.key().len();
            if let Write::Put { value, .. } | Write::Replace { value, .. } = &write {
                self.bytes += value.len();
                job.is_delete = false;
            }
            job.is_enqueue = matches!(write, Write::Put { .. });
            job.keys.push(write.key().clone());
            self.writes.push(write);
        }
        self.jobs.push(job);
    }

    /// Adds the read of a queue that `range` makes, if it makes one and there is room.
    pub fn peek(&mut self, queue: &Key, range: impl FnOnce() -> Option<Range>) {
        if self.would_peek(queue) && self.size() < self.room {
            self.peeks.extend(range());
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub(super) fn size(&self) -> usize {
        let operations = self.writes.len() + self.peeks.len() + self.numbering.iter().len();
        operations.max(self.bytes / BYTES_PER_OPERATION)
    }

    /// The request, its jobs, the queues that it peeks at, and the block if it ends with a gate.
    pub(super) fn finish(mut self) -> (Request, Vec<Job>, Vec<Key>, Option<Block>) {
        let (block, gate) = self.numbering.map(|it| (it.block, it.gate)).unzip();
        self.writes.extend(gate);
        let peeked = self.peeks.iter().map(|range| range.start.clone()).collect();
        (Request::Commit { writes: self.writes, reads: self.peeks }, self.jobs, peeked, block)
    }

    fn would_peek(&self, queue: &Key) -> bool {
        self.may_peek && !self.peeks.iter().any(|range| range.start == queue)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn a_new_lease_waits_for_the_next_transaction_but_not_behind_moves() {
        let mut draft = Draft::new(127, Lane::NewCall, true);
        let write = Write::Put { key: Key::new(), value: Key::new(), lease: 1 };
        draft.add(1, repeat_n(write, 112), true);
        assert!(!draft.would_split(63));
        draft.take_rank();
        assert_eq!([7, 63, 1024].map(|keys| draft.would_split(keys)), [false, true, false]);
    }
}
