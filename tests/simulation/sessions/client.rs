//! A client with its app, which locks, works, cancels and unlocks.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use sidelock::internals::{
    engine::{Error, Grant, LockRequest, format::Terms},
    session::{Command, Event, Id, NO_ID, Target},
};

use super::{
    Run,
    server::{Sent, Seq, Server},
};
use crate::world::millis;

const HOUR: Duration = Duration::from_hours(1);

pub struct Client {
    /// When its clock read zero.
    epoch: Instant,
    stream: Option<usize>,
    entries: BTreeMap<Id, Entry>,
    last_id: Id,
    paused: (Instant, Instant),
    next_ping: Instant,
}

struct Entry {
    request: LockRequest,
    state: State,
    grant: Option<Grant>,
    deadline: Seq,
    /// When the app cancels or unlocks.
    done_at: Instant,
    /// When its command has to be sent, or sent again.
    send_at: Option<Instant>,
    first_stream: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Held,
    Lost,
    Releasing { is_unused: bool },
}

impl Client {
    pub fn new(run: &mut Run) -> Self {
        let (epoch, now) = (run.now - millis(run.rng.u64(..1000)), run.now);
        let entries = BTreeMap::new();
        Self { epoch, stream: None, entries, last_id: 0, paused: (now, now), next_ping: now }
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    /// Those whose check would pass.
    pub fn live_holds(&self, now: Instant) -> impl Iterator<Item = &str> {
        let is_live = move |it: &&Entry| it.state == State::Held && now < self.epoch + it.deadline;
        self.entries.values().filter(is_live).map(|entry| entry.request.names[0].as_str())
    }

    pub fn step(&mut self, server: &mut Server, run: &mut Run) {
        if run.fault(5.0) {
            self.paused = (run.now, run.within(2000));
        }
        if run.now < self.paused.1 {
            return;
        }
        let mut outgoing = Vec::new();
        if let Some(stream) = self.stream.map(|index| &mut server.streams[index]) {
            if run.fault(1.5) {
                stream.commands.truncate(run.rng.usize(..=stream.commands.len()));
                stream.events.clear();
                stream.is_closed = true;
            }
            while let Some((id, event, reference)) = stream.events.pop_front() {
                self.hear(id, event, reference, run);
            }
            if stream.is_closed {
                self.stream = None;
                self.entries.values_mut().for_each(|it| it.send_at = Some(run.now + millis(100)));
            }
        }
        self.run_app(&mut outgoing, run);
        let is_due = |entry: &Entry| entry.send_at.is_some_and(|at| at <= run.now);
        if self.stream.is_none() && self.entries.values().any(is_due) {
            self.stream = server.connect(run.now);
        }
        let Some(index) = self.stream else { return };
        for (id, entry) in &mut self.entries {
            if entry.send_at.take_if(|at| *at <= run.now).is_some() {
                outgoing.extend(entry.command(index, run).map(|it| (*id, Sent::Command(it))));
            }
        }
        if self.next_ping <= run.now {
            self.next_ping = run.now + millis(1000);
            outgoing.push((NO_ID, Sent::Ping));
        }
        let stamped = outgoing.into_iter().map(|(id, sent)| (id, run.now - self.epoch, sent));
        server.streams[index].commands.extend(stamped);
    }

    fn run_app(&mut self, outgoing: &mut Vec<(Id, Sent)>, run: &mut Run) {
        if self.entries.len() < 3 && run.fault(0.15) {
            self.last_id += 1;
            self.entries.insert(self.last_id, Entry::new(run));
        }
        for (id, entry) in &mut self.entries {
            if entry.state == State::Held && self.epoch + entry.deadline <= run.now {
                run.count("a hold expires");
                entry.state = State::Lost;
                outgoing.push((*id, Sent::Abandon));
            }
            if entry.done_at <= run.now && !matches!(entry.state, State::Releasing { .. }) {
                // A grant with a `min_hold` is never used, or its key would rightly stay.
                let is_unused = entry.state == State::Waiting || entry.request.terms.lingers();
                (entry.state, entry.send_at) = (State::Releasing { is_unused }, Some(run.now));
            }
        }
    }

    fn hear(&mut self, id: Id, event: Event<Error>, (seq, read): (Seq, Instant), run: &mut Run) {
        assert!(id != NO_ID || matches!(event, Event::Pong), "a good command got {event:?}");
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let retry = Some(run.now + millis(100));
        let until = match (entry.state, event) {
            (_, Event::Released(Ok(_))) => return drop(self.entries.remove(&id)),
            // A frozen sidecar can take etcd for silent.
            (_, Event::Released(Err(Error::StoreUnavailable(_)))) => {
                return entry.send_at = retry;
            }
            (_, Event::Released(Err(error))) => panic!("a release failed: {error}"),
            (State::Releasing { .. }, Event::Granted(_)) => {
                return run.count("a grant crosses its release");
            }
            (State::Releasing { .. } | State::Lost, _) | (_, Event::Queued(_) | Event::Pong) => {
                return;
            }
            (_, Event::Failed(Error::StoreUnavailable(_))) => return entry.send_at = retry,
            (State::Waiting, Event::Failed(_)) => return entry.done_at = run.now,
            (_, Event::Failed(_)) => return entry.state = State::Lost,
            (_, Event::Granted(grant)) => entry.grant.insert(grant).valid_until,
            (_, Event::Valid(until)) => until,
        };
        entry.deadline = entry.deadline.max(seq + (until - read));
        let (left, ttl) = (self.epoch + entry.deadline - run.now, entry.request.terms.ttl);
        if entry.state == State::Held {
            if self.paused.1 - self.paused.0 > ttl && run.now < self.paused.1 + millis(10) {
                run.count("a hold outlives a pause longer than its ttl");
            }
        } else if left > ttl / 2 {
            run.check_token(entry.request.names[0].as_str(), entry.grant.as_ref().unwrap().token);
            (entry.state, entry.done_at) = (State::Held, run.within(800));
        } else {
            run.count("a grant is stale");
            self.next_ping = run.now;
        }
    }
}

impl Entry {
    fn new(run: &mut Run) -> Self {
        let mut terms = Terms::plain(millis(run.rng.choice([300, 1500]).unwrap()));
        match run.rng.u8(..4) {
            0 => terms.unfair = true,
            1 if !run.has_restarts => terms.ttl = HOUR,
            2 if !run.has_restarts => (terms.ttl, terms.min_hold) = (HOUR, 2 * HOUR),
            _ => {}
        }
        let request = LockRequest {
            names: vec![run.rng.choice(["a", "b", "c", "d"]).unwrap().parse().unwrap()],
            terms,
            wait: run.rng.choice([None, None, Some(Duration::ZERO)]).unwrap(),
            request_id: Some(run.rng.u128(..).to_string()),
            reentry_key: None,
            release_on_disconnect: false,
            note: String::new(),
            owner: String::new(),
            value: None,
        };
        let patience = run.rng.choice([50, 200, 3000]).unwrap();
        let (done_at, send_at) = (run.within(patience), Some(run.now));
        let (state, deadline) = (State::Waiting, Seq::ZERO);
        Self { request, state, grant: None, deadline, done_at, send_at, first_stream: None }
    }

    fn command(&mut self, stream: usize, run: &mut Run) -> Option<Command> {
        let request = Box::new(self.request.clone());
        let handle = self.grant.as_ref().map(|grant| grant.handle.parse().unwrap());
        let is_repeat = *self.first_stream.get_or_insert(stream) != stream;
        Some(match self.state {
            State::Waiting => {
                // The retry may get another ticket, of which a stale grant says nothing.
                (self.grant, self.deadline) = (None, Seq::ZERO);
                Command::Lock(request)
            }
            State::Held => {
                run.count("a hold is resumed");
                Command::Resume(handle?)
            }
            State::Lost => return None,
            State::Releasing { is_unused } => {
                if is_repeat {
                    run.count(match handle {
                        Some(_) => "a release is repeated",
                        None => "a release carries its request",
                    });
                }
                let target = handle.map(Target::Handle);
                let target = target.or(is_repeat.then_some(Target::Request(request)));
                Command::Release { target, is_unused }
            }
        })
    }
}
