//! Writes holds to the log, at a bounded rate, for `sidelock history` to read back.
//!
//! Each process numbers its records, so that a reader can tell which are missing.

use std::{collections::HashMap, sync::Arc};

use crate::{
    engine::{HoldRecord, format::Mode},
    time::UnixMillis,
};

/// Logged whatever `--log-level` says.
pub(super) const TARGET: &str = "sidelock::history";
/// The limits below start afresh this often, in milliseconds.
const PERIOD: u64 = 5000;
const RECORDS_OF_ONE_LOCK: u32 = 100;
/// Short holds that end well may take only half, which leaves room for those that explain incidents.
const RECORDS: u32 = 2000;
/// Past this many names in a period, holds are only counted.
const NAMES: usize = 3000;
/// From this length on, the engine reports a hold while it lasts.
const LONG_HOLD: u64 = 1000;

/// Times are Unix milliseconds.
pub struct History {
    sidecar: Arc<str>,
    /// When this process started, which tells it from others with its id.
    boot: u64,
    sequence: u64,
    period_start: u64,
    records: u32,
    locks: HashMap<String, Lock>,
    omitted: Option<Sum>,
}

#[derive(Default)]
struct Lock {
    records: u32,
    unwritten: Option<Sum>,
}

struct Sum {
    holds: u64,
    start: u64,
    end: u64,
    first_token: i64,
    last_token: i64,
    waited: u64,
    held: u64,
}

macro_rules! write_record {
    ($history:expr, $kind:literal, $($fields:tt)*) => {{
        $history.sequence += 1;
        let (sidecar, boot, seq) = (&*$history.sidecar, $history.boot, $history.sequence);
        tracing::info!(target: TARGET, history = $kind, sidecar, boot, seq, $($fields)*);
    }};
}

impl History {
    pub fn start(sidecar: Arc<str>) -> Self {
        let boot = UnixMillis::now().0;
        let (locks, omitted) = (HashMap::new(), None);
        let mut history =
            Self { sidecar, boot, sequence: 0, period_start: boot, records: 0, locks, omitted };
        write_record!(history, "started", "history starts");
        history
    }

    pub fn record(&mut self, hold: &HoldRecord) {
        // A summary says that its holds were unlocked, so no other may go into one.
        let is_unlocked = hold.end == Some("unlocked") && hold.valid_for.is_zero();
        let is_routine = is_unlocked && held(hold) < LONG_HOLD;
        for name in &hold.names {
            if !self.locks.contains_key(name) && self.locks.len() < NAMES {
                self.locks.insert(name.clone(), Lock::default());
            }
            match self.locks.get_mut(name) {
                Some(lock) if is_routine && has_room(lock, self.records) => lock.records += 1,
                _ if !is_routine && self.records < RECORDS => {}
                Some(lock) if is_unlocked => {
                    Sum::add(&mut lock.unwritten, hold);
                    continue;
                }
                _ => {
                    Sum::add(&mut self.omitted, hold);
                    continue;
                }
            }
            self.write(name, hold);
        }
    }

    /// Call about once a second.
    pub fn tick(&mut self) {
        let now = UnixMillis::now().0;
        // The wall clock may also have been set back.
        if now.abs_diff(self.period_start) >= PERIOD {
            self.period_start = now;
            self.end_period();
        }
    }

    fn write(&mut self, name: &str, hold: &HoldRecord) {
        self.records += 1;
        let (mode, limit) = match hold.label.terms.mode {
            _ if hold.label.candidate => ("election", None),
            _ if hold.label.terms.unfair => ("unfair", None),
            Mode::Exclusive => ("exclusive", None),
            Mode::Shared => ("shared", None),
            Mode::Semaphore { limit } => ("semaphore", Some(limit)),
        };
        let [valid, lingers] = [hold.valid_for, hold.lingers_for].map(|it| it.as_millis() as u64);
        let tells_validity = valid > 0 || hold.end.is_some_and(|cause| cause != "unlocked");
        write_record!(
            self,
            "hold",
            name,
            token = hold.token,
            owner = hold.label.owner,
            note = hold.label.note,
            mode,
            limit,
            waited_ms = hold.waited.map(|waited| waited.as_millis() as u64),
            start = %UnixMillis(hold.granted_at),
            held_ms = held(hold),
            ended = hold.end,
            valid_ms = tells_validity.then_some(valid),
            linger_ms = (lingers > 0).then_some(lingers),
            "{}",
            if hold.end.is_some() { "a hold ended" } else { "a hold lasts" }
        );
    }

    fn end_period(&mut self) {
        self.records = 0;
        for (name, lock) in std::mem::take(&mut self.locks) {
            let Some(sum) = lock.unwritten else { continue };
            write_record!(
                self,
                "summary",
                name,
                holds = sum.holds,
                first_token = sum.first_token,
                last_token = sum.last_token,
                waited_ms = sum.waited,
                held_ms = sum.held,
                start = %UnixMillis(sum.start),
                end = %UnixMillis(sum.end),
                "holds of a busy lock, summed up"
            );
        }
        if let Some(Sum { holds: records, start, end, .. }) = self.omitted.take() {
            let (start, end) = (UnixMillis(start), UnixMillis(end));
            write_record!(self, "omitted", records, %start, %end, "too many locks to record");
        }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.end_period();
        write_record!(self, "stopped", "history stops");
    }
}

impl Sum {
    fn add(sum: &mut Option<Self>, hold: &HoldRecord) {
        let (start, end, token) = (hold.granted_at, hold.seen_at, hold.token);
        let (first_token, last_token) = (token, token);
        let empty = Self { holds: 0, start, end, first_token, last_token, waited: 0, held: 0 };
        let sum = sum.get_or_insert(empty);
        sum.holds += 1;
        (sum.start, sum.end) = (sum.start.min(start), sum.end.max(end));
        (sum.first_token, sum.last_token) = (sum.first_token.min(token), sum.last_token.max(token));
        sum.waited += hold.waited.unwrap_or_default().as_millis() as u64;
        sum.held += held(hold);
    }
}

fn has_room(lock: &Lock, records: u32) -> bool {
    lock.records < RECORDS_OF_ONE_LOCK && records < RECORDS / 2
}

fn held(hold: &HoldRecord) -> u64 {
    hold.seen_at.saturating_sub(hold.granted_at)
}
