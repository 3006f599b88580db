//! Why a ticket's keys have to stay after it has ended, and for how long.

use std::time::{Duration, Instant};

use crate::engine::{
    format::{Digest, Terms},
    leases::MARGIN,
};

#[derive(Default)]
pub struct Linger {
    /// Nothing cuts this short.
    floor: Option<Instant>,
    min_hold: Option<Instant>,
    /// Holders that may still be working, each with the time by which it has stopped.
    claims: Vec<(Digest, Instant)>,
}

/// What an earlier process may have promised for the same keys.
pub struct Inheritance {
    /// All of it has run out by then.
    until: Instant,
    /// The claims that have ended since. Any other may be one of the earlier process's.
    ended_claims: Vec<Digest>,
}

impl Linger {
    /// An operator's recall overrides `min_hold`.
    pub fn until(&self, is_recalled: bool) -> Option<Instant> {
        let claims = self.claims.iter().map(|(_, until)| *until).max();
        claims.max(self.floor).max(self.min_hold.filter(|_| !is_recalled))
    }

    pub fn keep_until(&mut self, moment: Instant) {
        self.floor = self.floor.max(Some(moment));
    }

    /// Replaces the earlier one.
    pub fn set_min_hold(&mut self, until: Instant) {
        self.min_hold = Some(until);
    }

    pub fn has_min_hold(&self) -> bool {
        self.min_hold.is_some()
    }

    pub fn keep_for(&mut self, claim: Digest, until: Instant, now: Instant) {
        self.claims.retain(|(_, until)| now < *until);
        self.claims.push((claim, until));
    }

    /// The claim's holder has said that it has stopped.
    pub fn excuse(&mut self, claim: Digest) {
        self.claims.retain(|(id, _)| *id != claim);
    }

    /// `sole_claim` is unset for keys that may have had several handles.
    pub fn keep_for_heirs(
        &mut self,
        inheritance: &Inheritance,
        sole_claim: Option<Digest>,
        lock_delay: Duration,
    ) {
        let until = inheritance.until + lock_delay;
        match sole_claim {
            Some(claim) => self.claims.push((claim, until)),
            None => self.keep_until(until),
        }
    }
}

impl Inheritance {
    pub fn new(terms: Terms, now: Instant) -> Self {
        Self { until: now + terms.ttl + MARGIN, ended_claims: Vec::new() }
    }

    pub fn until(&self) -> Instant {
        self.until
    }

    /// Whether a handle of the earlier process may still turn up.
    pub fn expects_claims(&self, may_be_several: bool, now: Instant) -> bool {
        now < self.until && (may_be_several || self.ended_claims.is_empty())
    }

    pub fn has_ended(&self, claim: Digest) -> bool {
        self.ended_claims.contains(&claim)
    }

    pub fn note_end(&mut self, claim: Digest, now: Instant) {
        if now < self.until {
            self.ended_claims.push(claim);
        }
    }
}
