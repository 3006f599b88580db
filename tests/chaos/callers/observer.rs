//! Follows the election through one sidecar.

use std::sync::Arc;

use sidelock::internals::proto::{
    ElectionState, ObserveRequest, ObserveResponse, election_service_client::ElectionServiceClient,
};
use tonic::transport::Channel;

use super::{World, plan::ELECTION};
use crate::history::{Event, SECOND, View, sleep};

pub async fn observe(world: Arc<World>, mut api: ElectionServiceClient<Channel>, observer: usize) {
    let note = |view| world.history.record(Event::Observed { observer, view });
    loop {
        if let Ok(mut stream) = api.observe(ObserveRequest { name: ELECTION.into() }).await {
            while let Ok(Some(message)) = stream.get_mut().message().await {
                note(view(message));
            }
        }
        note(View::Unsure);
        sleep(SECOND / 4).await;
    }
}

fn view(message: ObserveResponse) -> View {
    match (message.state(), message.leader) {
        (ElectionState::Led, Some(leader)) => {
            let value = String::from_utf8_lossy(&leader.value);
            let call = value.trim_end_matches(" again").parse().ok();
            View::Led { token: leader.fencing_token, call }
        }
        (ElectionState::Vacant, None) => View::Vacant,
        (ElectionState::Unsure, None) => View::Unsure,
        nonsense => panic!("an observer was told {nonsense:?}"),
    }
}
