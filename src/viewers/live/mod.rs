//! A live copy of the cluster's queues, and what has lately happened in each.
//!
//! The sidecar only relays changes. The copy is kept here, so that it takes none of the sidecar's
//! memory. All times are by that sidecar's clock.

mod activity;
mod feed;
mod line;
#[cfg(test)]
mod tests;
mod waits;
mod why;

use std::{
    collections::HashMap,
    ops::Range,
    pin::Pin,
    time::{Duration, SystemTime},
};

use futures_util::{Stream, StreamExt as _};
use tokio::time::timeout;

pub use feed::feed;
pub use line::{Line, Stay};
pub use waits::{Behind, Waits};

use crate::{
    cli::ticket::time,
    client::Error,
    proto::{TicketChange, WatchTicketsResponse},
    queueing::{
        OtherKey,
        tickets::{Rank, rank},
    },
};
use line::Heard;

/// The sidecar sends every second, so after this long its changes have waited for their reader.
const LATE: Duration = Duration::from_secs(5);

pub struct Board {
    window: Duration,
    /// A line stays while it has tickets, or activity within the window.
    lines: HashMap<String, Line>,
    /// Of the ticket at each key.
    ranks: HashMap<String, Rank>,
    /// The names in which each call with several has a key.
    names: HashMap<Rank, Vec<String>>,
    /// When the copy was first whole.
    since: Option<SystemTime>,
    now: SystemTime,
    swept: SystemTime,
    /// While the tickets are being listed, a new one is not news.
    is_listing: bool,
    staleness: Option<String>,
    /// Until when changes were last missed, or heard of late.
    gap: Option<SystemTime>,
}

/// What happened to one lock within the window.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// By all its waiters together, those who still wait included.
    pub waited: Duration,
    pub grants: u64,
    /// Grants a second.
    pub rate: f64,
}

/// A ticket that has gone.
pub struct Departure {
    pub name: String,
    pub stay: Stay,
    pub at: SystemTime,
}

