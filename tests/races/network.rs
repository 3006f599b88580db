//! What travels between one sidecar and etcd, and holding it back.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use sidelock::internals::{
    engine::{Input, RequestId},
    store::{Reply, Request, StoreError, WatchCommand, WatchEvent, Write, memory::Watches},
};

use crate::world::World;

/// Scripts pick messages by kind, so that they outlast a change in how many the engine sends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    All,
    Grants,
    Renewals,
    Confirmations,
    Revokes,
    Audits,
    Writes,
    Puts,
    Moves,
    Deletes,
    Reads,
    Lists,
    Watches,
    Events,
}

/// Where a request is held back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    There,
    Back,
}

/// What becomes of messages that were held back.
#[derive(Clone, Copy)]
pub enum Fate {
    Delivered,
    TimedOut,
    Refused,
    Dropped,
}

#[derive(Default)]
pub struct Network {
    watches: Watches,
    delays: BTreeMap<Kind, Leg>,
    moving: VecDeque<Message>,
    held: Vec<Message>,
    /// Requests that nobody waits for any more, and that can still land.
    astray: Vec<Request>,
}

enum Message {
    Request(RequestId, Request),
    Reply(RequestId, Request, Result<Reply, StoreError>),
    Command(WatchCommand),
    Event(WatchEvent),
}

impl Kind {
    pub fn covers(self, request: &Request) -> bool {
        let of_write = |write: &Write| match write {
            Write::Put { .. } | Write::Gate { .. } => Self::Puts,
            Write::Replace { .. } => Self::Moves,
            Write::Delete { .. } => Self::Deletes,
        };
        self == Self::All
            || match request {
                Request::GrantLease { .. } => self == Self::Grants,
                Request::RenewLease { .. } => self == Self::Renewals,
                Request::RevokeLease { .. } => self == Self::Revokes,
                Request::Commit { writes, .. } => {
                    self == Self::Writes || writes.iter().any(|write| self == of_write(write))
                }
                Request::ListLease { .. } => self == Self::Audits,
                Request::Confirm { .. } => self == Self::Confirmations,
                Request::Get { .. } | Request::Recheck { .. } => self == Self::Reads,
                Request::List(_) | Request::ListEach(_) => {
                    self == Self::Reads || self == Self::Lists
                }
            }
    }
}

impl Message {
    fn is(&self, kind: Kind) -> bool {
        match self {
            Self::Request(_, request) | Self::Reply(_, request, _) => kind.covers(request),
            Self::Command(_) => matches!(kind, Kind::All | Kind::Watches),
            Self::Event(_) => matches!(kind, Kind::All | Kind::Events),
        }
    }

    fn leg(&self) -> Leg {
        if matches!(self, Self::Reply(..)) { Leg::Back } else { Leg::There }
    }
}

impl Network {
    pub fn request(&mut self, id: RequestId, request: Request) {
        self.moving.push_back(Message::Request(id, request));
    }

    pub fn command(&mut self, command: WatchCommand) {
        self.moving.push_back(Message::Command(command));
    }

    pub fn notify(&mut self, changes: &[WatchEvent]) {
        self.moving.extend(self.watches.events(changes).into_iter().map(Message::Event));
    }

    /// As after a broken stream or a compaction.
    pub fn restart_watches(&mut self) {
        let targets = self.watches.targets().into_iter();
        self.moving.extend(targets.map(WatchCommand::Start).map(Message::Command));
    }

    pub fn delay(&mut self, kind: Kind, leg: Leg) {
        self.delays.insert(kind, leg);
    }

    pub fn stop_delaying(&mut self, kind: Kind) {
        self.delays.retain(|delayed, _| kind != Kind::All && kind != *delayed);
    }

    /// Its process has died. Requests that had not reached etcd still can.
    pub fn disconnect(&mut self) {
        let Self { held, mut astray, .. } = mem::take(self);
        astray.extend(held.into_iter().filter_map(|message| match message {
            Message::Request(_, request) => Some(request),
            _ => None,
        }));
        self.astray = astray;
    }

    pub fn is_quiet(&self) -> bool {
        self.moving.is_empty()
    }

    fn is_delayed(&self, message: &Message) -> bool {
        self.delays.iter().any(|(kind, leg)| message.is(*kind) && message.leg() == *leg)
    }
}

