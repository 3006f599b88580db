//! What a run did, in numbers.

use std::collections::BTreeMap;

use crate::{
    check::{Hold, Run},
    history::{Event, Layer, Mode, Step, View, Way, seconds},
};

const FAULTS: &str = "Faults injected";
const HOLDS: &str = "Holds checked, by kind";
const LOSSES: &str = "Holds lost, by cause";
const UNGRANTED: &str = "Calls not granted";
const OTHER: &str = "Also seen";

pub fn print(run: &Run) {
    let mut counts = BTreeMap::<&str, BTreeMap<String, usize>>::new();
    let mut count = |section, what: &str| {
        *counts.entry(section).or_default().entry(what.into()).or_default() += 1;
    };
    for record in run.records {
        match &record.event {
            Event::FaultBegan { fault } => count(FAULTS, &fault.to_string()),
            Event::Counted { handoffs, adoptions } => {
                (0..*handoffs).for_each(|_| count(OTHER, "local hand-offs"));
                (0..*adoptions).for_each(|_| count(OTHER, "holds adopted after a restart"));
            }
            Event::Call { call, step: Step::Wrote { accepted: false, .. } } => {
                let kind = if run.calls[call].ask.has_low_token { "low" } else { "stale" };
                count(OTHER, &format!("writes refused for a {kind} token"));
            }
            Event::Call { step: Step::Guarded { applied: false, .. }, .. } => {
                count(OTHER, "stale writes refused by guard");
            }
            Event::Observed { view: View::Led { .. }, .. } => count(OTHER, "leaders observed"),
            Event::Logged(entry) if entry.token().is_some() => {
                count(OTHER, "records of holds in the logs")
            }
            Event::Layer(Layer::Worked(_)) => count(OTHER, "stints of work on a partition"),
            Event::Layer(Layer::Ran { .. }) => count(OTHER, "runs of once"),
            Event::Layer(Layer::Done { .. }) => count(OTHER, "results of once"),
            Event::StaleRevocations => count(OTHER, "times a thawed etcd revoked leases"),
            _ => {}
        }
    }
    for hold in &run.holds {
        kinds(hold).for_each(|kind| count(HOLDS, kind));
        if run.era_at(hold.end) > hold.era {
            count(OTHER, "holds whose validity outlasted a restore");
        }
        if let Some((_, cause)) = hold.call.loss() {
            count(LOSSES, cause);
        }
    }
    for holds in run.names().values() {
        for pair in holds.windows(2).filter(|pair| kept_a_stream_open(pair[0])) {
            if let Some((heard, "unconfirmed")) = pair[0].call.loss()
                && pair[0].conflicts_with(pair[1])
            {
                let when = if heard < pair[1].start { "before" } else { "after" };
                count(OTHER, &format!("streams cut short and told so {when} the next grant"));
            }
        }
    }
    for call in run.calls.values().filter(|call| call.validities().next().is_none()) {
        match call.steps.last() {
            Some((_, Step::Refused { reason })) => count(UNGRANTED, reason),
            Some((_, Step::Lost { cause })) => count(UNGRANTED, &format!("place lost: {cause}")),
            Some((_, Step::Cancelled)) => count(UNGRANTED, "cancelled"),
            _ => count(UNGRANTED, "other"),
        }
    }

    for section in [FAULTS, HOLDS, LOSSES, UNGRANTED, OTHER] {
        println!("\n{section}");
        for (what, number) in counts.remove(section).unwrap_or_default() {
            println!("{number:>8}  {what}");
        }
    }
    let longest = run.holds.iter().map(|hold| hold.start - hold.call.asked).max().unwrap_or(0);
    println!("\nThe longest wait for a grant was {:.1} s.", seconds(longest));
}

pub fn headline(run: &Run) -> String {
    let faults = run.records.iter().filter(|r| matches!(r.event, Event::FaultBegan { .. })).count();
    format!("{} holds and {faults} faults in {:.0} s", run.holds.len(), seconds(run.end))
}

/// Only such a holder is owed notice. The others hear of a loss whenever they next call.
fn kept_a_stream_open(hold: &Hold) -> bool {
    hold.call.ask.way != Way::Unary && hold.call.abandoned().is_none()
}

fn kinds(hold: &Hold) -> impl Iterator<Item = &'static str> {
    let ask = hold.call.ask;
    let kinds = [
        ("by Lock and KeepAlive", ask.way == Way::Unary),
        ("by Hold", ask.way == Way::Stream),
        ("by Campaign", ask.way == Way::Campaign),
        ("by another etcd client", ask.way == Way::Foreign),
        ("mode exclusive", ask.mode == Mode::Exclusive),
        ("mode shared", ask.mode == Mode::Shared),
        ("mode semaphore", matches!(ask.mode, Mode::Semaphore(_))),
        ("with extra_names", ask.names.len() > 1),
        ("with reentry_key", ask.family.is_some()),
        ("with max_hold", ask.max_hold.is_some()),
        ("with min_hold", ask.min_hold.is_some()),
        ("with lock_delay", ask.lock_delay.is_some()),
        ("with guard", ask.guard),
        ("with unfair", ask.unfair),
        ("on the released sidecar", ask.sidecar.is_none() && ask.way != Way::Foreign),
        ("with release_on_disconnect", ask.release_on_disconnect),
        ("retried by request_id", hold.call.was_retried()),
        ("retried across a restore", hold.may_have_come_back),
        ("abandoned", hold.call.abandoned().is_some()),
        ("expired on arrival", hold.until <= hold.start),
    ];
    kinds.into_iter().filter_map(|(kind, applies)| applies.then_some(kind))
}
