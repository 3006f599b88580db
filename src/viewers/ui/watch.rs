//! The live queues, the tickets that have left them, and the times of which nothing is known.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use super::{
    calls,
    commands::Commands,
    reading::{LEEWAY, Reading, millis},
};
use crate::{
    client::Error,
    proto::WatchTicketsResponse,
    viewers::{
        history::{Call, Gap},
        live::{Board, Departure},
    },
};

/// Rates and times waited are of this long.
const WINDOW: Duration = Duration::from_secs(60);
const MAX_PAST_CALLS: usize = 100_000;
const MAX_OUTAGES: usize = 100;

pub struct Watch {
    pub board: Board,
    pub commands: Commands,
    /// When the board was last current, by this process's clock.
    heard: Option<SystemTime>,
    /// The tickets as they were, while the sidecar lists them afresh.
    before_listing: Option<Vec<Departure>>,
    past: VecDeque<Past>,
    /// By the sidecar's clock, like the rest. Calls that ended before this are not in `past`.
    horizon: u64,
    outages: VecDeque<(u64, u64)>,
    last_current: u64,
}

struct Past {
    departure: Departure,
    /// The end of the outage in which it went. `departure` then has the start of that.
    missed_until: Option<u64>,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            board: Board::new(WINDOW),
            commands: Commands::default(),
            heard: None,
            before_listing: Some(Vec::new()),
            past: VecDeque::new(),
            horizon: 0,
            outages: VecDeque::new(),
            last_current: 0,
        }
    }

    pub fn apply(&mut self, item: Result<WatchTicketsResponse, Error>) {
        if item.as_ref().is_ok_and(|message| message.restart) && self.before_listing.is_none() {
            self.before_listing = Some(self.as_if_all_left());
        }
        let was_stale = self.board.staleness().is_some();
        for departure in self.board.apply(item) {
            self.remember(departure, None);
        }
        if self.board.staleness().is_some() {
            return;
        }
        let now = millis(self.board.now());
        if self.heard.is_none() {
            self.horizon = now;
        } else if was_stale {
            self.outages.push_front((self.last_current, now));
            self.outages.truncate(MAX_OUTAGES);
        }
        for departure in self.before_listing.take().unwrap_or_default() {
            let line = self.board.line(&departure.name);
            if !line.is_some_and(|line| line.has(&departure.stay)) {
                self.remember(departure, Some(now));
            }
        }
        (self.heard, self.last_current) = (Some(SystemTime::now()), now);
    }

    /// Has no value while the board is only partly filled.
    pub fn read(&self, answer: impl FnOnce(&Self) -> Value) -> Reading {
        let value = if self.before_listing.is_none() { answer(self) } else { Value::Null };
        let at = self.heard.unwrap_or_else(SystemTime::now);
        let error = self.board.staleness().map(str::to_owned);
        Reading { value, at, due: Some(at + LEEWAY), error }
    }

    /// From when to when calls are known.
    pub fn extent(&self) -> (u64, u64) {
        (self.horizon, self.last_current)
    }

    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let past = self
            .past
            .iter()
            .map(|it| calls::departed(&it.departure, it.missed_until, self.horizon));
        let present = self.board.lines().flat_map(move |(name, line)| {
            line.stays().map(move |stay| calls::present(name, stay, self.extent()))
        });
        past.chain(present)
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let why_not_earlier = match self.past.len() {
            MAX_PAST_CALLS => "older calls have been forgotten",
            _ => "sidelock ui was not watching yet",
        };
        let outage = |&(from, to)| Gap::unseen(Some(from), Some(to), "sidelock ui had no contact");
        let mut gaps = vec![Gap::unseen(None, Some(self.horizon), why_not_earlier)];
        gaps.extend(self.outages.iter().rev().map(outage));
        gaps.push(Gap::unseen(Some(self.last_current + 1), None, "nothing is known yet"));
        gaps
    }

    fn as_if_all_left(&self) -> Vec<Departure> {
        let at = SystemTime::UNIX_EPOCH + Duration::from_millis(self.last_current);
        let departures = self.board.lines().flat_map(|(name, line)| {
            line.stays().map(move |stay| Departure { name: name.into(), stay: stay.clone(), at })
        });
        departures.collect()
    }

    fn remember(&mut self, departure: Departure, missed_until: Option<u64>) {
        if self.past.len() == MAX_PAST_CALLS
            && let Some(oldest) = self.past.pop_front()
        {
            self.horizon = self.horizon.max(millis(oldest.departure.at));
        }
        self.past.push_back(Past { departure, missed_until });
    }
}
