//! Tickets, queues, leases and deadlines. Events and the time go in, and effects come out.
//!
//! An input only records what has happened and marks the tickets and queues that it touches.
//! [`Engine::flush`] then moves each of those towards where it should be. Every such step can be
//! repeated, so a failed request needs no recovery of its own: its ticket is looked at again.

mod adoption;
mod call;
mod ending;
pub mod format;
mod gathering;
mod hand_off;
mod holding;
mod keys;
mod lease;
mod leasing;
mod link;
mod promising;
mod queue;
mod reading;
mod scan;
mod ticket;
mod timers;
mod waiting;
mod watching;
mod writing;
mod written;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

pub use call::*;
pub use scan::Scan;

use crate::store::{Key, Reply, Request, StoreError, WatchCommand, WatchEvent};
use adoption::Lookups;
use ending::RecentLosses;
use format::{Digest, Hasher, Layout};
use holding::Intent;
use leasing::Leases;
use link::Link;
use queue::Queue;
use reading::Reads;
use ticket::{Phase, Ticket, TicketId};
use timers::{Timer, Timers};
use watching::Watches;
use writing::Writes;

pub const PAGE_SIZE: usize = 1024;

pub type RequestId = u64;

pub struct Engine {
    config: Config,
    now: Instant,
    unix_millis: u64,
    seed: u128,
    serial: u64,
    stopping: bool,

    tickets: BTreeMap<TicketId, Box<Ticket>>,
    holds: usize,
    waiters: usize,
    by_key: HashMap<Key, TicketId>,
    /// Calls that will end with [`Input::Hangup`].
    by_call: HashMap<CallId, TicketId>,
    /// Waiters and claims, for a retry with the same `request_id`.
    by_claim: HashMap<Digest, TicketId>,
    by_reentry: HashMap<Digest, TicketId>,
    queues: HashMap<Key, Box<Queue>>,
    lookups: Lookups,
    recent_losses: RecentLosses,

    leases: Leases,
    writes: Writes,
    reads: Reads,
    watches: Watches,
    link: Link,

    timers: Timers,
    touched_tickets: BTreeSet<TicketId>,
    touched_queues: BTreeSet<Key>,
    effects: Vec<Effect>,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// This sidecar's `--id`.
    pub id: Arc<str>,
    pub layout: Layout,
    pub max_tickets: usize,
    pub max_waiters: usize,
    /// Keys in one page of a queue: [`PAGE_SIZE`], except in the simulation.
    pub page_size: usize,
    /// Whether to make [`Report::History`].
    pub history: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// Only for what must outlive the process. No validity depends on it.
    pub unix_millis: u64,
}

#[derive(Debug)]
pub enum Input {
    Call(CallId, Call),
    /// Follows every `Lock`, `Hold` and `Resume`, however it ended. `told` is whether a grant
    /// left the sidecar.
    Hangup {
        call: CallId,
        told: bool,
    },
    /// Follows every [`Effect::Request`].
    Reply(RequestId, Result<Reply, StoreError>),
    Watch(WatchEvent),
    /// Ends every call and removes the waiters' keys. Holds are left to run out.
    Stop,
}

#[derive(Debug)]
pub enum Effect {
    Answer(CallId, Answer),
    Request(RequestId, Request),
    Watch(WatchCommand),
    Report(Report),
}

/// For logs and metrics.
#[derive(Debug)]
pub enum Report {
    Granted {
        waited: Duration,
    },
    HandedOff,
    Adopted {
        name: String,
        token: i64,
    },
    HoldEnded {
        held: Duration,
    },
    Lost {
        name: String,
        token: Option<i64>,
        loss: Loss,
    },
    Restored,
    /// When a hold has lasted a second, every minute after that, and when it ends.
    History(Box<HoldRecord>),
    /// A call waits for a semaphore ticket that has another `limit`.
    LimitsDisagree {
        name: String,
        asked: u32,
        found: u32,
    },
}

/// One hold so far. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HoldRecord {
    pub names: Vec<String>,
    pub token: i64,
    pub label: format::Label,
    /// `None` for a hold that an earlier process granted.
    pub waited: Option<Duration>,
    pub granted_at: u64,
    /// When it ended, or the time of this record if it lasts.
    pub seen_at: u64,
    /// `unlocked`, `disconnected`, `abandoned` if no grant left the sidecar, or a [`Loss::cause`].
    pub end: Option<&'static str>,
}

