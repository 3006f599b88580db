//! An unfair ticket after an `Unlock`, while another hold may follow.

use std::{
    mem,
    time::{Duration, Instant},
};

use crate::engine::{
    commits::Lane,
    leases::{Leases, Plan},
    ticket::{
        keys::{Goal, Keys, Live},
        linger::Linger,
    },
    timers::Alarm,
};

pub struct Idle {
    /// Until then it may be granted again.
    until: Option<Instant>,
    /// For an adopted ticket: the `Unlock` may be a replay, and a later holder at work.
    linger: Linger,
}

impl Idle {
    pub fn new(until: Option<Instant>, linger: Linger) -> Self {
        Self { until, linger }
    }

    pub fn goal(&self, keys: &Keys, now: Instant) -> Goal {
        let plan = Plan::for_holding(keys.terms(), Duration::ZERO);
        Goal::Live(Live::new(plan, Lane::Hold, now + keys.terms().ttl))
    }

    /// Whether it could grant a hold at once, with a validity that is worth having.
    pub fn can_grant(&self, keys: &Keys, leases: &Leases, now: Instant) -> bool {
        Some(now) < self.until && keys.safe_until(leases) > Some(now + keys.terms().ttl / 2)
    }

    pub fn is_over(&self, alarm: &mut Alarm) -> bool {
        self.until.max(self.linger.until(false)).is_none_or(|until| alarm.wait_for(until))
    }

    pub fn take_linger(&mut self) -> Linger {
        mem::take(&mut self.linger)
    }
}
