//! The store on a real etcd cluster.
//!
//! A [`link`] keeps one [`session`] with one healthy member, and replaces it when the member
//! fails. Calls and the [`watcher`] use whichever session is current.

mod backoff;
mod calls;
mod diagnose;
mod endpoint;
mod errors;
mod flags;
mod link;
mod renewals;
mod session;
mod settings;
mod socket;
mod version;
mod watcher;

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

pub use flags::EtcdFlags;

use super::{Reply, Request, Store, StoreError, Watcher};
use crate::proto::Finding;
use link::Link;
use settings::Settings;

pub struct EtcdStore {
    settings: Arc<Settings>,
    link: OnceLock<(Link, AbortOnDropHandle<()>)>,
}

impl EtcdStore {
    /// Checks the flags and the files that they name. The first use connects.
    pub fn new(flags: EtcdFlags, prefix: &str) -> anyhow::Result<Self> {
        Ok(Self { settings: Arc::new(Settings::new(flags, prefix)?), link: OnceLock::new() })
    }

    /// Checks every member on a connection of its own, and then the cluster. Changes nothing.
    pub async fn diagnose(&self) -> Vec<Finding> {
        diagnose::run(&self.settings).await
    }

    fn link(&self) -> &Link {
        &self.link.get_or_init(|| Link::start(self.settings.clone())).0
    }

    async fn attempt(&self, request: &Request) -> Result<Reply, StoreError> {
        let timeout = self.settings.command_timeout;
        let deadline = Instant::now() + timeout;
        // A write sent at the last moment would only turn a clean failure into an unknown one.
        let session = self.link().session_within(timeout / 2).await?;
        let call = timeout_at(deadline, calls::send(&session, request));
        let result = match session.unless_abandoned(call).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(errors::no_answer(timeout)),
            None => Err(StoreError::Unknown("given up on before it answered".into())),
        };
        match &result {
            // A member that is cut off still answers these for a while.
            Ok(_) if matches!(request, Request::RenewLease { .. } | Request::Recheck { .. }) => {}
            Ok(_) => session.note_progress(),
            Err(
                StoreError::LeaseNotFound
                | StoreError::QuotaFull
                | StoreError::RequestTooLarge
                | StoreError::ReplyTooLarge,
            ) => {}
            Err(_) => session.raise_doubt(),
        }
        result.map_err(|error| errors::at(session.endpoint(), error))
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
                    | Request::List(_),
                ) => Err(StoreError::Unavailable(why)),
                (result, _) => result,
            }
        })
    }

    fn watcher(&self) -> Watcher {
        watcher::start(self.link().clone())
    }
}
