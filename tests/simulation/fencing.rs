//! Checks that tokens rise, and that they keep to the clock.

use std::{collections::BTreeMap, time::Duration};

use sidelock::internals::{engine::format::Mode, store::Key};

use crate::{
    clocks::START,
    tickets::Rank,
    world::{World, millis},
};

/// The most that a restore may take and still let tokens fall, if all clocks agree.
const SHORTEST_RESTORE: Duration = Duration::from_secs(5);
/// How far one block of numbers can take tokens ahead of the clock.
pub const BLOCK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Fencing {
    /// For each queue and mode, the grant with the highest token.
    highest: BTreeMap<Key, Vec<Granted>>,
    /// The most by which a sidecar's clock has been ahead, and behind.
    pub lead: Duration,
    pub lag: Duration,
    /// How far bursts of over 4,000 revisions a second may have taken tokens ahead.
    pub overdraft: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Granted {
    pub token: i64,
    pub mode: Mode,
    pub rank: Rank,
    /// How long the first restore since then took.
    pub outage: Option<Duration>,
    /// It reached its app.
    pub has_arrived: bool,
}

impl World {
    pub fn check_token(&mut self, queue: Key, new: Granted, is_repeat: bool) {
        let Fencing { lead, lag, overdraft, .. } = self.fencing;
        // A sidecar that sees a restore leaves its block, even one that it has only just opened.
        let blocks = BLOCK * (1 + u32::from(self.restores.latest.is_some()));
        // A clock that is ignored goes on by the monotonic one, which drifts.
        let latest = START + self.now + lead + overdraft + blocks + millis(100);
        let limit = (latest.as_millis() as i64 * 4 - 5_300_000_000_000) * 1000;
        assert!(new.token < limit.min(1 << 53), "fencing: {new:?} is ahead of every clock");
        assert!(new.token > latest.as_millis() as i64 * 1000, "fencing: --dev outranks {new:?}");

        let highest = self.fencing.highest.entry(queue).or_default();
        // Tokens have to rise across an outage that is longer than the clocks differ.
        let needed = SHORTEST_RESTORE + lead + lag + overdraft;
        highest.retain(|it| it.outage.is_none_or(|outage| outage >= needed));
        let follows_restore = highest.iter().any(|it| it.outage.is_some());
        for earlier in highest.iter().filter(|it| it.mode != new.mode || it.mode == Mode::Exclusive)
        {
            let is_same = (earlier.rank, earlier.token) == (new.rank, new.token);
            // A key that was handed off is deleted first, unless an operator is quicker.
            let is_forced = is_repeat && self.checker.was_removed(earlier.rank);
            // Or its successor retries and gives up, never having heard of its own token.
            let is_unheard = is_repeat && !earlier.has_arrived;
            assert!(
                earlier.token < new.token || is_same || is_forced || is_unheard,
                "fencing: {new:?} is granted after {earlier:?}"
            );
        }
        match highest.iter_mut().find(|it| it.mode == new.mode) {
            Some(earlier) if earlier.token < new.token => *earlier = new,
            Some(earlier) => earlier.has_arrived |= earlier.token == new.token && new.has_arrived,
            None => highest.push(new),
        }
        if follows_restore {
            self.count("schedule: tokens have to rise across a restore");
        }
    }

    pub fn note_outage(&mut self, length: Duration) {
        for granted in self.fencing.highest.values_mut().flatten() {
            granted.outage.get_or_insert(length);
        }
    }
}
