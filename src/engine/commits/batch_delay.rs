//! Holds the next transaction back for a moment, while the callers of the last one come back.
//!
//! A busy caller writes again just after it is answered. If the backlog left at once, that caller
//! would always just miss it, and would wait for two transactions at every step.

use std::{
    mem,
    time::{Duration, Instant},
};

const LONGEST_WAIT: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct BatchDelay {
    expected: usize,
    until: Option<Instant>,
    anyone_came: bool,
}

impl BatchDelay {
    /// Waits at most as long as the transaction took, and not at all if nobody came the last time.
    pub fn begin(&mut self, callers: usize, took: Duration, now: Instant) {
        self.expected = if mem::take(&mut self.anyone_came) { callers } else { 0 };
        self.until = Some(now + took.min(LONGEST_WAIT));
    }

    pub fn note_write(&mut self, now: Instant) {
        self.anyone_came |= self.until.is_some_and(|until| now < until);
        self.expected = self.expected.saturating_sub(1);
    }

    /// When it ends at the latest, unless it is over.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|until| self.expected > 0 && now < *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOK: Duration = Duration::from_millis(2);

    fn after_a_quick_return(now: Instant) -> BatchDelay {
        let mut delay = BatchDelay::default();
        delay.begin(1, TOOK, now);
        delay.note_write(now);
        delay
    }

    #[test]
    fn callers_that_do_not_come_straight_back_are_not_waited_for() {
        let (mut delay, now) = (BatchDelay::default(), Instant::now());
        delay.begin(3, TOOK, now);
        delay.note_write(now + TOOK);
        delay.begin(3, TOOK, now + 2 * TOOK);
        assert_eq!(delay.deadline(now + 2 * TOOK), None);
    }

    #[test]
    fn it_ends_with_the_last_caller() {
        let now = Instant::now();
        let mut delay = after_a_quick_return(now);
        delay.begin(2, TOOK, now);
        delay.note_write(now);
        assert_eq!(delay.deadline(now), Some(now + TOOK));
        delay.note_write(now);
        assert_eq!(delay.deadline(now), None);
    }

    #[test]
    fn a_slow_etcd_does_not_make_it_long() {
        let now = Instant::now();
        let mut delay = after_a_quick_return(now);
        delay.begin(2, Duration::from_secs(1), now);
        assert_eq!(delay.deadline(now + LONGEST_WAIT), None);
    }
}
