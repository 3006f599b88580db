//! Waiting for conditions rather than for time.

use std::time::Duration;

/// Only a failing test waits this long, so it can be generous to a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(25);

/// Polls until `condition` holds, and panics after [`PATIENCE`].
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || condition().await.then_some(())).await;
}

/// Polls until `attempt` gives a value, and panics after [`PATIENCE`].
pub async fn eventually_some<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    in_time(what, async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep(POLL_PERIOD).await,
            }
        }
    })
    .await
}

/// As [`eventually_some`], for a task that must be `Send`, which rustc cannot show of async closures.
pub async fn retry<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Option<T>>,
{
    in_time(what, async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep(POLL_PERIOD).await,
            }
        }
    })
    .await
}

/// Awaits `future`, and panics after [`PATIENCE`].
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain until: {what}"))
}
