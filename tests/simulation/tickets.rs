//! What the checker knows of every ticket that etcd has ever had.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use sidelock::internals::{
    engine::format::{Handle, Label, Mode},
    store::{Key, Record, Revision},
};

use crate::world::Time;

/// Orders tickets as etcd created them, also across restores. It owes nothing to their tokens.
pub type Rank = i64;

#[derive(Clone, Debug)]
pub struct Ticket {
    pub rank: Rank,
    pub mode: Mode,
    pub since: Time,
    /// These are unset for another etcd client.
    pub first_ttl: Option<Duration>,
    pub token: Option<i64>,
    pub sidecar: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub struct Tickets {
    by_key: BTreeMap<(Revision, Key), Ticket>,
    /// How many revisions the restores have taken back, at most.
    revisions_undone: Revision,
}

impl Tickets {
    pub fn add(&mut self, record: &Record, since: Time) {
        let label = Label::of(record);
        let place = label.as_ref().map_or(0, |label| i64::from(label.place));
        let offset = label.as_ref().and_then(|label| label.offset);
        let ticket = Ticket {
            rank: (record.created + self.revisions_undone) * 1000 + place,
            mode: label.as_ref().map_or(Mode::Exclusive, |label| label.terms.mode),
            since,
            first_ttl: label.as_ref().map(|label| label.terms.ttl),
            token: offset.map(|offset| (record.created + offset) * 1000 + place),
            sidecar: label.map(|label| label.sidecar),
        };
        self.by_key.insert((record.created, record.key.clone()), ticket);
    }

    /// A late enqueue can land on a key that a restore brought back, and then takes its place.
    pub fn rewrite(&mut self, before: &Record, record: &Record, since: Time) {
        let proofs = [before, record].map(|it| Label::of(it).map(|label| label.proof));
        if self.revisions_undone > 0 && matches!(proofs, [Some(old), Some(new)] if old != new) {
            let rank = self.of(record).rank;
            self.add(record, since);
            self.by_key.entry((record.created, record.key.clone())).and_modify(|it| it.rank = rank);
        }
    }

    /// Puts back those of a snapshot, in an etcd that had got to `revision`.
    pub fn restore(&mut self, snapshot: &Self, revision: Revision) {
        self.by_key.extend(snapshot.by_key.clone());
        self.revisions_undone += revision;
    }

    pub fn of(&self, record: &Record) -> &Ticket {
        self.find(&record.key, record.created)
    }

    pub fn of_handle(&self, handle: &Handle) -> &Ticket {
        self.find(&handle.keys[0], handle.created)
    }

    fn find(&self, key: &Key, created: Revision) -> &Ticket {
        let ticket = self.by_key.get(&(created, key.clone()));
        ticket.unwrap_or_else(|| panic!("one cluster: etcd never had {key:?}"))
    }
}
