//! One handle's share in a hold: what it was promised, and the calls that wait on it.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::tenure::{Origin, Promise, Tenure};
use crate::engine::{
    call::{Answer, CallId, Error, Grant, Loss},
    contact::PATIENCE,
    context::Context,
    format::{Digest, Tag},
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
    stream: Option<Stream>,
    errands: Vec<Errand>,
    /// The only call that can have seen this claim, if there is just one.
    sole_call: Option<CallId>,
}

#[derive(Clone, Copy)]
struct Stream {
    call: CallId,
    /// The validity that it was last sent.
    told: Instant,
    renew_at: Instant,
}

/// A call that cannot always be answered at once.
struct Errand {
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
    pub fn new(caller: Caller, origin: Origin, sole_call: Option<CallId>) -> Self {
        Self {
            id: caller.claim,
            tag: Tag::of(caller.claim, origin.inner_token),
            listed_in: origin.reentry.is_none().then_some(0),
            release_on_disconnect: caller.release_on_disconnect,
            promise: None,
            stream: None,
            errands: Vec::new(),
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

    pub fn has_errands(&self) -> bool {
        !self.errands.is_empty()
    }

    /// Why it has to be closed now, if it does.
    pub fn lapse(&self, now: Instant) -> Option<Closing> {
        let Some(Promise { valid_until, cut_short }) = self.promise else {
            return (!self.has_errands()).then_some(Closing::NeverTold);
        };
        let loss = if cut_short { Loss::Unconfirmed } else { Loss::Expired };
        (valid_until <= now).then_some(Closing::Lost(loss))
    }

    pub fn add_errand(&mut self, call: CallId, task: Task, now: Instant) {
        self.sole_call.take_if(|sole| *sole != call);
        self.errands.reserve_exact(1);
        self.errands.push(Errand { call, task, deadline: now + PATIENCE });
    }

    /// Takes the place of any earlier `Lock`, `Hold` or `Resume` on this claim.
    pub fn attach(&mut self, caller: Caller, cx: &mut Context) {
        self.release_on_disconnect = caller.release_on_disconnect;
        let grants =
            self.errands.extract_if(.., |errand| matches!(errand.task, Task::Grant { .. }));
        for call in grants.map(|errand| errand.call).chain(self.stream.take().map(|it| it.call)) {
            cx.outbox.fail(call, Error::Lost(Loss::Detached));
        }
        self.add_errand(caller.call, Task::Grant { streaming: caller.streaming }, cx.now);
    }

    /// Returns how the claim has to be closed, if it ends with that call.
    pub fn hang_up(&mut self, call: CallId, told: bool) -> Option<Closing> {
        self.errands.retain(|errand| errand.call != call);
        let was_streaming = self.stream.take_if(|stream| stream.call == call).is_some();
        match told {
            true => (was_streaming && self.release_on_disconnect).then_some(Closing::Disconnected),
            false => (self.sole_call == Some(call)).then_some(Closing::NeverTold),
        }
    }

    pub fn fail_errands(&mut self, error: &Error, outbox: &mut Outbox) {
        self.errands.drain(..).for_each(|errand| outbox.fail(errand.call, error.clone()));
    }

    /// Fails the errands, and ends the stream with `last_word`.
    pub fn end_calls(&mut self, error: &Error, last_word: Answer, outbox: &mut Outbox) {
        self.fail_errands(error, outbox);
        if let Some(stream) = self.stream.take() {
            outbox.answer(stream.call, last_word);
        }
    }

    /// Answers the calls that need not wait for etcd.
    pub fn run_errands(&mut self, tenure: &Tenure, keys: &Keys, cx: &mut Context) {
        for errand in mem::take(&mut self.errands) {
            match self.run(&errand, tenure, keys, cx) {
                Some(answer) => cx.outbox.answer(errand.call, answer),
                None => self.errands.push(errand),
            }
        }
    }

    pub fn advance(&mut self, tenure: &Tenure, keys: &Keys, cx: &mut Context, alarm: &mut Alarm) {
        self.run_errands(tenure, keys, cx);
        let is_late = |errand: &mut Errand| alarm.wait_for(cx.contact.give_up_at(errand.deadline));
        for errand in self.errands.extract_if(.., is_late) {
            cx.outbox.fail(errand.call, cx.contact.unavailable());
        }
        if let Some(stream) = self.stream.filter(|stream| stream.renew_at <= cx.now) {
            let grant = self.renew(tenure, keys, cx).expect("a stream starts with a grant");
            self.stream = Some(Stream::new(stream.call, &grant, cx.now));
            if stream.told < grant.valid_until {
                cx.outbox.answer(stream.call, Answer::Renewed(grant));
            }
        }
        for moment in
            self.stream.map(|stream| stream.renew_at).into_iter().chain(self.valid_until())
        {
            alarm.wait_for(moment);
        }
    }

    /// `None` if it has to wait for etcd.
    fn run(
        &mut self,
        errand: &Errand,
        tenure: &Tenure,
        keys: &Keys,
        cx: &mut Context,
    ) -> Option<Answer> {
        match errand.task {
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
            Task::Extend(_) if keys.contents().least_ttl() < tenure.ttl() => None,
            Task::Proclaim(_) => Some(Answer::Done),
            Task::Grant { streaming: true } => {
                let grant = self.renew(tenure, keys, cx)?;
                self.stream = Some(Stream::new(errand.call, &grant, cx.now));
                Some(Answer::Granted(grant))
            }
            Task::Grant { streaming: false } | Task::KeepAlive | Task::Extend(_) => {
                self.renew(tenure, keys, cx).map(Answer::Granted)
            }
        }
    }

    /// Promises as much as is safe, and never less than before. `None` until there is a promise.
    fn renew(&mut self, tenure: &Tenure, keys: &Keys, cx: &mut Context) -> Option<Grant> {
        if let Some(offer) = tenure.offer(keys, cx) {
            let valid_until =
                self.valid_until().map_or(offer.valid_until, |it| it.max(offer.valid_until));
            self.promise = Some(Promise { valid_until, ..offer });
        }
        Some(tenure.grant(self.id, self.release_on_disconnect, self.valid_until()?, keys))
    }
}

impl Stream {
    fn new(call: CallId, grant: &Grant, now: Instant) -> Self {
        let told = grant.valid_until;
        Self { call, told, renew_at: now + MIN_RENEWAL_GAP.max((told - now) / 3) }
    }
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
