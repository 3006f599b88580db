//! Which Raft term etcd is in, and the renewals that wait to learn it.
//!
//! A leader that has been replaced still acknowledges renewals. So one counts only when a later
//! linearizable read shows the same term. One such read serves all renewals before it.

use std::{
    mem,
    time::{Duration, Instant},
};

use crate::store::LeaseId;

#[derive(Default)]
pub struct Confirmations {
    /// As the last read showed it. Unset after a sign that it has changed.
    term: Option<u64>,
    waiting: Vec<Renewal>,
    is_in_flight: bool,
}

/// A renewal that etcd has acknowledged.
pub struct Renewal {
    pub lease: LeaseId,
    pub sent: Instant,
    pub length: Duration,
    pub term: u64,
}

impl Confirmations {
    pub fn term(&self) -> Option<u64> {
        self.term
    }

    pub fn doubt_term(&mut self) {
        self.term = None;
    }

    pub fn add(&mut self, renewal: Renewal) {
        self.waiting.push(renewal);
    }

    /// The renewals that a read sent now confirms, if one should be sent.
    pub fn begin(&mut self, needs_term: bool) -> Option<Vec<Renewal>> {
        let is_wanted = !self.waiting.is_empty() || needs_term && self.term.is_none();
        if self.is_in_flight || !is_wanted {
            return None;
        }
        self.is_in_flight = true;
        Some(mem::take(&mut self.waiting))
    }

    /// `term` is unset if the read failed.
    pub fn finish(&mut self, term: Option<u64>) {
        self.is_in_flight = false;
        self.term = term.or(self.term);
    }
}
