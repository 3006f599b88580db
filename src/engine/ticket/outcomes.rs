//! What a ticket sends to etcd, and what it makes of the answers.

use super::{
    Phase, Ticket, Waiter,
    keys::{Contribution, Finding, Mishap},
};
use crate::{
    engine::{
        call::{Error, Loss},
        checks::Sighting,
        commits::{Blame, Draft, Failure, Job, Lane},
        context::Context,
        leases::LeaseNews,
        messages::Report,
    },
    store::{Revision, Written},
};

impl Ticket {
    pub fn contribute(&mut self, lane: Lane, draft: &mut Draft, cx: &mut Context) -> Contribution {
        self.keys.contribute(self.goal(cx), lane, draft, cx)
    }

    pub fn finish_write(
        &mut self,
        job: Job,
        results: Vec<Written>,
        revision: Revision,
        cx: &mut Context,
    ) {
        let mishaps = self.keys.finish_write(job, results, revision, cx);
        self.suffer(mishaps, cx);
    }

    /// Returns a ticket for keys that may still appear.
    pub fn fail_write(&mut self, failure: &Failure, cx: &mut Context) -> Option<Box<Self>> {
        let doubtful = self.keys.fail_write(failure, cx);
        if let Blame::Refused(error) = &failure.blame {
            self.refuse(error, cx);
        }
        doubtful.map(Self::discard)
    }

    /// Returns true if it has to advance. Most reads tell a ticket nothing new.
    pub fn observe(&mut self, sighting: &Sighting, cx: &mut Context) -> bool {
        match self.keys.observe(sighting, cx) {
            Finding::Nothing => return self.waiter().is_some_and(Waiter::is_confirming),
            Finding::Changed => {}
            Finding::Mishap(mishap) => self.suffer([mishap], cx),
        }
        true
    }

    pub fn hear(&mut self, news: LeaseNews, cx: &mut Context) {
        match news {
            LeaseNews::Changed => {}
            LeaseNews::Gone(lease) => self.suffer(self.keys.lose_lease(lease, &cx.leases), cx),
            LeaseNews::Refused(error) => self.refuse(&error, cx),
        }
    }

    /// etcd was restored or replaced. A call that had no place yet has lost nothing.
    pub fn start_over(&mut self, cx: &mut Context) {
        if self.keys.position().is_some() {
            self.lose(Loss::Restored, cx);
        }
        self.keys.start_over(cx);
    }

    pub(super) fn suffer(&mut self, mishaps: impl IntoIterator<Item = Mishap>, cx: &mut Context) {
        for mishap in mishaps {
            match (mishap, &mut self.phase) {
                (Mishap::Removed { was_ours: false }, Phase::Waiting(waiter))
                    if self.keys.are_foreign() =>
                {
                    waiter.start_over(&mut self.keys);
                    self.keys.disown(cx);
                }
                (Mishap::Removed { .. }, Phase::Ended(ending)) => {
                    if !self.keys.may_have_deleted() {
                        ending.note_loss();
                    }
                }
                (Mishap::Removed { .. }, _) => self.lose(Loss::KeyRemoved, cx),
                (Mishap::Recalled, _) => self.lose(Loss::Recalled, cx),
                (Mishap::Left(loss), _) => {
                    self.lose(loss, cx);
                    self.keys.disown(cx);
                }
            }
        }
    }

    /// Ends it, and tells whoever relies on its keys.
    pub(super) fn lose(&mut self, loss: Loss, cx: &mut Context) {
        match &mut self.phase {
            Phase::Waiting(_) => {
                let name = cx.name_of(&self.keys.queues()[0]);
                let token = self.keys.token();
                cx.outbox.report(Report::Lost { name, token, loss });
                self.fail_waiter(Error::Lost(loss), cx);
            }
            Phase::Held(hold) => hold.lose(loss, &self.keys, cx),
            Phase::Resting(_) | Phase::Ended(_) => {}
        }
        self.end(cx);
    }

    /// etcd has refused a write or a lease. That fails only the calls that cannot do without it.
    fn refuse(&mut self, error: &Error, cx: &mut Context) {
        self.keys.postpone(cx.now);
        match &mut self.phase {
            Phase::Waiting(waiter) if waiter.needs_write(&self.keys, cx) => {
                self.fail_waiter(error.clone(), cx);
            }
            Phase::Held(hold) => hold.refuse(error, &self.keys, cx),
            Phase::Waiting(_) | Phase::Resting(_) | Phase::Ended(_) => {}
        }
    }
}
