//! Runs the shipped engine under seeded faults, and checks the promises at every step.
//!
//! `SIM_SEEDS` is how many seeds to run and `SIM_FIRST_SEED` where to start. A single seed prints
//! everything that happens.

mod caller;
mod checker;
mod clocks;
mod endpoints;
mod faults;
mod fencing;
mod network;
mod order;
mod restores;
mod sessions;
mod sidecar;
mod thaws;
mod tickets;
mod world;

use std::{
    collections::BTreeMap,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use world::{Tally, World};

const QUICK_SEEDS: u64 = 600;
/// A long run goes on after a failure, so that it finds more than one.
const MOST_FAILURES: usize = 20;

/// Schedules that break simpler designs. A run that misses one proves too little.
const MUST_REACH: [&str; 37] = [
    "schedule: a write from before a restart lands after adoption",
    "schedule: a handed-off key whose delete was lost meets its request_id",
    "schedule: a handle reaches a second live sidecar",
    "schedule: tied tickets straddle a page boundary",
    "schedule: a late write meets a slot's next user",
    "schedule: a stale read shows a slot's earlier user",
    "schedule: a late watch event concerns a slot's earlier user",
    "schedule: an old handle meets a slot's next user",
    "schedule: a request_id takes over a ticket of an earlier process",
    "schedule: a replaced leader acknowledges a renewal",
    "schedule: a member that has fallen behind answers a recheck",
    "schedule: a thawed leader revokes a lease that it knew",
    "schedule: a lease is granted in one term and answered in the next",
    "schedule: a move of unknown outcome lands",
    "keys swept",
    "schedule: a waiter reads only the keys near it",
    "schedule: a recalled holder unlocks",
    "schedule: a hold is adopted after an Extend",
    "schedule: an unfair ticket is granted again",
    "schedule: an unfair ticket is kept past its turn",
    "schedule: an exclusive call steps aside",
    "schedule: a shared call steps aside",
    "schedule: a call for permits steps aside",
    "schedule: a call steps aside again",
    "schedule: one watch stands in for many",
    "schedule: a busy queue tells of a delete",
    "schedule: a key is removed from a busy queue",
    "schedule: an old handle meets a later hold of its turn",
    "schedule: an old unfair Unlock is replayed after a restart",
    "schedule: an unfair hold is adopted",
    "schedule: a hold with a lock_delay is unlocked after it ran out",
    "schedule: tokens have to rise across a restore",
    "schedule: a running sidecar sees a restore",
    "schedule: a gate is shut",
    "schedule: a call would wait for its own hold",
    "schedule: a clock is ignored",
    "schedule: only a stray endpoint answers",
];

#[test]
fn the_promises_hold_under_faults() {
    let count = setting("SIM_SEEDS").unwrap_or(QUICK_SEEDS);
    let must_reach = if count >= QUICK_SEEDS { &MUST_REACH[..] } else { &[] };
    run_seeds(count, must_reach, |seed, is_traced| World::new(seed, is_traced).run());
}

/// These run the same engine, so a tenth as many seeds will do.
#[test]
fn the_promises_hold_on_sessions() {
    let count = setting("SIM_SEEDS").unwrap_or(QUICK_SEEDS);
    let must_reach = if count >= QUICK_SEEDS { &sessions::MUST_REACH[..] } else { &[] };
    run_seeds(count.div_ceil(10), must_reach, sessions::run);
}

fn run_seeds(count: u64, must_reach: &[&str], run: fn(u64, bool) -> Tally) {
    let first = setting("SIM_FIRST_SEED").unwrap_or(0);
    println!("{count} seeds from {first}");

    let progress = indicatif::ProgressBar::new(count);
    let next = AtomicU64::new(first);
    let failed = Mutex::new(Vec::new());
    let work = || {
        let mut total = Tally::new();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= first + count || failed.lock().unwrap().len() >= MOST_FAILURES {
                return total;
            }
            match catch_unwind(|| run(seed, count == 1)) {
                Ok(tally) => add(&mut total, tally),
                Err(_) => {
                    println!("seed {seed} failed; replay it with `scripts/simulate --seed {seed}`");
                    failed.lock().unwrap().push(seed);
                }
            }
            progress.inc(1);
        }
    };
    let mut total = BTreeMap::new();
    thread::scope(|scope| {
        let cores = thread::available_parallelism().unwrap().get();
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().for_each(|worker| add(&mut total, worker.join().unwrap()));
    });
    progress.finish_and_clear();

    total.iter().for_each(|(what, times)| println!("{times:>12}  {what}"));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let missed: Vec<_> = must_reach.iter().filter(|what| !total.contains_key(*what)).collect();
    assert!(missed.is_empty(), "never reached: {missed:#?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(World::new(seed, false).run(), World::new(seed, false).run(), "seed {seed}");
    }
}

fn add(total: &mut Tally, tally: Tally) {
    for (what, times) in tally {
        *total.entry(what).or_default() += times;
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}
