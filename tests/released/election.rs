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
        let (token, keeps_token) = (grant.fencing_token, leader.is_released());
        assert_led_by(&leader, "first", keeps_token.then_some(token), &follower).await;

        // Twice, so that the follower's successor is of the other version again.
        for value in ["adopted", "adopted back"] {
            leader.switch_version(etcd).await;
            first = Campaign::open(&leader, Target::Handle(grant.handle.clone())).await;
            let adopted = first.granted().await;
            assert!(!keeps_token || adopted.fencing_token == token);
            let proclaim = ProclaimRequest { handle: grant.handle.clone(), value: value.into() };
            leader.sidecar.elections().proclaim(proclaim).await.unwrap();
            assert_led_by(&leader, value, keeps_token.then_some(token), &follower).await;
        }

        let resigned =
            leader.sidecar.elections().resign(ResignRequest { handle: grant.handle }).await;
        assert!(resigned.unwrap().into_inner().was_held);
        let next = second.granted().await.fencing_token;
        assert!(follower.is_released() || next > token);
        assert_led_by(&follower, "second", follower.is_released().then_some(next), &leader).await;
    })
    .await;
}

fn candidate(value: &str) -> Target {
    Target::Candidate(Candidate { name: NAME.into(), value: value.into(), ..Candidate::default() })
}

async fn assert_led_by(pod: &Pod, value: &str, token: Option<i64>, observer: &Pod) {
    let reply = observer.sidecar.elections().leader(LeaderRequest { name: NAME.into() }).await;
    let leader = reply.unwrap().into_inner().leader.expect("there is a leader");
    assert_eq!((&*String::from_utf8_lossy(&leader.value), &leader.sidecar), (value, &pod.id));
    assert!(token.is_none_or(|token| token == leader.fencing_token), "{leader:?}");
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
