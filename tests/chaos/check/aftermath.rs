//! Nobody waits for ever, and nothing is left behind.

use std::collections::BTreeSet;

use super::{Finding, Run};
use crate::history::{Event, Micros, SECOND, Step, seconds};

/// A few callers share a name and each fault lasts seconds, so only a stuck call waits this long.
pub const STARVATION: Micros = 90 * SECOND;

/// A deadlock starves its callers too.
pub fn starvation(run: &Run) -> Vec<Finding> {
    let starved = run.calls.values().filter_map(|call| {
        let answered = call.first(|step| !matches!(step, Step::Queued | Step::Retried));
        let waited = answered.unwrap_or(run.end) - call.asked;
        let what = || format!("call {} waited {:.0} s", call.id, seconds(waited));
        (waited > STARVATION).then(|| (call.asked, what()))
    });
    starved.collect()
}

/// Every caller asks again after the faults, and is granted.
pub fn progress(run: &Run) -> Vec<Finding> {
    let calm = run.records.iter().find(|record| matches!(record.event, Event::Calm));
    let calm = calm.map_or(run.end, |record| record.at);
    let mut stuck: BTreeSet<_> = run.calls.values().map(|call| call.ask.caller).collect();
    for hold in run.holds.iter().filter(|hold| hold.call.asked >= calm) {
        stuck.remove(&hold.call.ask.caller);
    }
    let finding = |caller| (calm, format!("caller {caller} got no lock after the faults"));
    stuck.into_iter().map(finding).collect()
}

pub fn orphans(run: &Run) -> Vec<Finding> {
    let keys = leftovers(run).unwrap_or_default();
    keys.iter().map(|key| (run.end, format!("the key {key} stayed"))).collect()
}

/// A history that breaks off, or has no holds, proves nothing.
pub fn completion(run: &Run) -> Vec<Finding> {
    let is_whole = leftovers(run).is_some() && !run.holds.is_empty();
    if is_whole { vec![] } else { vec![(run.end, "the run did not finish".into())] }
}

fn leftovers<'a>(run: &Run<'a>) -> Option<&'a [String]> {
    run.records.iter().find_map(|record| match &record.event {
        Event::Finished { keys } => Some(&keys[..]),
        _ => None,
    })
}
