//! Why a ticket's keys have to stay after it has ended, and for how long.

use std::time::{Duration, Instant};

use crate::engine::{
    format::{Digest, Label, Tag},
    leases::MARGIN,
};

#[derive(Default)]
pub struct Linger {
    /// Nothing cuts this short.
    floor: Option<Instant>,
    min_hold: Option<Instant>,
    /// Handles whose holders may still be working, each with the time by which that has stopped.
    handles: Vec<(Tag, Instant)>,
}

/// What an earlier process may have promised for the same keys.
pub struct Inheritance {
    /// All of it has run out by then.
    until: Instant,
    handles: Handles,
}

/// The handles that may still turn up.
enum Handles {
    Listed(Vec<Tag>),
    /// The label does not tell, so any may that has not ended since.
    AllBut(Vec<Tag>),
}

impl Linger {
    /// An operator's recall overrides `min_hold`.
    pub fn until(&self, is_recalled: bool) -> Option<Instant> {
        let handles = self.handles.iter().map(|(_, until)| *until).max();
        handles.max(self.floor).max(self.min_hold.filter(|_| !is_recalled))
    }

    /// The end of the last validity that a holder may still rely on.
    pub fn promised_until(&self, lock_delay: Duration) -> Option<Instant> {
        self.until(true)?.checked_sub(lock_delay + MARGIN)
    }

    pub fn handles(&self) -> &[(Tag, Instant)] {
        &self.handles
    }

    /// Replaces the earlier one.
    pub fn set_min_hold(&mut self, until: Instant) {
        self.min_hold = Some(until);
    }

    pub fn has_min_hold(&self) -> bool {
        self.min_hold.is_some()
    }

    pub fn keep_for(&mut self, handle: Tag, until: Instant, now: Instant) {
        self.handles.retain(|(_, until)| now < *until);
        self.handles.push((handle, until));
    }

    /// The handle's holder has said that it has stopped.
    pub fn excuse(&mut self, handle: Tag) {
        self.handles.retain(|(tag, _)| *tag != handle);
    }

    /// For the handles that have not turned up.
    pub fn keep_for_unseen_handles(&mut self, inheritance: &Inheritance, lock_delay: Duration) {
        let until = inheritance.until + lock_delay;
        match &inheritance.handles {
            Handles::Listed(tags) => self.handles.extend(tags.iter().map(|tag| (*tag, until))),
            Handles::AllBut(_) => self.floor = self.floor.max(Some(until)),
        }
    }
}

impl Inheritance {
    /// `secret` is the ticket's.
    pub fn new(label: &Label, secret: Digest, now: Instant) -> Self {
        let handles =
            label.open_handles(secret).map_or(Handles::AllBut(Vec::new()), Handles::Listed);
        Self { until: now + label.terms.ttl + MARGIN, handles }
    }

    pub fn until(&self) -> Instant {
        self.until
    }

    /// The handles that may still turn up, unless any may.
    pub fn expected(&self, now: Instant) -> Option<&[Tag]> {
        match &self.handles {
            _ if self.until <= now => Some(&[]),
            Handles::Listed(tags) => Some(tags),
            Handles::AllBut(_) => None,
        }
    }

    pub fn expects_any(&self, now: Instant) -> bool {
        self.expected(now) != Some(&[])
    }

    pub fn expects(&self, handle: Tag, now: Instant) -> bool {
        now < self.until
            && match &self.handles {
                Handles::Listed(tags) => tags.contains(&handle),
                Handles::AllBut(ended) => !ended.contains(&handle),
            }
    }

    pub fn note_end(&mut self, handle: Tag, now: Instant) {
        match &mut self.handles {
            Handles::Listed(tags) => tags.retain(|tag| *tag != handle),
            Handles::AllBut(ended) if now < self.until => ended.push(handle),
            Handles::AllBut(_) => {}
        }
    }
}
