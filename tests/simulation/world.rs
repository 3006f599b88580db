//! The clock, the order of events, and one run from start to end.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use sidelock::internals::{
    engine::{CallId, Input, RequestId, format::Label},
    store::{Key, LeaseId, Request, WatchCommand},
};

use crate::{
    caller::{Caller, Workload},
    checker::Checker,
    faults::Fault,
    fencing::Fencing,
    network::{Etcd, Fate},
    restores::Restores,
    sidecar::{Process, Sidecar},
    tickets::Tickets,
};

/// True time since the run began. Each sidecar's clock drifts from it.
pub type Time = Duration;
pub type Tally = BTreeMap<&'static str, u64>;

/// Enough for every caller to have its turn behind dead holders with the longest `ttl`.
const FINISH_TIME: Time = Duration::from_secs(400);
const MAX_EVENTS: u64 = 1_000_000;

pub struct World {
    pub rng: fastrand::Rng,
    pub now: Time,
    pub epoch: Instant,
    /// Faults and new calls go on until then.
    pub busy_until: Time,
    pub etcd: Etcd,
    pub sidecars: Vec<Sidecar>,
    pub workload: Workload,
    pub callers: Vec<Caller>,
    /// The caller and the sidecar of each open call.
    pub calls: BTreeMap<CallId, (usize, usize)>,
    pub checker: Checker,
    pub fencing: Fencing,
    pub tickets: Tickets,
    pub restores: Restores,
    pub is_traced: bool,
    events: BTreeMap<(Time, u64), Box<Event>>,
    serial: u64,
    tally: Tally,
}

#[derive(Debug)]
pub enum Event {
    Wake(Process),
    Input(Process, Input),
    Start(usize),
    Apply(Process, RequestId, Request, Fate),
    WatchCommand(Process, WatchCommand),
    ExpireLeases,
    Caller {
        caller: usize,
        turn: u64,
    },
    /// Another etcd client's next move, and its key if it has one.
    Foreigner(Option<Key>),
    Fault(Fault),
    /// A frozen leader wakes, with its leases as it knew them.
    Thaw(Vec<(LeaseId, Instant)>),
    NoticeIsDue {
        token: Option<i64>,
        call: CallId,
        began: Time,
    },
}

