//! The clock of validities. Unlike [`Instant`], it counts the time for which Linux was suspended.

use std::{
    fs,
    ops::{Add, Sub},
    sync::{LazyLock, Mutex},
    time::{self, Duration, SystemTime},
};

use tokio::time::Instant;

/// More than the rounding of the system's uptime.
const JUMP_SECONDS: f64 = 0.02;

static SUSPENDS: LazyLock<Mutex<Suspends>> = LazyLock::new(|| Mutex::new(Suspends::new()));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(Instant);

/// The system's uptime counts a suspend, but is coarse and slow to read. So it is asked only when
/// the wall clock has jumped, to tell a suspend from a step of that clock.
struct Suspends {
    started: time::Instant,
    wall_ahead: f64,
    first_uptime_ahead: Option<f64>,
    total: Duration,
}

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now() + suspended())
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }

    pub fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    pub fn left(self) -> Duration {
        self.since(Self::now())
    }

    pub fn checked_add(self, span: Duration) -> Option<Self> {
        self.0.checked_add(span).map(Self)
    }

    pub fn checked_sub(self, span: Duration) -> Option<Self> {
        self.0.checked_sub(span).map(Self)
    }

    /// For a timer, which another suspend would delay.
    pub fn instant(self) -> Instant {
        self.0.checked_sub(suspended()).unwrap_or_else(Instant::now)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0 - span)
    }
}

impl Suspends {
    fn new() -> Self {
        let started = time::Instant::now();
        let (wall_ahead, first_uptime_ahead) = (wall_ahead(started), uptime_ahead(started));
        Self { started, wall_ahead, first_uptime_ahead, total: Duration::ZERO }
    }

    fn total(&mut self) -> Duration {
        let wall_ahead = wall_ahead(self.started);
        if (wall_ahead - self.wall_ahead).abs() > JUMP_SECONDS
            && let Some(first) = self.first_uptime_ahead
            && let Some(ahead) = uptime_ahead(self.started)
        {
            self.wall_ahead = wall_ahead;
            let total = Duration::try_from_secs_f64(ahead - first).unwrap_or_default();
            self.total = self.total.max(total);
        }
        self.total
    }
}

fn suspended() -> Duration {
    SUSPENDS.lock().expect("nothing panics under this lock").total()
}

fn wall_ahead(started: time::Instant) -> f64 {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    wall.as_secs_f64() - started.elapsed().as_secs_f64()
}

/// `None` where there is no such file.
fn uptime_ahead(started: time::Instant) -> Option<f64> {
    // The least of a few, because a pause between the two clocks would add to one.
    (0..3).try_fold(f64::INFINITY, |least, _| {
        let awake = started.elapsed().as_secs_f64();
        let text = fs::read_to_string("/proc/uptime").ok()?;
        let uptime: f64 = text.split(' ').next()?.parse().ok()?;
        Some(least.min(uptime - awake))
    })
}
