//! Which Raft term etcd is in, and the renewals that wait to learn it.
//!
//! A leader that has been replaced still acknowledges renewals. So one counts only when a later
//! linearizable read shows the same term. One such read serves all renewals before it.

use std::{
    mem,
    time::{Duration, Instant},
};

use crate::store::LeaseId;

/// Differs from every term that etcd can be in.
const NO_TERM: u64 = 0;

#[derive(Default)]
pub struct Confirmations {
    /// As the last read showed it.
    term: Option<u64>,
    /// There has been a sign since then that it has changed.
    is_doubted: bool,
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
        self.term.filter(|_| !self.is_doubted)
    }

    pub fn doubt_term(&mut self) {
        self.is_doubted = true;
    }

    /// Whichever term the next read shows, it counts as a new one.
    pub fn forget_term(&mut self) {
        (self.term, self.is_doubted) = (Some(NO_TERM), true);
    }

    /// Takes in the term that a read has shown, and returns true if it has replaced another.
    pub fn enter_term(&mut self, term: u64) -> bool {
        self.is_doubted = false;
        self.term.replace(term).is_some_and(|former| former != term)
    }

    pub fn add(&mut self, renewal: Renewal) {
        self.waiting.push(renewal);
    }

    /// The renewals that a read sent now confirms, if one should be sent.
    pub fn begin(&mut self, needs_term: bool) -> Option<Vec<Renewal>> {
        let is_wanted = !self.waiting.is_empty() || needs_term && self.term().is_none();
        if self.is_in_flight || !is_wanted {
            return None;
        }
        self.is_in_flight = true;
        Some(mem::take(&mut self.waiting))
    }

    pub fn finish(&mut self) {
        self.is_in_flight = false;
    }
}
