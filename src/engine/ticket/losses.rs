//! What a ticket makes of news from etcd, most of which is bad.

use std::time::Instant;

use super::{
    Phase, Ticket, Waiter,
    keys::{Finding, KeyLoss},
};
use crate::engine::{
    call::{Error, Loss},
    checks::KeyRead,
    context::Context,
    leases::LeaseNews,
    messages::Report,
};

impl Ticket {
    /// Returns true if it has to advance. That its keys are still there matters only to a grant.
    pub fn observe(&mut self, read: &KeyRead, cx: &mut Context) -> bool {
        match self.keys.observe(read, &mut cx.etcd, cx.sidecar.now) {
            Finding::Nothing => return self.waiter().is_some_and(Waiter::is_confirming),
            Finding::Changed => {}
            Finding::Loss(loss) => self.on_key_loss([loss], cx),
        }
        true
    }

    pub fn hear(&mut self, news: LeaseNews, cx: &mut Context) {
        match news {
            LeaseNews::Changed => {}
            LeaseNews::Gone(lease) => {
                self.on_key_loss(self.keys.loss_with(lease, &cx.etcd.leases), cx)
            }
            LeaseNews::Refused(error) => self.refuse(&error, cx),
        }
    }

    /// etcd was restored or replaced. A call that had no place yet has lost nothing.
    pub fn start_over(&mut self, cx: &mut Context) {
        if self.keys.position().is_some() {
            self.lose(Loss::Restored, cx);
        }
        self.keys.start_over(&mut cx.etcd, cx.sidecar.now);
    }

    pub fn on_key_loss(&mut self, losses: impl IntoIterator<Item = KeyLoss>, cx: &mut Context) {
        for loss in losses {
            match (loss, &mut self.phase) {
                (KeyLoss::Removed { was_ours: false }, Phase::Waiting(waiter))
                    if self.keys.are_foreign() =>
                {
                    waiter.start_over(&mut self.keys);
                    self.keys.disown(&mut cx.etcd, cx.sidecar.now);
                }
                (KeyLoss::Removed { .. }, Phase::Ended(ending)) => {
                    if !self.keys.may_have_deleted() {
                        ending.note_loss();
                    }
                }
                (KeyLoss::Removed { .. }, _) => self.lose(Loss::KeyRemoved, cx),
                (KeyLoss::Recalled, _) => self.lose(Loss::Recalled, cx),
                (KeyLoss::Left(loss), _) => {
                    self.lose(loss, cx);
                    self.keys.disown(&mut cx.etcd, cx.sidecar.now);
                }
            }
        }
    }

    /// Whether its hold was lost, and work may still be running under it.
    pub fn is_stopping(&self, now: Instant) -> bool {
        matches!(&self.phase, Phase::Ended(ending) if ending.is_stopping(&self.keys, now))
    }

    /// Ends it, and tells whoever relies on its keys.
    pub(super) fn lose(&mut self, loss: Loss, cx: &mut Context) {
        match &mut self.phase {
            Phase::Waiting(_) => {
                let name = cx.sidecar.name_of(&self.keys.queues()[0]);
                let token = self.keys.token();
                cx.sidecar.outbox.report(Report::Lost { name, token, loss });
                self.fail_waiter(Error::Lost(loss), cx);
            }
            Phase::Held(hold) => hold.lose(loss, &self.keys, &mut cx.sidecar),
            Phase::Idle(_) | Phase::Ended(_) => {}
        }
        self.end(cx);
    }

    /// etcd has refused a write or a lease. That fails only the calls that cannot do without it.
    pub fn refuse(&mut self, error: &Error, cx: &mut Context) {
        self.keys.postpone(cx.sidecar.now);
        match &mut self.phase {
            Phase::Waiting(waiter) if waiter.needs_write(&self.keys, &cx.etcd.leases) => {
                self.fail_waiter(error.clone(), cx);
            }
            Phase::Held(hold) => hold.refuse(error, &self.keys, &cx.etcd.leases, &mut cx.sidecar),
            Phase::Waiting(_) | Phase::Idle(_) | Phase::Ended(_) => {}
        }
    }
}
