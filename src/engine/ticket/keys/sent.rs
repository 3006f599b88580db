//! Keys that have been sent to etcd, and are not known to be there.

use crate::{
    engine::{
        context::EtcdState,
        format::Label,
        ids::TicketId,
        queues::{Queues, Slot},
    },
    store::{Key, LeaseId, Record, Revision},
};

pub struct SentKeys {
    keys: Vec<(Key, Slot)>,
    lease: LeaseId,
    /// The earlier users of the slots were gone by this revision.
    floor: Revision,
}

impl SentKeys {
    pub fn new(
        queues: &[Key],
        lease: LeaseId,
        label: &Label,
        ticket: TicketId,
        etcd: &mut EtcdState,
    ) -> Self {
        let candidate = label.candidate.then_some(label);
        let keys = queues.iter().map(|queue| etcd.queues.name_key(queue, lease, candidate, ticket));
        Self { keys: keys.collect(), lease, floor: etcd.health.highest_revision() }
    }

    pub fn lease(&self) -> LeaseId {
        self.lease
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().map(|(key, _)| key)
    }

    /// A stale read may show a slot's earlier user instead.
    pub fn is_shown_by(&self, record: &Record) -> bool {
        record.created > self.floor
    }

    /// Whether a read at that revision could still show one, unless etcd was restored.
    pub fn may_be_stale(&self, revision: Revision) -> bool {
        revision < self.floor
    }

    pub fn into_keys(self) -> impl Iterator<Item = (Key, Slot)> {
        self.keys.into_iter()
    }

    /// For keys that can no longer appear.
    pub fn release(self, queues: &mut Queues) {
        for (key, slot) in self.keys {
            queues.release_key(&key, Some(slot), None, None);
        }
    }
}
