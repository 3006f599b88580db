//! Chooses the offset of new tickets, so that tokens rise whatever is done to etcd.
//!
//! A transaction that enqueues opens the block that the clock is in, unless etcd has a later one.
//! A ticket counts only if its number falls into that block. So no token runs far ahead of the
//! clock, and after a restore the clock has passed them all. No restore has to be noticed.

use std::time::{Duration, Instant};

use super::{
    call::NoToken,
    format::offset::{self, BLOCK_SIZE, Block},
    messages::{Config, Now},
};
use crate::store::{Expected, Key, Record, Revision, Write};

/// A block is left while it still has room for the revisions that we have not heard of.
const SPARE_NUMBERS: i64 = 1000;
/// An enqueue that is answered this long after its block ended may have crossed a restore.
const LATEST_ANSWER: Duration = Duration::from_secs(3);
/// A raise is for good, so a wall clock that gains more than this at once is not believed.
const LONGEST_JUMP: Duration = Duration::from_hours(24);

pub struct Tokens {
    /// Unset if tokens are plain revisions.
    key: Option<Key>,
    /// What the key held at `revision`.
    stored: Result<Option<Block>, NoToken>,
    revision: Revision,
    /// Numbers below this may have been given out before etcd went back.
    floor: i64,
    /// The time that is believed, in Unix milliseconds, and when it was read off the wall clock.
    reading: Option<(u64, Instant)>,
    ignores_wall_clock: bool,
}

/// What one transaction does for the tokens of its enqueues.
pub struct Numbering {
    pub block: Block,
    pub gate: Write,
}

impl Tokens {
    pub fn new(config: &Config) -> Self {
        Self {
            key: config.has_offset.then(|| config.layout.offset()),
            stored: Ok(None),
            revision: 0,
            floor: 0,
            reading: None,
            ignores_wall_clock: false,
        }
    }

    /// Returns true if it has just stopped believing the wall clock.
    pub fn read_clock(&mut self, now: Now) -> bool {
        let latest = self.time(now.instant).map(|it| it + LONGEST_JUMP.as_millis() as u64);
        let is_believed = offset::is_plausible(now.unix_millis)
            && latest.is_none_or(|latest| now.unix_millis <= latest);
        if is_believed {
            self.reading = Some((now.unix_millis, now.instant));
        }
        let was_ignored = std::mem::replace(&mut self.ignores_wall_clock, !is_believed);
        self.key.is_some() && !is_believed && !was_ignored
    }

    /// Takes in what the key held at `revision`.
    pub fn observe(&mut self, record: Option<&Record>, revision: Revision) {
        let parse = |record: &Record| Block::parse(&record.value).ok_or(NoToken::ForeignKey);
        self.learn(record.map(parse).transpose(), revision);
    }

    /// Takes in that a transaction has passed its gate, and returns whether its tickets count.
    pub fn confirm(&mut self, block: Block, revision: Revision, now: Instant) -> bool {
        self.learn(Ok(Some(block)), revision);
        let asked = self.time(now).map(|time| time - LATEST_ANSWER.as_millis() as u64);
        block.has(revision) && asked.is_some_and(|asked| offset::clock(asked) < block.end())
    }

    /// etcd was restored or replaced.
    pub fn start_over(&mut self) {
        self.learn(Ok(None), self.revision);
        self.revision = 0;
    }

    /// Why no ticket can be given a token now, if that is so.
    pub fn obstacle(&self, revision: Revision, now: Instant) -> Option<NoToken> {
        self.key.as_ref().and_then(|_| self.choose(revision, now).err())
    }

    /// `revision` is the latest that was heard of. `None` if tokens are plain revisions.
    pub fn numbering(
        &self,
        revision: Revision,
        is_recent: bool,
        now: Instant,
    ) -> Result<Option<Numbering>, NoToken> {
        let Some(key) = self.key.clone() else { return Ok(None) };
        let (stored, block) = (self.stored?, self.choose(revision, now)?);
        let expected = match stored {
            None => Expected::Absent,
            // Others may have opened the same block since we looked, which does no harm.
            Some(stored) if stored < block && is_recent => {
                Expected::Below(Block { offset: block.offset + 1, ..block }.to_value())
            }
            Some(stored) => Expected::Equal(stored.to_value()),
        };
        let new_value = (stored != Some(block)).then(|| block.to_value());
        Ok(Some(Numbering { block, gate: Write::Gate { key, expected, new_value } }))
    }

    fn choose(&self, revision: Revision, now: Instant) -> Result<Block, NoToken> {
        let by_clock = offset::clock(self.time(now).ok_or(NoToken::Clock)?);
        // Also above every token that is a plain revision.
        let least = by_clock.max(self.floor).max(revision + BLOCK_SIZE);
        match self.stored? {
            Some(stored) if least < stored.end() && stored.has(revision + SPARE_NUMBERS) => {
                Ok(stored)
            }
            stored => Block::around(least.max(stored.map_or(0, Block::end)), revision)
                .ok_or(NoToken::TooHigh),
        }
    }

    fn learn(&mut self, stored: Result<Option<Block>, NoToken>, revision: Revision) {
        if revision < self.revision {
            return;
        }
        if let Ok(Some(known)) = self.stored
            && stored.ok().flatten() < Some(known)
        {
            self.floor = self.floor.max(known.end());
        }
        (self.stored, self.revision) = (stored, revision);
    }

    fn time(&self, now: Instant) -> Option<u64> {
        self.reading.map(|(time, at)| time + (now - at).as_millis() as u64)
    }
}
