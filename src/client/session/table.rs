//! All calls of one session. It has no I/O: the driver gives it events and takes its commands.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use tonic::{Code, Status};

use super::entry::{Entry, Next, Sent, State};
use crate::{
    client::{
        Error,
        moment::Moment,
        sidecar::{Peer, RETRY_PAUSE},
    },
    proto::{Abandon, Command, Event, Ping, command::Action},
};

/// Also the longest timer, which matters because timers stand still during a suspend.
pub const PING_PERIOD: Duration = Duration::from_secs(1);

pub type Id = u64;

pub struct Table {
    /// Counts the streams that have ended, so that an old one takes no commands.
    pub stream: u64,
    /// Its runtime has shut down.
    pub is_closed: bool,
    /// Neither a client nor a guard is left to add entries.
    pub is_orphaned: bool,
    pub driver: Waker,
    /// The one timer. Unset while there is nothing to do.
    pub wake_at: Option<Moment>,
    peer: Arc<Peer>,
    entries: HashMap<Id, Entry>,
    last_id: Id,
    /// The ranks and ids of the entries that have a command to send, so at most one for each.
    outbox: BTreeSet<(u8, Id)>,
    /// Waits to open a stream, or to send on it.
    writer: Waker,
    ticked_at: Moment,
    next_ping: Moment,
    owes_ping: bool,
    /// When the oldest unanswered ping was due.
    silent_since: Option<Moment>,
    reopen_at: Option<Moment>,
    /// How the last stream ended, until the next has brought an event.
    outage: Option<Error>,
}

impl Table {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self {
            stream: 0,
            is_closed: false,
            is_orphaned: false,
            driver: Waker::noop().clone(),
            wake_at: None,
            peer,
            entries: HashMap::new(),
            last_id: 0,
            outbox: BTreeSet::new(),
            writer: Waker::noop().clone(),
            ticked_at: Moment::default(),
            next_ping: Moment::default(),
            owes_ping: false,
            silent_since: None,
            reopen_at: None,
            outage: None,
        }
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Adds an entry, and has its command sent.
    pub fn put(&mut self, id: Id, mut entry: Entry) {
        if self.is_closed {
            entry.end(Err(Error::no_runtime()));
        }
        self.outbox.insert((entry.rank(), id));
        self.entries.insert(id, entry);
        if self.wake_at.is_none() {
            self.next_ping = Moment::now() + PING_PERIOD;
            self.wake_by(self.next_ping);
        }
        self.wake_writer();
    }

    pub fn get(&mut self, id: Id) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    pub fn take(&mut self, id: Id) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.outbox.remove(&(entry.rank(), id));
        Some(entry)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_releases(&self) -> bool {
        self.entries.values().any(|entry| matches!(entry.state, State::Releasing(_)))
    }

    /// Ready once a stream should be opened.
    pub fn poll_need(&mut self, opener: &Waker) -> Poll<()> {
        self.writer.clone_from(opener);
        if self.reopen_at.is_some() || self.is_empty() { Poll::Pending } else { Poll::Ready(()) }
    }

    pub fn wake_by(&mut self, moment: Moment) {
        if self.wake_at.is_none_or(|planned| moment < planned) {
            self.wake_at = Some(moment);
            self.driver.wake_by_ref();
        }
    }

    pub fn ping(&mut self) {
        self.owes_ping = true;
        self.silent_since.get_or_insert_with(Moment::now);
        self.wake_writer();
    }

    /// Why the sidecar is out of reach, if the stream is broken or a ping is older than `limit`.
    #[cfg(feature = "server")]
    pub fn outage(&self, limit: Duration) -> Option<Error> {
        let is_silent = self.silent_since.is_some_and(|since| since.elapsed() > limit);
        self.outage.clone().or_else(|| is_silent.then(|| self.peer.silence()))
    }

    pub fn next_command(&mut self, stream: u64, writer: &Waker) -> Poll<Option<Command>> {
        if stream != self.stream {
            return Poll::Ready(None);
        }
        let (id, command) = loop {
            let Some((_, id)) = self.outbox.pop_first() else {
                if mem::take(&mut self.owes_ping) {
                    break (
                        0,
                        Command { action: Some(Action::Ping(Ping {})), ..Command::default() },
                    );
                }
                self.writer.clone_from(writer);
                return Poll::Pending;
            };
            let entry = self.entries.get_mut(&id).expect("what is in the outbox has an entry");
            let command = entry.command();
            if let State::Parting(_) = entry.state {
                self.entries.remove(&id);
            }
            if let Some(command) = command {
                break (id, command);
            }
        };
        Poll::Ready(Some(Command { id, seq: Moment::now().to_seq(), ..command }))
    }

