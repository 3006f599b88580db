//! The rules that say who holds a lock and who waits, with no I/O.
//!
//! The engine grants by them, and every tool shows by them, so the two cannot disagree.

pub mod tickets;

use std::ops::RangeInclusive;

/// The owner `a` keeps its locks until the owner `a > b` is done.
pub const CHILD_OF: &str = " > ";
pub const PLACES_PER_REVISION: u16 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    Exclusive,
    Shared,
    Semaphore {
        limit: u32,
    },
}

/// What a ticket's call is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    Holding,
    /// Its holder has to stop, and may still be working.
    Stopping,
    /// Its hold is over, and its key is still there.
    Lingering,
    /// It has several names, and not all of its keys were found.
    Unknown,
}

/// What a key says of its own call. A grant writes nothing, so mostly that is little.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub other_names: usize,
    /// Something was written that only follows a grant.
    pub was_granted: bool,
    pub has_to_stop: bool,
    /// Its holder has unlocked, or has no validity left.
    pub is_over: bool,
}

/// A key of the same call in the queue of another name.
#[derive(Clone, Copy)]
pub struct OtherKey<'a> {
    pub name: &'a str,
    pub is_admitted: bool,
}

/// The one rule for all modes: whether a ticket may join `holders` tickets of the mode `held`,
/// when those are all that is ahead of it.
pub fn admits(held: Mode, holders: usize, joining: Mode) -> bool {
    holders == 0
        || held == joining
            && match joining {
                Mode::Exclusive => false,
                Mode::Shared => true,
                Mode::Semaphore { limit } => holders < limit as usize,
            }
}

/// The state of a ticket, given whether its queue admits it and those of its other keys that were
/// found. If it waits only for other names, those come with it.
pub fn state(facts: Facts, is_admitted: bool, others: &[OtherKey]) -> (State, Vec<String>) {
    let blocked = others.iter().filter(|key| is_admitted && !key.is_admitted);
    let mut waits_for: Vec<String> = blocked.map(|key| key.name.to_owned()).collect();
    waits_for.sort_unstable();
    let state = match facts {
        Facts { was_granted: false, .. } if !is_admitted || !waits_for.is_empty() => {
            return (State::Waiting, waits_for);
        }
        Facts { was_granted: false, .. } if others.len() < facts.other_names => State::Unknown,
        Facts { is_over: true, .. } => State::Lingering,
        Facts { has_to_stop: true, .. } => State::Stopping,
        _ => State::Holding,
    };
    (state, Vec::new())
}

/// An owner waits for those that it has started, so a whole family counts as its eldest.
pub fn eldest_of(owner: &str) -> &str {
    owner.split_once(CHILD_OF).map_or(owner, |(eldest, _)| eldest)
}

/// Those who wait for an owner: its parent first, and its eldest last.
pub fn ancestors_of(owner: &str) -> impl Iterator<Item = &str> {
    owner.rmatch_indices(CHILD_OF).map(|(end, _)| &owner[..end])
}

/// The tokens that an unfair ticket gives its holds: the rest of its own token's thousand.
pub fn tokens_after(own: i64) -> RangeInclusive<i64> {
    let places = i64::from(PLACES_PER_REVISION);
    own.saturating_add(1)..=(own - own.rem_euclid(places)).saturating_add(places - 1)
}

impl State {
    /// Whether somebody may be working under it.
    pub fn is_held(self) -> bool {
        matches!(self, Self::Holding | Self::Stopping)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Holding => "holding",
            Self::Stopping => "stopping",
            Self::Lingering => "lingering",
            Self::Unknown => "unknown",
        }
    }
}
