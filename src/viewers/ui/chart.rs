//! Lays calls out in lanes, and merges those that the eye could not tell apart, so that a chart of
//! any number of calls has a bounded size.

use std::{cmp::Reverse, collections::HashMap};

use serde::Serialize;
use serde_json::{Value, json};

use super::paging::Least;
use crate::viewers::history::{Call, Gap, Moment, Outcome};

const MAX_LANES: usize = 14;
const MAX_GAPS: usize = 100;
/// Details finer than one of this many parts of the width are merged.
const GRAINS: u64 = 300;
/// A lane's bars are merged whenever it has this many.
const MAX_BARS: usize = 16 * GRAINS as usize;
/// On a free lock a call takes about this many milliseconds at most, which is no wait to speak of.
pub const LEAST_WAIT: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    OfLocks,
    /// For the calls of one lock.
    OfOwners,
}

/// In the order of drawing, so that a loss is never covered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Wait,
    Linger,
    /// Work may have gone on.
    Doubt,
    Hold,
    Lost,
}

/// A part of one call, or of `count` of them.
#[derive(Serialize)]
struct Bar<'a> {
    kind: Kind,
    start: u64,
    end: u64,
    count: u64,
    /// These are of the first.
    sidecar: &'a str,
    owner: &'a str,
    #[serde(serialize_with = "as_text")]
    token: i64,
    #[serde(skip)]
    is_fine: bool,
}

/// A lock's name and nothing, or a sidecar and an owner.
type LaneKey<'a> = (&'a str, &'a str);

/// Goes through the `calls` twice, and keeps none of them.
pub fn chart<'a, Calls: Iterator<Item = Call<'a>>>(
    calls: impl Fn() -> Calls,
    kind: Lanes,
    span: Moment,
    gaps: &[Gap],
) -> Value {
    let calls = || calls().filter(|call| call.role(span).is_some());
    let key = |call: &Call<'a>| match kind {
        Lanes::OfLocks => (call.name, ""),
        Lanes::OfOwners => (call.sidecar, call.owner),
    };
    let (mut keys, more_lanes) = heaviest(calls().map(|call| (key(&call), call)));
    // Owners keep their places as time passes, and one lane has even those who are left out.
    let has_sum = kind == Lanes::OfOwners && more_lanes > 0;
    if kind == Lanes::OfOwners {
        keys.sort_unstable();
    }
    let sum = has_sum.then_some(None);
    let mut lanes: Vec<(Option<LaneKey>, Vec<Bar>)> =
        sum.into_iter().chain(keys.into_iter().map(Some)).map(|key| (key, Vec::new())).collect();
    for call in calls() {
        for (_, bars) in lanes.iter_mut().filter(|(it, _)| it.is_none_or(|it| it == key(&call))) {
            bars.extend(Bar::all_of(&call, span));
            if bars.len() >= MAX_BARS {
                merge(bars, span);
            }
        }
    }
    let lanes = lanes.into_iter().map(|(key, mut bars)| {
        merge(&mut bars, span);
        match (kind, key) {
            (Lanes::OfLocks, Some((name, _))) => json!({"name": name, "bars": bars}),
            (_, Some((sidecar, owner))) => {
                json!({"caller": {"sidecar": sidecar, "owner": owner}, "bars": bars})
            }
            (_, None) => json!({"bars": bars}),
        }
    });
    let gaps = gaps.iter().filter(|it| it.bears_on(span) && !it.is_usual()).take(MAX_GAPS);
    json!({
        "from": span.start,
        "to": span.end(),
        "lanes": Value::from_iter(lanes),
        "moreLanes": more_lanes,
        "gaps": Value::from_iter(gaps.map(gap_json)),
    })
}

pub fn gap_json(Gap { sidecar, from, to, reason }: &Gap) -> Value {
    json!({"sidecar": sidecar.as_deref(), "start": from, "end": to, "reason": reason.to_string()})
}

/// The lanes with losses, then with unknown ends, then the most waited for, and how many others.
fn heaviest<'a>(calls: impl Iterator<Item = (LaneKey<'a>, Call<'a>)>) -> (Vec<LaneKey<'a>>, usize) {
    let mut weights: HashMap<LaneKey, (bool, bool, u64, u32)> = HashMap::new();
    for (key, call) in calls {
        let (has_loss, has_doubt, waited, count) = weights.entry(key).or_default();
        *has_loss |= call.is_lost();
        *has_doubt |= call.outcome == Outcome::NoEnd;
        *waited = waited.saturating_add(call.waited.unwrap_or_default());
        *count = count.saturating_add(1);
    }
    let more = weights.len().saturating_sub(MAX_LANES);
    let mut lanes = Least::new(MAX_LANES, Ord::cmp);
    weights.into_iter().for_each(|(key, weight)| lanes.add((Reverse(weight), key)));
    (lanes.sorted().into_iter().map(|(_, key)| key).collect(), more)
}

