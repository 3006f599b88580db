//! What the commands that ask the sidecar a question share.

use clap::builder::BoolishValueParser;
use tonic::{Response, Status, transport::Channel};

use super::connection::Connection;
use crate::{
    client::{Client, Error},
    proto::inspect_service_client::InspectServiceClient,
};

/// A page of 1,000 tickets with the longest names and values is over gRPC's default of 4 MiB.
const MAX_REPLY_BYTES: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Asking {
    /// Print JSON, one object a line
    #[arg(long, env = "SIDELOCK_JSON", value_parser = BoolishValueParser::new())]
    pub json: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Asking {
    pub fn client(&self) -> Result<Client, Error> {
        self.connection.for_asking()
    }
}

/// Makes a call to `InspectService`, with the client's retries and errors.
pub async fn ask<T>(
    client: &Client,
    call: impl AsyncFn(InspectServiceClient<Channel>) -> Result<Response<T>, Status>,
) -> Result<T, Error> {
    client.sidecar.call(|channel| call(inspector(channel))).await
}

pub fn inspector(channel: Channel) -> InspectServiceClient<Channel> {
    InspectServiceClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)
}
