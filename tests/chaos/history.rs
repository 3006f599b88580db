//! What happened in a run, as the callers saw it. It holds no handle or request id.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{LineWriter, Write},
    ops::RangeInclusive,
    path::Path,
    sync::Mutex,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

/// Microseconds. A point in time counts from the start of the run, on the wall clock, which is
/// the clock of `expire_time`.
pub type Micros = i64;
pub type CallId = u64;

pub const MILLISECOND: Micros = 1000;
pub const SECOND: Micros = 1000 * MILLISECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Micros,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Call {
        call: CallId,
        #[serde(flatten)]
        step: Step,
    },
    Observed {
        observer: usize,
        view: View,
    },
    FaultBegan {
        fault: Fault,
    },
    FaultEnded {
        fault: Fault,
    },
    /// A thawed ex-leader of etcd has set out to revoke leases that it took for expired.
    StaleRevocations,
    /// etcd is about to start with older data, or none.
    Restored(Outage),
    /// What a sidecar process had counted shortly before its end.
    Counted {
        handoffs: usize,
        adoptions: usize,
    },
    /// The faults are over, and everything runs again.
    Calm,
    /// The callers have left. These keys stayed.
    Finished {
        keys: Vec<String>,
    },
    Logged(Entry),
    Layer(Layer),
}

/// What the users of partitions and once have seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "layer", rename_all = "snake_case")]
pub enum Layer {
    Worked(Stint),
    /// What each worker had once the shares were even, or should long have been.
    Settled {
        count: u32,
        shares: Vec<BTreeSet<u32>>,
    },
    /// A job is named after the second in which it is asked for.
    Ran {
        job: i64,
        token: i64,
        succeeds: bool,
    },
    /// A caller got the result of the run with that token.
    Done {
        job: i64,
        by: i64,
    },
}

/// Work on one partition, from its start to the last check that it passed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stint {
    pub count: u32,
    pub number: u32,
    pub token: i64,
    pub from: Micros,
    pub to: Micros,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outage {
    /// Unset for a wipe.
    pub snapshot: Option<Cut>,
    /// The old etcd was gone by then.
    pub down: Micros,
    /// The new one answered nothing before then.
    pub up: Micros,
}

/// Where a snapshot ends: it has no key that is later than either of these.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub time: Micros,
    pub token: i64,
}

/// A line of `sidelock history NAME`, which is run at the very end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub sidecar: usize,
    pub start: Micros,
    pub end: Micros,
    pub logged: Logged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Logged {
    /// A restart forgets the `owner` of an unfair hold.
    Hold {
        owner: Option<CallId>,
        token: i64,
        ended: Option<String>,
    },
    Summary {
        tokens: RangeInclusive<i64>,
    },
    Gap {
        reason: String,
    },
}

/// What a caller sends is recorded before it is sent, and what it hears after it is heard. So a
/// slow machine makes a hold look shorter than it was, never longer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Asked(Ask),
    /// Sent again with the same `request_id`.
    Retried,
    Queued,
    Cancelled,
    Refused {
        reason: String,
    },
    /// An answer that no fault explains.
    Surprised {
        error: String,
    },
    /// The grant, or a renewal.
    Told {
        token: i64,
        until: Micros,
    },
    /// A use of the store that refuses stale tokens.
    Wrote {
        name: String,
        accepted: bool,
    },
    /// An etcd transaction under the grant's `guard`.
    Guarded {
        sent: Micros,
        applied: bool,
    },
    /// The stream is still open, though the engine has answered calls that were sent after `since`.
    Unwarned {
        since: Micros,
    },
    Lost {
        cause: String,
    },
    /// The caller drops its stream, if it has one, and stops renewing.
    Abandoned,
    Unlocking,
    /// The answer to the first `Unlock`.
    Unlocked {
        was_held: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ask {
    pub caller: usize,
    /// Unset for another etcd client, and for the released sidecar, which keeps no history.
    pub sidecar: Option<usize>,
    /// Those two have no offset, so their tokens compare only with each other's, on one etcd.
    pub has_low_token: bool,
    pub way: Way,
    pub names: Vec<String>,
    pub mode: Mode,
    pub ttl: Micros,
    pub max_hold: Option<Micros>,
    pub min_hold: Option<Micros>,
    pub lock_delay: Option<Micros>,
    pub guard: bool,
    pub unfair: bool,
    pub release_on_disconnect: bool,
    /// The same for calls with the same `reentry_key`.
    pub family: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    #[default]
    Unary,
    Stream,
    Campaign,
    Foreign,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Exclusive,
    Shared,
    Semaphore(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// `call` is read from the leader's value.
    Led {
        token: i64,
        call: Option<CallId>,
    },
    Vacant,
    Unsure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub on_etcd: bool,
    pub kind: String,
    /// Unset if it hits them all.
    pub target: Option<usize>,
}

/// Writes each record as a line of JSON at once, so that an interrupted run leaves its history.
pub struct Recorder {
    start: SystemTime,
    log: Mutex<(Vec<Record>, LineWriter<File>)>,
}

impl Entry {
    pub fn token(&self) -> Option<i64> {
        if let Logged::Hold { token, .. } = self.logged { Some(token) } else { None }
    }
}

impl Layer {
    pub fn is_uneven(&self) -> bool {
        let Self::Settled { count, shares } = self else { return false };
        let mut numbers: Vec<u32> = shares.iter().flatten().copied().collect();
        numbers.sort_unstable();
        let sizes = shares.iter().map(BTreeSet::len);
        !numbers.into_iter().eq(0..*count) || sizes.clone().max() > sizes.min().map(|it| it + 1)
    }
}

impl Mode {
    /// Whether two holds of one name exclude each other, however few others there are.
    pub fn conflicts_with(self, other: Self) -> bool {
        self == Self::Exclusive || self != other
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", if self.on_etcd { "etcd" } else { "sidecar" }, self.kind)
    }
}

impl Recorder {
    pub fn create(path: &Path) -> std::io::Result<Self> {
        let file = LineWriter::new(File::create(path)?);
        Ok(Self { start: SystemTime::now(), log: Mutex::new((Vec::new(), file)) })
    }

    pub fn record(&self, event: Event) {
        let (records, file) = &mut *self.log.lock().unwrap();
        let record = Record { at: self.now(), event };
        writeln!(file, "{}", serde_json::to_string(&record).unwrap())
            .expect("room for the history");
        records.push(record);
    }

    pub fn step(&self, call: CallId, step: Step) {
        self.record(Event::Call { call, step });
    }

    pub fn read<T>(&self, reader: impl FnOnce(&[Record]) -> T) -> T {
        reader(&self.log.lock().unwrap().0)
    }

    pub fn now(&self) -> Micros {
        self.time_of(SystemTime::now())
    }

    pub fn time_of(&self, time: SystemTime) -> Micros {
        time.duration_since(self.start).map_or(0, |since| since.as_micros() as Micros)
    }

    pub async fn sleep_until(&self, time: Micros) {
        sleep(time - self.now()).await;
    }
}

pub fn load(path: &Path) -> anyhow::Result<Vec<Record>> {
    Ok(fs::read_to_string(path)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

pub fn duration(span: Micros) -> Duration {
    Duration::from_micros(span.max(0) as u64)
}

pub async fn sleep(span: Micros) {
    tokio::time::sleep(duration(span)).await;
}

pub fn millis(rng: &mut fastrand::Rng, range: std::ops::Range<i64>) -> Micros {
    rng.i64(range) * MILLISECOND
}

pub fn seconds(time: Micros) -> f64 {
    time as f64 / SECOND as f64
}
