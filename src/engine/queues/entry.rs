//! One key in a queue, and whose it is.

use std::{mem, time::Duration};

use crate::{
    engine::{
        format::{Label, Mode, Position},
        ids::TicketId,
    },
    store::{Key, LeaseId, Record, Revision},
};

/// How long after its `until` anyone may delete an ended key. The allowance is for clocks that
/// differ, which is what `min_hold` exists for.
const OVERDUE: Duration = Duration::from_mins(5);

pub struct Entry {
    pub position: Position,
    pub key: Key,
    pub mode: Mode,
    pub occupant: Occupant,
}

pub enum Occupant {
    Own(Own),
    /// Another sidecar, or an earlier process of this one.
    Peer(Box<Peer>),
    /// Another etcd client, or a key that we have given up.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Own {
    pub ticket: TicketId,
    pub is_waiting: bool,
    /// An earlier process wrote the key.
    pub is_adopted: bool,
}

pub struct Peer {
    pub label: Label,
    pub lease: LeaseId,
    pub modified: Revision,
    /// Its delete has been asked for.
    is_swept: bool,
}

impl Entry {
    pub fn of(record: &Record) -> Self {
        let label = Label::of(record);
        let peer = |label| {
            let (lease, modified) = (record.lease, record.modified);
            Occupant::Peer(Box::new(Peer { label, lease, modified, is_swept: false }))
        };
        Self {
            position: Position::of(record, label.as_ref()),
            key: record.key.clone(),
            mode: label.as_ref().map_or(Mode::Exclusive, |label| label.terms.mode),
            occupant: label.map_or(Occupant::Unknown, peer),
        }
    }

    pub fn own(&self) -> Option<Own> {
        match self.occupant {
            Occupant::Own(own) => Some(own),
            _ => None,
        }
    }

    pub fn is_own(&self) -> bool {
        self.own().is_some()
    }

    pub fn is_own_waiter(&self) -> bool {
        self.own().is_some_and(|own| own.is_waiting)
    }

    pub fn peer(&self) -> Option<&Peer> {
        match &self.occupant {
            Occupant::Peer(peer) => Some(peer),
            _ => None,
        }
    }

    /// Whether an earlier process of the sidecar `id` wrote the key.
    pub fn is_inherited_by(&self, id: &str) -> bool {
        match &self.occupant {
            Occupant::Own(own) => own.is_adopted,
            Occupant::Peer(peer) => *peer.label.sidecar == *id,
            Occupant::Unknown => false,
        }
    }

    /// Returns the key and its mod revision, unless its delete has been asked for already.
    pub fn begin_sweep(&mut self) -> Option<(Key, Revision)> {
        let Occupant::Peer(peer) = &mut self.occupant else { return None };
        (!mem::replace(&mut peer.is_swept, true)).then(|| (self.key.clone(), peer.modified))
    }

    /// Takes in a later value of the same key. Its position and mode never change.
    pub fn refresh(&mut self, record: &Record) {
        if self.peer().is_some_and(|peer| peer.modified < record.modified) {
            self.occupant = Self::of(record).occupant;
        }
    }
}

impl Peer {
    /// A new etcd leader starts every lease again, so an ended key whose sidecar is gone can stay
    /// far past its time.
    pub fn is_overdue(&self, unix_millis: u64) -> bool {
        let until = self.label.until.filter(|_| self.label.ended);
        until.is_some_and(|until| until.saturating_add(OVERDUE.as_millis() as u64) < unix_millis)
    }
}
