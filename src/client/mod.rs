//! The Rust client: locks, elections, partitions and once through a sidelock sidecar, on tokio.
//!
//! ```no_run
//! use sidelock::client::{Client, Error};
//!
//! # async fn write_report(token: i64) {}
//! # async fn example() -> Result<(), Error> {
//! let guard = Client::from_env()?.lock("report").await?;
//! guard.protect(write_report(guard.token())).await?;
//! guard.unlock().await
//! # }
//! ```

mod election;
mod error;
mod guard;
pub(crate) mod moment;
pub(crate) mod once;
mod owner;
mod partitions;
mod request;
mod session;
pub(crate) mod sidecar;
pub mod testing;
mod validity;
pub(crate) mod wire;

use std::{env, time::Duration};

pub use self::{
    election::{Election, Leader, Leadership, Observer},
    error::Error,
    guard::{EtcdGuard, Guard},
    once::Once,
    partitions::{Group, Partition},
    request::{Candidate, Lock, Queued},
};
use self::{request::Goal, sidecar::Sidecar};
use crate::proto::{
    CheckTokenRequest, LeaderRequest, election_service_client::ElectionServiceClient,
    inspect_service_client::InspectServiceClient,
};

pub(crate) const DEFAULT_ADDRESS: &str = "localhost:7420";

/// A connection to the sidecar, made on first use and remade whenever it breaks. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) sidecar: Sidecar,
}

impl Client {
    /// Uses the sidecar at `SIDELOCK_ADDR`, or else at `localhost:7420`.
    pub fn from_env() -> Result<Self, Error> {
        Self::new(&env::var_os("SIDELOCK_ADDR").unwrap_or_default().to_string_lossy())
    }

    /// Uses the sidecar at `host:port`, with or without `http://`, or at `unix:PATH`.
    pub fn new(address: &str) -> Result<Self, Error> {
        Ok(Self { sidecar: Sidecar::new(address)? })
    }

    /// How long a call keeps trying a sidecar that is starting, frozen or without etcd before it
    /// fails with [`Error::Unavailable`]. By default 30 s.
    ///
    /// A call with a `wait` gives up 1 s after that ends instead, but not in its first 5 s, and an
    /// unlock tries for 5 s. A shorter patience shortens both. A sidecar that has never answered
    /// this client gets the whole patience, and a first attempt always gets 1 s.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.sidecar.patience = patience;
        self
    }

    /// Another name for [`Self::patience`].
    #[must_use]
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        self.patience(timeout)
    }

    /// Waits for a lock, given by its name or as a [`Lock`]. Dropping the future leaves the queue.
    pub async fn lock(&self, lock: impl Into<Lock>) -> Result<Guard, Error> {
        let Lock { request, waiting } = lock.into();
        Guard::acquire(&self.sidecar, Goal::Lock(request), waiting).await
    }

    /// Waits to lead an election. Dropping the future withdraws the candidate.
    pub async fn campaign(&self, candidate: Candidate) -> Result<Leadership, Error> {
        let Candidate { request, waiting } = candidate;
        let guard = Guard::acquire(&self.sidecar, Goal::Lead(request), waiting).await?;
        Ok(Leadership::new(guard))
    }

    /// Names the leader of an election, if it has one.
    pub async fn leader(&self, name: &str) -> Result<Option<Leader>, Error> {
        let ask = |channel| async move {
            ElectionServiceClient::new(channel).leader(LeaderRequest { name: name.into() }).await
        };
        Ok(self.sidecar.call(ask).await?.leader.map(Leader::new))
    }

    /// Whether that fencing token holds the lock now. The hold can end right after the answer.
    /// Only the sidecar that granted an unfair hold can tell.
    pub async fn check(&self, name: &str, token: i64) -> Result<bool, Error> {
        let ask = |channel| async move {
            let request = CheckTokenRequest { name: name.into(), fencing_token: token };
            InspectServiceClient::new(channel).check_token(request).await
        };
        Ok(self.sidecar.call(ask).await?.held)
    }

    /// Follows an election.
    pub fn observe(&self, name: &str) -> Observer {
        Observer::new(self.sidecar.clone(), name)
    }
}
