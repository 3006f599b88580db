//! The sidecar as a client sees it, and what every call does through an outage.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use tonic::{Response, Status};

use super::{
    DEFAULT_ADDRESS, Error,
    clean_up::{CleanUps, JANITOR},
    clock::{after, by},
    wire::{Destination, PROBE_PERIOD, Switchboard, Wire},
};

/// The sidecar is on this host, so a steady pace costs little and finds it soon after a restart.
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long an answer that is due may take, however short the patience.
pub const GRACE: Duration = Duration::from_secs(1);

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
const SHORT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Sidecar {
    /// How long an outage may last before a call gives up.
    pub patience: Duration,
    /// The least time that [`Self::call`] gives each attempt.
    pub answer_limit: Duration,
    shared: Arc<Contact>,
}

#[derive(Debug)]
struct Contact {
    address: String,
    switchboard: Switchboard,
    has_answered: AtomicBool,
    clean_ups: CleanUps,
    /// Until then, no blocking call is made.
    silent_until: Mutex<Instant>,
}

impl Sidecar {
    pub fn new(address: &str) -> Result<Self, Error> {
        let address = Some(address.trim()).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_ADDRESS);
        let destination = Destination::parse(address).ok_or_else(|| {
            Error::Invalid(format!("the address {address:?} is neither HOST:PORT nor unix:PATH"))
        })?;
        Ok(Self::at(address, destination))
    }

    pub(super) fn at(address: &str, destination: Destination) -> Self {
        let contact = Contact {
            address: address.to_owned(),
            switchboard: Switchboard::new(destination),
            has_answered: AtomicBool::new(false),
            clean_ups: CleanUps::default(),
            silent_until: Mutex::new(Instant::now()),
        };
        Self { patience: DEFAULT_PATIENCE, answer_limit: GRACE, shared: Arc::new(contact) }
    }

    pub fn address(&self) -> &str {
        &self.shared.address
    }

    pub fn channel(&self) -> Wire {
        self.shared.switchboard.plain()
    }

    /// For watchers, who have no deadline to reveal a frozen sidecar, and lose nothing by hanging up.
    pub fn pinged_channel(&self) -> Wire {
        self.shared.switchboard.pinged()
    }

    pub fn has_answered(&self) -> bool {
        self.shared.has_answered.load(Ordering::Relaxed)
    }

    /// The limit for an unlock, and the least that a call with a `wait` gives the sidecar.
    pub fn short_patience(&self) -> Duration {
        self.patience.min(SHORT_PATIENCE)
    }

    pub(super) fn clean_ups(&self) -> &CleanUps {
        &self.shared.clean_ups
    }

    /// Gives the clean-ups a moment, for a process that is about to exit.
    #[cfg(feature = "server")]
    pub async fn finish_clean_ups(&self) {
        self.clean_ups().finish().await;
    }

    /// Makes a call that is safe to repeat, until it is answered or patience runs out.
    pub async fn call<T, F>(&self, call: impl FnMut(Wire) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.call_within(self.answer_limit, call).await
    }

    /// As [`Self::call`], with at least `limit` for each attempt.
    pub async fn call_within<T, F>(
        &self,
        limit: Duration,
        mut call: impl FnMut(Wire) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let give_up_at = after(Instant::now(), self.patience);
        loop {
            let left = give_up_at.saturating_duration_since(Instant::now());
            match self.answer_within(left.max(limit), call(self.channel())).await {
                Err(Error::Unavailable(_)) if Instant::now() < give_up_at => {
                    sleep(RETRY_PAUSE).await
                }
                outcome => return outcome.map(Response::into_inner),
            }
        }
    }

    pub async fn answer_within<T>(
        &self,
        limit: Duration,
        answer: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Error> {
        let answer = by(after(Instant::now(), limit), answer).await;
        self.heard(answer.ok_or_else(|| self.silence())?)
    }

    /// Makes one attempt at a call, and blocks this thread for it. Any failure gives `None`.
    pub(super) fn call_blocking<T: Send + 'static, F>(
        &self,
        limit: Duration,
        call: impl FnOnce(Wire) -> F + Send + 'static,
    ) -> Option<T>
    where
        F: Future<Output = Result<T, Status>> + Send,
    {
        let silent_until =
            || self.shared.silent_until.lock().expect("nothing panics under this lock");
        // A frozen sidecar must not cost the limit once for each hold.
        if Instant::now() < *silent_until() {
            return None;
        }
        let (sidecar, (answer, is_answered)) = (self.clone(), mpsc::channel());
        JANITOR.as_ref()?.spawn(async move {
            let _ = answer.send(timeout(limit, call(sidecar.channel())).await);
        });
        let Ok(Ok(outcome)) = is_answered.recv_timeout(limit) else {
            *silent_until() = Instant::now() + limit;
            return None;
        };
        outcome.ok()
    }

    pub fn heard<T>(&self, answer: Result<T, Status>) -> Result<T, Error> {
        // Only a failure of the connection has a source.
        if answer.as_ref().err().and_then(std::error::Error::source).is_none() {
            self.shared.has_answered.store(true, Ordering::Relaxed);
        }
        answer.map_err(|status| self.error(&status))
    }

    /// Resolves once the sidecar has answered no probe for as long as the patience lasts.
    pub async fn frozen(&self) {
        // Counted in periods, so that a pause of this process is not held against the sidecar.
        let mut silence = Duration::ZERO;
        while silence.is_zero() || silence < self.patience {
            sleep(PROBE_PERIOD).await;
            let is_answering = self.shared.switchboard.is_answering();
            silence = if is_answering { Duration::ZERO } else { silence + PROBE_PERIOD };
        }
    }

    pub fn error(&self, status: &Status) -> Error {
        Error::from_status(status, self.address())
    }

    pub fn silence(&self) -> Error {
        Error::unreachable(self.address(), "it does not answer; it is frozen, or waits for etcd")
    }
}
