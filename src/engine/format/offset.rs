//! Fencing tokens, and the key that ties them to the clock.
//!
//! A ticket's *number* is its create revision plus an *offset*, and its token is 1000 times that,
//! plus its place. A restore takes etcd's revision back, but not the wall clock. So numbers are
//! given out in *blocks* that follow the clock, each with the offset that leads into it.

use std::{ops::RangeInclusive, str};

use bytes::Bytes;

pub use crate::queueing::{PLACES_PER_REVISION, tokens_after};
use crate::store::Revision;

/// Two seconds of the clock.
pub const BLOCK_SIZE: i64 = 2000 * NUMBERS_PER_MILLISECOND;

/// Every token with an offset is higher, and no etcd gets that far by writing.
pub const LOWEST_TOKEN: i64 = 1_700_000_000_000_000;

const NUMBERS_PER_MILLISECOND: i64 = 4;
/// Makes tokens last until 2083, and still puts them above those of `--dev`, whose numbers are
/// plain Unix milliseconds.
const CLOCK_SHIFT: i64 = 5_300_000_000_000;
/// From 2026 to 2083, in Unix milliseconds.
const PLAUSIBLE_TIMES: RangeInclusive<u64> = 1_767_225_600_000..=3_576_700_000_000;
/// JavaScript's numbers are exact up to here.
const TOKEN_LIMIT: i64 = 1 << 53;
/// Sidecars that have heard of nearly the same revision thus choose the same offset.
const REVISION_GRAIN: Revision = 1000;
const DIGITS: usize = 13;

/// The value of `<prefix>offset`. It only rises, in this order, which is also that of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    /// Its lowest number.
    pub first: i64,
    pub offset: i64,
}

pub fn token(created: Revision, offset: i64, place: u16) -> i64 {
    let number = created.saturating_add(offset);
    number.saturating_mul(PLACES_PER_REVISION.into()).saturating_add(place.into())
}

pub fn is_plausible(unix_millis: u64) -> bool {
    PLAUSIBLE_TIMES.contains(&unix_millis)
}

/// The number that the clock has reached.
pub fn clock(unix_millis: u64) -> i64 {
    unix_millis as i64 * NUMBERS_PER_MILLISECOND - CLOCK_SHIFT
}

impl Block {
    /// The block that has `number`, for the revisions from `revision` on. `None` past 2^53.
    pub fn around(number: i64, revision: Revision) -> Option<Self> {
        let first = number - number % BLOCK_SIZE;
        let block = Self { first, offset: first - (revision - revision % REVISION_GRAIN) };
        (token(block.end(), 0, 0) <= TOKEN_LIMIT).then_some(block)
    }

    pub fn parse(value: &[u8]) -> Option<Self> {
        let (first, offset) = str::from_utf8(value).ok()?.split_once(' ')?;
        let number = |text: &str| text.parse::<u64>().ok().filter(|_| text.len() == DIGITS);
        let block = Self { first: number(first)? as i64, offset: number(offset)? as i64 };
        (block.to_value() == value).then_some(block)
    }

    pub fn to_value(self) -> Bytes {
        format!("{:0DIGITS$} {:0DIGITS$}", self.first, self.offset).into()
    }

    /// The first number of the next block.
    pub fn end(self) -> i64 {
        self.first + BLOCK_SIZE
    }

    /// Whether it has the number of a ticket that is created at `revision`.
    pub fn has(self, revision: Revision) -> bool {
        (self.first..self.end()).contains(&(revision + self.offset))
    }

    /// By how many milliseconds it is ahead of the clock, which is negative once it has begun.
    pub fn lead(self, unix_millis: u64) -> i64 {
        (self.first - clock(unix_millis)) / NUMBERS_PER_MILLISECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plausible_time_has_tokens_above_those_of_dev_and_under_2_to_the_53() {
        for time in [*PLAUSIBLE_TIMES.start(), *PLAUSIBLE_TIMES.end()] {
            let block = Block::around(clock(time), 2).unwrap();
            assert!(block.has(2) && block.first > time as i64);
            assert!(token(block.end() - 1, 0, 999) < 1 << 53);
        }
        assert_eq!(Block::around((1 << 53) / 1000, 2), None);
    }

    #[test]
    fn values_sort_as_their_blocks_do() {
        let blocks = [(8000, 7000), (8000, 8000), (16_000, 0), (1_894_000_000_000, 9)];
        let blocks = blocks.map(|(first, offset)| Block { first, offset });
        assert!(blocks.is_sorted() && blocks.map(Block::to_value).is_sorted());
        assert_eq!(blocks.map(|block| Block::parse(&block.to_value())), blocks.map(Some));
        for junk in ["", "8000 7000", "+000000008000 0000000007000"] {
            assert_eq!(Block::parse(junk.as_bytes()), None);
        }
    }
}
