//! What a restore of etcd must not do, and the two things that it may.
//!
//! A hold whose validity outlasts the outage may overlap a successor, and a key that came back may
//! be granted with its old token. A store that checks tokens refuses both.

use super::{Finding, Hold, Run, run::Call};
use crate::history::{Micros, Outage, SECOND};

/// The integers that JavaScript and JSON keep exactly.
const TOKEN_LIMIT: i64 = 1 << 53;

/// A token from a restored etcd is higher than all that its name had before, and not too high.
pub fn rise(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, mut holds) in run.names() {
        holds.retain(|hold| !hold.call.ask.has_low_token);
        let mut highest = 0;
        for era in holds.chunk_by(|one, other| one.era == other.era) {
            for hold in era {
                if hold.token >= TOKEN_LIMIT || hold.token <= highest && !hold.may_have_come_back {
                    let (call, token) = (hold.call.id, hold.token);
                    let what = format!("call {call} got {token} on {name:?}, after {highest}");
                    findings.push((hold.start, what));
                }
            }
            highest = era.iter().map(|hold| hold.token).fold(highest, i64::max);
        }
    }
    findings
}

/// A hold whose key a restore has lost is renewed no further than its lease reached.
pub fn revival(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for outage in &run.outages {
        let is_lost = |hold: &&Hold| hold.start < outage.down && !outage.may_keep(&hold.call);
        for hold in run.holds.iter().filter(is_lost) {
            if hold.until > outage.last_promise_to(&hold.call) {
                findings.push((outage.up, format!("call {} went on without a key", hold.call.id)));
            }
        }
    }
    findings
}

impl Outage {
    /// Whether the snapshot can have the key of this call. An unfair one may be granted on a key
    /// that is older than itself, which only its token shows.
    pub fn may_keep(&self, call: &Call) -> bool {
        let token = call.validities().next().map(|(_, token, _)| token).filter(|_| call.ask.unfair);
        self.snapshot
            .is_some_and(|cut| call.asked < cut.time || token.is_some_and(|it| it <= cut.token))
    }

    /// How far a lease of the old etcd can reach. Past that, a hold needs a key in the new one.
    fn last_promise_to(&self, call: &Call) -> Micros {
        let length = call.ask.ttl + call.ask.lock_delay.unwrap_or(0);
        self.down + length + (length / 4).max(3 * SECOND)
    }
}

impl Run<'_> {
    /// How many restores there have been by then.
    pub fn era_at(&self, time: Micros) -> usize {
        self.outages.partition_point(|outage| outage.up <= time)
    }

    /// Whether at `time` the hold may rest on nothing but the word of an etcd that is gone.
    pub fn outlasts_its_etcd(&self, hold: &Hold, time: Micros) -> bool {
        let mut since = self.outages.iter().take(self.era_at(time)).skip(hold.era);
        since.any(|outage| time < outage.last_promise_to(&hold.call))
    }
}
