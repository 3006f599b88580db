//! A ticket that nobody may use any more, until its keys are gone.

use std::time::{Duration, Instant};

use super::{
    keys::{Goal, Keys, Version},
    linger::Linger,
};
use crate::engine::{
    call::{Answer, CallId},
    context::Sidecar,
    etcd_health::{EtcdHealth, PATIENCE},
    format::Tag,
    timers::Alarm,
};

/// How long the delete of a recalled key waits for the write which says that its holder has stopped.
const REPORT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Ending {
    linger: Linger,
    unlocks: Vec<Unlock>,
    offers_hand_off: bool,
    /// The contents which say that a recalled holder has stopped, and until when to wait for them.
    report: Option<(Version, Instant)>,
}

struct Unlock {
    call: CallId,
    was_held: bool,
    deadline: Instant,
}

impl Ending {
    pub fn new(linger: Linger) -> Self {
        Self { linger, ..Self::default() }
    }

    /// Whether the next ticket need not wait for the delete. The offer stands until the key is
    /// gone, because that ticket's enqueue may be in flight.
    pub fn offers_hand_off(&self) -> bool {
        self.offers_hand_off
    }

    /// Whether a holder that has not unlocked has validity left.
    pub fn is_stopping(&self, keys: &Keys, now: Instant) -> bool {
        self.linger.promised_until(keys.terms().lock_delay) > Some(now)
    }

    pub fn goal(&self, keys: &Keys, now: Instant) -> Goal {
        let until = self.until(keys).max(self.reporting_until(keys));
        if until.is_some_and(|until| now < until) { Goal::Stay } else { Goal::Delete }
    }

    /// For the `Unlock` that has ended the hold.
    pub fn finish_unlock(&mut self, call: CallId, keys: &Keys, now: Instant) {
        self.unlocks.push(Unlock { call, was_held: true, deadline: now + PATIENCE });
        self.offers_hand_off = keys.may_hand_off();
    }

    /// For an `Unlock` after the end. That holder has stopped, so the keys need not wait out its
    /// validity. `lock_delay` stays, unless the holder has only done as it was asked.
    pub fn unlock_late(&mut self, call: CallId, handle: Tag, keys: &Keys, now: Instant) {
        if !keys.terms().lingers() || keys.label().recalled {
            self.linger.excuse(handle);
        }
        self.unlocks.push(Unlock { call, was_held: false, deadline: now + PATIENCE });
    }

    /// A key has gone, and no delete of ours can have done that.
    pub fn note_loss(&mut self) {
        self.unlocks.iter_mut().for_each(|unlock| unlock.was_held = false);
    }

    pub fn advance(
        &mut self,
        keys: &mut Keys,
        health: &EtcdHealth,
        sidecar: &mut Sidecar,
        alarm: &mut Alarm,
    ) {
        if keys.label().recalled {
            self.answer_recall(keys, sidecar, alarm);
        }
        let until = self.until(keys).filter(|until| !alarm.wait_for(*until));
        if let Some(until) = until.filter(|_| keys.terms().lingers()) {
            self.mark_as_ended(until, keys, sidecar, alarm);
        }
        let is_released = keys.are_gone() || until.is_some() && keys.are_at_rest(sidecar.now);
        self.unlocks.retain(|&Unlock { call, was_held, deadline }| {
            if is_released {
                sidecar.outbox.answer(call, Answer::Unlocked { was_held });
            } else if alarm.wait_for(health.give_up_at(deadline)) {
                sidecar.outbox.fail(call, health.unavailable());
            } else {
                return true;
            }
            false
        });
    }

    /// Keys that outlast this process have to say that they cannot be adopted, and when they are
    /// due. Others act on that time by their wall clocks, so it waits until no validity is left.
    fn mark_as_ended(&self, until: Instant, keys: &mut Keys, sidecar: &Sidecar, alarm: &mut Alarm) {
        let promised = self.linger.promised_until(keys.terms().lock_delay);
        let is_due = keys.label().until.is_none() && promised.is_none_or(|it| alarm.wait_for(it));
        if is_due || !keys.label().ended {
            let due =
                is_due.then(|| sidecar.unix_millis + (until - sidecar.now).as_millis() as u64);
            keys.edit(|label| (label.ended, label.until) = (true, due));
        }
    }

    /// A delete looks the same whether the holder stopped or ran out, so the label tells the operator.
    fn answer_recall(&mut self, keys: &mut Keys, sidecar: &Sidecar, alarm: &mut Alarm) {
        match self.linger.promised_until(keys.terms().lock_delay) {
            Some(promised) if keys.label().stop_by.is_none() => {
                let left = promised.saturating_duration_since(sidecar.now).as_millis() as u64;
                keys.edit(|label| label.stop_by = Some(sidecar.unix_millis + left));
            }
            None if !keys.label().stopped => {
                keys.edit(|label| label.stopped = true);
                self.report = Some((keys.contents().version(), sidecar.now + REPORT_PATIENCE));
            }
            _ => {}
        }
        if let Some(deadline) = self.reporting_until(keys) {
            alarm.wait_for(deadline);
        }
    }

    fn reporting_until(&self, keys: &Keys) -> Option<Instant> {
        let (version, deadline) = self.report?;
        (!keys.contents().has_stored(version)).then_some(deadline)
    }

    fn until(&self, keys: &Keys) -> Option<Instant> {
        self.linger.until(keys.label().recalled)
    }
}
