//! What a caller will ask for, and how well it will behave.

use std::ops::Range;

use fastrand::Rng;

use crate::history::{Ask, MILLISECOND, Micros, Mode, SECOND, Way, millis};

pub const ELECTION: &str = "election";
/// The name that another etcd client takes too.
pub const MUTEX: &str = "mutex";

#[derive(Clone, Copy)]
pub enum Role {
    Hot,
    /// Holds for so long that most faults find a holder at work and a rival waiting.
    Singleton,
    Mutex,
    /// Quick enough for several holds in a turn. Half take the name of fair and foreign callers.
    Unfair,
    /// Takes that name through the last release.
    Released,
    /// Has a validity that outlasts a restore.
    Lasting,
    ReaderOrWriter,
    Permit,
    Transfer,
    Reentrant,
    Timed,
    Guarded,
    Candidate,
}

#[derive(Clone)]
pub struct Plan {
    pub ask: Ask,
    pub wait: Option<Micros>,
    pub has_request_id: bool,
    /// Drops its first attempt after this long. With a request id it then tries again.
    pub hang_up_after: Option<Micros>,
    pub work: Micros,
    /// Replaces its stream by a new one while all is well.
    pub takes_over: bool,
    pub ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Unlock,
    /// As a crashed app.
    Abandon,
    /// As a paused app: sleeps past its validity, then acts as if it still held the lock.
    Oversleep,
}

impl Role {
    /// Milliseconds between two calls.
    pub fn thinking(self) -> Range<i64> {
        match self {
            Self::Hot => 10..250,
            Self::Unfair => 0..12,
            Self::Timed | Self::Candidate => 500..2000,
            _ => 100..900,
        }
    }

    pub fn plan(self, caller: usize, sidecar: usize, rng: &mut Rng) -> Plan {
        let mut plan = any_plan(caller, sidecar, rng);
        let ask = &mut plan.ask;
        let names = match self {
            Self::Hot => {
                // A hand-off needs one lease, and so one ttl.
                (ask.ttl, plan.work) = (2 * SECOND, millis(rng, 10..80));
                if rng.u8(..4) > 0 {
                    plan.ending = Ending::Unlock;
                }
                vec!["hot"]
            }
            Self::Singleton => {
                plan.work = millis(rng, 3000..8000);
                vec![["singleton-a", "singleton-b"][caller % 2]]
            }
            Self::Mutex => vec![MUTEX],
            Self::Unfair => {
                (ask.unfair, ask.ttl) = (true, 1500 * MILLISECOND);
                // Most restarts must find a turn's last hold at work.
                plan.work =
                    if rng.u8(..12) == 0 { millis(rng, 100..600) } else { millis(rng, 0..6) };
                if rng.u8(..4) > 0 {
                    plan.ending = Ending::Unlock;
                }
                vec![[MUTEX, "turns"][caller % 2]]
            }
            Self::Released => {
                (ask.sidecar, ask.has_low_token) = (None, true);
                vec![MUTEX]
            }
            Self::Lasting => {
                (ask.ttl, plan.work) = (10 * SECOND, millis(rng, 500..10_000));
                // Each election starts an orphan's lease again, and they come faster than it ends.
                (plan.wait, plan.hang_up_after) = (Some(5 * SECOND), None);
                (plan.has_request_id, plan.ending) = (true, Ending::Unlock);
                vec!["lasting"]
            }
            Self::ReaderOrWriter => {
                ask.mode = if rng.u8(..4) == 0 { Mode::Exclusive } else { Mode::Shared };
                vec!["read-write"]
            }
            Self::Permit => {
                ask.mode = Mode::Semaphore(if rng.u8(..12) == 0 { 3 } else { 2 });
                plan.work += 200 * MILLISECOND;
                vec!["semaphore"]
            }
            Self::Transfer => {
                let mut names = vec!["x", "y", "z"];
                rng.shuffle(&mut names);
                names.truncate(rng.usize(1..=3));
                names
            }
            Self::Reentrant => {
                ask.family = Some(rng.u32(..));
                // Its keys lie among those of `hot`, which must step over them.
                vec!["hot/re-entered"]
            }
            Self::Timed => {
                ask.max_hold = (rng.u8(..3) == 0).then(|| millis(rng, 200..800));
                ask.min_hold = (rng.u8(..3) == 0).then(|| millis(rng, 300..1500));
                ask.lock_delay = (rng.u8(..2) == 0).then(|| millis(rng, 400..1200));
                plan.work += ask.max_hold.filter(|_| rng.bool()).unwrap_or(0);
                if rng.u8(..5) == 0 {
                    plan.ending = Ending::Abandon;
                }
                vec!["timed"]
            }
            Self::Guarded => {
                ask.guard = true;
                if rng.u8(..10) == 0 {
                    plan.ending = Ending::Oversleep;
                }
                vec!["guarded"]
            }
            Self::Candidate => {
                (ask.way, plan.work) = (Way::Campaign, millis(rng, 200..4000));
                vec![ELECTION]
            }
        };
        ask.names = names.into_iter().map(String::from).collect();
        plan
    }
}

impl Plan {
    /// Waits for as long as it takes, and leaves at once.
    pub fn patient(self) -> Self {
        Self { wait: None, hang_up_after: None, work: 0, ending: Ending::Unlock, ..self }
    }

    /// A call from inside this one's hold, which it may outlast.
    pub fn reentry(&self, rng: &mut Rng) -> Option<Self> {
        let inner = Self { wait: Some(SECOND), work: millis(rng, 10..400), ..self.clone() };
        self.ask.family.map(|_| inner)
    }
}

fn any_plan(caller: usize, sidecar: usize, rng: &mut Rng) -> Plan {
    let way = if rng.bool() { Way::Unary } else { Way::Stream };
    let ttl = [600, 1500, 3000][rng.usize(..3)] * MILLISECOND;
    let hang_up_after = (rng.u8(..8) == 0).then(|| millis(rng, 0..20) * rng.i64(1..10));
    // A dropped attempt may reach the sidecar after its retry, and would end the hold unseen.
    let release_on_disconnect = way == Way::Stream && hang_up_after.is_none() && rng.u8(..4) == 0;
    let work = if rng.u8(..12) == 0 { 800..2500 } else { 10..250 };
    Plan {
        ask: Ask {
            caller,
            sidecar: Some(sidecar),
            way,
            ttl,
            release_on_disconnect,
            ..Ask::default()
        },
        wait: match rng.u8(..10) {
            0 => Some(0),
            1 | 2 => Some(millis(rng, 20..1500)),
            _ => None,
        },
        has_request_id: rng.bool(),
        hang_up_after,
        work: millis(rng, work),
        takes_over: rng.u8(..10) == 0,
        ending: match rng.u8(..50) {
            0 => Ending::Oversleep,
            1 => Ending::Abandon,
            2..10 if release_on_disconnect => Ending::Abandon,
            _ => Ending::Unlock,
        },
    }
}
