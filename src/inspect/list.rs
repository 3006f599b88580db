//! Lists locks in the order of their first keys.
//!
//! The keys of `a` may lie on both sides of those of `a/b`. So a lock is listed, whole, when its
//! first key is met, and the cursor remembers that until it has left the lock's range.

use std::collections::HashMap;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;

use super::{Error, Inspector, Queue, Ticket, other_keys::OtherKeys};
use crate::{
    engine::{PAGE_SIZE, format::queue_of},
    queueing::State,
    store::{Key, Range, Record, prefix_end},
};

/// Where a listing has got to. Encoded, it is the page token.
#[derive(Message)]
struct Cursor {
    /// The last key that was dealt with.
    #[prost(bytes = "bytes", tag = "1")]
    key: Key,
    /// The queues that are listed and may have more keys. Each is a start of `key`, of this length.
    #[prost(uint64, repeated, tag = "2")]
    listed: Vec<u64>,
}

/// A lock at a glance.
pub struct Summary {
    pub name: String,
    pub holder: Option<Ticket>,
    pub first_waiter: Option<Ticket>,
    pub holders: usize,
    pub waiters: usize,
}

impl Inspector {
    /// Up to `limit` locks whose names start with `prefix`, and the next page's token.
    pub async fn summaries(
        &self,
        prefix: &str,
        limit: usize,
        page_token: &str,
    ) -> Result<(Vec<Summary>, Option<String>), Error> {
        let mut known = OtherKeys::default();
        // The rest of a queue waits, whatever other queues show.
        let front = |mut queue: Queue| {
            known.note(&queue);
            let length = queue.tickets.len();
            queue.tickets.truncate(queue.tickets.partition_point(|it| it.is_admitted) + 1);
            queue.tickets.shrink_to_fit();
            (queue, length)
        };
        let (locks, next) = self.list(prefix, limit, page_token, front).await?;
        let (mut fronts, lengths): (Vec<Queue>, Vec<usize>) = locks.into_iter().unzip();
        self.settle(&mut fronts, known).await?;
        let summary = |(Queue { name, tickets }, length): (Queue, usize)| {
            let (waiting, others): (Vec<_>, Vec<_>) =
                tickets.into_iter().partition(|ticket| ticket.state == State::Waiting);
            let (holders, waiters) = (others.len(), length - others.len());
            let [holder, first_waiter] = [others, waiting].map(|it| it.into_iter().next());
            Summary { name, holder, first_waiter, holders, waiters }
        };
        Ok((fronts.into_iter().zip(lengths).map(summary).collect(), next))
    }

    /// As [`Self::summaries`], with a `view` of each whole queue.
    pub(super) async fn list<T>(
        &self,
        prefix: &str,
        limit: usize,
        page_token: &str,
        mut view: impl FnMut(Queue) -> T,
    ) -> Result<(Vec<T>, Option<String>), Error> {
        let root = [self.layout.prefix(), prefix].concat().into_bytes();
        let mut cursor = Cursor::parse(page_token, &root).ok_or(Error::PageToken)?;
        let mut locks = Vec::new();
        let mut page_size = PAGE_SIZE;
        loop {
            let start = self.layout.past_records().max([&cursor.key[..], &[0]].concat().into());
            let range = Range { start: start.clone(), ..Range::prefixed(&root, page_size) };
            let (page, _) = self.page(range).await?;
            // After a page that had to shrink, the next grows back by steps.
            page_size = PAGE_SIZE.min(2 * page.records.len());
            let cut_at = page.records.last().filter(|_| page.more).map(|last| last.key.clone());
            let keys: Vec<Key> = page.records.iter().map(|record| record.key.clone()).collect();
            let mut queues = by_queue(page.records);
            for key in keys {
                let queue = queue_of(&key);
                let is_new = self.is_named(&queue, &root) && !cursor.has_listed(&queue);
                if is_new && locks.len() == limit {
                    return Ok((locks, Some(URL_SAFE_NO_PAD.encode(cursor.encode_to_vec()))));
                }
                cursor.advance(key, is_new.then_some(&queue));
                if !is_new {
                    continue;
                }
                let is_cut = cut_at.as_ref().is_some_and(|last| last.starts_with(&queue));
                let whole = if is_cut || start.starts_with(&queue) {
                    self.whole(queue).await?
                } else {
                    self.named(&queue, queues.remove(&queue).unwrap_or_default())
                };
                if !whole.tickets.is_empty() {
                    locks.push(view(whole));
                }
            }
            if cut_at.is_none() {
                return Ok((locks, None));
            }
        }
    }
}

impl Cursor {
    fn parse(token: &str, root: &[u8]) -> Option<Self> {
        if token.is_empty() {
            return Some(Self { key: Key::copy_from_slice(root), listed: Vec::new() });
        }
        let cursor = Self::decode(&URL_SAFE_NO_PAD.decode(token).ok()?[..]).ok()?;
        let fits = cursor.listed.iter().all(|&length| length <= cursor.key.len() as u64);
        (fits && cursor.key.starts_with(root) && cursor.key < prefix_end(root)).then_some(cursor)
    }

    fn has_listed(&self, queue: &[u8]) -> bool {
        self.key.starts_with(queue) && self.listed.contains(&(queue.len() as u64))
    }

    fn advance(&mut self, key: Key, newly_listed: Option<&Key>) {
        self.listed.retain(|&length| key.starts_with(&self.key[..length as usize]));
        self.listed.extend(newly_listed.map(|queue| queue.len() as u64));
        self.key = key;
    }
}

fn by_queue(records: Vec<Record>) -> HashMap<Key, Vec<Record>> {
    let mut queues: HashMap<Key, Vec<Record>> = HashMap::new();
    for record in records {
        queues.entry(queue_of(&record.key)).or_default().push(record);
    }
    queues
}
