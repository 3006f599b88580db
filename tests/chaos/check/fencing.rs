//! Tokens, and what they protect.

use std::collections::HashMap;

use super::{Finding, Hold, Run};
use crate::history::{Event, Micros, Mode, Record, Step};

/// A token is a hold's own, never changes, and is higher than those of calls queued before it.
pub fn tokens(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for hold in &run.holds {
        let changes = hold.call.validities().filter(|(_, token, _)| *token != hold.token);
        findings
            .extend(changes.map(|(at, ..)| (at, format!("call {} changed token", hold.call.id))));
    }
    for (name, mut holds) in series(run) {
        holds.sort_by_key(|hold| -hold.token);
        // Of the holds with higher or equal tokens, the first that was known to be queued or granted.
        let (mut first, mut first_granted): (Option<&Hold>, Option<&Hold>) = (None, None);
        for entries in holds.chunk_by(|one, other| one.is_one_with(other)) {
            let hold = *entries.iter().min_by_key(|hold| hold.call.asked).unwrap();
            // An unfair call may join a turn that is ahead of those who queued before it.
            let outranked = match hold.call.ask.unfair {
                true => first_granted.filter(|first| first.start < hold.call.asked),
                false => first.filter(|first| first.queued_by() < hold.call.asked),
            };
            if let Some(first) = outranked {
                let (call, earlier) = (hold.call.id, first.call.id);
                let what = format!("call {call} has no higher token on {name:?} than {earlier}");
                findings.push((hold.start, what));
            }
            first = first.into_iter().chain([hold]).min_by_key(|hold| hold.queued_by());
            first_granted = first_granted.into_iter().chain([hold]).min_by_key(|hold| hold.start);
        }
        for pair in holds.windows(2) {
            if pair[0].token == pair[1].token && !pair[0].is_one_with(pair[1]) {
                let (one, other) = (pair[0].call.id, pair[1].call.id);
                findings.push((pair[1].start, format!("calls {one} and {other} share a token")));
            }
        }
    }
    findings
}

/// The holds of each name whose tokens compare. A check of its own looks across restores.
fn series<'a>(run: &'a Run) -> Vec<(&'a str, Vec<&'a Hold<'a>>)> {
    let mut series = Vec::new();
    for (name, mut holds) in run.names() {
        holds.sort_by_key(|hold| (hold.era, hold.call.ask.has_low_token));
        let chunks = holds.chunk_by(|one, other| one.compares_with(other));
        series.extend(chunks.map(|holds| (name, holds.to_vec())));
    }
    series
}

/// The store never refuses a live holder, and never accepts one after its successor.
pub fn store(run: &Run) -> Vec<Finding> {
    let holds: HashMap<_, _> = run.holds.iter().map(|hold| (hold.call.id, hold)).collect();
    let mut newest = HashMap::<&str, HashMap<Mode, &Hold>>::new();
    let mut findings = Vec::new();
    for Record { at, event } in run.records {
        let Event::Call { call, step: Step::Wrote { name, accepted } } = event else { continue };
        let (hold, writers) = (holds[call], newest.entry(name).or_default());
        let follows = |other: &&&Hold| other.conflicts_with(hold) && other.start > hold.start;
        if hold.call.ask.has_low_token {
            continue;
        }
        let may_be_stale = hold.may_have_come_back || run.outlasts_its_etcd(hold, *at);
        if !accepted && *at < hold.end && !may_be_stale {
            findings.push((*at, format!("the store refused call {call}, which held {name:?}")));
        } else if *accepted && hold.was_live() {
            if let Some(successor) = writers.values().find(follows).map(|hold| hold.call.id) {
                findings.push((*at, format!("call {call} wrote {name:?} after {successor} had")));
            }
            let writer = writers.entry(hold.call.ask.mode).or_insert(hold);
            if writer.start < hold.start {
                *writer = hold;
            }
        }
    }
    findings
}

/// A guarded write applies while its hold is live, and never once a successor has been granted.
pub fn guard(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for holds in run.names().values() {
        for hold in holds {
            for (at, step) in &hold.call.steps {
                let Step::Guarded { sent, applied } = step else { continue };
                let call = hold.call.id;
                if !applied && *at < hold.end {
                    findings.push((*at, format!("the guard of call {call} failed while it held")));
                } else if *applied && has_successor(run, hold, holds, *sent) {
                    findings.push((*at, format!("the guard of call {call} outlived its hold")));
                }
            }
        }
    }
    findings
}

/// Whether the etcd that runs at `time` has by then granted a hold that had to wait for this one.
pub fn has_successor(run: &Run, hold: &Hold, holds: &[&Hold], time: Micros) -> bool {
    let granted = holds.iter().take_while(|other| other.start < time);
    granted.filter(|other| other.era == run.era_at(time) && other.conflicts_with(hold)).any(
        |other| {
            if other.compares_with(hold) {
                other.token > hold.token
            } else {
                other.call.asked > hold.start
            }
        },
    )
}
