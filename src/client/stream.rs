//! `Hold` and `Campaign` as one kind of stream.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tonic::{Response, Status, Streaming, transport::Channel};

use super::request::to_proto;
use crate::proto::{
    CampaignRequest, CampaignResponse, Candidate, Grant, HoldRequest, HoldResponse, LockRequest,
    Queued, ResignRequest, UnlockRequest, campaign_request, campaign_response,
    election_service_client::ElectionServiceClient, hold_request, hold_response,
    lock_service_client::LockServiceClient,
};

#[derive(Clone)]
pub enum Target {
    Lock(LockRequest),
    Candidate(Candidate),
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
    pub async fn open(
        self,
        channel: Channel,
        request_id: String,
        wait: Option<Duration>,
    ) -> Result<Stream, Status> {
        let wait = wait.map(to_proto);
        match self {
            Self::Lock(lock) => {
                let lock = LockRequest { request_id, wait, ..lock };
                Stream::hold(channel, hold_request::Target::Lock(lock)).await
            }
            Self::Candidate(candidate) => {
                let candidate = Candidate { request_id, wait, ..candidate };
                Stream::campaign(channel, campaign_request::Target::Candidate(candidate)).await
            }
        }
    }

    /// Takes a request's ticket over without waiting, and frees it if it was granted.
    pub async fn withdraw(mut self, channel: Channel, request_id: String) -> Result<(), Status> {
        let (Self::Lock(LockRequest { release_on_disconnect, .. })
        | Self::Candidate(Candidate { release_on_disconnect, .. })) = &mut self;
        *release_on_disconnect = true;
        let mut stream =
            self.clone().open(channel.clone(), request_id, Some(Duration::ZERO)).await?;
        if let Event::Grant(grant) = stream.next().await? {
            self.handle(&grant).release(channel).await?;
        }
        Ok(())
    }

    pub fn handle(&self, grant: &Grant) -> Handle {
        match self {
            Self::Lock(_) => Handle::Lock(grant.handle.clone()),
            Self::Candidate(_) => Handle::Lead(grant.handle.clone()),
        }
    }
}

impl Handle {
    pub async fn take_over(self, channel: Channel) -> Result<Stream, Status> {
        match self {
            Self::Lock(handle) => Stream::hold(channel, hold_request::Target::Handle(handle)).await,
            Self::Lead(handle) => {
                Stream::campaign(channel, campaign_request::Target::Handle(handle)).await
            }
        }
    }

    /// Answers `was_held`.
    pub async fn release(self, channel: Channel) -> Result<Response<bool>, Status> {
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

    async fn hold(channel: Channel, target: hold_request::Target) -> Result<Self, Status> {
        let request = HoldRequest { target: Some(target) };
        Ok(Self::Hold(LockServiceClient::new(channel).hold(request).await?.into_inner()))
    }

    async fn campaign(channel: Channel, target: campaign_request::Target) -> Result<Self, Status> {
        let request = CampaignRequest { target: Some(target) };
        Ok(Self::Campaign(
            ElectionServiceClient::new(channel).campaign(request).await?.into_inner(),
        ))
    }
}

pub fn valid_until(grant: &Grant) -> Option<Instant> {
    deadline(grant.expire_time?.try_into().ok()?, grant.valid_for?.try_into().ok()?)
}

/// When a grant runs out on the monotonic clock, or `None` if it has already.
///
/// `expire_time` discounts the time that the message spent in a buffer, and `valid_for` caps the
/// result in case the wall clock was set back meanwhile.
pub fn deadline(expire_time: SystemTime, valid_for: Duration) -> Option<Instant> {
    // Read first, so that a pause between the two clocks can only shorten the validity.
    let now = Instant::now();
    now.checked_add(expire_time.duration_since(SystemTime::now()).ok()?.min(valid_for))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn grant(expire_time: SystemTime) -> Grant {
        let (expire_time, valid_for) = (Some(expire_time.into()), Some(to_proto(MINUTE)));
        Grant { expire_time, valid_for, ..Grant::default() }
    }

    #[test]
    fn a_grant_that_ran_out_in_a_buffer_is_not_valid() {
        assert_eq!(valid_until(&grant(SystemTime::now() - MINUTE)), None);
    }

    #[test]
    fn time_in_a_buffer_counts_against_a_grant() {
        let until = valid_until(&grant(SystemTime::now() + MINUTE / 2)).unwrap();
        assert!(until <= Instant::now() + MINUTE / 2);
    }

    #[test]
    fn a_clock_that_was_set_back_does_not_stretch_a_grant() {
        let until = valid_until(&grant(SystemTime::now() + 60 * MINUTE)).unwrap();
        assert!(until <= Instant::now() + MINUTE);
    }
}
