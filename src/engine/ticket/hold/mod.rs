//! A hold from its grant until its last handle is unlocked or runs out.

mod claim;
mod journal;
mod tenure;

use std::{mem, time::Instant};

pub use journal::Journal;
pub use tenure::Origin;

use super::{
    caller::Caller,
    keys::{Goal, Keys},
    linger::{Inheritance, Linger},
};
use crate::engine::{
    call::{Answer, CallId, Error, Intent, Limit, Loss, MAX_REENTRIES, Presentation},
    commits::Lane,
    context::Context,
    directory::Alias,
    format::{Digest, Handle, Terms},
    leases::MARGIN,
    messages::Report,
    timers::Alarm,
};
use claim::{Claim, Closing, Task};
use tenure::Tenure;

pub struct Hold {
    tenure: Tenure,
    /// There are several only after re-entry.
    claims: Vec<Claim>,
    /// What the claims that have been closed leave behind.
    linger: Linger,
    last_closing: Closing,
    /// Set if an earlier process may have granted it.
    inheritance: Option<Box<Inheritance>>,
    journal: Journal,
}

impl Hold {
    pub fn new(
        origin: Origin,
        inheritance: Option<Inheritance>,
        journal: Journal,
        keys: &Keys,
        cx: &mut Context,
    ) -> Self {
        let (tenure, mut linger) = (Tenure::new(origin, keys.terms(), cx), Linger::default());
        if inheritance.is_some() {
            linger.set_min_hold(tenure.min_hold_until());
        }
        if let Some(reentry) = origin.reentry {
            cx.directory.add(Alias::Reentry(reentry), keys.ticket());
        }
        let (claims, inheritance) = (Vec::with_capacity(1), inheritance.map(Box::new));
        Self { tenure, claims, linger, last_closing: Closing::NeverTold, inheritance, journal }
    }

    /// Continues a hold of an earlier process.
    pub fn adopt(handle: &Handle, keys: &Keys, cx: &mut Context) -> Self {
        let Handle { secret, reentry, inner_token, granted_at, .. } = *handle;
        let origin = Origin { secret, reentry, inner_token, granted_at };
        let (name, token) = (cx.name_of(&keys.queues()[0]), origin.token(keys));
        cx.outbox.report(Report::Adopted { name, token });
        let journal = Journal::new(origin, None, false, keys, cx);
        Self::new(origin, Some(Inheritance::new(keys.terms(), cx.now)), journal, keys, cx)
    }

    pub fn is_inherited(&self) -> bool {
        self.inheritance.is_some()
    }

    /// Whether somebody holds it, or may yet show that they do.
    pub fn is_claimed(&self, now: Instant) -> bool {
        !self.claims.is_empty() || self.expected_heirs(now).is_some()
    }

    pub fn admits(&self, claim: Digest, now: Instant) -> bool {
        // An unfair ticket has several handles, but each of its holds has one.
        let has_room = self.claims.is_empty() || self.tenure.origin().inner_token.is_none();
        let is_heir = self.expected_heirs(now).is_some_and(|it| !it.has_ended(claim));
        self.index_of(claim).is_some() || is_heir && has_room
    }

    /// The latest validity that this process has given an open claim.
    pub fn valid_until(&self) -> Option<Instant> {
        self.claims.iter().filter_map(Claim::valid_until).max()
    }

    #[cfg(feature = "internals")]
    pub fn claims(&self) -> impl Iterator<Item = Digest> {
        self.claims.iter().map(Claim::id)
    }

    pub fn goal(&self, keys: &Keys, now: Instant) -> Goal {
        if self.claims.is_empty() {
            return Goal::Stay;
        }
        let terms = keys.terms();
        Goal::Live {
            plan: self.tenure.plan(terms, now),
            promised_until: self.tenure.min_hold_until().max(now + terms.ttl + terms.lock_delay),
            lane: Lane::Hold,
            is_pressing: self.claims.iter().any(Claim::has_errands),
        }
    }

    /// Gives a `Lock`, `Hold` or `Resume` call its claim.
    pub fn attach(&mut self, caller: Caller, keys: &Keys, cx: &mut Context) {
        let sole_call = self.inheritance.is_none().then_some(caller.call);
        cx.directory.add(Alias::Call(caller.call), keys.ticket());
        let index = self.open(caller, sole_call, keys, cx);
        self.claims[index].attach(caller, cx);
    }

