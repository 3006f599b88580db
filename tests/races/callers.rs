//! The apps: what each has asked for, and what it believes.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Context, Result, ensure};
use sidelock::internals::engine::{
    Answer, Call, CallId, Error, Grant, Input, LockRequest, format::Handle,
};

use crate::world::World;

#[derive(Default)]
pub struct Callers {
    pub by_name: BTreeMap<String, Caller>,
    open: BTreeMap<CallId, OpenCall>,
    last_call: CallId,
}

pub struct Caller {
    pub sidecar: String,
    pub request: LockRequest,
    pub is_streaming: bool,
    /// The latest that it was sent.
    pub grant: Option<Grant>,
    /// It has sent `Unlock`, heard of a loss, or broken a stream that releases on disconnect.
    pub has_let_go: bool,
    /// The last answer since its last call, in words.
    pub told: Option<String>,
}

struct OpenCall {
    caller: String,
    sidecar: String,
    is_stream: bool,
    /// `Lock`, `Hold` and `Resume`, which the engine wants a `Hangup` for.
    asks_for_hold: bool,
    was_granted: bool,
}

impl Caller {
    /// Whether it may be working under the lock.
    pub fn is_live(&self, now: Instant) -> bool {
        !self.has_let_go && self.grant.as_ref().is_some_and(|grant| now < grant.valid_until)
    }

    pub fn handle(&self) -> Result<Handle> {
        Ok(self.grant.as_ref().context("it was never granted")?.handle.parse()?)
    }
}

impl Callers {
    pub fn get(&mut self, name: &str) -> Result<&mut Caller> {
        self.by_name.get_mut(name).with_context(|| format!("no caller is called {name}"))
    }

    pub fn is_waiting(&self, name: &str) -> bool {
        self.open
            .values()
            .any(|call| call.caller == name && call.asks_for_hold && !call.was_granted)
    }
}

impl World {
    /// Sends the caller's `Lock` or `Hold`, for the first time or again.
    pub fn ask(&mut self, name: &str) -> Result<()> {
        let caller = self.callers.get(name)?;
        let request = Box::new(caller.request.clone());
        let call = if caller.is_streaming { Call::Hold(request) } else { Call::Lock(request) };
        self.call(name, None, call)
    }

    /// Calls the caller's own sidecar, unless another is given.
    pub fn call(&mut self, name: &str, other: Option<String>, call: Call) -> Result<()> {
        let caller = self.callers.get(name)?;
        caller.told = None;
        caller.has_let_go |= other.is_none() && matches!(call, Call::Unlock(_));
        let sidecar = other.unwrap_or_else(|| caller.sidecar.clone());
        ensure!(self.sidecar(&sidecar)?.is_up(), "{sidecar} is not running");

        self.callers.last_call += 1;
        let id = self.callers.last_call;
        let is_stream = matches!(call, Call::Hold(_) | Call::Resume(_));
        let asks_for_hold = is_stream || matches!(call, Call::Lock(_));
        self.sidecar(&sidecar)?.give(Input::Call(id, call));
        let open =
            OpenCall { caller: name.into(), sidecar, is_stream, asks_for_hold, was_granted: false };
        self.callers.open.insert(id, open);
        Ok(())
    }

    pub fn answer(&mut self, id: CallId, answer: Answer) -> Result<()> {
        // An answer can cross a cancellation.
        let Some(call) = self.callers.open.get_mut(&id) else { return Ok(()) };
        call.was_granted |= matches!(answer, Answer::Granted(_));
        let goes_on = call.is_stream && !matches!(answer, Answer::Done | Answer::Failed(_));
        let (name, words) = (call.caller.clone(), self.transcript.answer(&answer));
        if !matches!(answer, Answer::Renewed(_)) || self.transcript.shows_renewals {
            self.transcript.say(format!("{name} is told: {words}"));
        }
        let is_new_hold = call.asks_for_hold && matches!(answer, Answer::Granted(_));

        let caller = self.callers.get(&name)?;
        caller.told = Some(words);
        match answer {
            Answer::Granted(grant) | Answer::Renewed(grant) => {
                let kept = caller.grant.as_ref().filter(|_| caller.is_live(self.now));
                ensure!(kept.is_none_or(|it| it.token == grant.token), "{name}'s token changed");
                caller.has_let_go &= !is_new_hold;
                caller.grant = Some(grant);
            }
            Answer::Failed(Error::Lost(_)) => caller.has_let_go = true,
            _ => {}
        }
        if goes_on { Ok(()) } else { self.hang_up(id) }
    }

    pub fn cancel(&mut self, name: &str) -> Result<()> {
        let calls = self.callers.open.iter().filter(|(_, call)| call.caller == name);
        let ids: Vec<CallId> = calls.map(|(id, _)| *id).collect();
        ensure!(!ids.is_empty(), "{name} has no open call");
        let caller = self.callers.get(name)?;
        caller.has_let_go |= caller.request.release_on_disconnect;
        ids.into_iter().try_for_each(|id| self.hang_up(id))
    }

    /// Its callers lose their calls, and keep their validity.
    pub fn kill(&mut self, sidecar: &str) -> Result<()> {
        self.callers.open.retain(|_, call| call.sidecar != sidecar);
        self.sidecar(sidecar).map(|sidecar| sidecar.kill())
    }

    fn hang_up(&mut self, id: CallId) -> Result<()> {
        if let Some(call) = self.callers.open.remove(&id).filter(|call| call.asks_for_hold) {
            self.sidecar(&call.sidecar)?.give(Input::Hangup { call: id, told: call.was_granted });
        }
        Ok(())
    }
}
