//! Group commit: the writes that come up while one transaction is in flight share the next.
//!
//! Only tickets are queued here, and not their writes. A ticket may change while it waits, so it
//! decides what to write when the transaction is put together.

mod batch_delay;
mod draft;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

pub use draft::{Draft, Job, Lane};

use super::{
    call::Error,
    etcd_health::refusal,
    format::offset::Block,
    ids::{Ids, TicketId},
    throttle::{Flight, Throttle},
    timers::earliest,
};
use crate::store::{Key, Outcome, Page, Reply, Request, Revision, StoreError, Written};
use batch_delay::BatchDelay;

/// A second transaction is sent only when it would be full, because small ones cost etcd more.
const MAX_IN_FLIGHT: usize = 3;
/// Releases do not wait for transactions that have been out this long.
const LAGGING: Duration = Duration::from_millis(100);

pub struct Commits {
    /// Each by the time at which a hold would be lost, if any, and then in the order of arrival.
    lanes: [BTreeMap<(Option<Instant>, i64), TicketId>; Lane::ALL.len()],
    arrivals: i64,
    throttle: Throttle,
    delay: BatchDelay,
    /// Somebody waits for one of the deletes, so they do not wait for company.
    is_pressing: bool,
    last_sent: Instant,
    /// How many of the transactions in flight only delete.
    releasing: usize,
}

/// A transaction in flight.
pub struct Batch {
    jobs: Vec<Job>,
    peeks: Vec<Key>,
    block: Option<Block>,
    flight: Flight,
}

pub enum BatchOutcome {
    /// Each job with the results of its writes, each peek with its page, and the block of tokens for
    /// its enqueues with the result of the *gate*, the write that checks or opens that block.
    Committed {
        revision: Revision,
        jobs: Vec<(Job, Vec<Written>)>,
        peeks: Vec<(Key, Page)>,
        gate: Option<(Block, Written)>,
    },
    /// `bulky` are the queues of which at least one was too large to peek at.
    Failed { jobs: Vec<Job>, failure: Failure, bulky: Vec<Key> },
}

pub struct Failure {
    /// The writes may have been applied, or may still be.
    pub may_land: bool,
    pub blame: Blame,
}

pub enum Blame {
    Nobody,
    /// One missing lease or a full quota fails a whole transaction. Each job goes alone next.
    OneOfThem,
    /// The only job put its keys on a lease that is gone.
    MissingLease,
    /// The only job will never be taken.
    Refused(Error),
}

impl Commits {
    pub fn new(ids: &mut Ids, now: Instant) -> Self {
        Self {
            lanes: Default::default(),
            arrivals: 0,
            throttle: Throttle::new(ids),
            delay: BatchDelay::default(),
            is_pressing: false,
            last_sent: now,
            releasing: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.throttle.in_flight() == 0 && self.backlog() == 0
    }

    #[cfg(feature = "internals")]
    pub fn queued(&self) -> impl Iterator<Item = (TicketId, Lane)> {
        let lane = |lane: Lane| self.lanes[lane as usize].values().map(move |id| (*id, lane));
        Lane::ALL.into_iter().flat_map(lane)
    }

    pub fn queue(
        &mut self,
        ticket: TicketId,
        lane: Lane,
        lost_at: Option<Instant>,
        is_pressing: bool,
        now: Instant,
    ) {
        self.arrivals += 1;
        self.lanes[lane as usize].insert((lost_at, self.arrivals), ticket);
        self.delay.note_write(now);
        self.is_pressing |= is_pressing;
    }

    /// Returns a ticket to its lane, ahead of all that are no more urgent.
    pub fn put_back(&mut self, ticket: TicketId, lane: Lane, lost_at: Option<Instant>) {
        self.arrivals += 1;
        self.lanes[lane as usize].insert((lost_at, -self.arrivals), ticket);
    }

    /// Lets transactions go at once, whatever has failed before.
    pub fn resume(&mut self) {
        self.throttle.resume();
    }

    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        if self.backlog() == 0 {
            return None;
        }
        let overtaking =
            Some(self.last_sent + LAGGING).filter(|at| self.has_releases() && now < *at);
        earliest([self.throttle.paused_until(now), self.delay.deadline(now), overtaking])
    }

