//! The locks of a fake sidecar, and its clock.

use std::{
    collections::{HashMap, HashSet},
    task::Waker,
    time::Duration,
};

use tokio::time::Instant;
use tonic::Code;

use super::{
    layers::{self, FakeRecord},
    refusals::{self, Verdict, loss, refuse_if},
    ticket::{Caller, Events, State, Ticket},
};
use crate::{
    client::request::{from_proto, to_proto},
    proto::{ExtendRequest, Failure, Leader, LockRequest, Queued, event::Event},
};

/// As large as a real token, so that a test shows a column or a type that is too narrow.
const TOKEN_BASE: i64 = 1_900_000_000_000_000;
const ID: &str = "fake";

pub struct FakeQueues {
    pub is_unavailable: bool,
    pub busy: HashSet<String>,
    pub advanced: Duration,
    started: Instant,
    /// All that was due until then has happened.
    pub now: Duration,
    /// Oldest first.
    pub tickets: Vec<Ticket>,
    pub records: HashMap<String, FakeRecord>,
    last_token: i64,
    /// The open streams, to be woken by the next change.
    streams: Vec<Waker>,
}

impl Default for FakeQueues {
    fn default() -> Self {
        let (is_unavailable, busy, advanced, now, tickets, records, streams) = Default::default();
        let (started, last_token) = (Instant::now(), TOKEN_BASE);
        Self { is_unavailable, busy, advanced, started, now, tickets, records, last_token, streams }
    }
}

impl FakeQueues {
    /// Lets all that is due happen, each at its own time.
    pub fn catch_up(&mut self) {
        let present = self.started.elapsed().saturating_add(self.advanced);
        while let Some((due, index)) = self.next_due().filter(|(due, _)| *due <= present) {
            self.now = self.now.max(due);
            match &self.tickets[index] {
                Ticket { state: State::Lingering, .. } => drop(self.tickets.remove(index)),
                Ticket { state: State::Waiting, .. } => self.refuse_as_busy(index),
                held if held.max_hold_at == Some(due) => self.end(index, Some("max_hold")),
                _ => self.end(index, Some("expired")),
            }
            self.follow_change();
        }
        self.now = self.now.max(present);
    }

    pub fn follow_change(&mut self) {
        for index in 0..self.tickets.len() {
            if self.tickets[index].state == State::Waiting && self.blocker(index).is_none() {
                self.tickets[index].grant(self.now);
            }
        }
        self.streams.drain(..).for_each(Waker::wake);
    }

    pub fn wake_on_change(&mut self, stream: &Waker) {
        if !self.streams.iter().any(|known| known.will_wake(stream)) {
            self.streams.push(stream.clone());
        }
    }

    /// Renews a session's holds, and says how soon it has to look again.
    pub fn renew(&mut self, session: &Events) -> Option<Duration> {
        let mut next = self.next_due().map_or(Duration::MAX, |(due, _)| due);
        for ticket in self.tickets.iter_mut().filter(|it| it.state == State::Held) {
            if ticket.is_of(session) {
                if ticket.renew_at <= self.now {
                    let validity = ticket.renew(self.now);
                    ticket.send(Event::Valid(validity));
                }
                next = next.min(ticket.renew_at);
            }
        }
        (next < Duration::MAX).then(|| next.saturating_sub(self.now))
    }

    pub fn enqueue(&mut self, mut ticket: Ticket) -> Verdict {
        refusals::lock(&ticket.request)?;
        layers::join(&mut ticket.request)?;
        refusals::value(ticket.value.as_deref().unwrap_or_default())?;
        if self.reenter(&ticket)? {
            return Ok(());
        }
        self.last_token += 1;
        ticket.token = self.last_token;
        ticket.ends_at = ticket.request.wait.map(|wait| self.now + from_proto(Some(wait)));
        let (index, may_wait) = (self.tickets.len(), ticket.ends_at != Some(self.now));
        self.tickets.push(ticket);
        match self.blocker(index) {
            Some(blocker) if may_wait => self.tickets[index].send(Event::Queued(blocker)),
            Some(_) => self.refuse_as_busy(index),
            None => {}
        }
        Ok(())
    }

