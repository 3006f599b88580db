//! The tickets of one lock, and who among them holds it.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use super::activity::Activity;
use crate::{
    cli::ticket::{self, Rank, rank, time},
    proto::{Ticket, TicketState},
};

pub struct Line {
    /// Oldest first.
    stays: VecDeque<Box<Stay>>,
    /// How many at the front hold or linger.
    admitted: usize,
    activity: Activity,
}

/// A ticket, with its `state` worked out, and the times that were seen here.
#[derive(Clone)]
pub struct Stay {
    pub ticket: Ticket,
    /// By its own sidecar's clock if it was there before the feed began, or else when it was seen.
    pub asked: Option<SystemTime>,
    /// `None` while it waits, or if it was granted at an unknown time.
    pub granted: Option<SystemTime>,
    /// When it was seen to begin lingering.
    pub ended: Option<SystemTime>,
    key: String,
}

impl Line {
    pub(super) fn new(window: Duration, now: SystemTime) -> Self {
        Self { stays: VecDeque::new(), admitted: 0, activity: Activity::new(window, now) }
    }

    /// Oldest first.
    pub fn stays(&self) -> impl ExactSizeIterator<Item = &Stay> {
        self.stays.iter().map(|stay| &**stay)
    }

    pub fn has(&self, stay: &Stay) -> bool {
        self.find(rank(&stay.ticket), &stay.key).is_ok()
    }

    /// Those that linger count too.
    pub fn holders(&self) -> usize {
        self.admitted
    }

    pub fn waiters(&self) -> usize {
        self.stays.len() - self.admitted
    }

    pub fn oldest_wait(&self, now: SystemTime) -> Option<Duration> {
        self.stays().nth(self.holders())?.waited(now)
    }

    pub(super) fn activity_until(&self, now: SystemTime) -> (Duration, u64) {
        self.activity.totals(self.waiters(), now)
    }

    pub(super) fn is_forgettable(&self, now: SystemTime) -> bool {
        self.stays.is_empty() && self.activity_until(now) == (Duration::ZERO, 0)
    }

    pub(super) fn forget_tickets(&mut self, now: SystemTime) {
        self.activity.advance(self.waiters(), now);
        (self.stays, self.admitted) = (VecDeque::new(), 0);
    }

    pub(super) fn put(&mut self, key: String, ticket: Ticket, at: SystemTime, is_news: bool) {
        self.activity.advance(self.waiters(), at);
        match self.find(rank(&ticket), &key) {
            Ok(index) => self.stays[index].update(ticket, index < self.admitted, at),
            Err(index) => {
                // A listing comes in the order of keys, so those behind may have seemed to hold.
                let overtaken = index.min(self.admitted)..self.admitted;
                self.admitted = overtaken.start;
                self.stays.range_mut(overtaken).for_each(|stay| stay.set_waiting());
                let asked = if is_news { Some(at) } else { time(ticket.request_time) };
                let mut stay = Stay { ticket, asked, granted: None, ended: None, key };
                stay.set_waiting();
                self.stays.insert(index, Box::new(stay));
                self.admit(is_news.then_some(at));
            }
        }
    }

    pub(super) fn remove(
        &mut self,
        rank: Rank,
        key: &str,
        at: SystemTime,
        is_news: bool,
    ) -> Option<Stay> {
        self.activity.advance(self.waiters(), at);
        let index = self.find(rank, key).ok()?;
        let stay = self.stays.remove(index)?;
        self.admitted -= usize::from(index < self.admitted);
        self.admit(is_news.then_some(at));
        Some(*stay)
    }

    /// Other clients' keys can share a rank.
    fn find(&self, wanted: Rank, key: &str) -> Result<usize, usize> {
        self.stays.binary_search_by_key(&(wanted, key), |it| (rank(&it.ticket), &it.key))
    }

    /// `seen_at` is `None` for grants that came before the feed did.
    fn admit(&mut self, seen_at: Option<SystemTime>) {
        while let Some(next) = self.stays.get(self.admitted)
            && ticket::may_join(&self.stays[0].ticket, self.admitted, &next.ticket)
        {
            let stay = &mut self.stays[self.admitted];
            stay.set_state(TicketState::Holding);
            stay.granted = seen_at.or_else(|| ticket::granted(&stay.ticket));
            self.activity.count_grants(seen_at.is_some().into());
            self.admitted += 1;
        }
    }
}

impl Stay {
    /// `None` unless it holds, and since a known time.
    pub fn held(&self, now: SystemTime) -> Option<Duration> {
        let granted = self.granted.filter(|_| self.ticket.state() == TicketState::Holding)?;
        Some(now.duration_since(granted).unwrap_or_default())
    }

    pub fn waited(&self, now: SystemTime) -> Option<Duration> {
        let until = if self.ticket.state() == TicketState::Waiting { now } else { self.granted? };
        Some(until.duration_since(self.asked?).unwrap_or_default())
    }

    fn update(&mut self, ticket: Ticket, is_admitted: bool, at: SystemTime) {
        if ticket.state() == TicketState::Lingering && self.ticket.state() != ticket.state() {
            self.ended = Some(at);
        }
        // A hold that was listed in its first moments gets its stamp only now.
        if ticket.grant_time != self.ticket.grant_time && self.asked == time(ticket.request_time) {
            self.granted = time(ticket.grant_time).or(self.granted);
        }
        self.ticket = ticket;
        self.set_state(if is_admitted { TicketState::Holding } else { TicketState::Waiting });
    }

    fn set_waiting(&mut self) {
        self.granted = None;
        self.set_state(TicketState::Waiting);
    }

    fn set_state(&mut self, state: TicketState) {
        if self.ticket.state() != TicketState::Lingering {
            self.ticket.set_state(state);
        }
    }
}
