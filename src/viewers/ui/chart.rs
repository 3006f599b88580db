//! Lays calls out in lanes, and merges those that the eye could not tell apart, so that a chart of
//! any number of calls has a bounded size.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    calls::{Call, Gap},
    paging::keep_least,
};

const MAX_LANES: usize = 14;
const MAX_GAPS: usize = 100;
/// Details finer than one of this many parts of the width are merged.
const GRAINS: u64 = 300;
/// On a free lock a call takes about this many milliseconds at most, which is no wait to speak of.
pub const LEAST_WAIT: u64 = 10;

#[derive(Clone, Copy)]
pub enum Lanes {
    OfLocks,
    /// For the calls of one lock.
    OfOwners,
}

/// One hold or wait, or `count` of them.
#[derive(Serialize)]
struct Bar<'a> {
    start: u64,
    end: u64,
    count: u64,
    /// Of the first.
    #[serde(flatten)]
    caller: Caller<'a>,
    #[serde(skip)]
    is_fine: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
struct Caller<'a> {
    sidecar: &'a str,
    owner: &'a str,
}

struct ChartLane<'a> {
    name: &'a str,
    /// `None` if it has all callers of the lock.
    caller: Option<Caller<'a>>,
    calls: Vec<&'a Call<'a>>,
    /// The time waited, then the number of calls.
    weight: (u64, u64),
}

pub fn chart(calls: &[Call], kind: Lanes, (from, to): (u64, u64), gaps: &[Gap]) -> Value {
    let mut groups: HashMap<_, Vec<&Call>> = HashMap::new();
    for call in calls {
        let caller = matches!(kind, Lanes::OfOwners).then_some(Caller::of(call));
        groups.entry((call.name, caller)).or_default().push(call);
    }
    let more_lanes = groups.len().saturating_sub(MAX_LANES);
    let lanes =
        groups.into_iter().map(|((name, caller), calls)| ChartLane::new(name, caller, calls));
    let mut lanes: Vec<ChartLane> = lanes.collect();
    keep_least(&mut lanes, MAX_LANES, |a, b| {
        (b.weight, a.name, a.caller).cmp(&(a.weight, b.name, b.caller))
    });
    if let Lanes::OfOwners = kind {
        // Owners keep their places as time passes, and one lane has even those who are left out.
        lanes.sort_by_key(|lane| lane.caller);
        if more_lanes > 0 {
            lanes.insert(0, ChartLane::new(calls[0].name, None, calls.iter().collect()));
        }
    }
    let lanes: Vec<Value> = lanes.iter().map(|lane| lane.json((to - from) / GRAINS)).collect();
    let gaps: Vec<&Gap> = gaps.iter().filter(|gap| gap.meets(from, to)).take(MAX_GAPS).collect();
    json!({"from": from, "to": to, "lanes": lanes, "moreLanes": more_lanes, "gaps": gaps})
}

impl<'a> Caller<'a> {
    fn of(call: &Call<'a>) -> Self {
        Self { sidecar: call.sidecar, owner: call.owner }
    }
}

impl<'a> ChartLane<'a> {
    fn new(name: &'a str, caller: Option<Caller<'a>>, calls: Vec<&'a Call<'a>>) -> Self {
        let weight = calls.iter().fold((0, 0), |(waited, count): (u64, u64), call| {
            (waited.saturating_add(call.waited), count.saturating_add(call.count))
        });
        Self { name, caller, calls, weight }
    }

    fn json(&self, grain: u64) -> Value {
        let hold = |call: &Call, lost| {
            call.granted.filter(|_| call.lost == lost).map(|start| (start, call.end))
        };
        let wait = |call: &Call| {
            let end = call.granted.unwrap_or(call.end);
            (end >= call.asked + LEAST_WAIT).then_some((call.asked, end))
        };
        let lingering = |call: &Call| (call.freed > call.end).then_some((call.end, call.freed));
        json!({
            "name": self.name,
            "caller": self.caller,
            "holds": bars(&self.calls, grain, |call| hold(call, false)),
            "lost": bars(&self.calls, grain, |call| hold(call, true)),
            "lingering": bars(&self.calls, grain, lingering),
            "waits": bars(&self.calls, grain, wait),
        })
    }
}

fn bars<'a>(
    calls: &[&Call<'a>],
    grain: u64,
    span: impl Fn(&Call) -> Option<(u64, u64)>,
) -> Vec<Bar<'a>> {
    let bar = |call: &&Call<'a>| {
        let (start, end) = span(call)?;
        let is_fine = call.count > 1 || end <= start + grain;
        Some(Bar { start, end, count: call.count, caller: Caller::of(call), is_fine })
    };
    let mut bars: Vec<Bar> = calls.iter().filter_map(bar).collect();
    bars.sort_unstable_by_key(|bar| (bar.start, bar.end));
    bars.dedup_by(|next, bar| {
        // A slight overlap is a hand-off between two clocks that differ.
        let overlaps = next.start + grain < bar.end;
        let merges = overlaps || bar.is_fine && next.is_fine && next.start <= bar.end + grain;
        if merges {
            bar.end = bar.end.max(next.end);
            bar.count = bar.count.saturating_add(next.count);
        }
        merges
    });
    bars
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(start: u64, end: u64) -> Call<'static> {
        Call { count: 1, asked: start, granted: Some(start), end, ..Call::default() }
    }

    fn counts(calls: &[Call], kind: &str) -> Vec<u64> {
        let chart = chart(calls, Lanes::OfLocks, (0, 60_000), &[]);
        let bars = chart["lanes"][0][kind].as_array().unwrap();
        bars.iter().map(|bar| bar["count"].as_u64().unwrap()).collect()
    }

    #[test]
    fn a_long_or_lost_hold_stands_out_among_thousands_of_short_ones() {
        let short = (0..10_000).chain(20_000..60_000).map(|start| hold(start, start + 1));
        let odd = [hold(10_000, 20_000), Call { lost: true, ..hold(30_000, 30_001) }];
        let calls: Vec<Call> = short.chain(odd).collect();

        assert_eq!(counts(&calls, "holds"), [10_000, 1, 40_000]);
        assert_eq!(counts(&calls, "lost"), [1]);
    }

    #[test]
    fn shared_holds_merge_and_those_that_hand_over_do_not() {
        let calls = [hold(0, 5000), hold(1000, 9000), hold(8990, 15_000), hold(15_000, 20_000)];

        assert_eq!(counts(&calls, "holds"), [2, 1, 1]);
    }

    #[test]
    fn owners_who_get_no_lane_are_still_in_the_locks_own() {
        let owners: Vec<String> = (0..50).map(|number| number.to_string()).collect();
        let calls: Vec<Call> = owners.iter().map(|owner| Call { owner, ..hold(0, 1) }).collect();

        let chart = chart(&calls, Lanes::OfOwners, (0, 60_000), &[]);

        assert_eq!(chart["moreLanes"], 50 - MAX_LANES);
        assert_eq!(chart["lanes"][0]["holds"][0]["count"], 50);
    }
}
