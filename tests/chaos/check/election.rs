//! What observers of the election are told. Its leaders are checked as any other holders are.

use std::collections::{BTreeMap, HashMap};

use super::{Finding, Run};
use crate::history::{Event, Micros, Record, View, Way};

/// An observer may lag, but it names only real candidates, never goes back to an earlier leader,
/// and never names one while its predecessor still leads. A restore brings earlier leaders back.
pub fn observers(run: &Run) -> Vec<Finding> {
    let leaders: Vec<_> =
        run.holds.iter().filter(|hold| hold.call.ask.way == Way::Campaign).collect();
    let (mut findings, mut highest) = (Vec::new(), HashMap::new());
    for (at, observer, view) in views(run) {
        let View::Led { token, call } = view else { continue };
        let mut report = |what| findings.push((at, format!("observer {observer} {what}")));
        let candidate = call.and_then(|call| run.calls.get(&call));
        // An enqueue whose reply was lost leaves a second key, which is the oldest for a moment.
        let is_genuine = candidate.is_some_and(|call| {
            let has_token = call.validities().all(|(_, granted, _)| granted == token);
            let may_have_two_keys = || call.was_retried() || run.had_fault_between(call.asked, at);
            let is_anothers =
                leaders.iter().any(|hold| hold.token == token && hold.call.id != call.id);
            call.ask.way == Way::Campaign
                && call.asked < at
                && (has_token || !is_anothers && may_have_two_keys())
        });
        if !is_genuine {
            report(format!("named token {token} with a value that is not its own"));
        }
        let outages = &run.outages[..run.era_at(at)];
        let came_back = candidate.is_some_and(|call| outages.iter().any(|it| it.may_keep(call)));
        if !came_back && highest.insert(observer, token).is_some_and(|before| before > token) {
            report(format!("went back to token {token}"));
        }
        let mut predecessors = leaders.iter().filter(|it| it.token < token && it.was_live());
        if predecessors.any(|hold| hold.era <= outages.len() && at < hold.end) {
            report(format!("named token {token} before its predecessor's lead had ended"));
        }
    }
    findings
}

/// Once all candidates have left, every observer says so.
pub fn vacancy(run: &Run) -> Vec<Finding> {
    let last: BTreeMap<_, _> = views(run).map(|(_, observer, view)| (observer, view)).collect();
    let mistaken = last.into_iter().filter(|(_, view)| *view != View::Vacant);
    mistaken.map(|(who, view)| (run.end, format!("observer {who} was left at {view:?}"))).collect()
}

fn views(run: &Run) -> impl Iterator<Item = (Micros, usize, View)> {
    run.records.iter().filter_map(|Record { at, event }| match event {
        Event::Observed { observer, view } => Some((*at, *observer, *view)),
        _ => None,
    })
}
