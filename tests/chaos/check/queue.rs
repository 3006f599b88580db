//! Who may be granted a name, given who else has it or is ahead.

use std::collections::BTreeSet;

use super::{Finding, Hold, Run};
use crate::history::{Micros, Mode};

/// Never more live holders than permits, and no writer beside anyone. It does not trust tokens.
pub fn exclusion(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, mut holds) in run.names() {
        holds.retain(|hold| hold.was_live());
        findings.extend(sweep(run, name, &holds, "was still held by", |hold| Some(hold.end)));
    }
    findings
}

/// Nobody is granted while a call ahead of it, which it must wait for, has yet to be.
pub fn order(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, holds) in run.names() {
        // Backwards, so that these are the calls that were asked by now and live later.
        let mut waiting: Vec<&Hold> = Vec::new();
        for hold in holds.into_iter().rev() {
            waiting.retain(|later| later.call.asked < hold.start);
            let ahead = waiting.iter().copied().filter(|later| is_ahead(later, hold));
            findings.extend(blocked(name, hold, ahead.collect(), "was first owed to"));
            waiting.extend(Some(hold).filter(|hold| hold.was_live()));
        }
    }
    findings
}

/// An unfair call may join a turn that is ahead of those who queued before it.
fn is_ahead(one: &Hold, other: &Hold) -> bool {
    if one.compares_with(other) {
        return one.token < other.token;
    }
    one.era == other.era && !other.call.ask.unfair && one.queued_by() < other.call.asked
}

pub fn min_hold(run: &Run) -> Vec<Finding> {
    lingering(run, "was within the min_hold of", |hold| hold.min_hold_end())
}

pub fn lock_delay(run: &Run) -> Vec<Finding> {
    lingering(run, "was within the lock_delay of", |hold| hold.lock_delay_end())
}

fn lingering(run: &Run, how: &str, taken_until: fn(&Hold) -> Option<Micros>) -> Vec<Finding> {
    let each_name = run.names().into_iter().flat_map(|(name, mut holds)| {
        // A grant that came too late may have come after its successor's.
        holds.sort_by_key(|hold| (hold.era, hold.token));
        sweep(run, name, &holds, how, taken_until)
    });
    each_name.collect()
}

/// Finds each hold that starts while earlier ones in the list leave it no room.
fn sweep(
    run: &Run,
    name: &str,
    holds: &[&Hold],
    how: &str,
    taken_until: fn(&Hold) -> Option<Micros>,
) -> Vec<Finding> {
    let (mut findings, mut takers) = (Vec::new(), Vec::<&Hold>::new());
    for &hold in holds {
        takers.retain(|taker| taken_until(taker).is_some_and(|end| end > hold.start));
        let known = takers.iter().copied().filter(|it| !run.outlasts_its_etcd(it, hold.start));
        findings.extend(blocked(name, hold, known.collect(), how));
        takers.push(hold);
    }
    findings
}

/// The one rule for all modes.
fn blocked(name: &str, hold: &Hold, others: Vec<&Hold>, how: &str) -> Option<Finding> {
    let calls: BTreeSet<_> = others.iter().map(|other| other.call.id).collect();
    let is_full =
        matches!(hold.call.ask.mode, Mode::Semaphore(limit) if calls.len() >= limit as usize);
    let call = hold.call.id;
    (is_full || others.iter().any(|other| other.conflicts_with(hold)))
        .then(|| (hold.start, format!("call {call} was granted {name:?}, which {how} {calls:?}")))
}