impl<'a> Bar<'a> {
    fn all_of(call: &Call<'a>, span: Moment) -> impl Iterator<Item = Self> {
        let &Call { sidecar, owner, token, count, asked, end, latest_end, freed, .. } = call;
        let granted = call.granted.unwrap_or(end);
        let parts = [
            (Kind::Wait, asked, granted, granted >= asked + LEAST_WAIT),
            (
                if call.is_lost() { Kind::Lost } else { Kind::Hold },
                granted,
                end,
                call.granted.is_some(),
            ),
            (
                Kind::Doubt,
                end,
                latest_end.min(span.end()),
                call.granted.is_some() && latest_end > end,
            ),
            (Kind::Linger, latest_end, freed, freed > latest_end),
        ];
        let drawn = parts.into_iter().filter(move |it| it.3 && span.meets(it.1, it.2));
        drawn.map(move |(kind, start, end, _)| {
            let is_fine = count > 1 || end <= start + span.length / GRAINS;
            Self { kind, start, end, count, sidecar, owner, token, is_fine }
        })
    }
}

fn merge(bars: &mut Vec<Bar>, span: Moment) {
    let grain = span.length / GRAINS;
    bars.sort_by_key(|bar| (bar.kind, bar.start, bar.end));
    bars.dedup_by(|next, bar| {
        // A slight overlap is a hand-off between two clocks that differ.
        let overlaps = next.start + grain < bar.end;
        let touches = bar.is_fine && next.is_fine && next.start <= bar.end + grain;
        let merges = bar.kind == next.kind && (overlaps || touches);
        if merges {
            bar.end = bar.end.max(next.end);
            bar.count = bar.count.saturating_add(next.count);
        }
        merges
    });
}

/// JavaScript's numbers cannot hold every token.
fn as_text<S: serde::Serializer>(token: &i64, output: S) -> Result<S::Ok, S::Error> {
    output.collect_str(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Moment = Moment { start: 0, length: 60_000 };

    fn hold(start: u64, end: u64) -> Call<'static> {
        let (granted, outcome) = (Some(start), Outcome::Ended("unlocked"));
        Call { count: 1, asked: start, granted, end, latest_end: end, outcome, ..Call::default() }
    }

    fn counts(calls: &[Call], kind: &str) -> Vec<u64> {
        let chart = chart(|| calls.iter().copied(), Lanes::OfLocks, MINUTE, &[]);
        let bars = chart["lanes"][0]["bars"].as_array().unwrap().iter();
        bars.filter(|bar| bar["kind"] == kind).map(|bar| bar["count"].as_u64().unwrap()).collect()
    }

    #[test]
    fn a_long_or_lost_hold_stands_out_among_thousands_of_short_ones() {
        let short = (0..10_000).chain(20_000..60_000).map(|start| hold(start, start + 1));
        let lost = Call { outcome: Outcome::Ended("expired"), ..hold(30_000, 30_001) };
        let calls: Vec<Call> = short.chain([hold(10_000, 20_000), lost]).collect();

        assert_eq!(counts(&calls, "hold"), [10_000, 1, 40_000]);
        assert_eq!(counts(&calls, "lost"), [1]);
    }

    #[test]
    fn shared_holds_merge_and_those_that_hand_over_do_not() {
        let calls = [hold(0, 5000), hold(1000, 9000), hold(8990, 15_000), hold(15_000, 20_000)];

        assert_eq!(counts(&calls, "hold"), [2, 1, 1]);
    }

    #[test]
    fn owners_who_get_no_lane_are_still_in_the_locks_own() {
        let owners: Vec<String> = (0..50).map(|number| number.to_string()).collect();
        let calls = || owners.iter().map(|owner| Call { owner, ..hold(0, 1) });

        let chart = chart(calls, Lanes::OfOwners, MINUTE, &[]);

        assert_eq!(chart["moreLanes"], 50 - MAX_LANES);
        assert_eq!(chart["lanes"][0]["bars"][0]["count"], 50);
    }
}
