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
/// While it is known to have no rival, it ends only after this long unused.
const LONGEST_IDLE_ALONE: Duration = Duration::from_secs(1);

pub struct Turn {
    /// Random, so that no `request_id` leads a later process to the key.
    secret: Digest,
    /// The token of the latest hold that is known of.
    latest: Option<i64>,
    is_unlocked: bool,
    progress: Progress,
    /// When its ticket was made. Taken at its first hold.
    queued_at: Option<Instant>,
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
    pub fn new(secret: Digest, now: Instant) -> Self {
        let progress = Progress::Queuing;
        Self { secret, latest: None, is_unlocked: false, progress, queued_at: Some(now) }
    }

    pub fn adopted(secret: Digest, token: i64) -> Self {
        let progress = Progress::Adopted;
        Self { secret, latest: Some(token), is_unlocked: false, progress, queued_at: None }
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

    /// When it queued, once, as soon as it has begun.
    pub fn take_beginning(&mut self) -> Option<Instant> {
        self.queued_at.take_if(|_| self.latest.is_some())
    }

    pub fn note_unlock(&mut self) {
        self.is_unlocked = true;
    }

    /// Until when another hold may follow one that was unlocked at `since`, if one may.
    pub fn idles_until(
        &self,
        own: i64,
        since: Instant,
        alone_until: Option<Instant>,
    ) -> Option<Instant> {
        let Progress::Running { until } = self.progress else { return None };
        let briefly = (since < until).then(|| since + LONGEST_IDLE);
        let alone = alone_until.map(|alone| alone.min(since + LONGEST_IDLE_ALONE));
        briefly.max(alone).filter(|_| self.latest < Some(*tokens_after(own).end()))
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
        let now = Instant::now();
        let mut turn = Turn::new(Digest([0; 16]), now);
        for (token, goes_on) in [(7998, true), (7999, false)] {
            assert_eq!(turn.begin_hold(7997, now), token);
            assert_eq!(turn.idles_until(7997, now, Some(now + LENGTH)).is_some(), goes_on);
        }
    }
}