impl World {
    pub fn carry_messages(&mut self, name: &str) -> Result<()> {
        while let Some(message) = self.sidecar(name)?.network.moving.pop_front() {
            if self.sidecar(name)?.network.is_delayed(&message) {
                let what = self.describe(&message);
                self.transcript.say(format!("{name} held back: {what}"));
                self.sidecar(name)?.network.held.push(message);
            } else {
                self.arrive(name, message, false)?;
            }
        }
        Ok(())
    }

    /// Fails if nothing was held back, because the script then misses the race that it is about.
    pub fn release(&mut self, name: &str, kind: Kind, fate: Fate) -> Result<()> {
        let held = &mut self.sidecar(name)?.network.held;
        let messages: Vec<Message> = held.extract_if(.., |message| message.is(kind)).collect();
        ensure!(!messages.is_empty(), "nothing of that kind is held back");
        let timed_out = |id| Input::Reply(id, Err(StoreError::Unknown("timed out".into())));
        for message in messages {
            let sidecar = self.sidecar(name)?;
            match (fate, message) {
                (Fate::Delivered, message) => self.arrive(name, message, true)?,
                (Fate::TimedOut, Message::Request(id, request)) => {
                    sidecar.network.astray.push(request);
                    sidecar.give(timed_out(id));
                }
                (Fate::TimedOut, Message::Reply(id, ..)) => sidecar.give(timed_out(id)),
                (Fate::Refused, Message::Request(id, _)) => {
                    sidecar.give(Input::Reply(id, Err(StoreError::Unavailable("refused".into()))));
                }
                (Fate::Dropped, Message::Event(_) | Message::Request(..)) => {}
                (_, message) => bail!("that cannot happen to: {}", self.describe(&message)),
            }
        }
        Ok(())
    }

    pub fn land(&mut self, name: &str) -> Result<()> {
        let astray = mem::take(&mut self.sidecar(name)?.network.astray);
        ensure!(!astray.is_empty(), "no request of {name} is astray");
        astray.iter().for_each(|request| _ = self.apply(name, request, true));
        Ok(())
    }

    fn arrive(&mut self, name: &str, message: Message, is_late: bool) -> Result<()> {
        let is_told_elsewhere = match message {
            Message::Request(..) | Message::Event(WatchEvent::Started { .. }) => true,
            Message::Reply(..) => !is_late,
            Message::Command(_) | Message::Event(_) => false,
        };
        if !is_told_elsewhere {
            let what = self.describe(&message);
            self.transcript.say(format!("{name} {what}"));
        }
        let header = self.etcd.model.header();
        let sidecar = self.sidecar(name)?;
        match message {
            Message::Request(id, request) => {
                let result = self.apply(name, &request, is_late);
                self.sidecar(name)?.network.moving.push_front(Message::Reply(id, request, result));
            }
            Message::Reply(id, request, mut result) => {
                // The member that passed a grant on answers in the term that it is in by now.
                if let (Request::GrantLease { .. }, Ok(reply)) = (request, &mut result) {
                    reply.header.term = header.term;
                }
                sidecar.give(Input::Reply(id, result));
            }
            Message::Command(WatchCommand::Start(target)) => {
                let started = sidecar.network.watches.start(target, header.revision);
                sidecar.network.moving.push_back(Message::Event(started));
            }
            Message::Command(WatchCommand::Stop(target)) => {
                sidecar.network.watches.stop(&target);
            }
            Message::Event(event) => sidecar.give(Input::Watch(event)),
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, request: &Request, is_late: bool) -> Result<Reply, StoreError> {
        let (result, source) = self.etcd.serve(name, self.now, request);
        let is_routine = result.is_ok()
            && [Kind::Renewals, Kind::Confirmations, Kind::Audits]
                .iter()
                .any(|it| it.covers(request));
        if is_late || !is_routine || self.transcript.shows_renewals {
            let (asked, got) = (self.transcript.request(request), self.transcript.result(&result));
            let source = source.map(|source| format!(", says {source}")).unwrap_or_default();
            self.transcript.say(format!("{name} {asked} -> {got}{source}"));
        }
        self.publish();
        result
    }

    fn describe(&mut self, message: &Message) -> String {
        match message {
            Message::Request(_, request) => self.transcript.request(request),
            Message::Reply(_, request, _) => {
                format!("reply to {}", self.transcript.request(request))
            }
            Message::Command(command) => self.transcript.command(command),
            Message::Event(event) => self.transcript.event(event),
        }
    }
}
