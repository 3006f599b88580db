//! Moments are wall-clock times, so that they compare with a grant's `expire_time`.

use std::time::{Duration, SystemTime};

/// The shortest `ttl` that a loaded machine still renews in time.
pub const BRIEF: Duration = secs(2);
/// Generous for "at once", and still too short for the backing read, which comes after 5 s.
pub const PROMPTLY: Duration = secs(3);

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn now() -> SystemTime {
    SystemTime::now()
}

/// For letting a validity pass or showing that nothing happens, never for awaiting an event.
pub async fn pause(time: Duration) {
    tokio::time::sleep(time).await;
}

pub async fn pause_until(moment: SystemTime) {
    pause(moment.duration_since(now()).unwrap_or_default()).await;
}

/// Asserts that `earlier` came first, and says by how much.
#[track_caller]
pub fn assert_order(earlier: SystemTime, later: SystemTime) -> Duration {
    match later.duration_since(earlier) {
        Ok(gap) => gap,
        Err(error) => panic!("it came {:?} too early", error.duration()),
    }
}

#[track_caller]
pub fn assert_within(limit: Duration, cause: SystemTime, effect: SystemTime) -> Duration {
    let gap = assert_order(cause, effect);
    assert!(gap < limit, "it took {gap:?}, and the limit is {limit:?}");
    gap
}
