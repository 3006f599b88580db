//! Keys that etcd has: where they stand, and which leases they may be on.

use std::{
    iter,
    time::{Duration, Instant},
};

use bytes::Bytes;

use super::{Finding, KeyLoss, sent::SentKeys};
use crate::{
    engine::{
        call::Loss,
        checks::KeyRead,
        context::EtcdState,
        format::{Label, Mode, Position, queue_of},
        leases::Leases,
        queues::{Own, Queues, Slot},
        timers::Alarm,
        watches::{Interest, Watches},
    },
    store::{Deletes, Key, LeaseId, Record, Revision, Write},
};

/// A ticket that is gone sooner never pays for a watch on its own keys.
const MOMENT: Duration = Duration::from_millis(250);
/// The mod revision of a key since etcd was restored. A write on that condition is skipped, and
/// so reads the key.
const UNKNOWN: Revision = 0;

pub struct Stored {
    position: Position,
    /// Each is taken out once it is known to be gone.
    keys: Vec<OwnKey>,
    /// Which of its queues has the only key of a call that has stepped aside.
    aside_in: Option<u8>,
    /// Unset once the watches are running.
    watch_at: Option<Instant>,
}

/// A key of an earlier process, as last read.
pub struct InheritedKey {
    pub key: Key,
    pub lease: LeaseId,
    pub modified: Revision,
}

struct OwnKey {
    key: Key,
    /// Unset if an earlier process named it.
    slot: Option<Slot>,
    lease: LeaseId,
    /// Moves of unknown outcome. Each may land until the key is written again.
    may_move_to: Vec<LeaseId>,
    /// This process has put it on a lease of its own.
    is_ours: bool,
    modified: Revision,
    /// The latest revision at which it is known to have existed.
    seen: Revision,
}

impl Stored {
    pub fn enqueued(sent: SentKeys, position: Position, now: Instant) -> Self {
        let (lease, modified) = (sent.lease(), position.created);
        let keys = sent.into_keys().map(|(key, slot)| OwnKey {
            slot: Some(slot),
            is_ours: true,
            ..OwnKey::new(InheritedKey { key, lease, modified }, modified)
        });
        Self { position, keys: keys.collect(), aside_in: None, watch_at: Some(now + MOMENT) }
    }

    pub fn inherited(
        keys: Vec<InheritedKey>,
        position: Position,
        seen: Revision,
        now: Instant,
    ) -> Self {
        let keys = keys.into_iter().map(|inherited_key| OwnKey::new(inherited_key, seen));
        Self { position, keys: keys.collect(), aside_in: None, watch_at: Some(now + MOMENT) }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().map(|own| &own.key)
    }