    pub fn extend(&mut self, request: &ExtendRequest, caller: &Caller) -> Verdict {
        refusals::extension(request)?;
        let (now, hold) = (self.now, self.hold(&request.handle)?);
        refuse_if(hold.value.is_some(), "handle", "is a candidate's, which cannot be extended")?;
        let is_unfair = hold.request.unfair && !from_proto(request.min_hold).is_zero();
        refuse_if(is_unfair, "min_hold", "cannot be given to an unfair hold")?;
        let token = hold.token;
        for ticket in self.tickets.iter_mut().filter(|it| it.token == token) {
            ticket.request.ttl = request.ttl.or(ticket.request.ttl);
            if request.min_hold.is_some() {
                ticket.min_hold_at = now + from_proto(request.min_hold);
            }
        }
        caller.send(Event::Valid(self.hold(&request.handle)?.renew(now)));
        Ok(())
    }

    /// Says whether it was held. The session's own call is found by its id, another by its handle.
    pub fn release(&mut self, caller: &Caller, handle: &str, is_unused: bool) -> bool {
        let found = self
            .position(caller)
            .or_else(|| self.tickets.iter().position(|ticket| ticket.request.request_id == handle));
        let Some(index) = found else { return false };
        let ticket = &mut self.tickets[index];
        let was_held = ticket.state == State::Held;
        if is_unused && ticket.request.reentry_key.is_empty() {
            ticket.min_hold_at = Duration::ZERO;
        }
        self.end(index, None);
        was_held
    }

    pub fn abandon(&mut self, caller: &Caller) {
        self.position(caller).into_iter().for_each(|index| self.disconnect(index));
    }

    pub fn hang_up(&mut self, session: &Events) {
        while let Some(index) = self.tickets.iter().position(|ticket| ticket.is_of(session)) {
            self.disconnect(index);
        }
    }

    /// False if nobody holds it.
    pub fn lose(&mut self, name: &str, cause: &str) -> bool {
        let Some(token) = self.holders(name).next().map(|holder| holder.token) else {
            return false;
        };
        let is_hit = |ticket: &Ticket| ticket.token == token && ticket.state == State::Held;
        while let Some(index) = self.tickets.iter().position(is_hit) {
            let ticket = &mut self.tickets[index];
            // After any other loss the key is gone, or goes with the holder's unlock.
            if !["expired", "max_hold"].contains(&cause) {
                ticket.min_hold_at = Duration::ZERO;
                let ttl = to_proto(ticket.ttl());
                ticket.request.lock_delay = (cause == "recalled").then_some(ttl);
            }
            self.end(index, Some(cause));
        }
        true
    }

