//! Partitions and once.

use std::collections::BTreeMap;

use super::{Finding, Run};
use crate::history::{Event, Layer, Micros, SECOND, Stint};

/// A partition has one owner at a time, whose token rises, and two counts never work together.
pub fn ownership(run: &Run) -> Vec<Finding> {
    let worked = events(run).filter_map(|(_, event)| match event {
        Layer::Worked(stint) => Some(stint).filter(|stint| stint.from < stint.to),
        _ => None,
    });
    let mut stints: Vec<&Stint> = worked.collect();
    stints.sort_by_key(|stint| stint.from);
    let mut findings = Vec::new();
    for (index, later) in stints.iter().enumerate() {
        for earlier in &stints[..index] {
            let is_same = earlier.number == later.number;
            let overlaps = (is_same || earlier.count != later.count) && later.from < earlier.to;
            // A key that a restore brought back keeps its old token.
            let goes_back = is_same
                && later.token < earlier.token
                && run.era_at(earlier.from) == run.era_at(later.from);
            if overlaps || goes_back {
                findings.push((later.from, format!("{later:?} conflicts with {earlier:?}")));
            }
        }
    }
    findings
}

/// After the faults every partition has a worker, and shares differ by at most one.
pub fn balance(run: &Run) -> Vec<Finding> {
    let uneven = events(run).filter(|(_, event)| event.is_uneven());
    uneven.map(|(at, event)| (at, format!("the group stayed as {event:?}"))).collect()
}

/// A result is that of a run that succeeded. Nobody gets another, and no later holder runs the job.
pub fn once(run: &Run) -> Vec<Finding> {
    let mut jobs = BTreeMap::<i64, Vec<_>>::new();
    for (at, event) in events(run) {
        if let Layer::Ran { job, .. } | Layer::Done { job, .. } = event {
            jobs.entry(*job).or_default().push((at, event));
        }
    }
    let mut findings = Vec::new();
    for (job, events) in jobs {
        for &(at, event) in &events {
            let &Layer::Done { by, .. } = event else { continue };
            let is_source = |it: &Layer| *it == Layer::Ran { job, token: by, succeeds: true };
            let contradicts = |(then, other): &&(Micros, &Layer)| {
                // A restore may have lost the record.
                run.era_at(job * SECOND) == run.era_at(at.max(*then))
                    && match other {
                        Layer::Ran { token, .. } => *token > by,
                        other => *other != event,
                    }
            };
            if !events.iter().any(|(_, other)| is_source(other)) {
                findings
                    .push((at, format!("job {job} counts as done by {by}, which did not do it")));
            } else if let Some((_, other)) = events.iter().find(contradicts) {
                findings.push((at, format!("job {job} was done by {by}, and yet: {other:?}")));
            }
        }
    }
    findings
}

fn events<'a>(run: &Run<'a>) -> impl Iterator<Item = (Micros, &'a Layer)> {
    run.records.iter().filter_map(|record| match &record.event {
        Event::Layer(event) => Some((record.at, event)),
        _ => None,
    })
}
