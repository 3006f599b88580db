//! Stays with one member while it is healthy, and finds another when it is not.

use std::{collections::HashSet, convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, info, warn};

use super::{
    backoff::Backoff,
    census::Census,
    errors::Fault,
    health::{self, HEAD_START, Verdict},
    line::EtcdLane,
    remedy::remedy,
    session::Session,
    settings::Settings,
    version,
};
use crate::store::StoreError;

/// A login is expensive for etcd, so wrong credentials are not tried often.
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(2);
/// A lone stray is told by the size of the real cluster, which may grow and shrink.
const RECOUNT_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Failover(watch::Receiver<Current>);

/// The current session, or why there is none.
type Current = Result<Arc<Session>, StoreError>;

impl Failover {
    /// It keeps a session for as long as the handle lasts.
    pub fn start(census: Arc<Census>) -> (Self, AbortOnDropHandle<()>) {
        let (current, receiver) = watch::channel(Err(StoreError::Unavailable(
            "no etcd member has answered yet".to_owned(),
        )));
        let dialer = Dialer { settings: census.settings.clone(), census, current };
        (Self(receiver), AbortOnDropHandle::new(tokio::spawn(dialer.run())))
    }

    /// Fails with `Unavailable` or `Refused`.
    pub async fn session_within(&self, patience: Duration) -> Current {
        let is_settled = |current: &Current| !matches!(current, Err(StoreError::Unavailable(_)));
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

struct Dialer {
    settings: Arc<Settings>,
    census: Arc<Census>,
    current: watch::Sender<Current>,
}

impl Dialer {
    async fn run(self) {
        let mut versions_seen = HashSet::new();
        let first = fastrand::usize(..self.settings.endpoints.len());
        let mut session = Arc::new(self.reconnect(first).await);
        loop {
            let (member, cluster) = (session.destination.member, session.destination.cluster());
            info!(endpoint = %session.endpoint(), cluster = %format_args!("{cluster:x}"), "connected to etcd");
            let _ = self.current.send_replace(Ok(session.clone()));
            let verdict = tokio::select! {
                biased;
                () = self.census.replaced(cluster) => {
                    let why = StoreError::Unavailable("another cluster has taken over".into());
                    Verdict { fault: why.into(), successor: None }
                }
                verdict = health::watch_over(&session, || self.rival(member)) => verdict,
                never = keep_informed(&session, &mut versions_seen) => match never {},
            };
            session = Arc::new(self.replace(session, verdict).await);
        }
    }

    async fn replace(&self, session: Arc<Session>, verdict: Verdict) -> Session {
        let Verdict { fault, successor } = verdict;
        warn!(endpoint = %session.endpoint(), cause = fault.to_string(), "leaving an etcd member");
        self.publish_outage(session.destination.member, fault);
        session.abandon();
        let next = session.destination.member + 1;
        drop(session);
        match successor {
            Some(successor) => successor,
            None => self.reconnect(next).await,
        }
    }

    /// A session with another member, once the current one has had every chance.
    async fn rival(&self, member: usize) -> Session {
        sleep(HEAD_START).await;
        let others = self.settings.endpoints.len() - 1;
        let other = self.first_to_answer(member + 1, others, &|_, _| {}).await;
        sleep(HEAD_START).await;
        other
    }

    async fn reconnect(&self, first: usize) -> Session {
        let members = self.settings.endpoints.len();
        let failed = std::sync::Mutex::new(HashSet::new());
        let on_failure = |member: usize, fault: Fault| {
            let (endpoint, cause) = (&self.settings.endpoints[member], fault.to_string());
            if failed.lock().expect("no panic while locked").insert(member) {
                let fix = remedy(endpoint, &fault.kind);
                warn!(%endpoint, cause, fix, "cannot use an etcd member; still trying");
            } else {
                debug!(%endpoint, cause, "still cannot use an etcd member");
            }
            self.publish_outage(member, fault);
        };
        self.first_to_answer(first, members, &on_failure).await
    }

    /// Tries `count` members side by side, each starting a little after the one before, or when
    /// that has failed.
    async fn first_to_answer(
        &self,
        first: usize,
        count: usize,
        on_failure: &(dyn Fn(usize, Fault) + Sync),
    ) -> Session {
        let failed = &watch::Sender::new(HashSet::new());
        let keep_trying = |turn: usize| async move {
            let member = (first + turn) % self.settings.endpoints.len();
            let mut failures = failed.subscribe();
            let is_next = failures.wait_for(|failed| failed.len() >= turn);
            let _ = timeout(HEAD_START * turn as u32, is_next).await;
            let mut backoff = Backoff::new();
            loop {
                let fault = match Session::open(&self.census, member).await {
                    Ok(session) => return session,
                    Err(fault) => fault,
                };
                let is_refusal = matches!(fault.error, StoreError::Refused(_));
                on_failure(member, fault);
                failed.send_if_modified(|failed| failed.insert(member));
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

    fn publish_outage(&self, member: usize, fault: Fault) {
        let error = match self.census.indecision() {
            // It says more than that one of the endpoints is silent.
            Some(indecision) if !matches!(fault.error, StoreError::Refused(_)) => indecision.error,
            _ => fault.before_sending().at(&self.settings.endpoints[member]),
        };
        let _ = self.current.send_replace(Err(error));
    }
}

async fn keep_informed(session: &Session, versions_seen: &mut HashSet<String>) -> Infallible {
    warn_of_bugs(session, versions_seen).await;
    loop {
        sleep(RECOUNT_PERIOD).await;
        let _ = session.recount().await;
    }
}

async fn warn_of_bugs(session: &Session, versions_seen: &mut HashSet<String>) {
    if let Ok(Some(status)) = session.status(&session.line(EtcdLane::Urgent)).await
        && versions_seen.insert(status.version().to_owned())
        && let Some(bugs) = version::known_bugs(status.version())
    {
        warn!("{bugs}; {}", version::UPGRADE);
    }
}
