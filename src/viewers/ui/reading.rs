//! An answer together with its age, and answers that are read only while a page wants them.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::{client::Error, time::UnixMillis};

/// How late an answer may be before the page calls it stale.
pub const LEEWAY: Duration = Duration::from_secs(4);
/// A slow read was hard work for the sidecar, so the pause after it is this many times as long.
const REST: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(60);
/// How long a page waits for a new reading before it gets the old one.
const PATIENCE: Duration = Duration::from_secs(2);

/// Times are by this process's clock.
#[derive(Clone)]
pub struct Reading<T = Value> {
    /// Null, or the like, if there is nothing to show.
    pub value: T,
    pub at: SystemTime,
    /// When a newer one should have come. `None` if the value never changes.
    pub due: Option<SystemTime>,
    /// Why the value is old or missing.
    pub error: Option<String>,
}

/// How the sidecar's feed is doing. Every view goes by this, so that they agree.
#[derive(Clone, PartialEq)]
pub enum Contact {
    Current,
    /// The sidecar is there, but its etcd may not be.
    Behind,
    Lost(String),
}

/// One question to the sidecar, shared by all open pages.
pub struct OnDemand<T> {
    latest: watch::Receiver<Reading<T>>,
    wanted: Arc<Notify>,
}

impl<T> Reading<T> {
    pub fn lasting(value: T) -> Self {
        Self { value, at: SystemTime::now(), due: None, error: None }
    }

    pub fn is_overdue(&self) -> bool {
        self.due.is_some_and(|due| due <= SystemTime::now())
    }
}

impl IntoResponse for Reading {
    fn into_response(self) -> Response {
        let Self { value, at, due, error } = self;
        let (at, due, now) = (millis(at), due.map(millis), millis(SystemTime::now()));
        Json(json!({"value": value, "at": at, "due": due, "now": now, "error": error}))
            .into_response()
    }
}

impl<T: Clone + Default + Send + Sync + 'static> OnDemand<T> {
    /// Runs `read` at most once a `period`, and again whenever the `contact` changes.
    pub fn new<F>(
        period: Duration,
        mut contact: watch::Receiver<Contact>,
        read: impl Fn() -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Error>> + Send,
    {
        let at = SystemTime::now();
        let (sender, latest) =
            watch::channel(Reading { value: T::default(), at, due: Some(at), error: None });
        let wanted = Arc::new(Notify::new());
        let demand = wanted.clone();
        tokio::spawn(async move {
            loop {
                demand.notified().await;
                contact.mark_unchanged();
                let started = Instant::now();
                let outcome = read().await;
                let (at, took) = (SystemTime::now(), started.elapsed());
                let rest = if outcome.is_ok() { took * REST } else { period };
                let rest = rest.clamp(period, LONGEST_REST);
                let due = Some(at + rest + took + LEEWAY);
                sender.send_modify(|reading| match outcome {
                    Ok(value) => *reading = Reading { value, at, due, error: None },
                    Err(error) => reading.error = Some(error.to_string()),
                });
                if timeout(rest, contact.changed()).await.is_ok() {
                    sender.send_modify(|it| (it.due, it.error) = (Some(at), None));
                }
            }
        });
        Self { latest, wanted }
    }

    /// Asks nobody.
    pub fn latest(&self) -> Reading<T> {
        self.latest.borrow().clone()
    }

    pub async fn get(&self) -> Reading<T> {
        self.wanted.notify_one();
        let mut latest = self.latest.clone();
        let _ =
            timeout(PATIENCE, latest.wait_for(|it| it.error.is_some() || !it.is_overdue())).await;
        self.latest()
    }
}

/// The page takes times as Unix milliseconds.
pub fn millis(time: SystemTime) -> u64 {
    UnixMillis::from(time).0
}

pub fn length(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
