//! What observers of the election are told. Its leaders are checked as any other holders are.

use std::collections::{BTreeMap, HashMap};

use super::{Finding, Run};
use crate::history::{Event, Micros, Record, View, Way};

/// An observer may lag, but it names only real candidates, never goes back to an earlier leader,
/// and never names one while its predecessor still leads.
pub fn observers(run: &Run) -> Vec<Finding> {
    let leaders: Vec<_> =
        run.holds.iter().filter(|hold| hold.call.ask.way == Way::Campaign).collect();
    let (mut findings, mut highest) = (Vec::new(), HashMap::new());
    for (at, observer, view) in views(run) {
        let View::Led { token, call } = view else { continue };
        let mut report = |what| findings.push((at, format!("observer {observer} {what}")));
        let candidate = call.and_then(|call| run.calls.get(&call));
        let is_genuine = candidate.is_some_and(|call| {
            let has_token = call.validities().all(|(_, granted, _)| granted == token);
            call.ask.way == Way::Campaign && call.asked < at && (has_token || call.was_retried())
        });
        if !is_genuine {
            report(format!("named token {token} with a value that is not its own"));
        }
        if highest.insert(observer, token).is_some_and(|before| before > token) {
            report(format!("went back to token {token}"));
        }
        if leaders.iter().any(|hold| hold.token < token && hold.was_live() && at < hold.end) {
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
