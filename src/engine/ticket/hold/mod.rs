//! A hold from its grant until its last handle is unlocked or runs out.

mod claim;
mod history;
mod limits;

use std::{mem, time::Instant};

pub use history::History;
pub use limits::HoldIdentity;

use super::{
    caller::Caller,
    keys::{Goal, Keys, Live},
    linger::{Inheritance, Linger},
};
use crate::engine::{
    call::{Answer, CallId, Error, HandleCall, Intent, Limit, Loss, MAX_REENTRIES},
    commits::Lane,
    context::{EtcdState, Sidecar},
    directory::Alias,
    format::{Digest, Handle, Tag, Terms},
    leases::{Leases, MARGIN},
    messages::Report,
    timers::Alarm,
};
use claim::{Claim, Closing, Task};
use limits::HoldLimits;

pub struct Hold {
    limits: HoldLimits,
    /// There are several only after re-entry.
    claims: Vec<Claim>,
    /// What the claims that have been closed leave behind.
    linger: Linger,
    last_closing: Closing,
    /// Set if an earlier process may have granted it.
    inheritance: Option<Box<Inheritance>>,
    history: History,
}

impl Hold {
    pub fn new(
        identity: HoldIdentity,
        inheritance: Option<Inheritance>,
        history: History,
        keys: &Keys,
        sidecar: &mut Sidecar,
    ) -> Self {
        let (limits, mut linger) =
            (HoldLimits::new(identity, keys.terms(), sidecar), Linger::default());
        if inheritance.is_some() {
            linger.set_min_hold(limits.min_hold_until());
        }
        if let Some(reentry) = identity.reentry {
            sidecar.directory.add(Alias::Reentry(reentry), keys.ticket());
        }
        let (claims, inheritance) = (Vec::with_capacity(1), inheritance.map(Box::new));
        Self { limits, claims, linger, last_closing: Closing::NeverTold, inheritance, history }
    }

    /// Continues a hold of an earlier process.
    pub fn adopt(handle: &Handle, keys: &Keys, sidecar: &mut Sidecar) -> Self {
        let identity = HoldIdentity::of(handle);
        let (name, token) = (sidecar.name_of(&keys.queues()[0]), identity.token(keys));
        sidecar.outbox.report(Report::Adopted { name, token });
        let history = History::new(None, false, keys, sidecar);
        let inheritance = Inheritance::new(keys.label(), identity.secret, sidecar.now);
        Self::new(identity, Some(inheritance), history, keys, sidecar)
    }

    pub fn identity(&self) -> HoldIdentity {
        self.limits.identity()
    }

    pub fn is_inherited(&self) -> bool {
        self.inheritance.is_some()
    }

    /// Whether somebody holds it, or may yet show that they do.
    pub fn is_claimed(&self, now: Instant) -> bool {
        !self.claims.is_empty() || self.inheritance.as_ref().is_some_and(|it| it.expects_any(now))
    }

    /// Whether somebody may be working under it.
    pub fn is_live(&self, now: Instant) -> bool {
        self.claims.iter().any(|claim| claim.lapse(now).is_none()) && !self.limits.is_over(now)
    }

    pub fn accepts(&self, handle: Tag, now: Instant) -> bool {
        // An unfair ticket has several handles, but each of its holds has one.
        let has_room = self.claims.is_empty() || self.limits.identity().inner_token.is_none();
        let is_expected = self.inheritance.as_ref().is_some_and(|it| it.expects(handle, now));
        self.claims.iter().any(|claim| claim.tag() == handle) || is_expected && has_room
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
        let (terms, is_pressing) = (keys.terms(), self.claims.iter().any(Claim::has_pending_calls));
        Goal::Live(Live {
            promised_until: self.limits.min_hold_until().max(now + terms.ttl + terms.lock_delay),
            is_pressing,
            safe_past: is_pressing.then(|| now + terms.lock_delay),
            ..Live::new(self.limits.plan(terms, now), Lane::Hold, now)
        })
    }

    /// Gives a `Lock`, `Hold` or `Resume` call its claim.
    pub fn attach(&mut self, caller: Caller, keys: &Keys, sidecar: &mut Sidecar) {
        let sole_call = self.inheritance.is_none().then_some(caller.call);
        sidecar.directory.add(Alias::Call(caller.call), keys.ticket());
        let index = self.open(caller, sole_call, keys, sidecar);
        self.claims[index].attach(caller, sidecar);
    }

