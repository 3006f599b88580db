//! One handle's share in a hold: what it was promised, and the calls that wait on it.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::limits::{HoldIdentity, HoldLimits, Promise};
use crate::engine::{
    call::{Answer, CallId, Error, Grant, Loss},
    context::{EtcdState, Sidecar},
    etcd_health::PATIENCE,
    format::{Digest, Tag},
    leases::Leases,
    messages::Outbox,
    ticket::{
        caller::Caller,
        keys::{Keys, Version},
    },
    timers::Alarm,
};

const MIN_RENEWAL_GAP: Duration = Duration::from_millis(10);

pub struct Claim {
    id: Digest,
    tag: Tag,
    /// The version of the label from which a later process would know of its handle.
    listed_in: Option<Version>,
    release_on_disconnect: bool,
    /// The latest validity sent.
    promise: Option<Promise>,
    stream: Option<Box<Stream>>,
    pending: Vec<PendingCall>,
    /// The only call that can have seen this claim, if there is just one.
    sole_call: Option<CallId>,
}

struct Stream {
    call: CallId,
    /// What it was last sent. A renewal changes only its validity.
    told: Grant,
    renew_at: Instant,
}

/// A call that cannot always be answered at once.
struct PendingCall {
    call: CallId,
    task: Task,
    deadline: Instant,
}

#[derive(Clone, Copy)]
pub enum Task {
    /// The first answer to `Lock`, `Hold` or `Resume`.
    Grant {
        streaming: bool,
    },
    KeepAlive,
    /// Each waits until etcd has that version.
    Extend(Version),
    Proclaim(Version),
}

#[derive(Clone, Copy)]
pub enum Closing {
    Unlocked,
    /// Its stream broke, and it had asked for `release_on_disconnect`.
    Disconnected,
    /// No grant left the sidecar, so nobody can be working.
    NeverTold,
    Lost(Loss),
}

impl Claim {
    pub fn new(caller: Caller, identity: HoldIdentity, sole_call: Option<CallId>) -> Self {
        Self {
            id: caller.claim,
            tag: Tag::of(caller.claim, identity.inner_token),
            listed_in: identity.reentry.is_none().then_some(0),
            release_on_disconnect: caller.release_on_disconnect,
            promise: None,
            stream: None,
            pending: Vec::new(),
            sole_call,
        }
    }

    pub fn id(&self) -> Digest {
        self.id
    }

    pub fn tag(&self) -> Tag {
        self.tag
    }

    pub fn note_listing(&mut self, version: Version) {
        self.listed_in.get_or_insert(version);
    }

    pub fn valid_until(&self) -> Option<Instant> {
        self.promise.map(|promise| promise.valid_until)
    }

