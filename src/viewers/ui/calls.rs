//! What a timeline is drawn from, in one shape whether it was seen live or read from history.
//! Times are Unix milliseconds.

use serde::Serialize;

use super::reading::{length, millis};
use crate::{
    proto::{Ticket, TicketState},
    queueing::tickets::last_token,
    viewers::{
        history::{self, Archive, Hold, RECORD_DELAY, Summary},
        live::{Departure, Stay},
    },
};

const NO_END: &str = "no end recorded";

/// One call for a lock, or the summary of `count` short holds.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Call<'a> {
    pub name: &'a str,
    pub sidecar: &'a str,
    pub owner: &'a str,
    pub note: &'a str,
    #[serde(serialize_with = "as_text")]
    pub token: i64,
    /// Higher than `token` for a summary or an unfair ticket.
    #[serde(skip)]
    pub last_token: i64,
    pub count: u64,
    pub asked: u64,
    pub granted: Option<u64>,
    /// When it ended, or was last known to last.
    pub end: u64,
    /// Later than `end` if nothing says that the hold ended then.
    #[serde(skip)]
    pub latest_end: u64,
    /// Later than `end` if `min_hold` or `lock_delay` was seen to keep the name taken.
    #[serde(skip)]
    pub freed: u64,
    pub waited: u64,
    /// `None` if it never held, or since an unknown time.
    pub held: Option<u64>,
    pub outcome: &'a str,
    /// Whether the hold ended other than by an unlock, or may have.
    pub lost: bool,
}

/// A time of which calls may be missing.
#[derive(Clone, Serialize)]
pub struct Gap {
    /// 0 if it has no beginning.
    pub start: u64,
    pub end: Option<u64>,
    pub reason: String,
    /// How long before `start` it may hide a hold, whose record is written after it.
    #[serde(skip)]
    pub reach: u64,
}

impl<'a> Call<'a> {
    /// A ticket that came at an unknown time is drawn from the `horizon`.
    pub fn present(name: &'a str, stay: &'a Stay, (horizon, now): (u64, u64)) -> Self {
        let ticket = &stay.ticket;
        let is_waiting = ticket.state() == TicketState::Waiting;
        let end = match (ticket.state(), stay.ended) {
            (_, Some(ended)) => millis(ended),
            (TicketState::Lingering, None) => horizon,
            _ => now,
        };
        let asked = stay.asked.map_or(horizon, millis).min(end);
        let granted = (!is_waiting).then(|| stay.granted.map_or(asked, millis).clamp(asked, end));
        let is_known = ticket.state() != TicketState::Lingering || stay.ended.is_some();
        Self {
            name,
            sidecar: &ticket.sidecar,
            owner: &ticket.owner,
            note: &ticket.note,
            token: ticket.fencing_token,
            last_token: last_token(ticket),
            count: 1,
            asked,
            granted,
            end,
            latest_end: end,
            freed: now.max(end),
            waited: granted.unwrap_or(end) - asked,
            held: granted.filter(|_| is_known && stay.granted.is_some()).map(|start| end - start),
            outcome: state(ticket),
            lost: false,
        }
    }

    /// etcd shows that a key has gone, but not why.
    pub fn departed(Departure { name, stay, at }: &'a Departure, seen: bool, horizon: u64) -> Self {
        let call = Self::present(name, stay, (horizon, millis(*at)));
        match call.granted {
            _ if !seen => Self { outcome: NO_END, lost: true, ..call },
            Some(_) => Self { outcome: "ended", ..call },
            None => Self { outcome: "gave up", ..call },
        }
    }

    pub fn all_in(archive: &'a Archive) -> impl Iterator<Item = Self> {
        archive.holds.iter().map(Self::recorded).chain(archive.summaries.iter().map(Self::summed))
    }

    fn recorded(hold: &'a Hold) -> Self {
        let (start, end) = (millis(hold.start), millis(hold.end));
        let waited = hold.waited.map_or(0, length);
        Self {
            name: &hold.name,
            sidecar: &hold.sidecar,
            owner: &hold.owner,
            note: &hold.note,
            token: hold.token,
            last_token: hold.token,
            count: 1,
            asked: start.saturating_sub(waited),
            granted: Some(start),
            end,
            latest_end: hold.latest_end.map_or(u64::MAX, millis),
            freed: end,
            waited,
            held: Some(end.saturating_sub(start)),
            outcome: hold.ended.as_deref().unwrap_or(NO_END),
            lost: hold.ended.as_deref() != Some("unlocked"),
        }
    }

    fn summed(summary: &'a Summary) -> Self {
        let (start, end) = (millis(summary.start), millis(summary.end));
        Self {
            name: &summary.name,
            sidecar: &summary.sidecar,
            token: summary.first_token,
            last_token: summary.last_token,
            count: summary.holds,
            asked: start,
            granted: Some(start),
            end,
            latest_end: end,
            freed: end,
            waited: length(summary.waited),
            held: Some(length(summary.held)),
            outcome: "unlocked",
            ..Self::default()
        }
    }
}

impl Gap {
    pub fn new(start: u64, end: Option<u64>, reason: &str) -> Self {
        Self { start, end, reason: reason.to_owned(), reach: 0 }
    }

    pub fn meets(&self, from: u64, to: u64) -> bool {
        self.start < to + self.reach && self.end.is_none_or(|end| from < end)
    }
}

impl From<&history::Gap> for Gap {
    fn from(history::Gap { sidecar, from, to, reason }: &history::Gap) -> Self {
        let (reason, reach) = (format!("{sidecar}: {reason}"), length(RECORD_DELAY));
        Self { start: millis(*from), end: to.map(millis), reason, reach }
    }
}

pub fn state(ticket: &Ticket) -> &'static str {
    match ticket.state() {
        TicketState::Waiting => "waiting",
        TicketState::Lingering => "lingering",
        TicketState::Holding | TicketState::Stopping | TicketState::Unspecified => "holding",
    }
}

/// JavaScript's numbers cannot hold every token.
fn as_text<S: serde::Serializer>(token: &i64, output: S) -> Result<S::Ok, S::Error> {
    output.collect_str(token)
}
