//! A sidecar's view of one name's queue.
//!
//! Nothing ever joins a queue ahead of a ticket. So once the view is complete up to a ticket, it
//! can only be too cautious about that ticket, and a hand-off needs no new read of the whole queue.

use std::collections::{BTreeSet, VecDeque};

use super::{
    Scan,
    format::{Label, Mode, Position, admits},
    ticket::TicketId,
};
use crate::store::{Key, LeaseId, Record, Revision};

#[derive(Default)]
pub struct Queue {
    /// By position, then by key.
    entries: VecDeque<Entry>,
    /// How many entries at the front nothing blocks.
    admitted: usize,
    /// Every key created by this revision that still exists has an entry.
    complete_through: Revision,
    /// No entry is known to have left later than this.
    revision: Revision,
    slots: Vec<Slots>,
    /// Whether any entry may be from an earlier process with this sidecar's id.
    has_inheritance: bool,

    /// The view is kept for as long as this sidecar has a key in the queue.
    pub own_keys: usize,
    /// This sidecar's oldest waiter that something blocks. It blocks all later ones.
    pub first_waiter: Option<Position>,
    /// The keys that block `first_waiter`.
    pub watched: BTreeSet<Key>,
    /// Waiters that do not know yet whether they have to wait.
    pub newcomers: Vec<TicketId>,
    pub freshness: Freshness,
    pub scanning: bool,
}

pub struct Entry {
    pub position: Position,
    pub key: Key,
    pub mode: Mode,
    pub owner: Owner,
}

pub enum Owner {
    Local(TicketId),
    Sidecar { label: Box<Label>, lease: LeaseId },
    Unknown,
}

/// How much the entries ahead of the first waiter can be trusted to be still there.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Freshness {
    #[default]
    Current,
    /// One has left, so probably others have.
    Doubted,
    Checking,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Clear,
    Blocked { ahead: usize },
    Unknown,
}

/// Slots are reused, lowest first, because etcd walks every deleted key under a prefix until its
/// next compaction.
struct Slots {
    lease: LeaseId,
    next: u32,
    free: BTreeSet<u32>,
}

impl Queue {
    pub fn entries(&self) -> &VecDeque<Entry> {
        &self.entries
    }

