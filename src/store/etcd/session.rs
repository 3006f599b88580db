//! One connection to one member, logged in.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use etcd_client::{Channel, Client, ConnectOptions, Error, KvClient, StatusResponse};
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;

use super::{endpoint::Endpoint, errors, renewals::Renewals, settings::Settings, socket};
use crate::store::{MAX_REPLY_BYTES, StoreError};

pub struct Session {
    pub client: Client,
    pub renewals: Renewals,
    pub member: usize,
    settings: Arc<Settings>,
    logins: AtomicU64,
    logging_in: Mutex<()>,
    progress: AtomicU64,
    doubt: Notify,
    abandoned: CancellationToken,
}

/// Calls.
impl Session {
    /// Connects and logs in, which does not show that the member has a quorum.
    pub async fn open(settings: &Arc<Settings>, member: usize) -> Result<Self, StoreError> {
        let transport = settings.transport(&settings.endpoints[member]).map_err(misconfigured)?;
        let connect = socket::connect(&transport, settings.dial_timeout);
        let channel = tokio::time::timeout(settings.dial_timeout, connect).await;
        let channel = channel.map_err(|_| errors::no_answer(settings.dial_timeout))?;
        let channel = channel.map_err(|error| {
            StoreError::Unavailable(anyhow::Error::new(error).root_cause().to_string())
        })?;
        let options = ConnectOptions::new().with_require_leader(true);
        let client = Client::from_channel(Channel::Tonic(channel), Some(options)).await;
        let session = Self {
            client: client.map_err(errors::classify)?,
            renewals: Renewals::default(),
            member,
            settings: settings.clone(),
            logins: AtomicU64::new(0),
            logging_in: Mutex::new(()),
            progress: AtomicU64::new(0),
            doubt: Notify::new(),
            abandoned: CancellationToken::new(),
        };
        session.log_in().await?;
        Ok(session)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.settings.endpoints[self.member]
    }

    pub fn kv(&self) -> KvClient {
        self.client.kv_client().max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// Makes the call, and once more after a new login if etcd turned it away for its token.
    pub async fn call<T, F>(&self, call: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let logins = self.logins.load(Relaxed);
        match call().await {
            Err(Error::GRpcStatus(status)) if errors::needs_login(&status) => {
                let turn = self.logging_in.lock().await;
                // Every call in flight meets the same expired token, and one login serves all.
                if self.logins.load(Relaxed) == logins {
                    self.log_in().await?;
                }
                drop(turn);
                call().await
            }
            result => result,
        }
        .map_err(errors::classify)
    }

    /// As [`Self::call`], within the command timeout.
    pub async fn timed_call<T, F>(&self, call: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.timed(self.call(call)).await
    }

    pub async fn log_in(&self) -> Result<(), StoreError> {
        let Some(login) = &self.settings.login else { return Ok(()) };
        let credentials = (login.user.clone(), login.password().map_err(misconfigured)?);
        let attempt = async {
            self.client.clone().update_user(Some(credentials)).await.map_err(errors::classify)
        };
        match self.timed(attempt).await {
            // As with etcdctl, credentials can be rolled out before etcd asks for them.
            Err(error) if errors::says(&error, "authentication is not enabled") => {}
            Err(StoreError::Unknown(why)) => return Err(StoreError::Unavailable(why)),
            result => result?,
        }
        self.logins.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Costs the other members nothing. `None` if this user may not see it.
    pub async fn status(&self) -> Result<Option<StatusResponse>, StoreError> {
        permitted(
            self.timed_call(|| async { self.client.maintenance_client().status().await }).await,
        )
    }

    /// Succeeds if the member is part of a quorum, which etcd checks before permissions.
    pub async fn probe(&self) -> Result<(), StoreError> {
        let read = || async { self.kv().get(self.settings.probe_key(), None).await };
        permitted(self.timed_call(read).await).map(drop)
    }

    async fn timed<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let timeout = self.settings.command_timeout;
        tokio::time::timeout(timeout, call).await.map_err(|_| errors::no_answer(timeout))?
    }
}

/// What its users tell the link about its health, and what the link decides.
impl Session {
    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    /// How many calls a quorum has answered.
    pub fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    pub fn raise_doubt(&self) {
        self.doubt.notify_one();
    }

    pub async fn doubted(&self) {
        self.doubt.notified().await;
    }

    pub fn abandon(&self) {
        self.abandoned.cancel();
    }

    pub async fn unless_abandoned<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.abandoned.run_until_cancelled(work).await
    }
}

fn permitted<T>(result: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match result {
        Err(error) if errors::says(&error, errors::PERMISSION_DENIED) => Ok(None),
        result => result.map(Some),
    }
}

/// A file may be unreadable just for a moment, while it is replaced.
fn misconfigured(error: anyhow::Error) -> StoreError {
    StoreError::Unavailable(format!("{error:#}"))
}
