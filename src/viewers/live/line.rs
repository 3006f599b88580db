//! The tickets of one lock, and who among them holds it.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, SystemTime},
};

use super::activity::Activity;
use crate::{
    cli::ticket::{self, time},
    proto::{Ticket, TicketState},
    queueing::{
        self, Facts, OtherKey, State,
        tickets::{Rank, facts, may_join, rank},
    },
};

pub struct Line {
    /// Oldest first.
    stays: VecDeque<Box<Stay>>,
    /// How many at the front nothing blocks here. Some may still wait for other names.
    admitted: usize,
    waiters: usize,
    activity: Activity,
    has_had_unfair: bool,
}

/// A ticket, with its `state` and `waits_for` worked out, and the times that were seen here.
#[derive(Clone)]
pub struct Stay {
    pub ticket: Ticket,
    /// By its own sidecar's clock if it was there before the feed began, or else when it was seen.
    pub asked: Option<SystemTime>,
    /// `None` while it waits, or if it was granted at an unknown time.
    pub granted: Option<SystemTime>,
    /// When it was seen to begin lingering.
    pub ended: Option<SystemTime>,
    facts: Facts,
    key: String,
}

/// When a change was heard of.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    pub at: SystemTime,
    /// If not, it is part of a listing, and happened at any earlier time.
    pub is_news: bool,
}

impl Line {
    /// Oldest first.
    pub fn stays(&self) -> impl ExactSizeIterator<Item = &Stay> {
        self.stays.iter().map(|stay| &**stay)
    }

    /// The tickets that the rest wait for. Some may be waiting themselves, for other names.
    pub fn admitted(&self) -> impl Iterator<Item = &Stay> + Clone {
        self.stays.range(..self.admitted).map(|stay| &**stay)
    }

    /// The tickets that wait for this very name.
    pub fn blocked(&self) -> impl Iterator<Item = &Stay> {
        self.stays.range(self.admitted..).map(|stay| &**stay).filter(|stay| stay.waits())
    }

    /// The oldest ticket that does not wait.
    pub fn holder(&self) -> Option<&Stay> {
        self.admitted().find(|stay| !stay.waits())
    }

    pub fn has(&self, stay: &Stay) -> bool {
        self.find(rank(&stay.ticket), &stay.key).is_ok()
    }

    /// Those that linger count too.
    pub fn holders(&self) -> usize {
        self.stays.len() - self.waiters
    }

    pub fn waiters(&self) -> usize {
        self.waiters
    }

    pub fn oldest_wait(&self, now: SystemTime) -> Option<Duration> {
        self.stays().find(|stay| stay.waits())?.waited(now)
    }

    /// If so, its figures leave out the calls that waited and were granted inside a sidecar.
    pub fn has_had_unfair(&self) -> bool {
        self.has_had_unfair
    }
}

/// How the board keeps it. A change returns the indexes whose states have to be decided again.
impl Line {
    pub(super) fn new(window: Duration, now: SystemTime) -> Self {
        let (stays, activity) = (VecDeque::new(), Activity::new(window, now));
        Self { stays, admitted: 0, waiters: 0, activity, has_had_unfair: false }
    }

    pub(super) fn activity_until(&self, now: SystemTime) -> (Duration, u64) {
        self.activity.totals(self.waiters, now)
    }

    pub(super) fn is_forgettable(&self, now: SystemTime) -> bool {
        self.stays.is_empty() && self.activity_until(now) == (Duration::ZERO, 0)
    }

    pub(super) fn forget_tickets(&mut self, now: SystemTime) {
        self.activity.advance(self.waiters, now);
        (self.stays, self.admitted, self.waiters) = (VecDeque::new(), 0, 0);
    }

    pub(super) fn put(&mut self, key: String, ticket: Ticket, heard: Heard) -> Range<usize> {
        self.activity.advance(self.waiters, heard.at);
        self.has_had_unfair |= ticket.unfair;
        match self.find(rank(&ticket), &key) {
            Ok(index) => {
                self.stays[index].update(ticket);
                index..index + 1
            }
            Err(index) => {
                // A listing comes in the order of keys, so those behind may have seemed to hold.
                let seemed_admitted = self.admitted + usize::from(index < self.admitted);
                self.admitted = self.admitted.min(index);
                self.stays.insert(index, Box::new(Stay::new(key, ticket, heard)));
                self.waiters += 1;
                index..self.admit().end.max(seemed_admitted).max(index + 1)
            }
        }
    }

