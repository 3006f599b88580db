//! The sidecar's clock, and wall-clock times as labels and log records carry them.

use std::{
    fmt,
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

use rustix::time::{ClockId, clock_gettime};

#[cfg(target_os = "linux")]
const COUNTS_SUSPEND: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const COUNTS_SUSPEND: ClockId = ClockId::Monotonic;

/// The end of the year 9999, after which neither protobuf nor RFC 3339 has times.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

/// The clock of all validities. [`Instant::now`] stops while the machine is suspended, and etcd's
/// leases run on.
pub fn now() -> Instant {
    static START: LazyLock<(Instant, Duration)> = LazyLock::new(|| (Instant::now(), uptime()));
    let (start, uptime_then) = *START;
    start + (uptime() - uptime_then)
}

fn uptime() -> Duration {
    clock_gettime(COUNTS_SUSPEND).try_into().expect("a monotonic clock is not negative")
}

/// Shown in RFC 3339. Another client may have written it, so it may be any number.
#[derive(Clone, Copy)]
pub struct UnixMillis(pub u64);

impl UnixMillis {
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

impl From<UnixMillis> for SystemTime {
    fn from(UnixMillis(millis): UnixMillis) -> Self {
        Self::UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLISECOND))
    }
}

impl From<SystemTime> for UnixMillis {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }
}

impl fmt::Display for UnixMillis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis((*self).into()).fmt(formatter)
    }
}
