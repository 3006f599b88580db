//! `sidelock history` tells what the callers saw.

use std::collections::HashMap;

use super::{Finding, Hold, Run, run::CLOCK_SLACK};
use crate::history::{Entry, Event, Logged, Micros, SECOND, Step};

/// A hold is recorded within a second, or in a summary that comes every five or six.
const RECORD_DELAY: Micros = 8 * SECOND;

/// Every hold is on record, unless the command admits to a gap there. Only a kill leaves one.
pub fn completeness(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (records, others) = (by_hold(run), entries(run).filter(|it| it.token().is_none()));
    let others: Vec<&Entry> = others.collect();
    for entry in &others {
        if let Logged::Gap { reason } = &entry.logged
            && reason != "killed"
        {
            findings.push((entry.start, format!("sidecar {} has a gap: {reason}", entry.sidecar)));
        }
    }
    for (name, holds) in run.names() {
        for hold in holds {
            let Some(sidecar) = hold.call.ask.sidecar else { continue };
            let covers = |entry: &&Entry| match &entry.logged {
                _ if entry.sidecar != sidecar || entry.name != name => false,
                Logged::Summary { tokens } => tokens.contains(&hold.token),
                _ => entry.start < hold.start + RECORD_DELAY && hold.call.asked < entry.end,
            };
            if !records.contains_key(&(name, hold.token)) && !others.iter().any(covers) {
                findings.push((hold.start, format!("call {} is not on record", hold.call.id)));
            }
        }
    }
    findings
}

/// Every record names a call that asked for it, spans its hold, and ends as its caller heard.
pub fn truthfulness(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    let records = by_hold(run);
    for entry in records.values().flatten() {
        let Logged::Hold { owner, token, .. } = &entry.logged else { continue };
        let is_it = |hold: &&Hold| {
            hold.token == *token && hold.call.ask.unfair && hold.call.ask.names[0] == entry.name
        };
        let owner = owner.or_else(|| Some(run.holds.iter().find(is_it)?.call.id));
        let is_theirs = owner.and_then(|owner| run.calls.get(&owner)).is_some_and(|call| {
            let told = call.validities().next().map(|(_, told, _)| told);
            call.ask.names.contains(&entry.name)
                && call.ask.sidecar == Some(entry.sidecar)
                && call.asked <= entry.start + CLOCK_SLACK
                && (told.is_none_or(|told| told == *token) || call.was_retried())
        });
        if !is_theirs {
            findings.push((entry.start, format!("call {owner:?} never had token {token}")));
        }
    }
    for (name, holds) in run.names() {
        for hold in holds {
            let contradiction =
                records.get(&(name, hold.token)).and_then(|it| contradiction(run, hold, it));
            let finding =
                |what| (hold.start, format!("the record of call {} {what}", hold.call.id));
            findings.extend(contradiction.map(finding));
        }
    }
    findings
}

fn contradiction(run: &Run, hold: &Hold, records: &[&Entry]) -> Option<String> {
    let (first, last) = (records.first()?, records.last()?);
    if first.start > hold.start + CLOCK_SLACK {
        return Some("starts after its grant arrived".into());
    }
    let Logged::Hold { ended: Some(ended), .. } = &last.logged else { return None };
    // A restore ends a hold before its validity does.
    let is_early = last.end + CLOCK_SLACK < hold.end && !run.outlasts_its_etcd(hold, last.end);
    if hold.was_live() && is_early {
        return Some(format!("ends as {ended} while it was live"));
    }
    // A hold that was entered twice ends as the last of its handles does.
    let was_held = hold.call.first(|step| matches!(step, Step::Unlocked { was_held: true }));
    let is_right = match (was_held, hold.call.loss()) {
        _ if hold.call.ask.family.is_some() => true,
        // A later process cannot know that it had run out, and may sum its own record up.
        (Some(_), _) => ended == "unlocked" || hold.call.unlocked() > Some(hold.until),
        (None, Some((_, cause))) if cause != "ended" => ended == cause,
        (None, _) => ended != "unlocked" || hold.call.unlocked().is_some(),
    };
    (!is_right).then(|| format!("ends as {ended}, which is not what its caller saw"))
}

fn entries<'a>(run: &Run<'a>) -> impl Iterator<Item = &'a Entry> {
    run.records.iter().filter_map(|record| match &record.event {
        Event::Logged(entry) => Some(entry),
        _ => None,
    })
}

/// By name and token, oldest first.
fn by_hold<'a>(run: &Run<'a>) -> HashMap<(&'a str, i64), Vec<&'a Entry>> {
    let mut records = HashMap::<_, Vec<_>>::new();
    for (token, entry) in entries(run).filter_map(|entry| Some((entry.token()?, entry))) {
        records.entry((entry.name.as_str(), token)).or_default().push(entry);
    }
    records
}
