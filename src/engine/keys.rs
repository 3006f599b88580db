//! Keeps track of this sidecar's own keys: who has which, where they stand, and when they go.

use std::mem;

use super::{
    Engine, Loss,
    format::{Position, queue_of},
    ticket::{OwnKey, OwnWatch, Phase, Ticket},
};
use crate::store::{Key, Record, Revision};

impl Engine {
    pub(super) fn own_keys(&mut self, ticket: &mut Ticket, keys: Vec<OwnKey>) {
        for own in &keys {
            self.by_key.insert(own.key.clone(), ticket.id);
            self.queues.entry(queue_of(&own.key)).or_default().own_keys += 1;
        }
        ticket.keys = keys;
    }

    /// Enters the ticket's keys in their queues.
    pub(super) fn take_position(&mut self, ticket: &mut Ticket, position: Position) {
        ticket.position = Some(position);
        let mut gone = Vec::new();
        for own in &ticket.keys {
            let name = queue_of(&own.key);
            let queue = self.queues.get_mut(&name).expect("a queue outlives our keys in it");
            if !queue.claim(position, &own.key, ticket.label.terms.mode, ticket.id) {
                gone.push(own.key.clone());
            } else if ticket.is_waiting() {
                queue.newcomers.push(ticket.id);
            }
            self.touched_queues.insert(name);
        }
        for key in gone {
            self.observe_own(ticket, &key, None, position.created);
        }
    }

    /// Takes in what one of the ticket's keys held at `revision`.
    pub(super) fn observe_own(
        &mut self,
        ticket: &mut Ticket,
        key: &Key,
        record: Option<&Record>,
        revision: Revision,
    ) {
        if let (Phase::Doubtful, Some(record)) = (&ticket.phase, record) {
            return self.on_late_enqueue(ticket, record);
        }
        // An earlier revision tells of the slot's earlier user.
        let Some(position) = ticket.position.filter(|position| position.created <= revision) else {
            return;
        };
        let Some(own) = ticket.keys.iter_mut().find(|own| own.key == key) else { return };
        let Some(record) = record.filter(|record| record.created == position.created) else {
            return self.on_key_gone(ticket, key, revision);
        };
        own.seen = own.seen.max(revision);
        if record.modified > own.modified {
            let is_ours = |lease| self.leases.get(lease).is_some();
            let has_left_us = is_ours(own.lease) && record.lease != 0 && !is_ours(record.lease);
            (own.modified, own.lease) = (record.modified, record.lease);
            if has_left_us {
                // The keys may live on, so no call may be given their names.
                for (lease, _) in ticket.keys.iter().filter_map(|own| own.slot) {
                    self.leases.close(lease);
                }
                let was_ours = ticket.leaving.contains(&record.lease);
                self.lose(ticket, if was_ours { Loss::LeaseGone } else { Loss::TakenOver });
                self.disown_keys(ticket);
            }
        }
    }

    /// Lets go of a key that was gone by `revision`.
    pub(super) fn forget_key(&mut self, ticket: &mut Ticket, key: &Key, revision: Revision) {
        if let Some(index) = ticket.keys.iter().position(|own| own.key == key) {
            let own = ticket.keys.remove(index);
            self.let_go(ticket, own, Some(revision));
        }
    }

    /// Lets go of keys that are not ours to delete. Any that exist go on blocking their queues.
    pub(super) fn disown_keys(&mut self, ticket: &mut Ticket) {
        for own in mem::take(&mut ticket.keys) {
            self.let_go(ticket, own, None);
        }
        ticket.position = None;
        ticket.watch = OwnWatch::NotYet;
    }

    fn on_late_enqueue(&mut self, ticket: &mut Ticket, record: &Record) {
        // A stale read may show the slot's earlier user.
        if record.created <= ticket.keys[0].modified {
            return;
        }
        ticket.phase = Phase::Ended;
        ticket.lease = Some(record.lease);
        for own in &mut ticket.keys {
            own.modified = record.created;
        }
        self.take_position(ticket, Position { created: record.created, place: ticket.label.place });
    }

    fn on_key_gone(&mut self, ticket: &mut Ticket, key: &Key, revision: Revision) {
        ticket.note_removal();
        let was_adopted = ticket
            .keys
            .iter()
            .any(|own| own.slot.is_some() || self.leases.get(own.lease).is_some());
        self.forget_key(ticket, key, revision);
        if ticket.is_waiting() && !was_adopted {
            self.enqueue_anew(ticket);
        } else {
            self.lose(ticket, Loss::KeyRemoved);
        }
    }

    fn let_go(&mut self, ticket: &Ticket, own: OwnKey, gone_by: Option<Revision>) {
        self.by_key.remove(&own.key);
        if ticket.watch == OwnWatch::Running {
            self.unwatch(&own.key);
        }
        let name = queue_of(&own.key);
        let queue = self.queues.get_mut(&name).expect("a queue outlives our keys in it");
        match (ticket.position, gone_by) {
            (Some(position), Some(revision)) => queue.remove(position, &own.key, revision),
            (Some(position), None) => queue.disown(position, &own.key),
            (None, _) => {}
        }
        if let Some((lease, slot)) = own.slot {
            queue.free_slot(lease, slot);
        }
        queue.own_keys -= 1;
        if queue.own_keys == 0 {
            self.drop_queue(&name);
        } else {
            self.touched_queues.insert(name);
        }
    }
}
