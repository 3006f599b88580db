//! The grants of one lock and the time spent waiting for it, over a sliding window.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

/// The window slides in this many steps.
const SLICES: u32 = 30;

pub struct Activity {
    window: Duration,
    /// Up to when waiting has been added in.
    counted: SystemTime,
    /// Oldest first, and only those in which something happened.
    slices: VecDeque<Slice>,
}

struct Slice {
    start: SystemTime,
    waited: Duration,
    grants: u64,
}

impl Activity {
    pub fn new(window: Duration, now: SystemTime) -> Self {
        Self { window, counted: now, slices: VecDeque::new() }
    }

    /// Call before the number of `waiters` changes.
    pub fn advance(&mut self, waiters: usize, now: SystemTime) {
        let start = self.start(now);
        while self.slices.pop_front_if(|slice| slice.start < start).is_some() {}
        self.counted = self.counted.max(start);
        while waiters > 0 && self.counted < now {
            let (from, length) = (self.counted, self.window / SLICES);
            let slice = self.current();
            let until = now.min(slice.start + length);
            slice.waited += time_of(waiters, from, until);
            self.counted = until;
        }
        self.counted = self.counted.max(now);
    }

    /// At the time of the last [`Self::advance`].
    pub fn count_grants(&mut self, grants: u64) {
        if grants > 0 {
            self.current().grants += grants;
        }
    }

    /// The time waited and the grants in the window that ends `now`.
    pub fn totals(&self, waiters: usize, now: SystemTime) -> (Duration, u64) {
        let start = self.start(now);
        let uncounted = time_of(waiters, self.counted.max(start), now);
        let slices = self.slices.iter().filter(|slice| slice.start >= start);
        slices.fold((uncounted, 0), |sum, slice| (sum.0 + slice.waited, sum.1 + slice.grants))
    }

    fn current(&mut self) -> &mut Slice {
        let (start, length) = (self.counted, self.window / SLICES);
        if self.slices.back().is_none_or(|last| last.start + length <= start) {
            self.slices.push_back(Slice { start, waited: Duration::ZERO, grants: 0 });
        }
        self.slices.back_mut().expect("there is one now")
    }

    fn start(&self, now: SystemTime) -> SystemTime {
        now.checked_sub(self.window).unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

fn time_of(waiters: usize, from: SystemTime, until: SystemTime) -> Duration {
    until.duration_since(from).unwrap_or_default().saturating_mul(waiters as u32)
}
