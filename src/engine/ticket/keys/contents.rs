//! What a ticket's keys are to hold, and how much of that etcd has.

use std::time::Duration;

use bytes::Bytes;

use crate::engine::format::Label;

/// Counts the changes of a value.
pub type Version = u32;

#[derive(Clone)]
pub struct Contents {
    label: Label,
    /// What a candidate stores in place of its label, unless it is recalled.
    proposal: Option<Bytes>,
    version: Version,
    stored_version: Version,
    least_ttl: Duration,
}

impl Contents {
    pub fn new(label: Label, proposal: Option<Bytes>) -> Self {
        Self { least_ttl: label.terms.ttl, label, proposal, version: 0, stored_version: 0 }
    }

    pub fn label(&self) -> &Label {
        &self.label
    }

    pub fn value(&self) -> Bytes {
        let proposal = self.proposal.clone().filter(|_| !self.label.recalled);
        proposal.unwrap_or_else(|| self.label.to_value())
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn has_stored(&self, version: Version) -> bool {
        version <= self.stored_version
    }

    pub fn is_stored(&self) -> bool {
        self.has_stored(self.version)
    }

    /// The shortest `ttl` that the label in etcd may have. A later process waits only that long
    /// for what this one has promised.
    pub fn least_ttl(&self) -> Duration {
        self.least_ttl
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Label)) {
        edit(&mut self.label);
        self.least_ttl = self.least_ttl.min(self.label.terms.ttl);
        self.version += 1;
    }

    pub fn set_caller(&mut self, note: String, owner: String) {
        (self.label.note, self.label.owner) = (note, owner);
    }

    pub fn propose(&mut self, proposal: Bytes) {
        self.proposal = Some(proposal);
        self.version += 1;
    }

    pub fn mark_stored(&mut self, version: Version) {
        self.stored_version = version;
        if self.is_stored() {
            self.least_ttl = self.label.terms.ttl;
        }
    }

    /// For what goes to etcd with the enqueue.
    pub fn set_place(&mut self, place: u16, offset: i64) {
        (self.label.place, self.label.offset, self.label.handles) = (place, Some(offset), None);
        self.least_ttl = self.label.terms.ttl;
    }

    /// For what the keys of an earlier process have already.
    pub fn inherit(&mut self, stored: &Label) {
        let Label { place, offset, terms, .. } = *stored;
        (self.label.place, self.label.offset, self.label.terms) = (place, offset, terms);
        (self.label.handles, self.least_ttl) = (stored.handles.clone(), terms.ttl);
    }

    /// Keeps an operator's mark, so that no write of ours takes it off.
    pub fn note_recall(&mut self) {
        self.label.recalled = true;
    }
}