    pub fn reenter(&mut self, caller: Caller, asked: Terms, keys: &Keys, cx: &mut Context) {
        let held = keys.terms();
        let unmet = [
            ("max_hold", asked.max_hold.is_some() && asked.max_hold != held.max_hold),
            ("min_hold", asked.min_hold > held.min_hold),
            ("lock_delay", asked.lock_delay > held.lock_delay),
            ("guard", asked.guard && !held.guard),
        ];
        if let Some((field, _)) = unmet.into_iter().find(|(_, is_unmet)| *is_unmet) {
            let problem =
                "asks for what the hold being re-entered does not have; set it on the outer call";
            cx.outbox.fail(caller.call, Error::Invalid { field, problem: problem.into() });
        } else if self.claims.len() >= MAX_REENTRIES {
            cx.outbox.fail(caller.call, Error::Exhausted(Limit::Reentries));
        } else {
            self.attach(caller, keys, cx);
        }
    }

    /// Serves a handle that it [admits](Self::admits). An `Unlock` is left to be answered.
    pub fn serve(&mut self, presentation: Presentation, keys: &mut Keys, cx: &mut Context) {
        let Presentation { call, handle, intent } = presentation;
        let release_on_disconnect = handle.release_on_disconnect;
        let caller = Caller { call, claim: handle.claim, streaming: true, release_on_disconnect };
        let index = self.open(caller, None, keys, cx);
        let task = match (intent, keys.label().candidate) {
            (Intent::Resume, _) => return self.attach(caller, keys, cx),
            (Intent::Unlock, _) => return self.close(index, Closing::Unlocked, keys, cx),
            (Intent::KeepAlive, _) => Ok(Task::KeepAlive),
            (Intent::Proclaim(value), true) => {
                keys.propose(value);
                Ok(Task::Proclaim(keys.contents().version()))
            }
            (Intent::Extend(extension), false) => {
                let extended = self.tenure.extend(extension, keys, cx);
                if self.linger.has_min_hold() {
                    self.linger.set_min_hold(self.tenure.min_hold_until());
                }
                extended.map(|()| Task::Extend(keys.contents().version()))
            }
            (Intent::Proclaim(_), false) => Err(Error::invalid_handle(
                "belongs to a lock; pass the handle that Campaign granted",
            )),
            (Intent::Extend(_), true) => Err(Error::invalid_handle(
                "belongs to a candidate, whose ttl is part of its key; campaign again with another",
            )),
        };
        match task {
            Ok(task) => self.claims[index].add_errand(call, task, cx.now),
            Err(error) => cx.outbox.fail(call, error),
        }
    }

    pub fn hang_up(&mut self, call: CallId, told: bool, keys: &Keys, cx: &mut Context) {
        self.close_each(|claim| claim.hang_up(call, told), keys, cx);
    }

    /// Closes the claims that have run out.
    pub fn expire(&mut self, keys: &Keys, cx: &mut Context) {
        let now = cx.now;
        let max_hold = self.tenure.is_over(now).then_some(Closing::Lost(Loss::MaxHold));
        self.close_each(|claim| max_hold.or_else(|| claim.lapse(now)), keys, cx);
    }

    pub fn lose(&mut self, loss: Loss, keys: &Keys, cx: &mut Context) {
        self.last_closing = Closing::Lost(loss);
        self.close_each(|_| Some(Closing::Lost(loss)), keys, cx);
    }

    /// Fails the calls that wait for a write which etcd has refused.
    pub fn refuse(&mut self, error: &Error, keys: &Keys, cx: &mut Context) {
        for claim in &mut self.claims {
            // A call that has only just come may need no write.
            claim.run_errands(&self.tenure, keys, cx);
            claim.fail_errands(error, &mut cx.outbox);
        }
    }

    /// Ends every call. What was promised stands.
    pub fn stop(&mut self, keys: &Keys, cx: &mut Context) {
        for claim in &mut self.claims {
            claim.end_calls(
                &Error::ShuttingDown,
                Answer::Failed(Error::ShuttingDown),
                &mut cx.outbox,
            );
        }
        self.journal.record(None, keys, cx);
    }

    pub fn advance(&mut self, keys: &mut Keys, cx: &mut Context, alarm: &mut Alarm) {
        self.expire(keys, cx);
        self.claims.iter_mut().for_each(|claim| claim.advance(&self.tenure, keys, cx, alarm));
        // A claim whose only call has just failed.
        self.expire(keys, cx);
        if self.is_claimed(cx.now) {
            self.shorten_in_time(keys, alarm);
            self.journal.advance(keys, cx, alarm);
        }
    }