    pub fn hear(&mut self, Event { id, event }: Event) {
        self.peer.note_answer();
        (self.silent_since, self.outage) = (None, None);
        let Some((entry, event)) = self.entries.get_mut(&id).zip(event) else { return };
        match entry.hear(event) {
            Next::Nothing => {}
            Next::Ping => self.ping(),
            Next::Retry => {
                let retry_at = *entry.retry_at.insert(Moment::now() + RETRY_PAUSE);
                self.wake_by(retry_at);
            }
            Next::Remove => drop(self.take(id)),
        }
    }

    /// Has every entry start over on the next stream.
    pub fn end_stream(&mut self, status: &Status) {
        let is_too_old = status.code() == Code::Unimplemented;
        let error = if is_too_old { self.peer.too_old() } else { self.peer.error(status) };
        let now = Moment::now();
        let since = self.silent_since.take().unwrap_or(now);
        self.outbox.clear();
        self.entries.retain(|_, entry| !matches!(entry.state, State::Parting(_)));
        for (id, entry) in &mut self.entries {
            entry.leave_stream();
            entry.retry_at = None;
            self.outbox.insert((entry.rank(), *id));
            match (&mut entry.state, &error) {
                (_, Error::Unavailable(_)) => entry.suffer(error.clone(), since),
                (State::Waiting(wait), _) => {
                    wait.sent = if is_too_old { Sent::Never } else { wait.sent };
                    entry.end(Err(error.clone()));
                }
                _ => entry.suffer(Error::Unavailable(error.to_string()), since),
            }
        }
        self.stream += 1;
        self.wake_writer();
        (self.outage, self.reopen_at) = (Some(error), Some(now + RETRY_PAUSE));
        self.wake_by(now + RETRY_PAUSE);
    }

    /// Ends all calls, and returns the releases for another session to finish.
    pub fn close(&mut self) -> Vec<Entry> {
        self.is_closed = true;
        self.stream += 1;
        self.wake_writer();
        for entry in self.entries.values_mut() {
            entry.leave_stream();
            let error = match entry.state {
                State::Releasing(_) => continue,
                State::Waiting(_) => Error::no_runtime(),
                _ => Error::lost("closed", "the runtime that renewed it has shut down"),
            };
            entry.end(Err(error));
        }
        let releases = self.entries.extract_if(|_, it| matches!(it.state, State::Releasing(_)));
        releases.map(|(_, entry)| entry).collect()
    }

    /// Does what is due, and sets `wake_at` anew.
    pub fn tick(&mut self, now: Moment) {
        let Some(planned) = self.wake_at.take_if(|planned| *planned <= now) else { return };
        let last_tick = mem::replace(&mut self.ticked_at, now);
        if now.since(planned) > Moment::SHORTEST_PAUSE {
            // Our own pause is not held against the sidecar.
            let outages = self.entries.values_mut().map(|entry| &mut entry.outage_began);
            for since in outages.chain([&mut self.silent_since]).flatten() {
                *since = now.min(*since + now.since(last_tick));
            }
        }
        self.reopen_at.take_if(|at| *at <= now);
        if self.is_empty() && self.reopen_at.is_none() {
            return;
        }
        if self.next_ping <= now {
            self.next_ping = now + PING_PERIOD;
            self.ping();
        }
        let mut next = self.next_ping.min(self.reopen_at.unwrap_or(self.next_ping));
        let mut overdue = Vec::new();
        for (id, entry) in &mut self.entries {
            if entry.retry_at.take_if(|at| *at <= now).is_some() {
                self.outbox.insert((entry.rank(), *id));
            }
            let limit = entry.limit(now, self.silent_since, self.peer.has_answered());
            match limit.map(|limit| entry.after_catching_up(limit, now)) {
                Some(limit) if limit <= now => overdue.push(*id),
                limit => next = limit.into_iter().chain(entry.retry_at).fold(next, Moment::min),
            }
        }
        self.wake_at = Some(next);
        overdue.into_iter().for_each(|id| self.give_up(id));
        self.wake_writer();
    }

    fn give_up(&mut self, id: Id) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let parting = match &mut entry.state {
            State::Held { validity, .. } => match validity.left() {
                Ok(_) => return,
                Err(_) => Some(Action::Abandon(Abandon {})),
            },
            State::Releasing(release) if release.attempts == 0 => Some(release.action()),
            _ => None,
        };
        let outage = entry.outage.take().unwrap_or_else(|| self.peer.silence());
        if let Next::Remove = entry.end(Err(outage)) {
            self.take(id);
        }
        if let Some(action) = parting {
            self.put(id, Entry::new(State::Parting(action.into()), Duration::ZERO));
        }
    }

    fn wake_writer(&mut self) {
        mem::replace(&mut self.writer, Waker::noop().clone()).wake();
    }
}
