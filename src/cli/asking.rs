//! What the commands that ask the sidecar a question share.

use std::time::Duration;

use tonic::{Response, Status};

use super::connection::Connection;
use crate::{
    client::{Client, Error, wire::Wire},
    proto::inspect_service_client::InspectServiceClient,
};

/// A page of 1,000 tickets with the longest names and values is over gRPC's default of 4 MiB.
const MAX_REPLY_BYTES: usize = 32 << 20;

/// A running sidecar answers within 5 s, if only to say why etcd does not.
const ANSWER_LIMIT: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Asking {
    /// Print JSON, one object a line
    #[arg(long, env = "SIDELOCK_JSON")]
    pub json: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Asking {
    pub fn client(&self) -> Result<Client, Error> {
        client(&self.connection)
    }
}

pub fn client(connection: &Connection) -> Result<Client, Error> {
    let mut client = connection.for_asking()?;
    client.sidecar.answer_limit = ANSWER_LIMIT;
    Ok(client)
}

/// Makes a call to `InspectService`, with the client's retries and errors.
pub async fn ask<T>(
    client: &Client,
    call: impl AsyncFn(InspectServiceClient<Wire>) -> Result<Response<T>, Status>,
) -> Result<T, Error> {
    client.sidecar.call(|channel| call(inspector(channel))).await
}

pub fn inspector(channel: Wire) -> InspectServiceClient<Wire> {
    InspectServiceClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES)
}
