//! Nobody starves: neither behind an unfair ticket, nor by stepping aside.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use sidelock::internals::{
    engine::{
        CallId,
        format::{Label, Mode, queue_of},
    },
    store::Key,
};

use crate::{
    checker::roughly,
    network::children,
    sidecar::Process,
    tickets::Rank,
    world::{Time, World, millis},
};

/// With a rival, a turn's last hold may start this long after its first.
const LONGEST_TURN: Duration = Duration::from_millis(60);
/// Or this long after the rival came, if no message is lost or late.
const TIME_TO_HEAR: Duration = Duration::from_millis(60);
/// And this long after, whatever happens.
const TIME_TO_READ: Duration = Duration::from_millis(1010);

pub struct Turn {
    pub latest: i64,
    began: Time,
    process: Process,
}

#[derive(Default)]
pub struct Asides {
    tokens: BTreeSet<i64>,
    /// When each call first stepped aside, and when last.
    times: BTreeMap<CallId, (Time, Time)>,
}

impl Asides {
    pub fn has(&self, token: i64) -> bool {
        self.tokens.contains(&token)
    }
}

impl World {
    /// Fencing and fairness within an unfair ticket. A retry may get the latest token again.
    pub fn check_turn(&mut self, sidecar: usize, key: &Key, rank: Rank, token: i64) {
        let (process, now) = (self.process(sidecar), self.now);
        if self.checker.is_upset(rank) {
            return;
        }
        let was_adopted = self.checker.was_adopted(token);
        let turn =
            self.checker.turns.entry(rank).or_insert(Turn { latest: token, began: now, process });
        // Once a handle has had its hold adopted, a retry finds that hold as it would any other.
        let is_retry = token == turn.latest && was_adopted;
        assert!(turn.process == process || is_retry, "{rank} is granted by a second process");
        assert!(turn.latest <= token, "fencing: {token} is granted after {}", turn.latest);
        let began = turn.began;
        if mem::replace(&mut turn.latest, token) == token {
            return;
        }
        self.count("schedule: an unfair ticket is granted again");
        if now - began <= LONGEST_TURN {
            return;
        }
        self.count("schedule: an unfair ticket is kept past its turn");
        let queue = queue_of(key);
        let tickets = children(self.etcd.model.records(), &queue).map(|it| self.tickets.of(it));
        for rival in tickets.filter(|it| it.rank > rank && !self.checker.is_upset(it.rank)) {
            let is_calm = self.is_untroubled_since(sidecar, began.saturating_sub(millis(1000)));
            let (waited, most) =
                (now - rival.since, if is_calm { TIME_TO_HEAR } else { TIME_TO_READ });
            assert!(waited <= most, "order: {rank} is kept from {} for {waited:?}", rival.rank);
        }
    }

    /// Each time, a call has waited at least as long again as before.
    pub fn check_step_aside(&mut self, token: i64) {
        self.checker.asides.tokens.insert(token);
        let record = self.keys().find(|record| self.tickets.of(record).token == Some(token));
        let Some(label) = record.and_then(Label::of) else { return };
        self.count(match label.terms.mode {
            Mode::Exclusive => "schedule: an exclusive call steps aside",
            Mode::Shared => "schedule: a shared call steps aside",
            Mode::Semaphore { .. } => "schedule: a call for permits steps aside",
        });
        let mut calls = self.callers.iter().filter_map(|caller| caller.listening_call());
        let Some((call, _)) = calls.find(|(_, job)| job.request.note == label.note) else { return };
        let now = self.now;
        let (first, last) = self.checker.asides.times.entry(call).or_insert((now, now));
        let (first, last) = (*first, mem::replace(last, now));
        if last < now {
            let least = roughly(last - first + millis(500));
            assert!(now - last >= least, "order: call {call} steps aside again too soon");
            self.count("schedule: a call steps aside again");
        }
    }
}
