use std::ops::Deref;

use tokio::time::sleep;
use tonic::{Status, Streaming};

use super::{
    Error, Guard,
    sidecar::{RETRY_PAUSE, Sidecar},
};
use crate::proto::{
    self, ElectionState, ObserveRequest, ObserveResponse, ProclaimRequest,
    election_service_client::ElectionServiceClient,
};

/// The lead of an election. It is a [`Guard`], with its token and its notice of loss, and
/// dropping it resigns.
#[derive(Debug)]
#[must_use = "dropping the leadership resigns"]
pub struct Leadership {
    pub(crate) guard: Guard,
}

/// The oldest candidate of an election.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// Its value, unchanged.
    pub value: Vec<u8>,
    /// Higher than the token of every earlier leader.
    pub token: i64,
    /// The `--id` of its sidecar. Empty for another etcd client.
    pub sidecar: String,
}

/// What an [`Observer`] knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Election {
    /// There is a leader.
    Led(Leader),
    /// There is no candidate.
    Vacant,
    /// The sidecar or its etcd cannot be reached. Forget the last leader.
    Unsure,
}

/// Follows an election, and reconnects for as long as it is asked.
#[derive(Debug)]
pub struct Observer {
    sidecar: Sidecar,
    name: String,
    stream: Option<Streaming<ObserveResponse>>,
    last: Option<Election>,
}

impl Leadership {
    /// Changes the leader's value without a new election.
    pub async fn proclaim(&self, value: impl Into<Vec<u8>>) -> Result<(), Error> {
        let request = &ProclaimRequest { handle: self.guard.handle.clone(), value: value.into() };
        let proclaim = self.guard.sidecar.call(|channel| async move {
            ElectionServiceClient::new(channel).proclaim(request.clone()).await
        });
        self.guard.protect(proclaim).await?.map(drop)
    }

    /// Gives up the lead, as [`Guard::unlock`] releases a lock.
    pub async fn resign(self) -> Result<(), Error> {
        self.guard.unlock().await
    }

    pub(super) fn new(guard: Guard) -> Self {
        Self { guard }
    }
}

impl Deref for Leadership {
    type Target = Guard;

    fn deref(&self) -> &Guard {
        &self.guard
    }
}

impl Leader {
    pub(super) fn new(leader: proto::Leader) -> Self {
        Self { value: leader.value, token: leader.fencing_token, sidecar: leader.sidecar }
    }
}

impl Observer {
    /// The state of the election: at once the first time, then whenever it changes. An outage is
    /// [`Election::Unsure`], never an error. Cancel safe.
    pub async fn next(&mut self) -> Result<Election, Error> {
        loop {
            let election = match self.read().await {
                Ok(election) => election,
                Err(status) => {
                    self.stream = None;
                    match self.sidecar.error(&status) {
                        Error::Unavailable(_) => Election::Unsure,
                        error => return Err(error),
                    }
                }
            };
            if self.last.as_ref() != Some(&election) {
                return Ok(self.last.insert(election).clone());
            }
            if self.stream.is_none() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    pub(super) fn new(sidecar: Sidecar, name: &str) -> Self {
        Self { sidecar, name: name.to_owned(), stream: None, last: None }
    }

    async fn read(&mut self) -> Result<Election, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let mut elections = ElectionServiceClient::new(self.sidecar.pinged_channel());
                let reply = elections.observe(ObserveRequest { name: self.name.clone() }).await?;
                self.stream.insert(reply.into_inner())
            }
        };
        let reply = stream.message().await?.ok_or_else(|| Status::unavailable("ended"))?;
        Ok(match (reply.state(), reply.leader) {
            (ElectionState::Led, Some(leader)) => Election::Led(Leader::new(leader)),
            (ElectionState::Vacant, _) => Election::Vacant,
            _ => Election::Unsure,
        })
    }
}
