//! What a sidecar knows of one name's queue, and who in it may hold the lock.
//!
//! Nothing ever joins a queue ahead of a ticket. So once the view is *complete* up to a ticket, it
//! can only be too cautious about that ticket: it may show keys that have gone, but it misses none.
//! A grant needs a complete view. A refusal only needs one key that blocks.

use std::collections::VecDeque;

use super::{
    entry::{Entry, Occupant, Own},
    queue_read::QueueRead,
};
use crate::{
    engine::{
        format::{Mode, Position, admits},
        ids::LeaseIds,
    },
    store::{Key, Record, Revision},
};

#[derive(Default)]
pub struct View {
    /// By position, then by key.
    entries: VecDeque<Entry>,
    /// How many entries at the front nothing blocks.
    admitted: usize,
    /// Every key created by this revision that still exists has an entry.
    complete_through: Revision,
    /// No entry is known to have left later than this.
    revision: Revision,
    front: Front,
}

/// The last read that began at the front of the queue.
#[derive(Clone, Copy, Default)]
struct Front {
    revision: Revision,
    /// It took in every key created by this revision.
    through: Revision,
    /// How many keys the whole queue had.
    length: usize,
}

impl View {
    pub fn entries(&self) -> &VecDeque<Entry> {
        &self.entries
    }

