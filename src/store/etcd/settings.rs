//! The flags once checked. Their files are read at each use, so that they can be rotated.

use std::{fs, path::Path, time::Duration};

use anyhow::Context;
use tonic::transport;

use super::{EtcdFlags, endpoint::Endpoint, login::Login, tls::TlsFiles};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Settings {
    pub endpoints: Vec<Endpoint>,
    pub prefix: String,
    pub dial_timeout: Duration,
    pub command_timeout: Duration,
    pub login: Option<Login>,
    pub tls: TlsFiles,
}

impl Settings {
    pub fn new(flags: EtcdFlags, prefix: &str) -> anyhow::Result<Self> {
        let flags = flags.with_fallbacks()?;
        let tls = TlsFiles::new(flags.cacert, flags.cert, flags.key)?;
        let settings = Self {
            endpoints: Endpoint::parse_all(&flags.endpoints, tls.are_given())?,
            prefix: prefix.to_owned(),
            dial_timeout: flags.dial_timeout.unwrap_or(DEFAULT_TIMEOUT),
            command_timeout: flags.command_timeout.unwrap_or(DEFAULT_TIMEOUT),
            login: Login::new(flags.user, flags.password, flags.password_file)?,
            tls,
        };
        for endpoint in &settings.endpoints {
            settings.transport(endpoint)?;
        }
        Ok(settings)
    }

    /// How to reach a member, with the certificates as they are now.
    pub fn transport(&self, endpoint: &Endpoint) -> anyhow::Result<transport::Endpoint> {
        let transport = transport::Endpoint::from_shared(endpoint.to_string())?;
        if endpoint.tls { self.tls.secure(transport, endpoint.host()) } else { Ok(transport) }
    }

    pub fn probe_key(&self) -> Vec<u8> {
        crate::store::probe_key(&self.prefix).into()
    }
}

pub fn read(flag: &str, path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {flag} {}", path.display()))
}
