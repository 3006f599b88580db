//! The store on a real etcd cluster.
//!
//! [`failover`] keeps one [`session`] with one member, and replaces it when [`health`] finds that
//! the member has failed. A session has three connections, each a [`line`]: for urgent calls, for
//! the [`watcher`], and for all other calls. A line's [`gate`] keeps its calls in until the
//! [`census`] has found that the connection leads to the right cluster.

mod backoff;
mod calls;
mod census;
mod connection;
mod diagnose;
mod endpoint;
mod errors;
mod expiry;
mod failover;
mod flags;
mod gate;
mod health;
mod line;
mod login;
mod prefix;
mod remedy;
mod renewals;
mod session;
mod settings;
mod socket;
mod tls;
mod tokens;
mod trial;
mod version;
mod watcher;

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

pub use expiry::ExpiryMetric;
pub use flags::EtcdFlags;

use super::{Finding, Reply, Request, Severity, Store, StoreError, Watcher};
use census::Census;
use errors::Fault;
use failover::Failover;
use line::EtcdLane;
use settings::Settings;

pub struct EtcdStore {
    census: Arc<Census>,
    failover: OnceLock<(Failover, AbortOnDropHandle<()>)>,
    /// One at a time, so that checks cannot use up the descriptors that are kept for reconnecting.
    diagnosing: Mutex<()>,
}

impl EtcdStore {
    /// Checks the flags and the files that they name. The first use connects.
    pub fn new(flags: EtcdFlags, prefix: &str) -> anyhow::Result<Self> {
        let settings = Arc::new(Settings::new(flags, prefix)?);
        if let Finding { severity: Severity::Warning, detail, fix, .. } = prefix::check(prefix) {
            tracing::warn!("{detail}; {fix}");
        }
        Ok(Self {
            census: Census::new(settings),
            failover: OnceLock::new(),
            diagnosing: Mutex::new(()),
        })
    }

    /// Checks every member on a connection of its own, then the cluster, and then tries what a
    /// lock relies on. Leaves nothing behind.
    pub async fn diagnose(&self) -> Vec<Finding> {
        let _turn = self.diagnosing.lock().await;
        diagnose::run(&self.census, self).await
    }

    fn failover(&self) -> &Failover {
        &self.failover.get_or_init(|| Failover::start(self.census.clone())).0
    }

    async fn attempt(&self, request: &Request) -> Result<Reply, StoreError> {
        let timeout = self.census.settings.command_timeout;
        let deadline = Instant::now() + timeout;
        // A write sent at the last moment would only turn a clean failure into an unknown one.
        let session = self.failover().session_within(timeout / 2).await?;
        let line =
            session.line(if request.is_urgent() { EtcdLane::Urgent } else { EtcdLane::Bulk });
        let call = timeout_at(deadline, calls::send(&session, &line, request));
        let result = match line.unless_abandoned(call).await {
            Some(Ok(result)) => result.and_then(|reply| {
                session.destination.expect_cluster(reply.header.cluster).map(|()| reply)
            }),
            Some(Err(_)) => Err(Fault::no_answer(timeout)),
            None => Err(StoreError::Unknown("given up on before it answered".into()).into()),
        };
        match result.as_ref().map_err(|fault| &fault.error) {
            // A member that is cut off still answers these for a while.
            Ok(_) if matches!(request, Request::RenewLease { .. } | Request::Recheck { .. }) => {}
            Ok(_) => line.note_progress(),
            Err(StoreError::Unavailable(_) | StoreError::Unknown(_) | StoreError::Refused(_)) => {
                session.raise_doubt(&line);
            }
            Err(_) => {}
        }
        result.map_err(|fault| fault.at(session.endpoint()))
    }
}

impl Store for EtcdStore {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, StoreError>> {
        Box::pin(async move {
            match (self.attempt(&request).await, &request) {
                (
                    Err(StoreError::Unknown(why)),
                    Request::Get { .. }
                    | Request::Recheck { .. }
                    | Request::Confirm { .. }
                    | Request::ListLease { .. }
                    | Request::List(_)
                    | Request::ListEach(_),
                ) => Err(StoreError::Unavailable(why)),
                (result, _) => result,
            }
        })
    }

    fn watcher(&self) -> Watcher {
        watcher::start(self.failover().clone())
    }
}