    pub fn admitted(&self) -> usize {
        self.admitted
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn has_inheritance(&self) -> bool {
        self.has_inheritance
    }

    pub fn is_complete_for(&self, position: Position) -> bool {
        position.created <= self.complete_through
    }

    pub fn count_ahead_of(&self, position: Position) -> usize {
        self.entries.partition_point(|entry| entry.position < position)
    }

    pub fn standing(&self, position: Position) -> Standing {
        let ahead = self.count_ahead_of(position);
        let behind_a_waiter = |first: Position| first < position && self.is_complete_for(first);
        if ahead < self.admitted {
            Standing::Clear
        } else if self.is_complete_for(position) || self.first_waiter.is_some_and(behind_a_waiter) {
            Standing::Blocked { ahead }
        } else {
            Standing::Unknown
        }
    }

    /// Whether the key is in the queue, with another known to be behind it.
    pub fn is_in_the_way(&self, position: Position, key: &Key) -> bool {
        self.find(position, key).is_ok_and(|index| index + 1 < self.entries.len())
    }

    /// Admits the next entry if nothing blocks it.
    pub fn admit_next(&mut self) -> Option<&Entry> {
        let next = self.entries.get(self.admitted)?;
        if !(self.is_complete_for(next.position)
            && admits(self.entries[0].mode, self.admitted, next.mode))
        {
            return None;
        }
        self.admitted += 1;
        Some(next)
    }

    /// The fewest entries of which one must leave before the entry at `index` can be admitted.
    pub fn blockers(&self, index: usize) -> impl Iterator<Item = &Entry> {
        let mode = self.entries[index].mode;
        let nearest = match mode {
            Mode::Exclusive => 1,
            Mode::Shared => index,
            Mode::Semaphore { limit } => limit as usize,
        };
        let start = index.saturating_sub(nearest);
        let range = match (start..index).rfind(|ahead| self.entries[*ahead].mode != mode) {
            Some(other_mode) => other_mode..other_mode + 1,
            None => start..index,
        };
        self.entries.range(range)
    }

    /// Marks a key as this sidecar's. False if the view shows that it has been deleted since.
    #[must_use]
    pub fn claim(&mut self, position: Position, key: &Key, mode: Mode, ticket: TicketId) -> bool {
        let owner = Owner::Local(ticket);
        match self.find(position, key) {
            Ok(index) => self.entries[index].owner = owner,
            Err(_) if self.is_complete_for(position) => return false,
            Err(index) => {
                // Most queues never get a second entry, and a sidecar may have 100,000 of them.
                self.entries.reserve_exact(usize::from(self.entries.capacity() == 0));
                self.entries.insert(index, Entry { position, key: key.clone(), mode, owner });
            }
        }
        true
    }

    /// Gives up a key that may still exist, and so still blocks.
    pub fn disown(&mut self, position: Position, key: &Key) {
        if let Ok(index) = self.find(position, key) {
            self.entries[index].owner = Owner::Unknown;
        }
    }

    pub fn remove(&mut self, position: Position, key: &Key, revision: Revision) {
        if let Ok(index) = self.find(position, key) {
            self.remove_at(index, revision);
        }
    }

    /// Takes in what `key` held at `revision`, and says whether someone else's entry has left.
    pub fn observe(&mut self, key: &Key, record: Option<&Record>, revision: Revision) -> bool {
        let relevant = self.first_waiter.map_or(0, |first| self.count_ahead_of(first));
        let left = self.entries.range(..relevant).position(|entry| {
            entry.key == key
                && !entry.is_local()
                && entry.position.created <= revision
                && record.is_none_or(|record| record.created != entry.position.created)
        });
        left.inspect(|index| self.remove_at(*index, revision)).is_some()
    }

    /// Takes in a read of the whole queue, and returns this sidecar's keys that it shows as gone.
    pub fn absorb(&mut self, scan: &Scan, own_id: &str) -> Vec<Key> {
        let mut is_known = vec![false; scan.records.len()];
        let mut own_gone = Vec::new();
        let (mut index, mut admitted_gone) = (0, 0);
        self.entries.retain(|entry| {
            let found = scan.records.binary_search_by(|record| record.key.cmp(&entry.key)).ok();
            let found =
                found.filter(|found| scan.records[*found].created == entry.position.created);
            if let Some(found) = found {
                is_known[found] = true;
            }
            let gone = found.is_none() && entry.position.created <= scan.first_revision;
            if gone && entry.is_local() {
                own_gone.push(entry.key.clone());
            }
            admitted_gone += usize::from(gone && index < self.admitted);
            index += 1;
            !gone
        });
        self.admitted -= admitted_gone;

        // An older key without an entry is known to have left, or was handed off.
        let newly_covered = self.complete_through + 1..=scan.first_revision;
        for (record, is_known) in scan.records.iter().zip(is_known) {
            if !is_known && newly_covered.contains(&record.created) {
                let entry = Entry::of(record);
                self.has_inheritance |=
                    entry.label().is_some_and(|label| *label.sidecar == *own_id);
                self.entries.push_back(entry);
            }
        }
        self.entries
            .make_contiguous()
            .sort_by(|a, b| (a.position, &a.key).cmp(&(b.position, &b.key)));
        self.complete_through = self.complete_through.max(scan.first_revision);
        self.revision = self.revision.max(scan.last_revision);
        own_gone
    }

    pub fn take_slot(&mut self, lease: LeaseId) -> u32 {
        let Some(slots) = self.slots.iter_mut().find(|slots| slots.lease == lease) else {
            self.slots.reserve_exact(1);
            self.slots.push(Slots { lease, next: 1, free: BTreeSet::new() });
            return 0;
        };
        slots.free.pop_first().unwrap_or_else(|| {
            slots.next += 1;
            slots.next - 1
        })
    }

    pub fn free_slot(&mut self, lease: LeaseId, slot: u32) {
        self.slots.retain_mut(|slots| {
            if slots.lease == lease {
                slots.free.insert(slot);
            }
            slots.free.len() < slots.next as usize
        });
    }

    fn find(&self, position: Position, key: &Key) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (entry.position, &entry.key).cmp(&(position, key)))
    }

    fn remove_at(&mut self, index: usize, revision: Revision) {
        self.entries.remove(index);
        self.admitted -= usize::from(index < self.admitted);
        self.revision = self.revision.max(revision);
    }
}

impl Entry {
    pub fn ticket(&self) -> Option<TicketId> {
        match self.owner {
            Owner::Local(ticket) => Some(ticket),
            _ => None,
        }
    }

    pub fn is_local(&self) -> bool {
        self.ticket().is_some()
    }

    /// The label of a ticket that is not this process's.
    pub fn label(&self) -> Option<&Label> {
        match &self.owner {
            Owner::Sidecar { label, .. } => Some(label),
            _ => None,
        }
    }

    fn of(record: &Record) -> Self {
        let label = Label::of(record);
        Self {
            position: Position::of(record, label.as_ref()),
            key: record.key.clone(),
            mode: label.as_ref().map_or(Mode::Exclusive, |label| label.terms.mode),
            owner: label.map_or(Owner::Unknown, |label| Owner::Sidecar {
                label: Box::new(label),
                lease: record.lease,
            }),
        }
    }
}