    pub(super) fn remove(
        &mut self,
        rank: Rank,
        key: &str,
        at: SystemTime,
    ) -> Option<(Stay, Range<usize>)> {
        self.activity.advance(self.waiters, at);
        let index = self.find(rank, key).ok()?;
        let stay = self.stays.remove(index)?;
        self.admitted -= usize::from(index < self.admitted);
        self.waiters -= usize::from(stay.waits());
        Some((*stay, self.admit()))
    }

    pub(super) fn rank_at(&self, index: usize) -> Rank {
        rank(&self.stays[index].ticket)
    }

    /// The index of a call's ticket, and whether it is admitted.
    pub(super) fn place_of(&self, call: Rank) -> (usize, bool) {
        let index = self.stays.partition_point(|stay| rank(&stay.ticket) < call);
        (index, index < self.admitted)
    }

    pub(super) fn decide(&mut self, index: usize, others: &[OtherKey], heard: Heard) {
        self.activity.advance(self.waiters, heard.at);
        let stay = &mut self.stays[index];
        let (state, waits_for) = queueing::state(stay.facts, index < self.admitted, others);
        // A call's keys come and go one by one, and that changes nothing in what it was doing.
        if state == State::Unknown && heard.is_news {
            return stay.ticket.waits_for.clear();
        }
        let (before, waits) = (stay.state(), state == State::Waiting);
        stay.ticket.set_state(state.into());
        stay.ticket.waits_for = waits_for;
        self.waiters = self.waiters + usize::from(waits) - usize::from(before == State::Waiting);
        match (before, state) {
            (_, State::Waiting | State::Unknown) => stay.granted = None,
            (State::Waiting, State::Holding) if heard.is_news => {
                stay.granted = Some(heard.at);
                self.activity.count_grants(1);
            }
            (State::Waiting | State::Unknown, _) => stay.granted = ticket::granted(&stay.ticket),
            (State::Holding | State::Stopping, State::Lingering) => stay.ended = Some(heard.at),
            _ => {}
        }
    }

    /// Other clients' keys can share a rank.
    fn find(&self, wanted: Rank, key: &str) -> Result<usize, usize> {
        self.stays.binary_search_by_key(&(wanted, key), |it| (rank(&it.ticket), &it.key))
    }

    fn admit(&mut self) -> Range<usize> {
        let before = self.admitted;
        while let Some(next) = self.stays.get(self.admitted)
            && may_join(&self.stays[0].ticket, self.admitted, &next.ticket)
        {
            self.admitted += 1;
        }
        before..self.admitted
    }
}

impl Stay {
    pub fn state(&self) -> State {
        State::from(&self.ticket)
    }

    pub fn waits(&self) -> bool {
        self.state() == State::Waiting
    }

    /// `None` unless it holds, and since a known time.
    pub fn held(&self, now: SystemTime) -> Option<Duration> {
        let granted = self.granted.filter(|_| self.state().is_held())?;
        Some(now.duration_since(granted).unwrap_or_default())
    }

    pub fn waited(&self, now: SystemTime) -> Option<Duration> {
        let until = if self.waits() { now } else { self.granted? };
        Some(until.duration_since(self.asked?).unwrap_or_default())
    }

    /// It waits until it is decided otherwise.
    fn new(key: String, mut ticket: Ticket, heard: Heard) -> Self {
        let asked = if heard.is_news { Some(heard.at) } else { time(ticket.request_time) };
        let facts = facts(&ticket);
        ticket.set_state(TicketState::Waiting);
        Self { ticket, asked, granted: None, ended: None, facts, key }
    }

    fn update(&mut self, ticket: Ticket) {
        // A hold that was listed in its first moments gets its stamp only now.
        if ticket.grant_time != self.ticket.grant_time && self.asked == time(ticket.request_time) {
            self.granted = time(ticket.grant_time).or(self.granted);
        }
        self.facts = facts(&ticket);
        self.ticket = Ticket { state: self.ticket.state, ..ticket };
    }
}
