//! An unfair ticket after an `Unlock`, while another hold may follow.

use std::{
    mem,
    time::{Duration, Instant},
};

use crate::engine::{
    commits::Lane,
    leases::Plan,
    ticket::{
        keys::{Goal, Keys, Live},
        linger::Linger,
    },
    timers::Alarm,
};

pub struct Idle {
    since: Instant,
    /// For an adopted ticket: the `Unlock` may be a replay, and a later holder at work.
    linger: Linger,
}

impl Idle {
    pub fn new(since: Instant, linger: Linger) -> Self {
        Self { since, linger }
    }

    pub fn since(&self) -> Instant {
        self.since
    }

    pub fn goal(&self, keys: &Keys, now: Instant) -> Goal {
        let plan = Plan::for_holding(keys.terms(), Duration::ZERO);
        Goal::Live(Live::new(plan, Lane::Hold, now + keys.terms().ttl))
    }

    /// `until` is the end of its turn.
    pub fn is_over(&self, until: Option<Instant>, alarm: &mut Alarm) -> bool {
        until.max(self.linger.until(false)).is_none_or(|until| alarm.wait_for(until))
    }

    pub fn take_linger(&mut self) -> Linger {
        mem::take(&mut self.linger)
    }
}