    pub fn holders(&self, name: &str) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter().filter(move |ticket| ticket.holds(name))
    }

    pub fn leader(&self, name: &str) -> Option<Leader> {
        let Ticket { value, token, .. } = self.holders(name).next()?;
        let value = value.clone().unwrap_or_default();
        Some(Leader { value, fencing_token: *token, sidecar: ID.into() })
    }

    pub fn hold(&mut self, handle: &str) -> Result<&mut Ticket, Failure> {
        let mut holds = self.tickets.iter_mut().filter(|ticket| ticket.state == State::Held);
        holds.find(|hold| hold.request.request_id == handle).ok_or_else(|| loss("ended"))
    }

    fn reenter(&mut self, call: &Ticket) -> Result<bool, Failure> {
        let key = &call.request.reentry_key;
        let is_own = |it: &Ticket| {
            !key.is_empty() && it.state == State::Held && it.request.reentry_key == *key
        };
        let outer = self.tickets.iter().position(|it| is_own(it) && it.has_terms_of(call));
        let Some(index) = outer else {
            let blocks = |it: &Ticket| call.names().any(|n| it.has(n)) && !call.fits_beside(it, 1);
            let problem = "is that of a hold with another ttl, mode or set of names, so this call \
                           would wait for itself";
            let is_stuck = self.tickets.iter().any(|it| is_own(it) && blocks(it));
            return refuse_if(is_stuck, "reentry_key", problem).map(|()| false);
        };
        let outer = self.tickets[index].clone();
        refusals::reentry(&call.request, &outer.request)?;
        let LockRequest { request_id, release_on_disconnect, .. } = call.request.clone();
        let request = LockRequest { request_id, release_on_disconnect, ..outer.request };
        let mut inner = Ticket { request, caller: call.caller.clone(), ends_at: None, ..outer };
        inner.announce(self.now);
        self.tickets.insert(index + 1, inner);
        Ok(true)
    }

    fn blocker(&self, index: usize) -> Option<Queued> {
        let ticket = &self.tickets[index];
        ticket.names().find_map(|name| {
            let mut ahead: Vec<_> =
                self.tickets[..index].iter().filter(|it| it.has(name)).collect();
            ahead.dedup_by_key(|it| it.token);
            let is_busy = self.busy.contains(name);
            let fits = ahead.iter().all(|other| ticket.fits_beside(other, ahead.len()));
            let mut limits = ahead.iter().map(|other| other.request.limit);
            let is_other = |limit: &u32| ![0, *limit].contains(&ticket.request.limit) && *limit > 0;
            (is_busy || !fits).then(|| Queued {
                name: name.into(),
                ahead: (ahead.len() + usize::from(is_busy)) as u32,
                holder: ID.into(),
                holder_note: ahead.first().map(|it| it.request.note.clone()).unwrap_or_default(),
                holder_owner: ahead.first().map(|it| it.owner.clone()).unwrap_or_default(),
                other_limit: limits.find(is_other).unwrap_or_default(),
            })
        })
    }

    fn refuse_as_busy(&mut self, index: usize) {
        let Queued { name, holder_note, .. } = self.blocker(index).unwrap_or_default();
        let message = format!("{name:?} is held by {ID:?}, with the note {holder_note:?}");
        let busy = refusals::failure(Code::Aborted, "LOCK_BUSY", message);
        self.tickets.remove(index).send(Event::Error(busy));
    }

    fn disconnect(&mut self, index: usize) {
        let ticket = &mut self.tickets[index];
        (ticket.caller, ticket.ends_at) = (None, Some(self.now + ticket.ttl()));
        if ticket.state == State::Waiting || ticket.request.release_on_disconnect {
            self.end(index, Some("ended"));
        }
    }

    /// Without a cause of loss it is an unlock, which no `lock_delay` follows.
    fn end(&mut self, index: usize, cause: Option<&str>) {
        let ticket = self.tickets.remove(index);
        cause.into_iter().for_each(|cause| ticket.send(Event::Lost(loss(cause))));
        let delay = from_proto(cause.and(ticket.request.lock_delay));
        let until = ticket.min_hold_at.max(self.now + delay);
        let is_last = self.tickets.iter().all(|other| other.token != ticket.token);
        if ticket.state != State::Waiting && is_last && until > self.now {
            let (state, ends_at) = (State::Lingering, Some(until));
            let rest = Ticket { state, ends_at, caller: None, max_hold_at: None, ..ticket };
            self.tickets.insert(index, rest);
        }
    }

    fn position(&self, caller: &Caller) -> Option<usize> {
        let has_id = |ticket: &Ticket| ticket.caller.as_ref().is_some_and(|it| it.id == caller.id);
        self.tickets.iter().position(|ticket| has_id(ticket) && ticket.is_of(&caller.events))
    }

    fn next_due(&self) -> Option<(Duration, usize)> {
        self.tickets.iter().zip(0..).filter_map(|(it, index)| Some((it.due_at()?, index))).min()
    }
}
