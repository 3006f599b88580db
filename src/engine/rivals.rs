//! Which unfair names this sidecar keeps between holds, and whether anybody else has asked for them.
//!
//! A name is kept only while a read in the last second has shown nobody else in its queue. A watch
//! can lose an event, so it only makes a rival's wait shorter.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    iter,
    time::{Duration, Instant},
};

use super::{
    format::queue_of,
    ids::{Ids, TicketId},
    throttle::{Flight, Throttle},
    timers::earliest,
    watches::{Interest, Watches},
};
use crate::store::{Key, Outcome, Range, Reply, Request, Revision, StoreError};

/// How long a read counts, from when it was sent.
const READ_LIFE: Duration = Duration::from_secs(1);
const READ_PERIOD: Duration = Duration::from_millis(500);
const MAX_IN_FLIGHT: usize = 2;
const MAX_KEPT: usize = 4096;

/// Keeping a name costs a watch, and makes a rival wait for a delete. So it starts only with this
/// many turns in a row, each soon after the last, and stops for a while when a rival has come.
const TURNS_TO_KEEP: u8 = 3;
/// Where one name has had a rival, others probably will. So meanwhile they take this many.
const TURNS_TO_KEEP_AMONG_RIVALS: u8 = 32;
const SOON: Duration = Duration::from_secs(1);
const PAUSE_AFTER_A_RIVAL: Duration = Duration::from_secs(30);
const MAX_HABITS: usize = 4 * MAX_KEPT;

pub struct Rivals {
    /// By queue.
    kept: BTreeMap<Key, Kept>,
    habits: HashMap<Key, Habit>,
    wary_until: Option<Instant>,
    to_read: BTreeSet<Key>,
    next_round: Option<Instant>,
    throttle: Throttle,
}

pub struct Kept {
    pub ticket: TicketId,
    pub key: Key,
    pub created: Revision,
    /// When the last read was sent that showed nobody behind it.
    pub alone_at: Instant,
}

enum Habit {
    Returns { turns: u8, last: Instant },
    Contested { until: Instant },
}

/// One read in flight.
pub struct Look {
    queues: Vec<(Key, TicketId)>,
    flight: Flight,
}

impl Rivals {
    pub fn new(ids: &mut Ids) -> Self {
        let (kept, habits, wary_until, to_read, next_round) = Default::default();
        Self { kept, habits, wary_until, to_read, next_round, throttle: Throttle::new(ids) }
    }

    /// Until when the ticket may take it that nobody else wants its name.
    pub fn alone_until(&self, queue: &Key, ticket: TicketId) -> Option<Instant> {
        self.find(queue, ticket).map(|kept| kept.alone_at + READ_LIFE)
    }

    /// Keeps the name, if that is likely to pay.
    pub fn begin_turn(&mut self, kept: Kept, watches: &mut Watches, now: Instant) {
        let queue = queue_of(&kept.key);
        let is_wary = Some(now) < self.wary_until;
        let turns = if is_wary { TURNS_TO_KEEP_AMONG_RIVALS } else { TURNS_TO_KEEP };
        if self.count_turn(&queue, now) >= turns && self.kept.len() < MAX_KEPT {
            watches.start(Interest::Rivals, &queue, now);
            self.kept.insert(queue, kept);
            self.next_round.get_or_insert(now + READ_PERIOD);
        }
    }

    pub fn end_turn(&mut self, queue: &Key, ticket: TicketId, watches: &mut Watches) {
        if self.find(queue, ticket).is_some() {
            self.kept.remove(queue);
            watches.stop(Interest::Rivals, queue);
        }
    }

    pub fn read_soon(&mut self, queue: Key) {
        self.to_read.insert(queue);
    }

    /// Takes in that a key exists. Returns the ticket that has a rival in it.
    pub fn observe(
        &mut self,
        key: &Key,
        created: Revision,
        watches: &mut Watches,
        now: Instant,
    ) -> Option<TicketId> {
        let queue = queue_of(key);
        self.kept.get(&queue).filter(|kept| kept.created < created)?;
        self.give_way(queue, watches, now)
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        earliest([self.next_round, self.throttle.paused_until(now)])
    }

    pub fn next_request(&mut self, now: Instant) -> Option<(Request, Look)> {
        if self.next_round.take_if(|due| *due <= now).is_some() {
            self.to_read = self.kept.keys().cloned().collect();
            self.next_round = (!self.kept.is_empty()).then(|| now + READ_PERIOD);
        }
        self.throttle.is_open(MAX_IN_FLIGHT, now).then_some(())?;
        let with_ticket = |queue: Key| self.kept.get(&queue).map(|kept| (queue, kept.ticket));
        let wanted = iter::from_fn(|| self.to_read.pop_first()).filter_map(with_ticket);
        let queues: Vec<_> = wanted.take(self.throttle.size(now)).collect();
        queues.first()?;
        let range = |(queue, _): &(Key, _)| Range { keys_only: true, ..Range::prefixed(queue, 2) };
        let request = Request::ListEach(queues.iter().map(range).collect());
        Some((request, Look { flight: self.throttle.begin(queues.len(), now), queues }))
    }

    /// Returns the tickets that are no longer alone. A read that fails waits for the next round.
    pub fn finish(
        &mut self,
        Look { queues, flight }: Look,
        result: Result<Reply, StoreError>,
        watches: &mut Watches,
        now: Instant,
    ) -> Vec<TicketId> {
        self.throttle.finish_or_pause(flight, result.as_ref().err(), now);
        let Ok(Reply { outcome: Outcome::Pages(pages), .. }) = result else { return Vec::new() };
        let judged = queues.into_iter().zip(pages).filter_map(|((queue, ticket), page)| {
            let kept = self.kept.get_mut(&queue).filter(|kept| kept.ticket == ticket)?;
            // The keys of a nested name count too, since they could hide a rival.
            if !matches!(&page.records[..], [it] if it.key == kept.key && it.created == kept.created)
            {
                return self.give_way(queue, watches, now);
            }
            kept.alone_at = kept.alone_at.max(flight.sent());
            None
        });
        judged.collect()
    }

    fn find(&self, queue: &Key, ticket: TicketId) -> Option<&Kept> {
        self.kept.get(queue).filter(|kept| kept.ticket == ticket)
    }

    fn give_way(&mut self, queue: Key, watches: &mut Watches, now: Instant) -> Option<TicketId> {
        let ticket = self.kept.get(&queue)?.ticket;
        self.end_turn(&queue, ticket, watches);
        let until = *self.wary_until.insert(now + PAUSE_AFTER_A_RIVAL);
        self.remember(queue, Habit::Contested { until });
        Some(ticket)
    }

    /// Returns how many turns in a row that makes.
    fn count_turn(&mut self, queue: &Key, now: Instant) -> u8 {
        let turns = match self.habits.get(queue) {
            Some(Habit::Contested { until }) if now < *until => return 0,
            Some(Habit::Returns { turns, last }) if now < *last + SOON => turns.saturating_add(1),
            _ => 1,
        };
        self.remember(queue.clone(), Habit::Returns { turns, last: now });
        turns
    }

    fn remember(&mut self, queue: Key, habit: Habit) {
        if self.habits.len() >= MAX_HABITS {
            self.habits.clear();
        }
        self.habits.insert(queue, habit);
    }
}
