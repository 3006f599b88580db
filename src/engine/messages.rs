//! What goes into the engine, and what comes out.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    call::{Answer, Call, CallId, Error, Loss},
    format::{Label, Layout},
    ids::RequestId,
};
use crate::store::{MAX_OPERATIONS, Reply, Request, StoreError, WatchCommand, WatchEvent};

pub const PAGE_SIZE: usize = 1024;

#[derive(Clone, Debug)]
pub struct Config {
    /// This sidecar's `--id`.
    pub id: Arc<str>,
    /// The same for every process that this one's apps can reach on localhost.
    pub machine: u32,
    pub layout: Layout,
    pub max_tickets: usize,
    pub max_waiters: usize,
    pub sizes: Sizes,
    /// Whether to make [`Report::History`].
    pub history: bool,
    /// Whether tokens follow the clock. Under `--dev` they are plain revisions, and so lower.
    pub has_offset: bool,
}

/// The simulation makes these small.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// Keys in one page of a queue.
    pub page: usize,
    /// Keys on one lease, unless one ticket has more.
    pub lease: usize,
    /// With more keys of its own, a sidecar watches the whole prefix and not each.
    pub watched: usize,
    /// From this many waits in a row, it watches all deletes in a short queue.
    pub busy: usize,
}

impl Sizes {
    /// For a user other than root, etcd checks every key of a lease at each put on it, and the whole
    /// cluster waits meanwhile. So such a lease has only as many as one transaction can enqueue.
    pub fn new(logs_in: bool) -> Self {
        Self {
            page: PAGE_SIZE,
            lease: if logs_in { MAX_OPERATIONS / 2 } else { 1024 },
            watched: 1024,
            busy: 3,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// For tokens, and for what must outlive the process. No validity depends on it.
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
        is_unfair: bool,
    },
    /// A grant does not wait for etcd.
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
    /// A call with several names has given up all but this one, which is stuck.
    SteppedAside {
        name: String,
        token: i64,
    },
    Restored,
    /// The wall clock has jumped or is absurd, so tokens follow the monotonic clock instead.
    ClockIgnored,
    /// A key was deleted that no call has any use for.
    Swept {
        name: String,
    },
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
    pub label: Label,
    /// `None` for a hold that an earlier process granted.
    pub waited: Option<Duration>,
    pub granted_at: u64,
    /// When it ended, or the time of this record if it lasts.
    pub seen_at: u64,
    /// `unlocked`, `disconnected`, `abandoned` if no grant left the sidecar, or a [`Loss::cause`].
    pub end: Option<&'static str>,
    /// How long after its end a holder may still rely on its validity.
    pub valid_for: Duration,
    /// How long after its end `min_hold` or `lock_delay` is to keep the names taken.
    pub lingers_for: Duration,
}

/// The effects since the last flush, in order.
#[derive(Default)]
pub struct Outbox(Vec<Effect>);

impl Outbox {
    pub fn push(&mut self, effect: Effect) {
        self.0.push(effect);
    }

    pub fn answer(&mut self, call: CallId, answer: Answer) {
        self.push(Effect::Answer(call, answer));
    }

    pub fn fail(&mut self, call: CallId, error: Error) {
        self.answer(call, Answer::Failed(error));
    }

    pub fn report(&mut self, report: Report) {
        self.push(Effect::Report(report));
    }

    pub fn take(&mut self) -> Vec<Effect> {
        mem::take(&mut self.0)
    }
}
