//! `Hold` and `Campaign` as one kind of stream.

use std::time::Duration;

use tonic::{Request, Response, Status, Streaming, metadata::AsciiMetadataValue};
use uuid::Uuid;

use super::{owner, request::to_proto, wire::Wire};
use crate::proto::{
    CampaignRequest, CampaignResponse, Candidate, ExtendRequest, Grant, HoldRequest, HoldResponse,
    KeepAliveRequest, LockRequest, Queued, ResignRequest, UnlockRequest, campaign_request,
    campaign_response, election_service_client::ElectionServiceClient, hold_request, hold_response,
    lock_service_client::LockServiceClient,
};

/// One call's request, as each of its attempts sends it.
#[derive(Clone)]
pub struct Target {
    goal: Goal,
    owner: AsciiMetadataValue,
}

#[derive(Clone)]
pub enum Goal {
    Lock(LockRequest),
    Lead(Candidate),
}

#[derive(Clone)]
pub enum Handle {
    Lock(String),
    Lead(String),
}

pub enum Stream {
    Hold(Streaming<HoldResponse>),
    Campaign(Streaming<CampaignResponse>),
}

pub enum Event {
    Queued(Queued),
    /// The first grant, or a renewal.
    Grant(Grant),
}

impl Target {
    pub fn new(mut goal: Goal, owner: &str) -> Self {
        let (Goal::Lock(LockRequest { request_id, .. }) | Goal::Lead(Candidate { request_id, .. })) =
            &mut goal;
        // The same for every attempt, so that a retry finds the ticket of the one before.
        *request_id = Uuid::new_v4().to_string();
        Self { goal, owner: owner::encode(owner) }
    }

    pub async fn open(self, channel: Wire, wait: Option<Duration>) -> Result<Stream, Status> {
        let wait = wait.map(to_proto);
        let mut request = Request::new(());
        request.metadata_mut().insert(owner::HEADER, self.owner);
        match self.goal {
            Goal::Lock(lock) => {
                let target = hold_request::Target::Lock(LockRequest { wait, ..lock });
                Stream::hold(channel, request.map(|()| target)).await
            }
            Goal::Lead(candidate) => {
                let target = campaign_request::Target::Candidate(Candidate { wait, ..candidate });
                Stream::campaign(channel, request.map(|()| target)).await
            }
        }
    }

    /// Takes a request's ticket over without waiting, and frees it if it was granted.
    pub async fn withdraw(mut self, channel: Wire) -> Result<(), Status> {
        let (Goal::Lock(LockRequest { release_on_disconnect, .. })
        | Goal::Lead(Candidate { release_on_disconnect, .. })) = &mut self.goal;
        *release_on_disconnect = true;
        let mut stream = self.clone().open(channel.clone(), Some(Duration::ZERO)).await?;
        if let Event::Grant(grant) = stream.next().await? {
            self.give_back(&grant, channel).await?;
        }
        Ok(())
    }

    pub fn handle(&self, grant: &Grant) -> Handle {
        match self.goal {
            Goal::Lock(_) => Handle::Lock(grant.handle.clone()),
            Goal::Lead(_) => Handle::Lead(grant.handle.clone()),
        }
    }

    /// No work was done, so no `min_hold` should follow. A re-entry's is that of the outer hold.
    async fn give_back(&self, grant: &Grant, channel: Wire) -> Result<(), Status> {
        if let Goal::Lock(LockRequest { min_hold: Some(_), reentry_key, .. }) = &self.goal
            && reentry_key.is_empty()
        {
            let (handle, min_hold) = (grant.handle.clone(), Some(to_proto(Duration::ZERO)));
            let none = ExtendRequest { handle, ttl: None, min_hold };
            // A recalled hold refuses this, and keeps its name until it is released.
            let _ = LockServiceClient::new(channel.clone()).extend(none).await;
        }
        self.handle(grant).release(channel).await.map(drop)
    }
}

impl Handle {
    pub async fn take_over(self, channel: Wire) -> Result<Stream, Status> {
        match self {
            Self::Lock(handle) => {
                Stream::hold(channel, Request::new(hold_request::Target::Handle(handle))).await
            }
            Self::Lead(handle) => {
                Stream::campaign(channel, Request::new(campaign_request::Target::Handle(handle)))
                    .await
            }
        }
    }

    pub async fn keep_alive(self, channel: Wire) -> Result<Grant, Status> {
        let (Self::Lock(handle) | Self::Lead(handle)) = self;
        let reply = LockServiceClient::new(channel).keep_alive(KeepAliveRequest { handle }).await?;
        Ok(reply.into_inner().grant.unwrap_or_default())
    }

    /// Answers `was_held`.
    pub async fn release(self, channel: Wire) -> Result<Response<bool>, Status> {
        Ok(match self {
            Self::Lock(handle) => {
                let reply =
                    LockServiceClient::new(channel).unlock(UnlockRequest { handle }).await?;
                reply.map(|reply| reply.was_held)
            }
            Self::Lead(handle) => {
                let mut elections = ElectionServiceClient::new(channel);
                elections.resign(ResignRequest { handle }).await?.map(|reply| reply.was_held)
            }
        })
    }
}

impl Stream {
    /// Skips events of later versions. The end of the stream counts as a break: only a release
    /// ends it cleanly, and nobody reads on after that.
    pub async fn next(&mut self) -> Result<Event, Status> {
        use {campaign_response::Event as Campaign, hold_response::Event as Hold};

        let ended = || Status::unavailable("it ended the stream");
        loop {
            return Ok(match self {
                Self::Hold(stream) => match stream.message().await?.ok_or_else(ended)?.event {
                    Some(Hold::Queued(queued)) => Event::Queued(queued),
                    Some(Hold::Granted(grant) | Hold::Renewed(grant)) => Event::Grant(grant),
                    None => continue,
                },
                Self::Campaign(stream) => match stream.message().await?.ok_or_else(ended)?.event {
                    Some(Campaign::Queued(queued)) => Event::Queued(queued),
                    Some(Campaign::Granted(grant) | Campaign::Renewed(grant)) => {
                        Event::Grant(grant)
                    }
                    None => continue,
                },
            });
        }
    }

    async fn hold(channel: Wire, target: Request<hold_request::Target>) -> Result<Self, Status> {
        let request = target.map(|target| HoldRequest { target: Some(target) });
        Ok(Self::Hold(LockServiceClient::new(channel).hold(request).await?.into_inner()))
    }

    async fn campaign(
        channel: Wire,
        target: Request<campaign_request::Target>,
    ) -> Result<Self, Status> {
        let request = target.map(|target| CampaignRequest { target: Some(target) });
        Ok(Self::Campaign(
            ElectionServiceClient::new(channel).campaign(request).await?.into_inner(),
        ))
    }
}
