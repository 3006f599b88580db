//! The flags that find the sidecar.

use std::time::Duration;

use clap::ValueHint;

use crate::client::{Client, DEFAULT_ADDRESS, Error};

/// Someone who asks a question would rather hear soon that the sidecar is down.
const QUESTION_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Sidecar")]
pub struct Connection {
    /// The sidecar: HOST:PORT or unix:PATH
    #[arg(long, env = "SIDELOCK_ADDR", default_value = DEFAULT_ADDRESS, value_hint = ValueHint::Url)]
    addr: String,

    /// How long to keep trying a sidecar that is down [default: 30s to take a lock, else 1s]
    #[arg(long, env = "SIDELOCK_CONNECT_TIMEOUT", value_name = "DURATION")]
    connect_timeout: Option<humantime::Duration>,
}

impl Connection {
    pub fn for_holding(&self) -> Result<Client, Error> {
        let client = Client::new(&self.addr)?;
        Ok(match self.connect_timeout {
            Some(timeout) => client.connect_timeout(*timeout),
            None => client,
        })
    }

    pub fn for_asking(&self) -> Result<Client, Error> {
        let timeout = self.connect_timeout.map_or(QUESTION_PATIENCE, Into::into);
        Ok(Client::new(&self.addr)?.connect_timeout(timeout))
    }
}
