//! Lists the keys of our leases in turn, to find any that no ticket has.
//!
//! A restore can bring back a key that we have deleted, on a lease that we still renew, and leave
//! no other sign. Such a key would block its lock for ever.

use std::time::{Duration, Instant};

use super::leases::Leases;
use crate::store::{LeaseId, Request};

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(5);
const PAUSE_BETWEEN_LEASES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Audits {
    due: Option<Instant>,
    /// The last lease of this round so far.
    done_through: LeaseId,
}

impl Audits {
    pub fn next_wake(&self) -> Option<Instant> {
        self.due
    }

    /// Has a round start at once.
    pub fn hurry(&mut self, now: Instant) {
        *self = Self { due: Some(now), done_through: 0 };
    }

    pub fn next_request(&mut self, leases: &Leases, now: Instant) -> Option<Request> {
        if self.due.is_none() && leases.next_left_by_a_ticket(0).is_some() {
            self.due = Some(now + PAUSE_BETWEEN_ROUNDS);
        }
        self.due.take_if(|due| *due <= now)?;
        let next = leases.next_left_by_a_ticket(self.done_through);
        self.done_through = next.unwrap_or(0);
        let pause = if next.is_some() { PAUSE_BETWEEN_LEASES } else { PAUSE_BETWEEN_ROUNDS };
        self.due = leases.next_left_by_a_ticket(0).map(|_| now + pause);
        next.map(|id| Request::ListLease { id })
    }
}