    pub fn reenter(&mut self, caller: Caller, asked: Terms, keys: &Keys, sidecar: &mut Sidecar) {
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
            sidecar.outbox.fail(caller.call, Error::Invalid { field, problem: problem.into() });
        } else if self.claims.len() >= MAX_REENTRIES {
            sidecar.outbox.fail(caller.call, Error::Exhausted(Limit::Reentries));
        } else {
            self.attach(caller, keys, sidecar);
        }
    }

    /// Serves a handle that it [accepts](Self::accepts). An `Unlock` is left to be answered.
    pub fn serve(&mut self, request: HandleCall, keys: &mut Keys, sidecar: &mut Sidecar) {
        let HandleCall { call, handle, intent } = request;
        let release_on_disconnect = handle.release_on_disconnect;
        let caller = Caller { call, claim: handle.claim, streaming: true, release_on_disconnect };
        let index = self.open(caller, None, keys, sidecar);
        let task = match (intent, keys.label().candidate) {
            (Intent::Resume, _) => return self.attach(caller, keys, sidecar),
            (Intent::Unlock, _) => return self.close(index, Closing::Unlocked, keys, sidecar),
            (Intent::KeepAlive, _) => Ok(Task::KeepAlive),
            (Intent::Proclaim(value), true) => {
                keys.propose(value);
                Ok(Task::Proclaim(keys.contents().version()))
            }
            (Intent::Extend(_), _) if self.may_be_spent(keys) => Err(Error::invalid_handle(
                "is of an unfair hold from just before a restart; renew it, and extend it after one ttl",
            )),
            (Intent::Extend(extension), false) => {
                let extended = self.limits.extend(extension, keys, sidecar);
                if self.linger.has_min_hold() {
                    self.linger.set_min_hold(self.limits.min_hold_until());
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
            Ok(task) => self.claims[index].add_call(call, task, sidecar.now),
            Err(error) => sidecar.outbox.fail(call, error),
        }
    }

    pub fn hang_up(&mut self, call: CallId, told: bool, keys: &Keys, sidecar: &mut Sidecar) {
        self.close_each(|claim| claim.hang_up(call, told), keys, sidecar);
    }

    /// Closes the claims that have run out.
    pub fn expire(&mut self, keys: &Keys, sidecar: &mut Sidecar) {
        let now = sidecar.now;
        let max_hold = self.limits.is_over(now).then_some(Closing::Lost(Loss::MaxHold));
        self.close_each(|claim| max_hold.or_else(|| claim.lapse(now)), keys, sidecar);
    }

    pub fn lose(&mut self, loss: Loss, keys: &Keys, sidecar: &mut Sidecar) {
        self.last_closing = Closing::Lost(loss);
        self.close_each(|_| Some(Closing::Lost(loss)), keys, sidecar);
    }

    /// Fails the calls that wait for a write which etcd has refused.
    pub fn refuse(&mut self, error: &Error, keys: &Keys, leases: &Leases, sidecar: &mut Sidecar) {
        for claim in &mut self.claims {
            // A call that has only just come may need no write.
            claim.answer_calls(&self.limits, keys, leases, sidecar);
            claim.fail_calls(error, &mut sidecar.outbox);
        }
    }

    /// Ends every call. What was promised stands.
    pub fn stop(&mut self, keys: &Keys, sidecar: &mut Sidecar) {
        for claim in &mut self.claims {
            claim.end_calls(
                &Error::ShuttingDown,
                Answer::Failed(Error::ShuttingDown),
                &mut sidecar.outbox,
            );
        }
        self.history.record(self.identity(), keys, sidecar);
    }

    pub fn advance(
        &mut self,
        keys: &mut Keys,
        etcd: &EtcdState,
        sidecar: &mut Sidecar,
        alarm: &mut Alarm,
    ) {
        self.expire(keys, sidecar);
        self.list_handles(keys, sidecar.now, alarm);
        self.claims
            .iter_mut()
            .for_each(|claim| claim.advance(&self.limits, keys, etcd, sidecar, alarm));
        // A claim whose only call has just failed.
        self.expire(keys, sidecar);
        if self.is_claimed(sidecar.now) {
            self.shorten_in_time(keys, alarm);
            self.history.advance(self.identity(), keys, sidecar, alarm);
            self.list_handles(keys, sidecar.now, alarm);
        }
    }

    /// Returns what the keys have to stay for.
    pub fn finish(&mut self, keys: &Keys, sidecar: &mut Sidecar) -> Linger {
        if let Some(reentry) = self.identity().reentry {
            sidecar.directory.remove(Alias::Reentry(reentry), keys.ticket());
        }
        if let Some(inheritance) = &self.inheritance {
            self.linger.keep_for_unseen_handles(inheritance, keys.terms().lock_delay);
        }
        self.history.finish(self.identity(), self.last_closing, &self.linger, keys, sidecar);
        mem::take(&mut self.linger)
    }

    /// Lets the label and the lease follow a shorter `ttl` or the end of `min_hold`, as soon as no
    /// promise depends on them.
    fn shorten_in_time(&self, keys: &mut Keys, alarm: &mut Alarm) {
        let (terms, ttl) = (keys.terms(), self.limits.ttl());
        let inherited = self.inheritance.as_ref().map(|inheritance| inheritance.until());
        let is_covered = |promised: Instant, alarm: &mut Alarm| {
            promised.checked_sub(ttl).is_none_or(|from| alarm.wait_for(from))
        };
        if ttl < terms.ttl
            && self.valid_until().max(inherited).is_none_or(|it| is_covered(it, alarm))
        {
            keys.edit(|label| label.terms.ttl = ttl);
        }
        let timed_until = self.limits.min_hold_until().checked_sub(terms.ttl + terms.lock_delay);
        for moment in timed_until.into_iter().chain(inherited) {
            alarm.wait_for(moment);
        }
    }

    /// Keeps in the label which handles are in use, so that a later process neither waits for a
    /// spent one nor revives it. A short unfair hold is not worth that write.
    fn list_handles(&mut self, keys: &mut Keys, now: Instant, alarm: &mut Alarm) {
        let (identity, label) = (self.identity(), keys.label());
        let is_lasting_turn =
            label.terms.unfair && (label.granted_at.is_some() || self.is_inherited());
        if !(label.reentrant || is_lasting_turn) || self.claims.is_empty() {
            return;
        }
        if let Some(unseen) = self.inheritance.as_ref().map_or(Some(&[][..]), |it| it.expected(now))
        {
            let lingering =
                self.linger.handles().iter().filter(|(_, until)| !alarm.wait_for(*until));
            let mut tags: Vec<Tag> = self.claims.iter().map(Claim::tag).collect();
            tags.extend(lingering.map(|(tag, _)| tag).chain(unseen));
            tags.sort_unstable();
            tags.dedup();
            if label.open_handles(identity.secret).as_ref() != Some(&tags) {
                keys.edit(|label| label.handles = Some(tags));
            }
        }
        self.claims.iter_mut().for_each(|claim| claim.note_listing(keys.contents().version()));
    }

    /// Whether an earlier process may have unlocked it, and granted a later hold of its turn.
    fn may_be_spent(&self, keys: &Keys) -> bool {
        self.is_inherited() && keys.terms().unfair && keys.label().handles.is_none()
    }

    fn index_of(&self, claim: Digest) -> Option<usize> {
        self.claims.iter().position(|open| open.id() == claim)
    }

    fn open(
        &mut self,
        caller: Caller,
        sole_call: Option<CallId>,
        keys: &Keys,
        sidecar: &mut Sidecar,
    ) -> usize {
        self.index_of(caller.claim).unwrap_or_else(|| {
            sidecar.directory.add(Alias::Claim(caller.claim), keys.ticket());
            self.claims.push(Claim::new(caller, self.limits.identity(), sole_call));
            self.claims.len() - 1
        })
    }

    fn close_each(
        &mut self,
        mut closing: impl FnMut(&mut Claim) -> Option<Closing>,
        keys: &Keys,
        sidecar: &mut Sidecar,
    ) {
        for index in (0..self.claims.len()).rev() {
            if let Some(closing) = closing(&mut self.claims[index]) {
                self.close(index, closing, keys, sidecar);
            }
        }
    }

    fn close(&mut self, index: usize, closing: Closing, keys: &Keys, sidecar: &mut Sidecar) {
        let mut claim = self.claims.remove(index);
        self.last_closing = closing;
        sidecar.directory.remove(Alias::Claim(claim.id()), keys.ticket());
        let error = Error::Lost(if let Closing::Lost(loss) = closing { loss } else { Loss::Ended });
        let is_unlocked = matches!(closing, Closing::Unlocked);
        let last_word = if is_unlocked { Answer::Done } else { Answer::Failed(error.clone()) };
        claim.end_calls(&error, last_word, &mut sidecar.outbox);

        let lock_delay = keys.terms().lock_delay;
        // Only the earlier process knew whether it had run out.
        let may_have_lapsed = self.is_inherited() && claim.valid_until().is_none();
        let stopped = match closing {
            Closing::NeverTold => return,
            Closing::Unlocked => {
                (may_have_lapsed && !lock_delay.is_zero()).then(|| sidecar.now + MARGIN)
            }
            Closing::Disconnected => Some(sidecar.now),
            Closing::Lost(loss) => {
                let name = sidecar.name_of(&keys.queues()[0]);
                let token = Some(self.identity().token(keys));
                sidecar.outbox.report(Report::Lost { name, token, loss });
                sidecar.directory.remember_loss(keys.known_position().created, claim.id(), loss);
                // From now at the earliest, so that the holder hears before a successor starts.
                let told = claim.valid_until().map_or(sidecar.now, |until| until.max(sidecar.now))
                    + MARGIN;
                Some(told).max(self.inheritance.as_ref().map(|inheritance| inheritance.until()))
            }
        };
        if let Some(stopped) = stopped {
            self.linger.keep_for(claim.tag(), stopped + lock_delay, sidecar.now);
        }
        self.linger.set_min_hold(self.limits.min_hold_until());
        if let Some(inheritance) = &mut self.inheritance {
            inheritance.note_end(claim.tag(), sidecar.now);
        }
    }
}