impl Engine {
    /// Handles and lease ids derive from `seed`, which must be random and secret.
    pub fn new(config: Config, seed: u128, now: Now) -> Self {
        let jitter = Hasher::new("jitter").field(seed.to_be_bytes()).finish();
        Self {
            config,
            now: now.instant,
            unix_millis: now.unix_millis,
            seed,
            serial: 0,
            stopping: false,
            tickets: BTreeMap::new(),
            holds: 0,
            waiters: 0,
            by_key: HashMap::new(),
            by_call: HashMap::new(),
            by_claim: HashMap::new(),
            by_reentry: HashMap::new(),
            queues: HashMap::new(),
            lookups: Lookups::default(),
            recent_losses: RecentLosses::default(),
            leases: Leases::default(),
            writes: Writes::default(),
            reads: Reads::default(),
            watches: Watches::default(),
            link: Link::new(now.instant, jitter.to_u64()),
            timers: Timers::default(),
            touched_tickets: BTreeSet::new(),
            touched_queues: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        self.set_time(now);
        match input {
            Input::Call(call, _) if self.stopping => self.fail(call, Error::ShuttingDown),
            Input::Call(call, Call::Lock(request)) => self.lock(call, *request, false),
            Input::Call(call, Call::Hold(request)) => self.lock(call, *request, true),
            Input::Call(call, Call::Resume(handle)) => self.present(call, handle, Intent::Resume),
            Input::Call(call, Call::KeepAlive(handle)) => {
                self.present(call, handle, Intent::KeepAlive)
            }
            Input::Call(call, Call::Unlock(handle)) => self.present(call, handle, Intent::Unlock),
            Input::Call(call, Call::Proclaim(handle, value)) => {
                self.present(call, handle, Intent::Proclaim(value));
            }
            Input::Call(call, Call::Extend(..)) => {
                let problem = "cannot be given new durations".into();
                self.fail(call, Error::Invalid { field: "handle", problem });
            }
            Input::Hangup { call, told } => self.hang_up(call, told),
            Input::Reply(request, result) => self.on_reply(request, result),
            Input::Watch(event) => self.on_watch_event(event),
            Input::Stop => self.stop(),
        }
    }

    /// Acts on the inputs so far and on the time. Calls handled since the last flush share a
    /// transaction.
    #[must_use]
    pub fn flush(&mut self, now: Now) -> Vec<Effect> {
        self.set_time(now);
        while let Some(timer) = self.timers.pop_due(self.now) {
            match timer {
                Timer::Ticket(ticket) => self.touch(ticket),
                Timer::Lease(lease) => self.lease_is_due(lease),
                Timer::Lookup(call) => self.give_up_lookup(call),
                Timer::Backing => self.back_watches(),
                Timer::Retry | Timer::Gathering => {}
            }
        }
        self.settle();
        if self.link.is_open(self.now) {
            self.send_lease_requests();
            self.send_writes();
            self.send_reads();
            // A ticket whose write is no longer possible has to wait for something else.
            self.settle();
        }
        mem::take(&mut self.effects)
    }

    /// When to flush again if there is no input.
    pub fn next_wake(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn holds(&self) -> usize {
        self.holds
    }

    pub fn waiters(&self) -> usize {
        self.waiters
    }

    /// How long the oldest of the waiting calls has waited.
    pub fn oldest_wait(&self) -> Duration {
        let asked = self.tickets.values().find_map(|ticket| match &ticket.phase {
            Phase::Waiting(waiter) => Some(waiter.asked),
            _ => None,
        });
        asked.map_or(Duration::ZERO, |asked| self.now - asked)
    }

    /// Whether a shutdown would cut no hold, waiter or release short.
    pub fn is_idle(&self) -> bool {
        self.lookups.is_empty() && self.tickets.values().all(|ticket| ticket.needs_no_sidecar())
    }

    /// Whether everything that [`Input::Stop`] removes is gone.
    pub fn has_stopped(&self) -> bool {
        self.stopping && self.writes.is_empty() && !self.leases.is_revoking()
    }

    /// Whether nothing is left of any call, as it should be a while after the last.
    #[cfg(feature = "internals")]
    pub fn is_empty(&self) -> bool {
        let indexed =
            self.by_key.len() + self.by_call.len() + self.by_claim.len() + self.by_reentry.len();
        let counted =
            self.tickets.len() + self.queues.len() + self.holds + self.waiters + self.watches();
        indexed + counted == 0 && self.writes.is_empty() && self.next_wake().is_none()
    }

    fn set_time(&mut self, now: Now) {
        self.now = now.instant;
        self.unix_millis = now.unix_millis;
    }

    fn settle(&mut self) {
        while !(self.touched_queues.is_empty() && self.touched_tickets.is_empty()) {
            while let Some(queue) = self.touched_queues.pop_first() {
                self.advance_queue(&queue);
            }
            while let Some(id) = self.touched_tickets.pop_first() {
                if let Some(ticket) = self.tickets.remove(&id) {
                    self.advance_ticket(ticket);
                }
            }
        }
    }

    fn advance_ticket(&mut self, mut ticket: Box<Ticket>) {
        ticket.wake = None;
        // Not a match: a ticket may pass through several phases at once.
        if matches!(ticket.phase, Phase::Waiting(_)) {
            self.advance_waiter(&mut ticket);
        }
        if matches!(ticket.phase, Phase::Held(_)) {
            self.advance_hold(&mut ticket);
        }
        if matches!(ticket.phase, Phase::Ended) {
            self.advance_ended(&mut ticket);
            if ticket.is_cleared() {
                return self.forget(&ticket);
            }
        }
        self.watch_own_keys(&mut ticket);
        self.queue_write(&mut ticket);
        self.timers.set(Timer::Ticket(ticket.id), ticket.wake);
        self.tickets.insert(ticket.id, ticket);
    }

    /// Lends a ticket out together with the engine, and has the next flush advance it.
    fn change_ticket(&mut self, id: TicketId, change: impl FnOnce(&mut Self, &mut Ticket)) {
        if let Some(mut ticket) = self.tickets.remove(&id) {
            change(self, &mut ticket);
            self.keep_ticket(ticket);
        }
    }

    fn keep_ticket(&mut self, ticket: Box<Ticket>) {
        self.touch(ticket.id);
        self.tickets.insert(ticket.id, ticket);
    }

    fn touch(&mut self, ticket: TicketId) {
        self.touched_tickets.insert(ticket);
    }

    fn answer(&mut self, call: CallId, answer: Answer) {
        self.effects.push(Effect::Answer(call, answer));
    }

    fn fail(&mut self, call: CallId, error: Error) {
        self.answer(call, Answer::Failed(error));
    }

    fn report(&mut self, report: Report) {
        self.effects.push(Effect::Report(report));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn random(&mut self) -> Digest {
        let serial = self.next_serial();
        Hasher::new("random").field(self.seed.to_be_bytes()).field(serial.to_be_bytes()).finish()
    }
}
