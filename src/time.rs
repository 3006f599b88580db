//! Wall-clock times as labels and log records carry them.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

/// The end of the year 9999, after which neither protobuf nor RFC 3339 has times.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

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
