//! Commands for the reader to run, since the page itself changes nothing.

use std::path;

use serde_json::{Value, json};

use crate::{
    cli::{asking::ask, output},
    client::{Client, Error},
    proto::RecallRequest,
};

const REFUSED: &str = "This sidecar would refuse that, because it runs without --allow-release. \
    Give --addr one that has it, or stop the owner's pod instead.";
const UNKNOWN: &str = "That needs a sidecar which runs with --allow-release.";

#[derive(Default)]
pub struct Commands {
    address: String,
    /// What keeps `release` from working as shown.
    obstacle: Option<&'static str>,
}

impl Commands {
    /// For the sidecar that answers now. The next at its address may have other flags.
    pub async fn of(client: &Client) -> Self {
        // It names no lock, so it does nothing. A sidecar looks at its flag before the request.
        let probe = ask(client, async |mut it| it.recall(RecallRequest::default()).await);
        let obstacle = match probe.await {
            Err(Error::Invalid(_)) => None,
            Err(Error::Refused(_)) => Some(REFUSED),
            _ => Some(UNKNOWN),
        };
        let address = client.sidecar.address();
        let socket = address.strip_prefix("unix:").and_then(|it| path::absolute(it).ok());
        let address = socket.map_or(address.to_owned(), |it| format!("unix:{}", it.display()));
        Self { address, obstacle }
    }

    /// `words` are `sidelock`, a command, and its arguments.
    pub fn json(&self, mut words: Vec<String>) -> Value {
        let obstacle = self.obstacle.filter(|_| words[1] == "release");
        words.splice(2..2, ["--addr".to_owned(), self.address.clone()]);
        json!({"text": output::shell(&words), "obstacle": obstacle})
    }
}