    /// Returns what the keys have to stay for.
    pub fn finish(&mut self, keys: &Keys, cx: &mut Context) -> Linger {
        self.journal.finish(self.last_closing.cause(), keys, cx);
        let origin = self.tenure.origin();
        if let Some(reentry) = origin.reentry {
            cx.directory.remove(Alias::Reentry(reentry), keys.ticket());
        }
        if let Some(inheritance) = &self.inheritance {
            self.linger.keep_for_heirs(inheritance, origin.sole_claim(), keys.terms().lock_delay);
        }
        mem::take(&mut self.linger)
    }

    /// Lets the label and the lease follow a shorter `ttl` or the end of `min_hold`, as soon as no
    /// promise depends on them.
    fn shorten_in_time(&self, keys: &mut Keys, alarm: &mut Alarm) {
        let (terms, ttl) = (keys.terms(), self.tenure.ttl());
        let inherited = self.inheritance.as_ref().map(|inheritance| inheritance.until());
        let is_covered = |promised: Instant, alarm: &mut Alarm| {
            promised.checked_sub(ttl).is_none_or(|from| alarm.wait_for(from))
        };
        if ttl < terms.ttl
            && self.valid_until().max(inherited).is_none_or(|it| is_covered(it, alarm))
        {
            keys.edit(|label| label.terms.ttl = ttl);
        }
        let timed_until = self.tenure.min_hold_until().checked_sub(terms.ttl + terms.lock_delay);
        for moment in timed_until.into_iter().chain(inherited) {
            alarm.wait_for(moment);
        }
    }

    fn expected_heirs(&self, now: Instant) -> Option<&Inheritance> {
        let may_be_several = self.tenure.origin().sole_claim().is_none();
        self.inheritance.as_deref().filter(|it| it.expects_claims(may_be_several, now))
    }

    fn index_of(&self, claim: Digest) -> Option<usize> {
        self.claims.iter().position(|open| open.id() == claim)
    }

    fn open(
        &mut self,
        caller: Caller,
        sole_call: Option<CallId>,
        keys: &Keys,
        cx: &mut Context,
    ) -> usize {
        self.index_of(caller.claim).unwrap_or_else(|| {
            cx.directory.add(Alias::Claim(caller.claim), keys.ticket());
            self.claims.push(Claim::new(caller.claim, caller.release_on_disconnect, sole_call));
            self.claims.len() - 1
        })
    }

    fn close_each(
        &mut self,
        mut closing: impl FnMut(&mut Claim) -> Option<Closing>,
        keys: &Keys,
        cx: &mut Context,
    ) {
        for index in (0..self.claims.len()).rev() {
            if let Some(closing) = closing(&mut self.claims[index]) {
                self.close(index, closing, keys, cx);
            }
        }
    }

    fn close(&mut self, index: usize, closing: Closing, keys: &Keys, cx: &mut Context) {
        let mut claim = self.claims.remove(index);
        self.last_closing = closing;
        cx.directory.remove(Alias::Claim(claim.id()), keys.ticket());
        let error = Error::Lost(if let Closing::Lost(loss) = closing { loss } else { Loss::Ended });
        let is_unlocked = matches!(closing, Closing::Unlocked);
        let last_word = if is_unlocked { Answer::Done } else { Answer::Failed(error.clone()) };
        claim.end_calls(&error, last_word, &mut cx.outbox);

        let lock_delay = keys.terms().lock_delay;
        match closing {
            Closing::NeverTold => return,
            Closing::Unlocked => {}
            Closing::Disconnected => self.linger.keep_until(cx.now + lock_delay),
            Closing::Lost(loss) => {
                let name = cx.name_of(&keys.queues()[0]);
                let token = Some(self.tenure.origin().token(keys));
                cx.outbox.report(Report::Lost { name, token, loss });
                cx.directory.remember_loss(keys.held_position().created, claim.id(), loss);
                // From now at the earliest, so that the holder hears before a successor starts.
                let stopped =
                    claim.valid_until().map_or(cx.now, |until| until.max(cx.now)) + MARGIN;
                self.linger.keep_for(claim.id(), stopped + lock_delay, cx.now);
            }
        }
        self.linger.set_min_hold(self.tenure.min_hold_until());
        // The only handle has spoken for the earlier process's promises too.
        if self.tenure.origin().sole_claim().is_some() && !matches!(closing, Closing::Lost(_)) {
            self.inheritance = None;
        }
        if let Some(inheritance) = &mut self.inheritance {
            inheritance.note_end(claim.id(), cx.now);
        }
    }
}
