//! An unfair ticket after an `Unlock`, while another hold may follow.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    keys::{Goal, Keys},
    linger::Linger,
};
use crate::engine::{commits::Lane, context::Context, leases::Plan, timers::Alarm};

pub struct Rest {
    /// Until then it may be granted again.
    until: Option<Instant>,
    /// For an adopted ticket: the `Unlock` may be a replay, and a later holder at work.
    linger: Linger,
}

impl Rest {
    pub fn new(until: Option<Instant>, linger: Linger) -> Self {
        Self { until, linger }
    }

    pub fn goal(&self, keys: &Keys, now: Instant) -> Goal {
        Goal::Live {
            plan: Plan::for_holding(keys.terms(), Duration::ZERO),
            promised_until: now + keys.terms().ttl,
            lane: Lane::Hold,
            is_pressing: false,
        }
    }

    /// Whether it could grant a hold at once, with a validity that is worth having.
    pub fn can_pass_on(&self, keys: &Keys, cx: &mut Context) -> bool {
        self.until.is_some_and(|until| cx.now < until)
            && keys.demand(cx.now + keys.terms().ttl / 2, cx).is_some()
    }

    /// A call that still stands by could not be given the lock, and needs a key of its own.
    pub fn is_over(&self, keys: &Keys, cx: &Context, alarm: &mut Alarm) -> bool {
        let until = self.until.max(self.linger.until(false));
        cx.rotas.next(keys.ticket()).is_some() || until.is_none_or(|until| alarm.wait_for(until))
    }

    pub fn take_linger(&mut self) -> Linger {
        mem::take(&mut self.linger)
    }
}
