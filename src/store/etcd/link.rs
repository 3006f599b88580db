//! Stays with one member while it is healthy, and finds another when it is not.
//!
//! A slow or failed call only raises doubt. The session ends when a probe fails too, or when
//! another member answers while this one does not. So load alone moves nobody.

use std::{collections::HashSet, future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use super::{backoff::Backoff, errors, session::Session, settings::Settings, version};
use crate::store::StoreError;

/// A member that has answered nothing for this long is asked for its status.
const QUIET: Duration = Duration::from_secs(1);
/// How long a member may take over a question before the others are tried as well.
const HEAD_START: Duration = Duration::from_millis(250);
/// A login is expensive for etcd, so wrong credentials are not tried often.
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Link(watch::Receiver<State>);

/// The current session, or why there is none.
type State = Result<Arc<Session>, StoreError>;

impl Link {
    /// The link lasts as long as the handle.
    pub fn start(settings: Arc<Settings>) -> (Self, AbortOnDropHandle<()>) {
        let (state, link) = watch::channel(Err(StoreError::Unavailable(
            "no etcd member has answered yet".to_owned(),
        )));
        (Self(link), AbortOnDropHandle::new(tokio::spawn(Keeper { settings, state }.run())))
    }

    /// Fails with `Unavailable` or `Refused`.
    pub async fn session_within(&self, patience: Duration) -> State {
        let is_settled = |state: &State| !matches!(state, Err(StoreError::Unavailable(_)));
        if !is_settled(&self.0.borrow()) {
            let _ = timeout(patience, self.0.clone().wait_for(is_settled)).await;
        }
        self.0.borrow().clone()
    }

    /// `None` once the store is gone.
    pub async fn session(&mut self) -> Option<Arc<Session>> {
        self.0.wait_for(Result::is_ok).await.ok()?.clone().ok()
    }
}

struct Keeper {
    settings: Arc<Settings>,
    state: watch::Sender<State>,
}

/// Why a session has to end.
enum Verdict {
    Failed(StoreError),
    Outrun(Arc<Session>),
}

impl Keeper {
    async fn run(self) {
        let mut versions_seen = HashSet::new();
        let mut session = self.reconnect(fastrand::usize(..self.settings.endpoints.len())).await;
        loop {
            info!(endpoint = %session.endpoint(), "connected to etcd");
            let _ = self.state.send_replace(Ok(session.clone()));
            let verdict = tokio::select! {
                verdict = self.watch_over(&session) => verdict,
                never = warn_of_bugs(&session, &mut versions_seen).then(|()| pending()) => never,
            };
            session = self.replace(session, verdict).await;
        }
    }

    async fn replace(&self, session: Arc<Session>, verdict: Verdict) -> Arc<Session> {
        let (cause, successor) = match verdict {
            Verdict::Failed(error) => (error, None),
            Verdict::Outrun(other) => {
                (StoreError::Unavailable("it is silent while others answer".into()), Some(other))
            }
        };
        warn!(endpoint = %session.endpoint(), cause = cause.to_string(), "leaving an etcd member");
        self.publish_outage(session.member, cause);
        session.abandon();
        let next = session.member + 1;
        drop(session);
        match successor {
            Some(successor) => successor,
            None => self.reconnect(next).await,
        }
    }

    async fn watch_over(&self, session: &Session) -> Verdict {
        loop {
            tokio::select! {
                () = session.doubted() => {}
                () = falls_silent(session) => {}
            }
            let progress = session.progress();
            let verdict = tokio::select! {
                biased;
                result = self.recovery(session) => result.err().map(Verdict::Failed),
                other = self.rival(session) => Some(Verdict::Outrun(other)),
            };
            match verdict {
                Some(verdict) if session.progress() == progress => return verdict,
                // Calls that keep failing for reasons of their own must not keep probes running.
                _ => sleep(HEAD_START).await,
            }
        }
    }

    /// Sits out an election, because moving restarts every watch.
    async fn recovery(&self, session: &Session) -> Result<(), StoreError> {
        let deadline = Instant::now() + self.settings.command_timeout;
        let is_election = |error: &StoreError| {
            errors::says(error, errors::NO_LEADER) || errors::says(error, errors::LEADER_CHANGED)
        };
        loop {
            match session.probe().await {
                Err(error) if is_election(&error) && Instant::now() < deadline => {}
                result => return result,
            }
            sleep(HEAD_START / 3).await;
        }
    }

    /// A session with another member, once the current one has had every chance.
    async fn rival(&self, session: &Session) -> Arc<Session> {
        sleep(HEAD_START).await;
        let others = self.settings.endpoints.len() - 1;
        let other = self.first_to_answer(session.member + 1, others, &|_, _| {}).await;
        sleep(HEAD_START).await;
        other
    }

    async fn reconnect(&self, first: usize) -> Arc<Session> {
        let members = self.settings.endpoints.len();
        let failed = std::sync::Mutex::new(HashSet::new());
        let on_failure = |member: usize, error: StoreError| {
            let (endpoint, cause) = (&self.settings.endpoints[member], error.to_string());
            if failed.lock().expect("no panic while locked").insert(member) {
                warn!(%endpoint, cause, "cannot use an etcd member; still trying");
            } else {
                debug!(%endpoint, cause, "still cannot use an etcd member");
            }
            self.publish_outage(member, error);
        };
        self.first_to_answer(first, members, &on_failure).await
    }

    /// Tries `count` members side by side, each starting a little after the one before.
    async fn first_to_answer(
        &self,
        first: usize,
        count: usize,
        on_failure: &(dyn Fn(usize, StoreError) + Sync),
    ) -> Arc<Session> {
        let keep_trying = |turn: usize| async move {
            let member = (first + turn) % self.settings.endpoints.len();
            sleep(HEAD_START * turn as u32).await;
            let mut backoff = Backoff::new();
            loop {
                let error = match self.dial(member).await {
                    Ok(session) => return Arc::new(session),
                    Err(error) => error,
                };
                let is_refusal = matches!(error, StoreError::Refused(_));
                on_failure(member, error);
                if is_refusal {
                    sleep(PAUSE_WHEN_REFUSED).await;
                }
                backoff.pause().await;
            }
        };
        match (0..count).map(keep_trying).collect::<FuturesUnordered<_>>().next().await {
            Some(session) => session,
            None => pending().await,
        }
    }

    async fn dial(&self, member: usize) -> Result<Session, StoreError> {
        let session = Session::open(&self.settings, member).await?;
        session.probe().await?;
        Ok(session)
    }

    /// Whatever befell a probe, the calls that get this error were never sent.
    fn publish_outage(&self, member: usize, cause: StoreError) {
        let error = match cause {
            StoreError::Refused(_) => cause,
            _ => StoreError::Unavailable(cause.to_string()),
        };
        let _ = self.state.send_replace(Err(errors::at(&self.settings.endpoints[member], error)));
    }
}

/// Ends when a member with nothing else to answer does not give its status promptly.
async fn falls_silent(session: &Session) {
    loop {
        let progress = session.progress();
        sleep(QUIET).await;
        if session.progress() == progress
            && !matches!(timeout(HEAD_START, session.status()).await, Ok(Ok(_)))
        {
            return;
        }
    }
}

async fn warn_of_bugs(session: &Session, versions_seen: &mut HashSet<String>) {
    if let Ok(Some(status)) = session.status().await
        && versions_seen.insert(status.version().to_owned())
        && let Some(bugs) = version::known_bugs(status.version())
    {
        warn!("{bugs}; {}", version::UPGRADE);
    }
}
