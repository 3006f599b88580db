//! Who held and who waited in a span of time, or at one moment.

use std::{cmp::Reverse, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    calls::{Call, Gap},
    chart::{LEAST_WAIT, Lanes, chart},
    paging::{Page, Search},
    reading::{length, millis},
    watch::Watch,
};
use crate::viewers::history::{Archive, Moment};

pub const DEFAULT_SPAN: Duration = Duration::from_secs(60);
const GAPS_TOLD: usize = 3;

/// As in the page's address.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    pub source: Option<Source>,
    name: Option<String>,
    q: String,
    at: Option<String>,
    from: Option<String>,
    to: Option<String>,
    /// A duration, or `all`.
    last: Option<String>,
    page: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Live,
    Files,
}

/// Times are Unix milliseconds.
pub struct Question {
    name: Option<String>,
    search: Search,
    /// Its first millisecond, and the one after its last.
    moment: Option<(u64, u64)>,
    from: Option<u64>,
    to: Option<u64>,
    /// `None` for all that is known.
    last: Option<u64>,
    page: usize,
}

impl Question {
    pub fn new(given: Parameters, source: Source) -> Result<Self, String> {
        let time = |text: Option<String>| {
            let parse = |text: String| text.parse().map_err(|forms| format!("{text:?}? {forms}"));
            text.map(parse).transpose()
        };
        let moment: Option<Moment> = time(given.at)?;
        let from = time(given.from)?.map(|it| millis(it.start));
        let to = time(given.to)?.map(|it| millis(it.start));
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err("`from` must be before `to`".to_owned());
        }
        let last =
            match given.last.as_deref() {
                None => Some(DEFAULT_SPAN).filter(|_| source == Source::Live),
                Some("all") => None,
                Some(text) => Some(humantime::parse_duration(text).map_err(|_| {
                    format!("{text:?}? give a duration such as 90s or 2h, or `all`")
                })?),
            };
        Ok(Self {
            name: given.name,
            search: Search::new(&given.q),
            moment: moment.map(|it| {
                // `10s ago` is shown as a whole second, so it must mean one.
                let start = millis(it.start) - millis(it.start) % length(it.length);
                (start, start + length(it.length))
            }),
            from,
            to,
            last: last.map(length),
            page: given.page,
        })
    }

    pub fn ask_live(&self, watch: &Watch) -> Value {
        self.answer(watch.calls(), watch.extent(), &watch.gaps())
    }

    pub fn ask_files(&self, archive: &Archive) -> Value {
        let first = Call::all_in(archive).map(|call| call.asked).min().unwrap_or_default();
        let last = Call::all_in(archive).map(|call| call.end).max().unwrap_or_default();
        // A margin, so that no hold is lost in the chart's edge.
        let margin = 1 + last.saturating_sub(first) / 50;
        let extent = (first.saturating_sub(margin), last + margin);
        let mut gaps = vec![Gap::new(0, Some(extent.0), "the files have no holds")];
        // Every running sidecar's log ends somewhere, which matters only for a later moment.
        let notable = archive.gaps.iter().filter(|gap| gap.to.is_some() || self.moment.is_some());
        gaps.extend(notable.map(Gap::from));
        gaps.push(Gap::new(extent.1, None, "the files have no holds"));
        self.answer(Call::all_in(archive), extent, &gaps)
    }

    fn answer<'a>(
        &self,
        calls: impl Iterator<Item = Call<'a>>,
        extent: (u64, u64),
        gaps: &[Gap],
    ) -> Value {
        let span = self.span(extent);
        let (from, to) = self.moment.unwrap_or(span);
        let is_listed = |call: &Call| {
            call.asked < to
                && from <= if self.moment.is_some() { call.latest_end } else { call.end }
        };
        let is_drawn = |call: &Call| call.asked < span.1 && span.0 <= call.freed;
        let mut calls: Vec<Call> =
            calls.filter(|it| (is_drawn(it) || is_listed(it)) && self.selects(it)).collect();
        let lanes = if self.name.is_some() { Lanes::OfOwners } else { Lanes::OfLocks };
        let chart = chart(&calls, lanes, span, gaps);

        calls.retain(is_listed);
        let holds = |call: &Call| call.granted.is_some_and(|granted| granted < to);
        let waits = |call: &Call| {
            call.count == 1 && call.waited >= LEAST_WAIT && call.granted.is_none_or(|it| it > from)
        };
        let hold_count = calls.iter().filter(|it| holds(it)).map(|it| it.count);
        let doubts: Vec<&Gap> = gaps.iter().filter(|gap| gap.meets(from, to)).collect();
        let is_beside_the_point = |call: &Call| self.moment.is_some() && !holds(call);
        let rank =
            |it: &Call<'a>| (is_beside_the_point(it), Reverse((it.asked, it.token)), it.name);
        json!({
            "moment": self.moment.map(|(start, end)| json!({"start": start, "length": end - start})),
            "holds": hold_count.fold(0, u64::saturating_add),
            "waits": calls.iter().filter(|it| waits(it)).count(),
            "gaps": doubts[..doubts.len().min(GAPS_TOLD)],
            "moreGaps": doubts.len().saturating_sub(GAPS_TOLD),
            "chart": chart,
            "calls": Page::of(calls, self.page, |a, b| rank(a).cmp(&rank(b))),
        })
    }

    fn selects(&self, call: &Call) -> bool {
        self.name.as_ref().is_none_or(|name| name == call.name)
            && self.search.matches(
                &[call.name, call.owner, call.sidecar, call.note],
                Some(call.token..=call.last_token),
            )
    }

    fn span(&self, (first, latest): (u64, u64)) -> (u64, u64) {
        let margin = length(DEFAULT_SPAN) / 2;
        let (from, to) = match self.moment {
            Some((start, end)) => (start.saturating_sub(margin), end + margin),
            // A call of this very millisecond is in it.
            None => {
                let to = self.to.unwrap_or(latest + 1);
                (self.last.map_or(first, |last| to.saturating_sub(last)), to)
            }
        };
        let from = self.from.unwrap_or(from);
        (from, self.to.unwrap_or(to).max(from + 1))
    }
}
