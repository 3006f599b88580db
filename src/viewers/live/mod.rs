//! A live copy of the cluster's queues, and what has lately happened in each.
//!
//! The sidecar only relays changes. The copy is kept here, so that it takes none of the sidecar's
//! memory. All times are by that sidecar's clock.

mod activity;
mod feed;
mod line;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

pub use feed::feed;
pub use line::{Line, Stay};

use crate::{
    cli::ticket::{Rank, rank, time},
    client::Error,
    proto::{TicketChange, WatchTicketsResponse},
};

pub struct Board {
    window: Duration,
    /// A line stays while it has tickets, or activity within the window.
    lines: HashMap<String, Line>,
    /// Of the ticket at each key.
    ranks: HashMap<String, Rank>,
    /// When the copy was first whole.
    since: Option<SystemTime>,
    now: SystemTime,
    swept: SystemTime,
    /// While the tickets are being listed, a new one is not news.
    is_listing: bool,
    staleness: Option<String>,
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
            since: None,
            now: SystemTime::UNIX_EPOCH,
            swept: SystemTime::UNIX_EPOCH,
            is_listing: true,
            staleness: Some("the sidecar has not answered yet".to_owned()),
        }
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
            self.is_listing = true;
        }
        let departures = message.changes.into_iter().filter_map(|it| self.change(it)).collect();
        self.now = time(message.send_time).unwrap_or(self.now);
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
        let line = self.lines.entry(name.clone()).or_insert_with(|| Line::new(self.window, at));
        let is_news = !self.is_listing;
        let gone = former.filter(|_| former != rank);
        let stay = gone.and_then(|rank| line.remove(rank, &key, at, is_news));
        if let Some(ticket) = ticket {
            line.put(key, ticket, at, is_news);
        }
        Some(Departure { name, stay: stay?, at })
    }

    fn sweep(&mut self) {
        if !self.now.duration_since(self.swept).is_ok_and(|age| age < Duration::from_secs(1)) {
            self.swept = self.now;
            self.lines.retain(|_, line| !line.is_forgettable(self.now));
        }
    }
}