impl Board {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            lines: HashMap::new(),
            ranks: HashMap::new(),
            names: HashMap::new(),
            since: None,
            gap: None,
            now: SystemTime::UNIX_EPOCH,
            swept: SystemTime::UNIX_EPOCH,
            is_listing: true,
            staleness: Some("the sidecar has not answered yet".to_owned()),
        }
    }

    /// Takes in the feed until the copy is whole, the feed fails or `patience` is over.
    pub async fn fill(
        &mut self,
        mut feed: Pin<&mut impl Stream<Item = Result<WatchTicketsResponse, Error>>>,
        patience: Duration,
    ) -> Result<(), Error> {
        let listing = async {
            let mut empty_messages = 0;
            // A sidecar that cannot reach etcd sends one empty message after another.
            while self.is_listing && empty_messages < 4 {
                let Some(message) = feed.next().await.transpose()? else { break };
                empty_messages = if message.changes.is_empty() { empty_messages + 1 } else { 0 };
                self.apply(Ok(message));
            }
            Ok(())
        };
        timeout(patience, listing).await.unwrap_or(Ok(()))
    }

    /// Takes in an item of the [`feed`].
    pub fn apply(&mut self, item: Result<WatchTicketsResponse, Error>) -> Vec<Departure> {
        let message = match item {
            Ok(message) => message,
            Err(error) => {
                self.staleness = Some(error.to_string());
                return Vec::new();
            }
        };
        if message.restart {
            self.lines.values_mut().for_each(|line| line.forget_tickets(self.now));
            self.ranks.clear();
            self.names.clear();
            self.is_listing = true;
        }
        let departures = message.changes.into_iter().filter_map(|it| self.change(it)).collect();
        let now = time(message.send_time).unwrap_or(self.now);
        if self.since.is_some() && (self.is_listing || now > self.now + LATE) {
            self.gap = Some(now);
        }
        self.now = now;
        if message.current {
            self.is_listing = false;
            self.since.get_or_insert(self.now);
        }
        self.staleness = match message.current {
            true => None,
            false if self.is_listing => Some("the sidecar has not read all of etcd yet".to_owned()),
            false => Some("the sidecar cannot reach etcd".to_owned()),
        };
        self.sweep();
        departures
    }

    /// Why the copy may be wrong, if it may.
    pub fn staleness(&self) -> Option<&str> {
        self.staleness.as_deref()
    }

    /// The end of the last time of which changes were missed or came late, if it is in the window.
    /// The queues are right again, but no [`Load`] is.
    pub fn gap(&self) -> Option<SystemTime> {
        self.gap.filter(|gap| self.now < *gap + self.window)
    }

    /// The time of the last message.
    pub fn now(&self) -> SystemTime {
        self.now
    }

    /// In no order. Some have no ticket at the moment.
    pub fn lines(&self) -> impl Iterator<Item = (&str, &Line)> {
        self.lines.iter().map(|(name, line)| (name.as_str(), line))
    }

    pub fn line(&self, name: &str) -> Option<&Line> {
        self.lines.get(name)
    }

    /// The window, or as much of it as has been watched.
    pub fn span(&self) -> Duration {
        let watched = self.since.and_then(|since| self.now.duration_since(since).ok());
        watched.unwrap_or_default().min(self.window)
    }

    pub fn load(&self, line: &Line) -> Load {
        let (waited, grants) = line.activity_until(self.now);
        Load { waited, grants, rate: grants as f64 / self.span().as_secs_f64().max(1.0) }
    }

    fn change(&mut self, change: TicketChange) -> Option<Departure> {
        let TicketChange { name, key, ticket, change_time } = change;
        let at = time(change_time).unwrap_or(self.now);
        let rank = ticket.as_ref().map(rank);
        let former = match rank {
            Some(rank) => self.ranks.insert(key.clone(), rank),
            None => self.ranks.remove(&key),
        };
        let heard = Heard { at, is_news: !self.is_listing };
        let gone = former.filter(|_| former != rank);
        let stay = gone.and_then(|rank| self.remove(&name, rank, &key, heard));
        if let Some((ticket, call)) = ticket.zip(rank) {
            if ticket.other_names > 0 && former != rank {
                self.names.entry(call).or_default().push(name.clone());
            }
            let line = self.lines.entry(name.clone()).or_insert_with(|| Line::new(self.window, at));
            let changed = line.put(key, ticket, heard);
            self.decide(&name, changed, heard);
        }
        Some(Departure { name, stay: stay?, at })
    }

    fn remove(&mut self, name: &str, call: Rank, key: &str, heard: Heard) -> Option<Stay> {
        let (stay, admitted) = self.lines.get_mut(name)?.remove(call, key, heard.at)?;
        if let Some(mut names) = self.names.remove(&call) {
            names.retain(|other| other != name);
            self.names.extend((!names.is_empty()).then_some((call, names)));
            self.decide_call(call, heard);
        }
        self.decide(name, admitted, heard);
        Some(stay)
    }

    fn decide(&mut self, name: &str, indexes: Range<usize>, heard: Heard) {
        for index in indexes {
            let line = self.lines.get_mut(name).expect("it has just changed");
            match line.rank_at(index) {
                call if self.names.contains_key(&call) => self.decide_call(call, heard),
                _ => line.decide(index, &[], heard),
            }
        }
    }

    /// Decides every ticket of a call with several names.
    fn decide_call(&mut self, call: Rank, heard: Heard) {
        let mut places = Vec::new();
        for name in self.names.get(&call).into_iter().flatten() {
            let (index, is_admitted) = self.lines[name].place_of(call);
            places.push((index, OtherKey { name, is_admitted }));
        }
        for (index, own) in &places {
            let others = places.iter().map(|(_, key)| *key).filter(|key| key.name != own.name);
            let line = self.lines.get_mut(own.name).expect("it has a key there");
            line.decide(*index, &Vec::from_iter(others), heard);
        }
    }

    fn sweep(&mut self) {
        if !self.now.duration_since(self.swept).is_ok_and(|age| age < Duration::from_secs(1)) {
            self.swept = self.now;
            self.lines.retain(|_, line| !line.is_forgettable(self.now));
        }
    }
}
