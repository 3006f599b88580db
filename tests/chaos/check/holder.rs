//! What one holder is owed.

use super::{Finding, Run, fencing::has_successor, run::CLOCK_SLACK};
use crate::history::{MILLISECOND, Micros, Step};

/// How soon after a validity ends a successor may start.
const MARGIN: Micros = 200 * MILLISECOND;

/// No validity reaches past `ttl` or `max_hold`.
pub fn validity(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for hold in &run.holds {
        let (call, ask) = (hold.call.id, hold.call.ask);
        for (at, _, until) in hold.call.validities() {
            let limit = ask.max_hold.map_or(Micros::MAX, |max_hold| hold.start + max_hold);
            if until > limit.min(at + ask.ttl) + CLOCK_SLACK {
                findings.push((at, format!("call {call} was told more than its ttl or max_hold")));
            }
        }
    }
    findings
}

/// A running sidecar ends a stream whose validity ran out before a successor starts, or could.
pub fn notice(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for holds in run.names().values() {
        for hold in holds {
            let (mut until, call) = (0, hold.call.id);
            let late = hold.call.steps.iter().find(|(_, step)| match step {
                Step::Told { until: told, .. } => {
                    until = until.max(*told);
                    false
                }
                Step::Unwarned { since } => {
                    let is_passed = has_successor(run, hold, holds, *since);
                    *since > until + MARGIN || is_passed && !run.outlasts_its_etcd(hold, *since)
                }
                _ => false,
            });
            findings.extend(late.map(|(at, _)| (*at, format!("call {call} was not told in time"))));
        }
    }
    findings
}

/// No fault but a restore takes a hold away before the validity that it was told.
pub fn continuity(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for hold in &run.holds {
        let call = hold.call.id;
        let is_unexplained = |at: &Micros| run.era_at(*at) == hold.era;
        let loss = hold.call.loss().filter(|(at, _)| is_unexplained(at));
        if let Some((at, cause)) = loss.filter(|(at, _)| at + CLOCK_SLACK < hold.end) {
            findings.push((at, format!("call {call} lost a valid hold: {cause}")));
        }
        let denied = hold.call.first(|step| matches!(step, Step::Unlocked { was_held: false }));
        let denied = denied.filter(is_unexplained);
        let ended_by_unlock = hold.call.unlocked() == Some(hold.end);
        if let Some(at) = denied.filter(|at| ended_by_unlock && at + CLOCK_SLACK < hold.until) {
            findings.push((at, format!("Unlock said that call {call} did not hold, but it did")));
        }
    }
    findings
}

/// Every failure is one that the API documents for a good request.
pub fn answers(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for call in run.calls.values() {
        for (at, step) in &call.steps {
            if let Step::Surprised { error } = step {
                findings.push((*at, format!("call {} got {error}", call.id)));
            }
        }
    }
    findings
}
