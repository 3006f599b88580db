use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};

use super::{Replies, Served, Services, with_owner};
use crate::{
    api::{call::describe_events, parse, status::Refusal},
    driver::HoldEvent,
    inspect::{Extent, Leader, Queue},
    proto::{
        self, ElectionState, campaign_request::Target, campaign_response::Event,
        election_service_server::ElectionService,
    },
};

#[tonic::async_trait]
impl ElectionService for Services {
    type CampaignStream = Replies<proto::CampaignResponse>;
    type ObserveStream = Replies<proto::ObserveResponse>;

    async fn campaign(
        &self,
        request: Request<proto::CampaignRequest>,
    ) -> Served<Self::CampaignStream> {
        let (headers, _, request) = request.into_parts();
        let events = match request.target {
            Some(Target::Candidate(candidate)) => {
                self.locks.hold(with_owner(parse::candidate(candidate)?, &headers)?)
            }
            Some(Target::Handle(handle)) => self.locks.resume(parse::handle(&handle)?),
            None => return Err(Refusal::field("target", "needs `candidate` or `handle`").into()),
        };
        let messages = events
            .inspect_ok(describe_events())
            .map_ok(|event| proto::CampaignResponse { event: Some(event.into()) });
        Ok(Response::new(messages.map_err(Status::from).boxed()))
    }

    async fn proclaim(
        &self,
        request: Request<proto::ProclaimRequest>,
    ) -> Served<proto::ProclaimResponse> {
        let proto::ProclaimRequest { handle, value } = request.into_inner();
        self.locks.proclaim(parse::handle(&handle)?, parse::value(value)?).await?;
        Ok(Response::new(proto::ProclaimResponse {}))
    }

    async fn resign(
        &self,
        request: Request<proto::ResignRequest>,
    ) -> Served<proto::ResignResponse> {
        let was_held = self.locks.unlock(parse::handle(&request.get_ref().handle)?).await?;
        Ok(Response::new(proto::ResignResponse { was_held }))
    }

    async fn leader(
        &self,
        request: Request<proto::LeaderRequest>,
    ) -> Served<proto::LeaderResponse> {
        let queue =
            self.inspector.queue(&parse::name(&request.get_ref().name)?, Extent::Front).await?;
        Ok(Response::new(proto::LeaderResponse { leader: queue.leader().map(Into::into) }))
    }

    async fn observe(
        &self,
        request: Request<proto::ObserveRequest>,
    ) -> Served<Self::ObserveStream> {
        let name = parse::name(&request.get_ref().name)?;
        let messages = self.inspector.follow(name, Extent::Front, Queue::leader)?.map(|seen| {
            let state = match seen {
                Some(Some(_)) => ElectionState::Led,
                Some(None) => ElectionState::Vacant,
                None => ElectionState::Unsure,
            };
            proto::ObserveResponse { state: state.into(), leader: seen.flatten().map(Into::into) }
        });
        Ok(Response::new(self.until_closing(messages)))
    }
}

impl From<HoldEvent> for Event {
    fn from(event: HoldEvent) -> Self {
        match event {
            HoldEvent::Queued(blocker) => Self::Queued(blocker.into()),
            HoldEvent::Granted(grant) => Self::Granted(grant.into()),
            HoldEvent::Renewed(grant) => Self::Renewed(grant.into()),
        }
    }
}

impl From<Leader> for proto::Leader {
    fn from(leader: Leader) -> Self {
        Self { value: leader.value.into(), fencing_token: leader.token, sidecar: leader.sidecar }
    }
}
