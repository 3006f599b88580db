//! The shipped sessions and engine, with a healthy etcd.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::{Duration, Instant},
};

use sidelock::internals::{
    engine::{
        Answer, CallId, CallIds, Config, Effect, Engine, Error, Input, Now, RequestId, Sizes,
        format::Layout,
    },
    session::{Command, Event, Id, Observer, Session},
    store::{
        Request, WatchCommand,
        memory::{Model, Watches},
    },
};

use super::Run;

/// One connection. Each direction keeps its order.
#[derive(Default)]
pub struct Stream {
    pub commands: VecDeque<(Id, Seq, Sent)>,
    /// Each with the latest `seq`, and when the sidecar read that.
    pub events: VecDeque<(Id, Event<Error>, (Seq, Instant))>,
    pub is_closed: bool,
}

/// A reading of the client's clock, which starts anywhere.
pub type Seq = Duration;

pub enum Sent {
    Command(Command),
    Abandon,
    Ping,
}

pub struct Server {
    pub streams: Vec<Stream>,
    process: Option<Process>,
    stopped_until: Instant,
    started: Instant,
    etcd: Model,
}

struct Process {
    engine: Engine,
    call_ids: CallIds,
    /// By stream.
    sessions: BTreeMap<usize, Open>,
    recipients: BTreeMap<CallId, usize>,
    /// The urgent lane, and that of new calls.
    inbox: [VecDeque<Input>; 2],
    requests: Vec<(RequestId, Request)>,
    watches: Watches,
}

struct Open {
    session: Session<Unobserved>,
    reference: (Seq, Instant),
    is_reading: bool,
}

struct Unobserved;

impl Observer for Unobserved {
    type Failure = Error;

    fn hear(&mut self, _: &Answer) {}
}

impl Server {
    pub fn new(run: &mut Run) -> Self {
        let (streams, etcd, now) = (Vec::new(), Model::default(), run.now);
        Self { streams, process: None, stopped_until: now, started: now, etcd }
    }

    pub fn connect(&mut self, now: Instant) -> Option<usize> {
        let process = self.process.as_mut()?;
        let session = Session::new(process.call_ids.clone());
        let open = Open { session, reference: (Seq::ZERO, now), is_reading: true };
        process.sessions.insert(self.streams.len(), open);
        self.streams.push(Stream::default());
        Some(self.streams.len() - 1)
    }

    pub fn has_key_of(&self, name: &str) -> bool {
        self.etcd.records().keys().any(|key| key.starts_with(format!("p/{name}/").as_bytes()))
    }

    pub fn is_empty(&self) -> bool {
        let mut sessions = self.process.iter().flat_map(|process| process.sessions.values());
        self.etcd.records().is_empty() && sessions.all(|open| open.session.backlog() == 0)
    }

    pub fn step(&mut self, run: &mut Run) {
        self.etcd.expire(run.now);
        if run.has_restarts && run.fault(3.0) {
            self.process = None;
            self.streams.iter_mut().for_each(|stream| stream.is_closed = true);
            self.stopped_until = run.within(500);
        } else if run.fault(4.0) {
            self.stopped_until = run.within(1200);
        }
        if run.now < self.stopped_until {
            return;
        }
        let unix_millis = (run.now - self.started).as_millis() as u64;
        let now = Now { instant: run.now, unix_millis };
        let process = self.process.get_or_insert_with(|| Process::start(now, run));
        process.read(&mut self.streams, run);
        process.ask_etcd(&mut self.etcd, run);
        process.flush(now, self.etcd.header().revision, run);
        for (index, open) in process.sessions.iter_mut().filter(|_| run.chance(0.8)) {
            while let Some((id, event)) = open.session.take_event() {
                self.streams[*index].events.push_back((id, event, open.reference));
            }
        }
        process.sessions.retain(|_, open| open.is_reading || open.session.backlog() > 0);
    }
}

impl Process {
    fn start(now: Now, run: &mut Run) -> Self {
        let config = Config {
            id: "sidecar".into(),
            machine: 0,
            layout: Layout::new("p/"),
            max_tickets: 1000,
            max_waiters: 100,
            sizes: Sizes::new(true),
            history: false,
            has_offset: false,
        };
        let (call_ids, sessions, recipients, inbox, requests, watches) = Default::default();
        let engine = Engine::new(config, run.rng.u128(..), now);
        Self { engine, call_ids, sessions, recipients, inbox, requests, watches }
    }

    /// Oldest first: what a closed stream has delivered is read before a later one is accepted.
    fn read(&mut self, streams: &mut [Stream], run: &mut Run) {
        for index in self.sessions.keys().copied().collect::<Vec<_>>() {
            let (stream, open) = (&mut streams[index], self.sessions.get_mut(&index).unwrap());
            while (stream.is_closed || run.chance(0.7))
                && let Some((id, seq, sent)) = stream.commands.pop_front()
            {
                open.reference = (seq, run.now);
                match sent {
                    Sent::Command(command) => open.session.command(id, command, Unobserved),
                    Sent::Abandon => open.session.abandon(id),
                    Sent::Ping => open.session.ping(),
                }
            }
            if stream.is_closed && mem::take(&mut open.is_reading) {
                open.session.close();
            }
            self.post_orders(index);
        }
    }

    fn post_orders(&mut self, index: usize) {
        for order in self.sessions.get_mut(&index).unwrap().session.take_orders() {
            if let Input::Call(call, _) = order.input {
                self.recipients.insert(call, index);
            }
            self.inbox[usize::from(!order.is_urgent)].push_back(order.input);
        }
    }

    fn ask_etcd(&mut self, etcd: &mut Model, run: &mut Run) {
        let now = run.now;
        for (id, request) in self.requests.extract_if(.., |_| run.chance(0.7)) {
            self.inbox[0].push_back(Input::Reply(id, etcd.apply(now, &request)));
        }
        let events = self.watches.events(&etcd.take_changes());
        self.inbox[0].extend(events.into_iter().map(Input::Watch));
    }

    fn flush(&mut self, now: Now, revision: i64, run: &mut Run) {
        let lanes = if run.chance(0.7) { 2 } else { 1 };
        for input in self.inbox[..lanes].iter_mut().flat_map(mem::take) {
            self.engine.handle(now, input);
        }
        for effect in self.engine.flush(now) {
            match effect {
                Effect::Answer(call, answer) => {
                    let index = self.recipients[&call];
                    if let Some(open) = self.sessions.get_mut(&index) {
                        open.session.answer(call, answer);
                        self.post_orders(index);
                    }
                }
                Effect::Request(id, request) => self.requests.push((id, request)),
                Effect::Watch(WatchCommand::Start(target)) => {
                    self.inbox[0].push_back(Input::Watch(self.watches.start(target, revision)));
                }
                Effect::Watch(WatchCommand::Stop(target)) => self.watches.stop(&target),
                Effect::Report(_) => {}
            }
        }
        self.engine.check_invariants().unwrap();
    }
}
