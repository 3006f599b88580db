//! A copy of a group's keys.

use std::collections::{BTreeMap, HashMap};

use super::{WORKERS, deal::Claim};
use crate::{
    engine::format::{Label, Position},
    inspect::Queue,
    store::{Key, Record, Revision, WatchEvent},
};

pub struct View {
    root: Key,
    /// Of its first page. An older event could only undo what that shows.
    read_at: Revision,
    workers: BTreeMap<Key, Record>,
    partitions: HashMap<Key, Ticket>,
}

/// A worker's key in the queue of a partition.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    partition: u32,
    position: Position,
    count: u32,
    /// The token of its membership.
    worker: i64,
}

/// What an event has changed.
pub enum Change {
    Workers,
    /// That worker holds that partition or waits for it.
    Claim {
        partition: u32,
        worker: i64,
    },
    Other,
}

/// What a worker's partitions say of it, to people and to other sidecars. It is a stored format.
pub fn note(count: u32, worker: i64) -> String {
    format!("1 of {count}, for worker {worker}")
}

fn parse_note(note: &str) -> Option<(u32, i64)> {
    let (count, worker) = note.strip_prefix("1 of ")?.split_once(", for worker ")?;
    Some((count.parse().ok()?, worker.parse().ok()?))
}

impl View {
    pub fn new(root: Key, read_at: Revision) -> Self {
        Self { root, read_at, workers: BTreeMap::new(), partitions: HashMap::new() }
    }

    pub fn keys(&self) -> usize {
        self.workers.len() + self.partitions.len()
    }

    pub fn apply(&mut self, event: WatchEvent) -> Change {
        match event {
            WatchEvent::Deleted { key, revision } if revision > self.read_at => {
                self.partitions.remove(&key);
                self.workers.remove(&key).map_or(Change::Other, |_| Change::Workers)
            }
            WatchEvent::Written { key, revision, created, lease, value }
                if revision > self.read_at =>
            {
                self.put(Record { key, value, created, modified: revision, lease })
            }
            _ => Change::Other,
        }
    }

    /// Leaves out other locks under the same root, and others' calls for a partition's lock.
    pub fn put(&mut self, record: Record) -> Change {
        let path = record.key.strip_prefix(&self.root[..]).and_then(|it| str::from_utf8(it).ok());
        let name = path.and_then(|path| path.rsplit_once('/')).map_or("", |(name, _)| name);
        if name == WORKERS {
            self.workers.insert(record.key.clone(), record);
            return Change::Workers;
        }
        let Some(ticket) = name.parse().ok().and_then(|number| Ticket::of(number, &record)) else {
            return Change::Other;
        };
        let Ticket { partition, worker, .. } = ticket;
        self.partitions.insert(record.key, ticket);
        Change::Claim { partition, worker }
    }

    pub fn has_claim(&self, is_wanted: impl Fn(u32, i64) -> bool) -> bool {
        self.partitions.values().any(|ticket| is_wanted(ticket.partition, ticket.worker))
    }

    pub fn worker(&self, key: &Key) -> Option<&Record> {
        self.workers.get(key)
    }

    /// The tokens of those who have been admitted, oldest first.
    pub fn workers(&self) -> Vec<i64> {
        let queue = Queue::new(String::new(), self.workers.values().cloned().collect());
        let admitted = queue.tickets.iter().filter(|ticket| ticket.state.is_held());
        admitted.map(|ticket| ticket.token()).collect()
    }

    pub fn has_other_count(&self, count: u32) -> bool {
        self.partitions.values().any(|ticket| ticket.count != count)
    }

    /// The holders by partition, and then those who wait.
    pub fn claims(&self, count: u32, workers: &[i64]) -> Vec<Claim> {
        let ranks: HashMap<i64, usize> = workers.iter().copied().zip(0..).collect();
        let mut tickets: Vec<&Ticket> = self.partitions.values().collect();
        tickets.sort_unstable();
        let queues = tickets.chunk_by(|one, other| one.partition == other.partition);
        let in_turn = queues.clone().map(|it| &it[0]).chain(queues.flat_map(|it| &it[1..]));
        let claim = |ticket: &&Ticket| {
            Some(Claim { partition: ticket.partition, rank: *ranks.get(&ticket.worker)? })
        };
        in_turn.filter(|ticket| ticket.partition < count).filter_map(claim).collect()
    }
}

impl Ticket {
    fn of(partition: u32, record: &Record) -> Option<Self> {
        let label = Label::of(record)?;
        let (count, worker) = parse_note(&label.note)?;
        Some(Self { partition, position: Position::of(record, Some(&label)), count, worker })
    }
}