impl Event {
    pub fn is_watch_event(&self) -> bool {
        matches!(self, Self::Input(_, Input::Watch(_)))
    }
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let has_restores = rng.f64() < 0.15;
        // Nearly all that is allowed for, so that a key is soon overdue by such a clock.
        let clock_lead = millis(if has_restores && rng.u8(..10) > 0 { 300 } else { 299_950 });
        let sidecars: Vec<Sidecar> =
            (0..rng.usize(1..=3)).map(|_| Sidecar::new(&mut rng, clock_lead)).collect();
        let callers =
            (0..rng.usize(2..=8)).map(|_| Caller::new(rng.usize(..sidecars.len()))).collect();
        let mut world = Self {
            workload: Workload::new(&mut rng),
            etcd: Etcd::new(&mut rng),
            rng,
            now: Time::ZERO,
            epoch: Instant::now(),
            busy_until: Duration::from_secs(8),
            sidecars,
            callers,
            calls: BTreeMap::new(),
            checker: Checker::new(),
            fencing: Fencing::default(),
            tickets: Tickets::default(),
            restores: Restores::default(),
            is_traced,
            events: BTreeMap::new(),
            serial: 0,
            tally: Tally::new(),
        };
        if has_restores {
            world.plan_restores();
        }
        world
    }

    pub fn run(mut self) -> Tally {
        (0..self.sidecars.len()).for_each(|sidecar| self.start_sidecar(sidecar));
        (0..self.callers.len()).for_each(|caller| self.wake_caller(caller, Time::ZERO));
        self.after(Time::ZERO, Event::ExpireLeases);
        if self.chance(0.3) {
            self.after(Time::ZERO, Event::Foreigner(None));
        }
        self.plan_faults();

        let is_done = |world: &Self| {
            world.now > world.busy_until && world.callers.iter().all(Caller::is_idle)
        };
        let has_ended = self.run_until(FINISH_TIME, is_done);
        if self.has_key_that_a_wrong_clock_keeps() {
            return self.tally;
        }
        assert!(has_ended, "progress: a call never ended");
        self.check_for_orphans();
        // Leases idle for half a minute, which is too slow to wait for on every seed.
        if self.chance(0.1) {
            let is_empty = |world: &Self| world.sidecars.iter().all(Sidecar::is_empty);
            assert!(
                self.run_until(self.now + Duration::from_secs(60), is_empty),
                "an engine leaks"
            );
        }
        self.tally.insert("events", self.serial);
        self.tally
    }

    /// A `min_hold` counts from the grant, so a hold that is adopted and extended under a clock that
    /// is an hour ahead gets that hour too. That is among the limits in docs/guarantees.md.
    fn has_key_that_a_wrong_clock_keeps(&self) -> bool {
        let mut labels = self.keys().filter_map(Label::of);
        !self.checker.trusts_wall_clocks && labels.any(|label| label.terms.min_hold > FINISH_TIME)
    }

    /// A key may stay for a late write and the sweep after it, or for its own `ttl`. That is less
    /// than an idle lease lasts, so a revoke cannot hide an orphan.
    fn check_for_orphans(&mut self) {
        let quiet_since = self.now.max(self.last_trouble());
        let is_clean = |world: &Self| {
            world.keys().next().is_none() && world.now > quiet_since + Duration::from_secs(3)
        };
        if !self.run_until(quiet_since + Duration::from_secs(14), is_clean) {
            for record in self.keys() {
                // A shorter `ttl` from `Extend` counts only once the key has moved.
                let is_long_or_foreign =
                    self.tickets.of(record).first_ttl.is_none_or(|ttl| ttl.as_secs() > 30);
                assert!(is_long_or_foreign, "no orphans: {record:?} stays");
            }
            assert!(
                self.run_until(quiet_since + Duration::from_secs(90), is_clean),
                "no orphans: a key stays"
            );
        }
    }

    fn run_until(&mut self, deadline: Time, is_done: impl Fn(&Self) -> bool) -> bool {
        while !is_done(self) {
            assert!(self.serial < MAX_EVENTS, "something spins");
            let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= deadline)
            else {
                return false;
            };
            let ((now, _), event) = next.remove_entry();
            self.now = now;
            if !matches!(*event, Event::ExpireLeases | Event::Wake(_)) {
                self.trace(format_args!("{event:?}"));
            }
            match *event {
                Event::Wake(process) => self.wake_sidecar(process),
                Event::Input(process, input) => self.deliver(process, input),
                Event::Start(sidecar) => self.start_sidecar(sidecar),
                Event::Apply(process, id, request, fate) => self.apply(process, id, &request, fate),
                Event::WatchCommand(process, command) => self.apply_watch_command(process, command),
                Event::ExpireLeases => self.expire_leases(),
                Event::Caller { caller, turn } => self.step_caller(caller, turn),
                Event::Foreigner(key) => self.step_foreigner(key),
                Event::Fault(fault) => self.inject(fault),
                Event::Thaw(leases) => self.thaw_leader(leases),
                Event::NoticeIsDue { call, began, token } => {
                    self.check_notice_of_removal(call, began, token)
                }
            }
        }
        true
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        let serial = self.next_serial();
        self.events.insert((self.now + delay, serial), Box::new(event));
    }

    pub fn cancel(&mut self, is_void: impl Fn(&Event) -> bool) {
        self.events.retain(|_, event| !is_void(event));
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    /// Between 0.1 ms and `most`, with every order of magnitude as likely.
    pub fn some_time(&mut self, most: Duration) -> Duration {
        let least = Duration::from_micros(100);
        least.mul_f64(most.div_duration_f64(least).powf(self.rng.f64()))
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn trace(&self, line: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:10.4} {line}", self.now.as_secs_f64());
        }
    }
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
