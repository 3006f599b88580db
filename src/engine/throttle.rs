//! How many requests of one kind may go to etcd now, and how large.
//!
//! Each kind has a throttle of its own, so that a failing bulk read never delays a renewal.

use std::time::{Duration, Instant};

use super::ids::Ids;
use crate::store::{MAX_OPERATIONS, StoreError};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// A request that takes this long is halfway to its timeout, so the next ones are half its size.
const SLOW: Duration = Duration::from_secs(1);
/// Below this many operations, it is not the size of a request that makes it slow.
const SMALL: usize = 8;
/// How long a limit of etcd's is believed. Its flags can change with any restart.
const LIMIT_LIFE: Duration = Duration::from_mins(5);

pub struct Throttle {
    in_flight: usize,
    paused_until: Option<Instant>,
    next_pause: Duration,
    jitter: fastrand::Rng,
    /// The size that the way to etcd carries in good time.
    pace: usize,
    /// The size that etcd accepts, and when to try a larger one again.
    ceiling: Option<(usize, Instant)>,
}

/// A request that has been sent.
#[derive(Clone, Copy)]
pub struct Flight {
    size: usize,
    sent: Instant,
}

impl Throttle {
    pub fn new(ids: &mut Ids) -> Self {
        Self {
            in_flight: 0,
            paused_until: None,
            next_pause: FIRST_PAUSE,
            jitter: fastrand::Rng::with_seed(ids.next_secret().to_u64()),
            pace: MAX_OPERATIONS,
            ceiling: None,
        }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// When the pause ends, if there is one.
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|until| now < *until)
    }

    pub fn is_open(&self, most_in_flight: usize, now: Instant) -> bool {
        self.in_flight < most_in_flight && self.paused_until(now).is_none()
    }

    /// The most operations for the next request.
    pub fn size(&self, now: Instant) -> usize {
        let ceiling = self.ceiling.filter(|(_, until)| now < *until);
        ceiling.map_or(self.pace, |(ceiling, _)| ceiling.min(self.pace))
    }

    pub fn is_slowed(&self) -> bool {
        self.pace < MAX_OPERATIONS
    }

    pub fn begin(&mut self, size: usize, now: Instant) -> Flight {
        self.in_flight += 1;
        Flight { size, sent: now }
    }

    /// Learns from the outcome how large the next request may be.
    pub fn finish(&mut self, flight: Flight, error: Option<&StoreError>, now: Instant) {
        self.in_flight -= 1;
        let (half, took) = (flight.size.div_ceil(2), now - flight.sent);
        match error {
            Some(StoreError::RequestTooLarge) => self.ceiling = Some((half, now + LIMIT_LIFE)),
            Some(StoreError::ReplyTooLarge) => self.pace = self.pace.min(half),
            // A read that times out is unavailable, where a write is unknown.
            None | Some(StoreError::Unknown(_) | StoreError::Unavailable(_)) if took >= SLOW => {
                self.pace = self.pace.min(half.max(SMALL));
            }
            None if took < SLOW / 2 => self.pace = MAX_OPERATIONS.min(self.pace * 2),
            _ => {}
        }
        if error.is_none() {
            self.next_pause = FIRST_PAUSE;
        }
    }

    /// For a success that teaches nothing about sizes.
    pub fn finish_unmeasured(&mut self) {
        self.in_flight -= 1;
        self.next_pause = FIRST_PAUSE;
    }

    /// Sends nothing for a while, which grows with each failure in a row.
    pub fn pause(&mut self, now: Instant) {
        if self.paused_until(now).is_none() {
            self.paused_until = Some(now + self.next_pause.mul_f64(0.5 + self.jitter.f64()));
            self.next_pause = LONGEST_PAUSE.min(self.next_pause * 2);
        }
    }

    /// Ends the pause, because what failed is known to work again.
    pub fn resume(&mut self) {
        (self.paused_until, self.next_pause) = (None, FIRST_PAUSE);
    }

    /// As [`Self::finish`], with a pause after any failure.
    pub fn finish_or_pause(&mut self, flight: Flight, error: Option<&StoreError>, now: Instant) {
        self.finish(flight, error, now);
        if error.is_some() {
            self.pause(now);
        }
    }
}

impl Flight {
    pub fn sent(self) -> Instant {
        self.sent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(throttle: &mut Throttle, error: Option<StoreError>, took: Duration) -> usize {
        let now = Instant::now();
        let flight = throttle.begin(throttle.size(now), now);
        throttle.finish(flight, error.as_ref(), now + took);
        throttle.size(now + took)
    }

    #[test]
    fn a_slow_link_shrinks_requests_and_a_quick_one_restores_them() {
        let throttle = &mut Throttle::new(&mut Ids::new(0));
        let sizes = [SLOW; 5].map(|took| after(throttle, None, took));
        assert_eq!(sizes, [64, 32, 16, 8, 8]);
        let sizes = [Duration::ZERO; 4].map(|took| after(throttle, None, took));
        assert_eq!(sizes, [16, 32, 64, 127]);
    }

    #[test]
    fn a_read_that_times_out_shrinks_the_next_and_a_quick_refusal_does_not() {
        let throttle = &mut Throttle::new(&mut Ids::new(0));
        let failure = || Some(StoreError::Unavailable("no answer".into()));
        assert_eq!(after(throttle, failure(), Duration::ZERO), MAX_OPERATIONS);
        assert_eq!(after(throttle, failure(), 2 * SLOW), 64);
    }

    #[test]
    fn a_size_that_etcd_refused_is_not_tried_again_for_minutes() {
        let throttle = &mut Throttle::new(&mut Ids::new(0));
        assert_eq!(after(throttle, Some(StoreError::RequestTooLarge), Duration::ZERO), 64);
        assert_eq!(after(throttle, None, Duration::ZERO), 64);
        assert_eq!(throttle.size(Instant::now() + LIMIT_LIFE), MAX_OPERATIONS);
    }
}
