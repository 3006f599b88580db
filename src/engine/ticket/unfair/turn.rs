//! The run of holds that one unfair ticket grants, and the tokens that tell them apart.

use std::{
    cmp::Ordering,
    time::{Duration, Instant},
};

use crate::engine::format::{Digest, offset::tokens_after};

/// A turn ends at the first `Unlock` after this long, so that no other pod starves.
const LENGTH: Duration = Duration::from_millis(50);
/// It also ends if nobody wants the lock for this long.
const LONGEST_IDLE: Duration = Duration::from_millis(10);

pub struct Turn {
    /// Random, so that no `request_id` leads a later process to the key.
    secret: Digest,
    /// The token of the latest hold that is known of.
    latest: Option<i64>,
    is_unlocked: bool,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Queuing,
    Running {
        until: Instant,
    },
    /// The latest hold is the last.
    Last,
    /// An earlier process ran it, and may have granted later holds.
    Adopted,
}

impl Turn {
    pub fn new(secret: Digest) -> Self {
        Self { secret, latest: None, is_unlocked: false, progress: Progress::Queuing }
    }

    pub fn adopted(secret: Digest, token: i64) -> Self {
        Self { latest: Some(token), progress: Progress::Adopted, ..Self::new(secret) }
    }

    pub fn secret(&self) -> Digest {
        self.secret
    }

    /// Returns the hold's token. It is never the ticket's `own`, which other sidecars would confirm
    /// for the whole turn.
    pub fn begin_hold(&mut self, own: i64, now: Instant) -> i64 {
        if self.progress == Progress::Queuing {
            self.progress = Progress::Running { until: now + LENGTH };
        }
        self.is_unlocked = false;
        *self.latest.insert(self.latest.unwrap_or(own) + 1)
    }

    pub fn note_unlock(&mut self) {
        self.is_unlocked = true;
    }

    /// `None` unless it has time and a token left for another hold.
    pub fn idles_until(&self, own: i64, now: Instant) -> Option<Instant> {
        let has_time = matches!(self.progress, Progress::Running { until } if now < until);
        let has_token = self.latest < Some(*tokens_after(own).end());
        (has_time && has_token).then(|| now + LONGEST_IDLE)
    }

    /// Makes the latest hold the last.
    pub fn seal(&mut self) {
        if self.progress != Progress::Adopted {
            self.progress = Progress::Last;
        }
    }

    /// Whether `token` is that of the latest hold, and was not unlocked. `None` if an earlier
    /// process may have granted it after that one.
    pub fn is_current(&self, token: i64) -> Option<bool> {
        match Some(token).cmp(&self.latest) {
            Ordering::Greater if self.progress == Progress::Adopted => None,
            order => Some(order.is_eq() && !self.is_unlocked),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_ends_with_the_last_token_of_its_revision() {
        let (mut turn, now) = (Turn::new(Digest([0; 16])), Instant::now());
        for (token, goes_on) in [(7998, true), (7999, false)] {
            assert_eq!(turn.begin_hold(7997, now), token);
            assert_eq!(turn.idles_until(7997, now).is_some(), goes_on);
        }
    }
}
