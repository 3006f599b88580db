//! The sidecar as a client sees it, and what a call outside the session does through an outage.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};
use tonic::{Response, Status};

use super::{
    DEFAULT_ADDRESS, Error,
    moment::Moment,
    session::{Janitor, Session},
    wire::{Destination, Wire},
};

/// The sidecar is on this host, so a steady pace costs little and finds it soon after a restart.
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long an answer that is due may take, however short the patience.
pub const GRACE: Duration = Duration::from_secs(1);
/// The most for an unlock, and the least that a call with a `wait` gives the sidecar.
pub const SHORT_PATIENCE: Duration = Duration::from_secs(5);

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Sidecar {
    /// How long an outage may last before a call gives up.
    pub patience: Duration,
    /// The least time that [`Self::call`] gives each attempt.
    pub answer_limit: Duration,
    peer: Arc<Peer>,
    janitor: Arc<Janitor>,
    /// One for each runtime that has made a call.
    sessions: Arc<Mutex<Vec<Arc<Session>>>>,
}

/// What all of a client's sessions share.
#[derive(Debug)]
pub struct Peer {
    pub destination: Destination,
    address: String,
    has_answered: AtomicBool,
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
        let has_answered = AtomicBool::new(false);
        let peer = Arc::new(Peer { destination, address: address.to_owned(), has_answered });
        let (janitor, sessions) = (Janitor::new(peer.clone()).into(), Arc::default());
        Self { patience: DEFAULT_PATIENCE, answer_limit: GRACE, peer, janitor, sessions }
    }

    #[cfg(feature = "server")]
    pub fn address(&self) -> &str {
        &self.peer.address
    }

    /// That of the current runtime.
    pub fn session(&self) -> Arc<Session> {
        let runtime = Handle::current();
        let mut sessions = self.sessions();
        sessions.retain(|session| !session.is_closed());
        if let Some(session) = sessions.iter().find(|session| session.runs_on(&runtime)) {
            return session.clone();
        }
        let session = Session::start(runtime, &self.peer, Some(self.janitor.clone()));
        sessions.push(session.clone());
        session
    }

    pub fn channel(&self) -> Wire {
        self.session().wire.clone()
    }

    /// For watchers, who have no deadline to reveal a frozen sidecar, and lose nothing by hanging up.
    pub fn pinged_channel(&self) -> Wire {
        self.session().pinged_wire.get_or_init(|| self.peer.destination.pinged()).clone()
    }

    /// Blocks a moment for the releases, in a process that is about to exit.
    #[cfg(feature = "server")]
    pub fn finish_releases(&self) {
        self.session().finish_releases(self.janitor.exit_at());
    }

    /// One whose calls bear an outage for as long as a lock with this `wait` would.
    pub fn with_wait(&self, wait: Option<Duration>) -> Self {
        let most = if self.peer.has_answered() { SHORT_PATIENCE } else { self.patience };
        let least = self.patience.min(most);
        let patience = wait.map_or(self.patience, |wait| wait.saturating_add(GRACE).max(least));
        Self { patience, ..self.clone() }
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
        let give_up_at = Moment::now() + self.patience;
        loop {
            match self.answer_within(give_up_at.left().max(limit), call(self.channel())).await {
                Err(Error::Unavailable(_)) if Moment::now() < give_up_at => {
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
        let (deadline, mut answer) = (Moment::now() + limit, pin!(answer));
        let answer = match timeout(limit, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                let catch_up = deadline.caught_up(Moment::now()).left();
                timeout(catch_up, answer).await.map_err(|_| self.peer.silence())?
            }
        };
        // Only a failure of the connection has a source.
        if answer.as_ref().err().and_then(std::error::Error::source).is_none() {
            self.peer.note_answer();
        }
        answer.map_err(|status| self.error(&status))
    }

    pub fn error(&self, status: &Status) -> Error {
        self.peer.error(status)
    }

    fn sessions(&self) -> MutexGuard<'_, Vec<Arc<Session>>> {
        self.sessions.lock().expect("nothing panics under this lock")
    }
}

impl Peer {
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub fn error(&self, status: &Status) -> Error {
        Error::from_status(status, &self.address)
    }

    pub fn silence(&self) -> Error {
        Error::unreachable(&self.address, "it does not answer; it is frozen, or waits for etcd")
    }

    pub fn too_old(&self) -> Error {
        let address = &self.address;
        Error::Refused(format!(
            "the sidecar at {address} is too old for this client, as it has no sessions; upgrade it"
        ))
    }
}