    /// An empty transaction to fill, if it is time for one.
    pub fn draft(&self, now: Instant) -> Option<Draft> {
        let (room, is_slowed) = (self.throttle.size(now), self.throttle.is_slowed());
        let is_lagging = self.throttle.in_flight() > 0 && now >= self.last_sent + LAGGING;
        // An enqueue takes a read as well as a write.
        let is_full = self.backlog() >= (room / 2).max(1) && !is_slowed;
        let is_gathered = self.is_pressing || self.delay.deadline(now).is_none();
        let most_in_flight = if is_full { MAX_IN_FLIGHT } else { usize::from(is_gathered) };
        if self.has_releases()
            && (is_slowed || is_lagging)
            && self.releasing == 0
            && self.throttle.paused_until(now).is_none()
        {
            // The store sends a transaction that only deletes ahead of all bulk.
            Some(Draft::new(room, Lane::Release, false))
        } else if self.backlog() > 0 && self.throttle.is_open(most_in_flight, now) {
            // The reply to a peek can be far longer than the writes.
            Some(Draft::new(room, Lane::NewCall, !is_slowed))
        } else {
            None
        }
    }

    /// The next ticket to offer the draft to.
    pub fn take_next(&mut self, draft: &Draft) -> Option<(TicketId, Lane)> {
        let order = match draft.is_down_to_the_last_eighth() {
            true => [Lane::Release, Lane::NewCall, Lane::Hold, Lane::Upkeep],
            false => Lane::ALL,
        };
        let mut lanes = order.into_iter().filter(|lane| draft.takes(*lane));
        lanes.find_map(|lane| Some((self.lanes[lane as usize].pop_first()?.1, lane)))
    }

    pub fn begin(&mut self, draft: Draft, now: Instant) -> Option<(Request, Batch)> {
        self.is_pressing = false;
        if draft.is_empty() {
            return None;
        }
        let flight = self.throttle.begin(draft.size(), now);
        let (request, jobs, peeks, block) = draft.finish();
        let batch = Batch { jobs, peeks, block, flight };
        self.releasing += usize::from(batch.only_deletes());
        self.last_sent = now;
        Some((request, batch))
    }

    pub fn finish(
        &mut self,
        batch: Batch,
        result: Result<Reply, StoreError>,
        now: Instant,
    ) -> BatchOutcome {
        // One oversized ticket says nothing about how many others fit.
        let lesson = result
            .as_ref()
            .err()
            .filter(|error| **error != StoreError::RequestTooLarge || batch.can_shrink());
        // Deletes are small and go ahead of the rest, so their speed says nothing about it.
        if batch.only_deletes() && result.is_ok() && !self.lanes[Lane::NewCall as usize].is_empty()
        {
            self.throttle.finish_unmeasured();
        } else {
            self.throttle.finish(batch.flight, lesson, now);
        }
        let callers = batch.jobs.iter().filter(|job| job.has_caller).count();
        self.delay.begin(callers, now - batch.flight.sent(), now);
        self.releasing -= usize::from(batch.only_deletes());
        match result {
            Ok(Reply { header, outcome: Outcome::Committed { writes, pages } }) => {
                let mut writes = writes.into_iter();
                let with_results = |job: Job| {
                    let results = writes.by_ref().take(job.keys.len()).collect();
                    (job, results)
                };
                BatchOutcome::Committed {
                    revision: header.revision,
                    jobs: batch.jobs.into_iter().map(with_results).collect(),
                    peeks: batch.peeks.into_iter().zip(pages).collect(),
                    gate: batch.block.zip(writes.next()),
                }
            }
            Ok(_) => unreachable!("a store answers a commit with its results"),
            Err(error) => {
                let failure = batch.judge(&error);
                let will_shrink = error == StoreError::RequestTooLarge && batch.can_shrink();
                if matches!(failure.blame, Blame::Nobody | Blame::MissingLease) && !will_shrink {
                    self.throttle.pause(now);
                }
                let bulky =
                    if error == StoreError::ReplyTooLarge { batch.peeks } else { Vec::new() };
                BatchOutcome::Failed { jobs: batch.jobs, failure, bulky }
            }
        }
    }

    fn backlog(&self) -> usize {
        self.lanes.iter().map(BTreeMap::len).sum()
    }

    fn has_releases(&self) -> bool {
        !self.lanes[Lane::Release as usize].is_empty()
    }
}

impl Batch {
    fn only_deletes(&self) -> bool {
        self.jobs.iter().all(|job| job.is_delete)
    }

    fn can_shrink(&self) -> bool {
        self.jobs.len() + self.peeks.len() > 1
    }

    fn judge(&self, error: &StoreError) -> Failure {
        use StoreError::{QuotaFull, ReplyTooLarge, RequestTooLarge, Unavailable, Unknown};
        let blame = match error {
            Unavailable(_) | Unknown(_) | ReplyTooLarge => Blame::Nobody,
            RequestTooLarge if self.can_shrink() => Blame::Nobody,
            // A delete is never given up.
            _ if self.only_deletes() => Blame::Nobody,
            _ if self.jobs.len() > 1 => Blame::OneOfThem,
            _ => refusal(error).map_or(Blame::MissingLease, Blame::Refused),
        };
        Failure { may_land: matches!(error, Unknown(_) | QuotaFull | ReplyTooLarge), blame }
    }
}