    pub fn admitted(&self) -> usize {
        self.admitted
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn length(&self) -> usize {
        self.entries.len().max(self.front.length)
    }

    pub fn is_complete_for(&self, position: Position) -> bool {
        position.created <= self.complete_through
    }

    pub fn is_admitted(&self, position: Position) -> bool {
        self.known_ahead_of(position) < self.admitted
    }

    /// How many entries are ahead, which is also the index of the entry at `position`.
    pub fn known_ahead_of(&self, position: Position) -> usize {
        self.entries.partition_point(|entry| entry.position < position)
    }

    /// As [`Self::known_ahead_of`], with a guess for the part of the queue that was never read.
    pub fn estimate_ahead_of(&self, position: Position) -> usize {
        let known = self.known_ahead_of(position);
        let unread = self.front.length.saturating_sub(self.entries.len());
        if self.is_complete_for(position) { known } else { known + unread }
    }

    /// Whether the front was read after the ticket at `position` had joined.
    pub fn has_read_front_for(&self, position: Position) -> bool {
        position.created <= self.front.revision
    }

    /// Whether that read alone shows that the ticket has to wait.
    pub fn front_blocks(&self, position: Position, mode: Mode) -> bool {
        let in_front = self.entries.partition_point(|entry| {
            entry.position < position && entry.position.created <= self.front.through
        });
        let holders = self.entries.front().map_or(mode, |first| first.mode);
        self.has_read_front_for(position)
            && (in_front > self.admitted || !admits(holders, in_front, mode))
    }

    /// Whether the key is in the queue, with another known to be behind it.
    pub fn is_in_the_way(&self, position: Position, key: &Key) -> bool {
        self.find(position, key).is_ok_and(|index| index + 1 < self.entries.len())
    }

    /// Whether only another sidecar's unfair ticket is ahead, under which nobody may be working.
    pub fn may_be_kept_from(&self, position: Position) -> bool {
        let front = self.entries.front().and_then(Entry::peer).map(|peer| &peer.label);
        self.estimate_ahead_of(position) == 1
            && front.is_some_and(|label| label.terms.unfair && label.granted_at.is_none())
    }

    /// Few entries of which one must leave before the entry at `index` can be admitted.
    pub fn blockers(&self, index: usize) -> impl Iterator<Item = &Entry> {
        let mode_at = |index: usize| self.entries[index].mode;
        let mode = mode_at(index);
        let nearest = match mode {
            Mode::Exclusive => 1,
            Mode::Shared => index,
            Mode::Semaphore { limit } => limit as usize,
        };
        let start = index.saturating_sub(nearest);
        let Some(last) = (start..index).rfind(|ahead| mode_at(*ahead) != mode) else {
            return self.entries.range(start..index);
        };
        // Tickets that hold together leave in any order, and all must go. Watching the middle one
        // wakes us about log n times, where watching the last could take n.
        let holds_with_last =
            |ahead: &usize| mode_at(*ahead) == mode_at(last) && mode_at(last) != Mode::Exclusive;
        let middle = last - (0..last).rev().take_while(holds_with_last).count() / 2;
        self.entries.range(middle..=middle)
    }

    /// Admits the next entry if nothing blocks it.
    pub fn admit_next(&mut self) -> Option<&Entry> {
        let next = self.entries.get(self.admitted)?;
        let is_free = admits(self.entries[0].mode, self.admitted, next.mode);
        if !(is_free && self.is_complete_for(next.position)) {
            return None;
        }
        self.admitted += 1;
        Some(next)
    }

    /// Marks a key as this sidecar's. False if the view shows that it has been deleted since.
    #[must_use]
    pub fn enter_key(&mut self, position: Position, key: &Key, mode: Mode, own: Own) -> bool {
        let occupant = Occupant::Own(own);
        match self.find(position, key) {
            Ok(index) => self.entries[index].occupant = occupant,
            Err(_) if self.is_complete_for(position) => return false,
            Err(index) => {
                // Most queues never get a second entry, and a sidecar may have 100,000 of them.
                self.entries.reserve_exact(usize::from(self.entries.capacity() == 0));
                self.entries.insert(index, Entry { position, key: key.clone(), mode, occupant });
            }
        }
        true
    }

    pub fn occupant_mut(&mut self, position: Position, key: &Key) -> Option<&mut Occupant> {
        let index = self.find(position, key).ok()?;
        Some(&mut self.entries[index].occupant)
    }

    /// The first `count`.
    pub fn entries_mut(&mut self, count: usize) -> impl Iterator<Item = &mut Entry> {
        self.entries.range_mut(..count)
    }

    pub fn remove(&mut self, position: Position, key: &Key, revision: Revision) {
        if let Ok(index) = self.find(position, key) {
            self.remove_at(index, revision);
        }
    }

    /// Takes in what another's key ahead of `limit` held at `revision`. True if it has left.
    pub fn observe(
        &mut self,
        key: &Key,
        record: Option<&Record>,
        revision: Revision,
        limit: Position,
    ) -> bool {
        // An earlier revision tells of an earlier user of the same key.
        let is_meant = |entry: &Entry| {
            entry.key == key && !entry.is_own() && entry.position.created <= revision
        };
        let Some(index) = self.entries.range(..self.known_ahead_of(limit)).position(is_meant)
        else {
            return false;
        };
        let entry = &mut self.entries[index];
        match record.filter(|record| record.created == entry.position.created) {
            Some(record) => {
                entry.refresh(record);
                false
            }
            None => {
                self.remove_at(index, revision);
                true
            }
        }
    }

    /// Takes in a read, and returns this sidecar's keys that it shows as gone. `on_new` sees each
    /// entry that it adds.
    pub fn absorb(
        &mut self,
        read: &QueueRead,
        own_leases: LeaseIds,
        mut on_new: impl FnMut(&Entry),
    ) -> Vec<Key> {
        let records = &read.records;
        let mut is_known = vec![false; records.len()];
        let mut own_gone = Vec::new();
        let (mut index, mut admitted_gone) = (0, 0);
        // The newest entry that remains of those that the view is complete for.
        let (mut anchor, mut is_anchor_seen) = (0, false);
        self.entries.retain_mut(|entry| {
            let found = records.binary_search_by(|record| record.key.cmp(&entry.key)).ok();
            let found = found.filter(|found| records[*found].created == entry.position.created);
            if let Some(found) = found {
                is_known[found] = true;
                entry.refresh(&records[found]);
            }
            let is_gone = found.is_none() && read.covers.contains(&entry.position.created);
            if is_gone && entry.is_own() {
                own_gone.push(entry.key.clone());
            }
            if !is_gone && entry.position.created <= self.complete_through {
                is_anchor_seen =
                    found.is_some() || is_anchor_seen && anchor == entry.position.created;
                anchor = entry.position.created;
            }
            admitted_gone += usize::from(is_gone && index < self.admitted);
            index += 1;
            !is_gone
        });
        self.admitted -= admitted_gone;

        // An older key without an entry has left, or was handed off. But after a restore, revisions
        // are used again, and only a key that is still there shows that ours are etcd's.
        let known_through = self.complete_through;
        let (from, through) = (*read.covers.start(), *read.covers.end());
        if known_through < through {
            self.complete_through = anchor;
        }
        let is_news = |record: &Record| {
            let after = if own_leases.contains(record.lease) {
                known_through
            } else {
                self.complete_through
            };
            (after + 1..=read.first_revision).contains(&record.created)
        };
        for (record, is_known) in records.iter().zip(is_known) {
            if !is_known && is_news(record) {
                let entry = Entry::of(record);
                on_new(&entry);
                self.entries.push_back(entry);
            }
        }
        let entries = self.entries.make_contiguous();
        entries.sort_by(|a, b| (a.position, &a.key).cmp(&(b.position, &b.key)));

        if from == 0 || is_anchor_seen {
            self.complete_through = self.complete_through.max(through);
        }
        if from == 0 && read.first_revision >= self.front.revision {
            self.front = Front { revision: read.first_revision, through, length: read.length };
        }
        self.revision = self.revision.max(read.last_revision);
        own_gone
    }

    fn find(&self, position: Position, key: &Key) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (entry.position, &entry.key).cmp(&(position, key)))
    }

    fn remove_at(&mut self, index: usize, revision: Revision) {
        self.entries.remove(index);
        self.admitted -= usize::from(index < self.admitted);
        self.front.length = self.front.length.saturating_sub(1);
        self.revision = self.revision.max(revision);
    }
}
