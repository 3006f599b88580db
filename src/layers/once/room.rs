//! Keeps the records of all sidecars within a limit, so that they cannot fill etcd under the locks.
//!
//! To count them all would take etcd milliseconds. But their keys are hashes, and so spread evenly:
//! the keys are cut into equal parts, and each part may have its share of the limit.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Done, Error, commit, delete};
use crate::{
    inspect::Inspector,
    store::{MAX_OPERATIONS, Range},
};

const MOST_IN_A_PART: u32 = 1000;
/// After a sweep that found nothing, so that a flood of refused calls does not keep etcd reading.
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

pub struct Room {
    limit: u32,
    parts: u64,
    last_vain_sweep: Mutex<Option<Instant>>,
}

impl Room {
    pub fn new(limit: u32) -> Self {
        let parts = limit.div_ceil(MOST_IN_A_PART).into();
        Self { limit, parts, last_vain_sweep: Mutex::default() }
    }

    /// The keys that are counted together with that of `hash`.
    pub fn part(&self, prefix: &str, hash: u128) -> Range {
        let width = (1u64 << 32).div_ceil(self.parts);
        let first = (hash >> 96) as u64 / width * width;
        let last = (first + width - 1).min(u32::MAX.into());
        let through = Range::prefixed(format!("{prefix}{last:08x}").as_bytes(), MAX_OPERATIONS);
        Range { start: format!("{prefix}{first:08x}").into(), ..through }
    }

    /// Fails unless a part that has `records` can take another.
    pub async fn admit(&self, etcd: &Inspector, part: Range, records: usize) -> Result<(), Error> {
        let most = (u64::from(self.limit) / self.parts) as usize;
        if records < most {
            return Ok(());
        }
        let mut last_vain_sweep = self.last_vain_sweep.lock().await;
        if last_vain_sweep.is_none_or(|last| last.elapsed() > SWEEP_PAUSE) {
            if sweep(etcd, part).await? < most {
                return Ok(());
            }
            *last_vain_sweep = Some(Instant::now());
        }
        Err(Error::Records(self.limit))
    }
}

/// Deletes the overdue records, whose leases elections may have prolonged, and counts the others.
async fn sweep(etcd: &Inspector, mut range: Range) -> Result<usize, Error> {
    let mut kept = 0;
    loop {
        let (page, _) = etcd.fitting_page(range.clone()).await?;
        let overdue = page.records.iter().filter(|record| Done::in_force(record).is_none());
        let deletes: Vec<_> = overdue.map(delete).collect();
        kept += page.records.len() - deletes.len();
        if !deletes.is_empty() {
            commit(etcd, deletes).await?;
        }
        let Some(rest) = range.rest_after(&page) else { return Ok(kept) };
        range = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_in_its_own_part_and_a_hundred_thousand_fit_the_default() {
        let room = Room::new(125_000);
        let mut counts = std::collections::HashMap::<_, u32>::new();
        let hashes = (0..100_000).map(|number| super::super::hash(&format!("webhook/{number}")));
        for hash in hashes.chain([0, u128::MAX]) {
            let (key, part) = (format!("p/done.{hash:032x}"), room.part("p/done.", hash));
            assert!(part.start <= key.as_bytes() && key.as_bytes() < &part.end[..], "{key}");
            *counts.entry(part.start).or_default() += 1;
        }
        assert_eq!(counts.len(), 125);
        assert!(counts.values().all(|count| *count < MOST_IN_A_PART));
    }
}
