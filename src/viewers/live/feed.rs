//! A `WatchTickets` call that is made again whenever it breaks.

use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::time::sleep;
use tonic::{Status, Streaming};

use crate::{
    cli::asking::inspector,
    client::{Client, Error, sidecar::RETRY_PAUSE},
    proto::{WatchTicketsRequest, WatchTicketsResponse},
};

/// A sidecar that cannot reach etcd still sends a message within this time.
const SILENCE: Duration = Duration::from_secs(8);

struct Feed {
    client: Client,
    request: WatchTicketsRequest,
    call: Option<Streaming<WatchTicketsResponse>>,
}

/// Never ends: after an error it tries again.
pub fn feed(
    client: Client,
    prefix: String,
) -> impl Stream<Item = Result<WatchTicketsResponse, Error>> {
    let feed = Feed { client, request: WatchTicketsRequest { prefix }, call: None };
    stream::unfold((feed, false), |(mut feed, has_failed)| async move {
        if has_failed {
            sleep(RETRY_PAUSE).await;
        }
        let sidecar = feed.client.sidecar.clone();
        let item = sidecar.answer_within(SILENCE, feed.next()).await;
        let has_failed = item.is_err();
        Some((item, (feed, has_failed)))
    })
}

impl Feed {
    /// A call that fails, or is given up on, is dropped.
    async fn next(&mut self) -> Result<WatchTicketsResponse, Status> {
        let mut call = match self.call.take() {
            Some(call) => call,
            None => {
                let mut inspector = inspector(self.client.sidecar.pinged_channel());
                inspector.watch_tickets(self.request.clone()).await?.into_inner()
            }
        };
        let message = call.message().await?.ok_or_else(|| Status::unavailable("ended"))?;
        self.call = Some(call);
        Ok(message)
    }
}
