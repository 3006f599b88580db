//! Old and new sidecars hold one election, and a leader stays one when its sidecar changes version.

use sidelock::internals::proto::{
    CampaignRequest, CampaignResponse, Candidate, Grant, LeaderRequest, ProclaimRequest,
    ResignRequest, campaign_request::Target, campaign_response::Event,
};
use tonic::Streaming;

use crate::{
    kit::in_time,
    pod::{Pod, both_ways},
};

const NAME: &str = "scheduler";

struct Campaign(Streaming<CampaignResponse>);

#[tokio::test]
async fn a_leader_is_seen_adopted_and_succeeded_across_versions() {
    both_ways(async |etcd, mut leader, follower| {
        let mut first = Campaign::open(&leader, candidate("first")).await;
        let grant = first.granted().await;
        let mut second = Campaign::open(&follower, candidate("second")).await;
        assert!(matches!(second.next().await, Event::Queued(_)));
        let led_by = |value: &str, pod: &Pod| (value.into(), grant.fencing_token, pod.id.clone());
        assert_eq!(seen_by(&follower).await, led_by("first", &leader));

        // Twice, so that the follower's successor is of the other version again.
        for value in ["adopted", "adopted back"] {
            leader.switch_version(etcd).await;
            first = Campaign::open(&leader, Target::Handle(grant.handle.clone())).await;
            assert_eq!(first.granted().await.fencing_token, grant.fencing_token);
            let proclaim = ProclaimRequest { handle: grant.handle.clone(), value: value.into() };
            leader.sidecar.elections().proclaim(proclaim).await.unwrap();
            assert_eq!(seen_by(&follower).await, led_by(value, &leader));
        }

        let resigned =
            leader.sidecar.elections().resign(ResignRequest { handle: grant.handle }).await;
        assert!(resigned.unwrap().into_inner().was_held);
        let token = second.granted().await.fencing_token;
        assert!(token > grant.fencing_token);
        assert_eq!(seen_by(&leader).await, ("second".into(), token, follower.id));
    })
    .await;
}

fn candidate(value: &str) -> Target {
    Target::Candidate(Candidate { name: NAME.into(), value: value.into(), ..Candidate::default() })
}

/// The leader's value, token and sidecar.
async fn seen_by(pod: &Pod) -> (String, i64, String) {
    let reply = pod.sidecar.elections().leader(LeaderRequest { name: NAME.into() }).await;
    let leader = reply.unwrap().into_inner().leader.expect("there is a leader");
    (String::from_utf8_lossy(&leader.value).into(), leader.fencing_token, leader.sidecar)
}

impl Campaign {
    async fn open(pod: &Pod, target: Target) -> Self {
        let request = CampaignRequest { target: Some(target) };
        Self(pod.sidecar.elections().campaign(request).await.unwrap().into_inner())
    }

    async fn next(&mut self) -> Event {
        let message = in_time("the campaign has news", self.0.message()).await.unwrap();
        message.expect("the campaign goes on").event.unwrap()
    }

    async fn granted(&mut self) -> Grant {
        match self.next().await {
            Event::Granted(grant) => grant,
            other => panic!("expected a grant, and got {other:?}"),
        }
    }
}
