//! Who held and who waited in a span of time, or at one moment.

use std::{cmp::Reverse, time::Duration};

use serde_json::{Value, json};

use super::{
    address::Address,
    chart::{LEAST_WAIT, Lanes, chart, gap_json},
    files::Files,
    paging::{Page, Search},
    reading::length,
    watch::Watch,
};
use crate::viewers::history::{Call, Gap, Moment, OPEN, Outcome, Role, Verdict};

pub const DEFAULT_SPAN: Duration = Duration::from_secs(60);
const GAPS_TOLD: usize = 3;

pub struct Question {
    name: Option<String>,
    search: Search,
    /// Of the call that was clicked.
    token: Option<i64>,
    at: Option<Moment>,
    from: Option<Moment>,
    to: Option<Moment>,
    /// In milliseconds. `None` for all that is known.
    last: Option<u64>,
    page: usize,
    /// What was not understood, and so is left out.
    mistake: Option<String>,
}

impl Question {
    /// `usual` is how far it looks back if the address does not say.
    pub fn new(address: &Address, usual: Option<Duration>) -> Self {
        let mut mistake = None;
        let [at, from, mut to] = ["at", "from", "to"].map(|key| {
            let text = address.get(key)?;
            text.parse::<Moment>()
                .map_err(|forms| mistake = Some(format!("{text:?}? {forms}")))
                .ok()
        });
        if to.take_if(|to| from.is_some_and(|from| from.start >= to.start)).is_some() {
            mistake = Some("`from` must be before `to`".to_owned());
        }
        let last = match address.get("last") {
            None => usual,
            Some("all") => None,
            Some(text) => humantime::parse_duration(text).ok().or_else(|| {
                mistake = Some(format!("{text:?}? give a duration such as 90s or 2h, or `all`"));
                usual
            }),
        };
        Self {
            name: address.get("name").map(str::to_owned),
            search: Search::new(address.get("q").unwrap_or_default()),
            token: address.get("token").and_then(|token| token.parse().ok()),
            at,
            from,
            to,
            last: last.map(length),
            page: address.page(),
            mistake,
        }
    }

    pub fn ask_live(&self, watch: &Watch) -> Value {
        self.answer(|| watch.calls(), watch.extent(), &watch.gaps(), false)
    }

    pub fn ask_files(&self, files: &Files) -> Value {
        let suspect = files.inputs.iter().filter(|(_, is_suspect)| *is_suspect).map(|(it, _)| it);
        let has_suspect = suspect.clone().next().is_some();
        let mut answer = self.answer(|| files.calls(), files.extent, &files.gaps, has_suspect);
        answer["warnings"] = suspect.chain(&files.skew).cloned().collect();
        answer["inputs"] = files.inputs.iter().map(|(it, _)| it.clone()).collect();
        answer
    }

    fn answer<'a, Calls: Iterator<Item = Call<'a>>>(
        &self,
        calls: impl Fn() -> Calls,
        extent: (u64, u64),
        gaps: &[Gap],
        may_lack_more: bool,
    ) -> Value {
        let calls = || calls().filter(|call| self.selects(call));
        let span = self.span(extent);
        let asked = self.at.unwrap_or(span);
        let (mut verdict, mut holds, mut waits, mut lost) = (Verdict::new(asked), 0u64, 0, 0);
        let listed = calls().filter_map(|call| {
            let role = if self.at.is_some() { verdict.add(&call) } else { call.role(asked) }?;
            let has_held = role == Role::Held || call.outcome == Outcome::Summed;
            let has_waited = call.granted.unwrap_or(call.end) >= call.asked + LEAST_WAIT;
            holds = holds.saturating_add(if has_held { call.count } else { 0 });
            waits += u64::from(role == Role::Waited || self.at.is_none() && has_waited);
            lost += u64::from(call.is_lost() && role != Role::Waited);
            Some((role, call))
        });
        let page = Page::of(listed, self.page, |a, b| self.rank(a).cmp(&self.rank(b)));

        let is_all = self.last.is_none() && self.from.is_none() && self.to.is_none();
        let doubts = || {
            Gap::most_telling_first(gaps).filter(|gap| {
                let is_beside_the_point = gap.is_usual() || is_all && gap.is_edge();
                gap.bears_on(asked) && (self.at.is_some() || !is_beside_the_point)
            })
        };
        let subject = match &self.name {
            _ if !self.search.is_empty() => "what was searched for",
            Some(name) => name,
            None => "any lock",
        };
        let has_gaps = may_lack_more || doubts().next().is_some();
        let lanes = if self.name.is_some() { Lanes::OfOwners } else { Lanes::OfLocks };
        let [at, from, to] = [self.at, self.from, self.to].map(|it| it.map(|it| it.to_string()));
        json!({
            "times": {"at": at, "from": from, "to": to},
            "mistake": self.mistake,
            "moment": self.at.map(|it| json!({"start": it.start, "length": it.length})),
            "verdict": self.at.map(|_| verdict.sentences(subject, has_gaps)),
            "holds": holds,
            "waits": waits,
            "lost": lost,
            "gaps": Value::from_iter(doubts().take(GAPS_TOLD).map(gap_json)),
            "moreGaps": doubts().count().saturating_sub(GAPS_TOLD),
            "chart": chart(calls, lanes, span, gaps),
            "calls": page.map(|(role, call)| call_json(role, &call)),
        })
    }

    fn selects(&self, call: &Call) -> bool {
        let lost = if call.is_lost() { "lost" } else { "" };
        self.name.as_ref().is_none_or(|name| name == call.name)
            && self.search.matches(
                &[call.name, call.owner, call.sidecar, call.note, call.outcome.text(), lost],
                Some(call.token..=call.last_token),
            )
    }

    /// The chosen call is first. Then come holders before waiters, or losses before the latest.
    fn rank<'a>(&self, (role, call): &(Role, Call<'a>)) -> impl Ord + use<'a> {
        let at_moment = self.at.map(|_| (*role, call.name, call.token));
        let latest = Reverse((call.asked, call.token));
        (self.token != Some(call.token), at_moment, !call.is_lost(), latest, call.name)
    }

    fn span(&self, (first, latest): (u64, u64)) -> Moment {
        let margin = length(DEFAULT_SPAN) / 2;
        let [given_from, given_to] = [self.from, self.to].map(|it| it.map(|it| it.start));
        let (from, to) = match self.at {
            Some(at) => (at.start.saturating_sub(margin), at.end() + margin),
            // A call of this very millisecond is in it.
            None => {
                let to = given_to.unwrap_or(latest + 1);
                (self.last.map_or(first, |last| to.saturating_sub(last)), to)
            }
        };
        let start = given_from.unwrap_or(from);
        Moment { start, length: given_to.unwrap_or(to).saturating_sub(start).max(1) }
    }
}

fn call_json(role: Role, call: &Call) -> Value {
    json!({
        "role": role.text(),
        "name": call.name,
        "sidecar": call.sidecar,
        "owner": call.owner,
        "note": call.note,
        "mode": call.mode_text(),
        "token": call.token.to_string(),
        "count": call.count,
        "asked": call.asked,
        "granted": call.granted,
        "end": call.end,
        "latestEnd": Some(call.latest_end).filter(|end| *end != OPEN),
        "waited": call.waited,
        "held": call.held,
        "outcome": call.outcome.text(),
        "isSummed": call.outcome == Outcome::Summed,
        "isLost": call.is_lost(),
        "lasts": matches!(call.outcome, Outcome::Lasts(_)),
    })
}
