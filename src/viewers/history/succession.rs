//! What the holds of a lock tell about each other. Tokens give their true order, so a later one
//! shows that an earlier one was over, and times that disagree with that show clocks that differ.

use std::{collections::HashMap, fmt, time::Duration};

use super::call::{Call, OPEN, Outcome};
use crate::cli::output;

/// In milliseconds. Less is not worth telling, and more is rather a restore of etcd.
const SKEWS: std::ops::Range<u64> = 50..3_600_000;
/// Tokens that are further apart come from releases that number them differently.
const COMPARABLE_TOKENS: u64 = 1 << 40;
/// How many names are remembered, besides those with a hold that may still last.
const NAMES: usize = 50_000;

#[derive(Default)]
pub struct Succession {
    /// By a call's place among all: when its successor began, if it may have lasted until then.
    pub cuts: HashMap<usize, u64>,
    /// The largest that has shown.
    pub skew: Option<Skew>,
    /// By name: the holds that a successor would cut short.
    pending: HashMap<String, Pending>,
    /// By name: the exclusive hold with the highest token.
    highest: HashMap<String, Turn>,
}

pub struct Skew {
    ahead: String,
    behind: String,
    millis: u64,
}

#[derive(Default)]
struct Pending {
    alone: Vec<Unfinished>,
    sharers: Vec<Unfinished>,
}

struct Unfinished {
    place: usize,
    token: i64,
    until: u64,
}

struct Turn {
    sidecar: String,
    token: i64,
    start: u64,
    unlocked: Option<u64>,
}

impl Succession {
    /// Takes each call, in the order of their starts.
    pub fn add(&mut self, place: usize, call: &Call) {
        let start = call.granted.unwrap_or(call.end);
        if place.is_multiple_of(NAMES) {
            self.pending
                .retain(|_, it| it.alone.iter().chain(&it.sharers).any(|it| start < it.until));
        }
        self.cut_short(call, start);
        let until = if call.latest_end == OPEN { OPEN } else { call.freed };
        if until == OPEN || until > call.end && call.is_alone() {
            let pending = self.pending.entry(call.name.to_owned()).or_default();
            let list = if call.is_alone() { &mut pending.alone } else { &mut pending.sharers };
            list.push(Unfinished { place, token: call.token, until });
        }
        if call.is_alone() {
            self.compare_clocks(call, start);
        }
    }

    fn cut_short(&mut self, call: &Call, start: u64) {
        let Some(Pending { alone, sharers }) = self.pending.get_mut(call.name) else { return };
        for excluded in [alone].into_iter().chain(call.is_alone().then_some(sharers)) {
            let over = excluded.extract_if(.., |it| it.token <= call.token);
            self.cuts.extend(over.filter(|it| start <= it.until).map(|it| (it.place, start)));
        }
    }

    fn compare_clocks(&mut self, call: &Call, start: u64) {
        let unlocked = (call.outcome == Outcome::Ended("unlocked")).then_some(call.end);
        let turn = Turn { sidecar: call.sidecar.to_owned(), token: call.token, start, unlocked };
        let Some(highest) = self.highest.get_mut(call.name) else {
            if self.highest.len() == NAMES {
                self.highest.clear();
            }
            self.highest.insert(call.name.to_owned(), turn);
            return;
        };
        let is_later = highest.token < turn.token;
        let (earlier, later) = if is_later { (&*highest, &turn) } else { (&turn, &*highest) };
        let millis = earlier.unlocked.map_or(0, |end| end.saturating_sub(later.start));
        if SKEWS.contains(&millis)
            && earlier.sidecar != later.sidecar
            && earlier.token.abs_diff(later.token) < COMPARABLE_TOKENS
            && self.skew.as_ref().is_none_or(|skew| skew.millis < millis)
        {
            let (ahead, behind) = (earlier.sidecar.clone(), later.sidecar.clone());
            self.skew = Some(Skew { ahead, behind, millis });
        }
        if is_later {
            *highest = turn;
        }
    }
}

impl fmt::Display for Skew {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ahead, behind, millis } = self;
        write!(
            formatter,
            "the clock of {ahead} is at least {} ahead of that of {behind}, so holds may seem to \
             overlap or change places; their tokens give the true order",
            output::elapsed(Duration::from_millis(*millis))
        )
    }
}
