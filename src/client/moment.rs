//! The clock of validities. Unlike `Instant`, it counts the time for which Linux was suspended.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

/// After a pause, how long what arrived meanwhile may take to be read.
const LONGEST_CATCH_UP: Duration = Duration::from_millis(500);

/// On Unix, it means the same in every process of the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "server", derive(serde::Deserialize, serde::Serialize))]
pub struct Moment(Duration);

impl Moment {
    /// Noticing a deadline this late means that the process was paused, or its runtime blocked.
    pub const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

    pub fn now() -> Self {
        Self(uptime())
    }

    pub fn from_seq(seq: u64) -> Self {
        Self(Duration::from_nanos(seq))
    }

    pub fn to_seq(self) -> u64 {
        self.0.as_nanos() as u64
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    pub fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    pub fn left(self) -> Duration {
        self.since(Self::now())
    }

    /// Until when to read on, if this deadline was only noticed at `noticed`.
    pub fn caught_up(self, noticed: Self) -> Self {
        noticed + noticed.since(self).min(LONGEST_CATCH_UP)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span))
    }
}

#[cfg(unix)]
fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    rustix::time::clock_gettime(clock).try_into().expect("a monotonic clock is not negative")
}

#[cfg(not(unix))]
fn uptime() -> Duration {
    use std::{sync::LazyLock, time::Instant};

    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