    pub fn has_pending_calls(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Why it has to be closed now, if it does.
    pub fn lapse(&self, now: Instant) -> Option<Closing> {
        let Some(Promise { valid_until, cut_short }) = self.promise else {
            return (!self.has_pending_calls()).then_some(Closing::NeverTold);
        };
        let loss = if cut_short { Loss::Unconfirmed } else { Loss::Expired };
        (valid_until <= now).then_some(Closing::Lost(loss))
    }

    pub fn add_call(&mut self, call: CallId, task: Task, now: Instant) {
        self.sole_call.take_if(|sole| *sole != call);
        self.pending.reserve_exact(1);
        self.pending.push(PendingCall { call, task, deadline: now + PATIENCE });
    }

    /// Takes the place of any earlier `Lock`, `Hold` or `Resume` on this claim.
    pub fn attach(&mut self, caller: Caller, sidecar: &mut Sidecar) {
        self.release_on_disconnect = caller.release_on_disconnect;
        let grants =
            self.pending.extract_if(.., |pending| matches!(pending.task, Task::Grant { .. }));
        for call in grants.map(|pending| pending.call).chain(self.stream.take().map(|it| it.call)) {
            sidecar.outbox.fail(call, Error::Lost(Loss::Detached));
        }
        self.add_call(caller.call, Task::Grant { streaming: caller.streaming }, sidecar.now);
    }

    /// Returns how the claim has to be closed, if it ends with that call.
    pub fn hang_up(&mut self, call: CallId, told: bool) -> Option<Closing> {
        self.pending.retain(|pending| pending.call != call);
        let was_streaming = self.stream.take_if(|stream| stream.call == call).is_some();
        match told {
            true => (was_streaming && self.release_on_disconnect).then_some(Closing::Disconnected),
            false => (self.sole_call == Some(call)).then_some(Closing::NeverTold),
        }
    }

    pub fn fail_calls(&mut self, error: &Error, outbox: &mut Outbox) {
        self.pending.drain(..).for_each(|pending| outbox.fail(pending.call, error.clone()));
    }

    /// Fails the pending calls, and ends the stream with `last_word`.
    pub fn end_calls(&mut self, error: &Error, last_word: Answer, outbox: &mut Outbox) {
        self.fail_calls(error, outbox);
        if let Some(stream) = self.stream.take() {
            outbox.answer(stream.call, last_word);
        }
    }

    /// Answers the calls that need not wait for etcd.
    pub fn answer_calls(
        &mut self,
        limits: &HoldLimits,
        keys: &Keys,
        leases: &Leases,
        sidecar: &mut Sidecar,
    ) {
        for pending in mem::take(&mut self.pending) {
            match self.answer(&pending, limits, keys, leases, sidecar.now) {
                Some(answer) => sidecar.outbox.answer(pending.call, answer),
                None => self.pending.push(pending),
            }
        }
    }

    pub fn advance(
        &mut self,
        limits: &HoldLimits,
        keys: &Keys,
        etcd: &EtcdState,
        sidecar: &mut Sidecar,
        alarm: &mut Alarm,
    ) {
        self.answer_calls(limits, keys, &etcd.leases, sidecar);
        let is_late =
            |pending: &mut PendingCall| alarm.wait_for(etcd.health.give_up_at(pending.deadline));
        for pending in self.pending.extract_if(.., is_late) {
            sidecar.outbox.fail(pending.call, etcd.health.unavailable());
        }
        if let Some(mut stream) = self.stream.take_if(|stream| stream.renew_at <= sidecar.now) {
            let valid_until = self.promise_more(limits, keys, &etcd.leases, sidecar.now);
            if let Some(later) = valid_until.filter(|until| stream.told.valid_until < *until) {
                stream.told.valid_until = later;
                sidecar.outbox.answer(stream.call, Answer::Renewed(stream.told.clone()));
            }
            stream.renew_at = next_renewal(&stream.told, sidecar.now);
            self.stream = Some(stream);
        }
        let renew_at = self.stream.as_ref().map(|stream| stream.renew_at);
        for moment in renew_at.into_iter().chain(self.valid_until()) {
            alarm.wait_for(moment);
        }
    }

    /// `None` if it has to wait for etcd.
    fn answer(
        &mut self,
        pending: &PendingCall,
        limits: &HoldLimits,
        keys: &Keys,
        leases: &Leases,
        now: Instant,
    ) -> Option<Answer> {
        match pending.task {
            Task::Extend(version) | Task::Proclaim(version)
                if !keys.contents().has_stored(version) =>
            {
                None
            }
            Task::Grant { .. }
                if !self.listed_in.is_some_and(|it| keys.contents().has_stored(it)) =>
            {
                None
            }
            // A later change of the label is still on its way, and keeps the promise short.
            Task::Extend(_) if keys.contents().least_ttl() < limits.ttl() => None,
            Task::Proclaim(_) => Some(Answer::Done),
            Task::Grant { streaming: true } => {
                let grant = self.renew(limits, keys, leases, now)?;
                self.stream = Some(Stream::new(pending.call, grant.clone(), now));
                Some(Answer::Granted(grant))
            }
            Task::Grant { streaming: false } | Task::KeepAlive | Task::Extend(_) => {
                self.renew(limits, keys, leases, now).map(Answer::Granted)
            }
        }
    }

    fn renew(
        &mut self,
        limits: &HoldLimits,
        keys: &Keys,
        leases: &Leases,
        now: Instant,
    ) -> Option<Grant> {
        let valid_until = self.promise_more(limits, keys, leases, now)?;
        Some(limits.grant(self.id, self.release_on_disconnect, valid_until, keys))
    }

    /// Promises as much as is safe, and never less than before. `None` until there is a promise.
    fn promise_more(
        &mut self,
        limits: &HoldLimits,
        keys: &Keys,
        leases: &Leases,
        now: Instant,
    ) -> Option<Instant> {
        if let Some(offer) = limits.offer(keys, leases, now) {
            let valid_until =
                self.valid_until().map_or(offer.valid_until, |it| it.max(offer.valid_until));
            self.promise = Some(Promise { valid_until, ..offer });
        }
        self.valid_until()
    }
}

impl Stream {
    fn new(call: CallId, told: Grant, now: Instant) -> Box<Self> {
        Box::new(Self { call, renew_at: next_renewal(&told, now), told })
    }
}

fn next_renewal(grant: &Grant, now: Instant) -> Instant {
    now + MIN_RENEWAL_GAP.max((grant.valid_until - now) / 3)
}

impl Closing {
    /// The name in a hold's history.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Unlocked => "unlocked",
            Self::Disconnected => "disconnected",
            Self::NeverTold => "abandoned",
            Self::Lost(loss) => loss.cause(),
        }
    }
}