    pub fn aside_in(&self) -> Option<u8> {
        self.aside_in
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn is_adopted(&self) -> bool {
        self.keys.iter().any(|own| own.slot.is_none())
    }

    /// Whether a key is, or may yet land, on a lease of this process.
    pub fn may_be_ours(&self) -> bool {
        self.keys.iter().any(|own| own.is_ours || !own.may_move_to.is_empty())
    }

    /// With repeats.
    pub fn possible_leases(&self) -> impl Iterator<Item = LeaseId> {
        self.keys.iter().flat_map(OwnKey::possible_leases)
    }

    /// The latest revision at which all keys are known to have existed.
    pub fn seen(&self) -> Revision {
        self.keys.iter().map(|own| own.seen).min().unwrap_or(0)
    }

    pub fn is_in_the_way(&self, queues: &Queues) -> bool {
        self.keys().any(|key| queues.get(&queue_of(key)).view().is_in_the_way(self.position, key))
    }

    /// A write of unknown outcome may land much later. The conditions make that harmless.
    pub fn rewrites(&self, value: Bytes, lease: Option<LeaseId>) -> impl Iterator<Item = Write> {
        self.keys.iter().map(move |own| Write::Replace {
            key: own.key.clone(),
            if_modified: own.modified,
            value: value.clone(),
            lease: lease.unwrap_or(own.lease),
        })
    }

    pub fn deletes(&self) -> impl Iterator<Item = Write> {
        self.keys
            .iter()
            .map(|own| Write::Delete { key: own.key.clone(), if_modified: own.modified })
    }

    /// Enters the keys in their queues, which may show that some have gone already.
    pub fn enter_queues(
        &mut self,
        mode: Mode,
        occupant: Own,
        etcd: &mut EtcdState,
    ) -> Option<KeyLoss> {
        let mut gone = Vec::new();
        for own in &self.keys {
            etcd.queues.give_key(&own.key, occupant.ticket);
            if !etcd.queues.enter_key(&own.key, self.position, mode, occupant) {
                gone.push(own.key.clone());
            }
        }
        gone.iter().filter_map(|key| self.remove(key, self.position.created, etcd)).last()
    }

    /// Takes out the keys of all other queues.
    pub fn keep_only(&mut self, queue: &Key, index: u8) -> Self {
        let keys = self.keys.extract_if(.., |own| queue_of(&own.key) != queue).collect();
        Self { keys, aside_in: self.aside_in.replace(index), ..*self }
    }

    pub fn watch_in_time(&mut self, watches: &mut Watches, alarm: &mut Alarm) {
        if self.watch_at.take_if(|moment| alarm.wait_for(*moment)).is_some() {
            self.keys().for_each(|key| watches.start(Interest::Own, key, alarm.now()));
        }
    }

    pub fn forget_revisions(&mut self) {
        self.keys.iter_mut().for_each(|own| own.modified = UNKNOWN);
    }

    pub fn count_as_seen(&mut self, revision: Revision) {
        self.keys.iter_mut().for_each(|own| own.seen = own.seen.max(revision));
    }

    pub fn note_spared(&mut self, deletes: &Deletes) {
        for own in &mut self.keys {
            if own.key.starts_with(&deletes.prefix) && own.seen >= deletes.after {
                own.seen = own.seen.max(deletes.revision);
            }
        }
    }

    /// `moving_to` is the lease of a move that is in flight.
    pub fn observe(
        &mut self,
        read: &KeyRead,
        moving_to: Option<LeaseId>,
        etcd: &mut EtcdState,
    ) -> Finding {
        let created = self.position.created;
        let own = self.keys.iter_mut().find(|own| own.key == read.key);
        // An earlier revision tells of the slot's earlier user.
        let Some(own) = own.filter(|_| created <= read.revision) else {
            return Finding::Nothing;
        };
        let loss = match read.record.as_ref().filter(|record| record.created == created) {
            None => self.remove(&read.key, read.revision, etcd),
            Some(record) => {
                own.seen = own.seen.max(read.revision);
                if record.modified < own.modified && own.modified <= read.revision {
                    etcd.health.note_restore();
                }
                if record.modified <= own.modified {
                    return Finding::Nothing;
                }
                own.follow(record, moving_to, &etcd.leases)
            }
        };
        loss.map_or(Finding::Changed, Finding::Loss)
    }

    pub fn note_rewrite(&mut self, key: &Key, lease: Option<LeaseId>, revision: Revision) {
        for own in self.keys.iter_mut().filter(|own| own.key == key && own.modified < revision) {
            own.is_ours |= lease.is_some();
            own.seen = own.seen.max(revision);
            own.settle(lease.unwrap_or(own.lease), revision);
        }
    }

    pub fn note_doubtful_move(&mut self, lease: LeaseId) {
        for own in &mut self.keys {
            if own.possible_leases().all(|possible| possible != lease) {
                own.may_move_to.push(lease);
            }
        }
    }

    /// Whether a key has certainly gone with `lease`, and cannot have moved off it before.
    pub fn went_with(&self, lease: LeaseId, moving_to: Option<LeaseId>, leases: &Leases) -> bool {
        self.keys.iter().any(|own| {
            let mut possible = own.possible_leases().chain(moving_to);
            own.modified != UNKNOWN
                && own.lease == lease
                && possible.all(|other| leases.get(other).is_none())
        })
    }

    /// Lets go of a key that was gone by `revision`, if it still has it.
    pub fn remove(
        &mut self,
        key: &Key,
        revision: Revision,
        etcd: &mut EtcdState,
    ) -> Option<KeyLoss> {
        let own = self.keys.remove(self.keys.iter().position(|own| own.key == key)?);
        etcd.watches.stop(Interest::Own, key);
        etcd.queues.release_key(key, own.slot, Some(self.position), Some(revision));
        Some(KeyLoss::Removed { was_ours: own.is_ours })
    }

    /// Lets go of keys that are not ours to delete. Any that exist go on blocking their queues.
    pub fn disown(self, etcd: &mut EtcdState, now: Instant) {
        for own in self.keys {
            // The key may live on, so no call may be given its name.
            own.slot.into_iter().for_each(|slot| etcd.leases.close(slot.lease, now));
            etcd.watches.stop(Interest::Own, &own.key);
            etcd.queues.release_key(&own.key, own.slot, Some(self.position), None);
        }
    }
}

impl OwnKey {
    fn new(InheritedKey { key, lease, modified }: InheritedKey, seen: Revision) -> Self {
        Self { key, slot: None, lease, may_move_to: Vec::new(), is_ours: false, modified, seen }
    }

    fn possible_leases(&self) -> impl Iterator<Item = LeaseId> {
        iter::once(self.lease).chain(self.may_move_to.iter().copied())
    }

    /// Takes in a write that it had not heard of, which may be one of our own.
    fn follow(
        &mut self,
        record: &Record,
        moving_to: Option<LeaseId>,
        leases: &Leases,
    ) -> Option<KeyLoss> {
        let is_our_move =
            self.may_move_to.contains(&record.lease) || moving_to == Some(record.lease);
        // A restore may have put it back on any lease that it ever had.
        self.is_ours = is_our_move || self.is_ours && self.modified != UNKNOWN;
        self.settle(record.lease, record.modified);
        // A key that was put without a lease is moved back.
        if self.is_ours && record.lease != 0 && leases.get(record.lease).is_none() {
            let was_ours = leases.ids().contains(record.lease);
            return Some(KeyLoss::Left(if was_ours { Loss::LeaseGone } else { Loss::TakenOver }));
        }
        Label::of(record).is_some_and(|label| label.recalled).then_some(KeyLoss::Recalled)
    }

    /// Every move sent so far was on the condition of an earlier revision, so none can land now.
    fn settle(&mut self, lease: LeaseId, modified: Revision) {
        (self.lease, self.modified) = (lease, modified);
        self.may_move_to.clear();
    }
}
