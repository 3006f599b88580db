//! The flags once checked. Their files are read at each use, so that they can be rotated.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tonic::transport::{self, Certificate, ClientTlsConfig, Identity};

use super::{EtcdFlags, endpoint::Endpoint, flags::Secret};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Settings {
    pub endpoints: Vec<Endpoint>,
    pub prefix: String,
    pub dial_timeout: Duration,
    pub command_timeout: Duration,
    pub login: Option<Login>,
    cacert: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

pub struct Login {
    pub user: String,
    password: Password,
}

enum Password {
    Given(Secret),
    File(PathBuf),
}

impl Settings {
    pub fn new(flags: EtcdFlags, prefix: &str) -> anyhow::Result<Self> {
        let flags = flags.with_fallbacks()?;
        let identity = match (flags.cert, flags.key) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            (Some(_), None) => bail!("--cert needs --key"),
            (None, Some(_)) => bail!("--key needs --cert"),
        };
        let has_tls_files = flags.cacert.is_some() || identity.is_some();
        let settings = Self {
            endpoints: Endpoint::parse_all(&flags.endpoints, has_tls_files)?,
            prefix: prefix.to_owned(),
            dial_timeout: flags.dial_timeout.unwrap_or(DEFAULT_TIMEOUT),
            command_timeout: flags.command_timeout.unwrap_or(DEFAULT_TIMEOUT),
            login: Login::new(flags.user, flags.password, flags.password_file)?,
            cacert: flags.cacert,
            identity,
        };
        for endpoint in &settings.endpoints {
            settings.transport(endpoint)?;
        }
        settings.login.as_ref().map(Login::password).transpose()?;
        Ok(settings)
    }

    /// How to reach a member, with the certificates as they are now.
    pub fn transport(&self, endpoint: &Endpoint) -> anyhow::Result<transport::Endpoint> {
        // No HTTP/2 pings: etcd punishes frequent ones, and they say nothing about its health.
        let transport = transport::Endpoint::from_shared(endpoint.to_string())?;
        if !endpoint.tls {
            return Ok(transport);
        }
        let mut tls = ClientTlsConfig::new().domain_name(endpoint.host());
        tls = match &self.cacert {
            Some(path) => {
                tls.ca_certificate(Certificate::from_pem(pem("--cacert", path, "CERTIFICATE")?))
            }
            None => tls.with_native_roots(),
        };
        if let Some((cert, key)) = &self.identity {
            let (cert, key) = (pem("--cert", cert, "CERTIFICATE")?, pem("--key", key, "KEY")?);
            tls = tls.identity(Identity::from_pem(cert, key));
        }
        transport.tls_config(tls).context("cannot set up TLS; check --cacert, --cert and --key")
    }

    pub fn has_client_certificate(&self) -> bool {
        self.identity.is_some()
    }

    pub fn probe_key(&self) -> Vec<u8> {
        crate::store::probe_key(&self.prefix).into()
    }
}

impl Login {
    pub fn password(&self) -> anyhow::Result<String> {
        let password = match &self.password {
            Password::Given(Secret(password)) => password.clone(),
            Password::File(path) => {
                read("--password-file", path)?.trim_end_matches(['\r', '\n']).to_owned()
            }
        };
        ensure!(!password.is_empty(), "the password of --user is empty");
        Ok(password)
    }

    fn new(
        user: Option<Secret>,
        password: Option<Secret>,
        file: Option<PathBuf>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(Secret(user)) = user else {
            ensure!(password.is_none() && file.is_none(), "a password needs --user");
            return Ok(None);
        };
        let (user, password) = match (user.split_once(':'), password, file) {
            (Some((name, inline)), None, None) => (name, Password::Given(Secret(inline.into()))),
            (None, Some(password), None) => (&*user, Password::Given(password)),
            (None, None, Some(file)) => (&*user, Password::File(file)),
            (None, None, None) => bail!("--user needs --password-file or --password"),
            _ => bail!("give only one of --user NAME:PASSWORD, --password and --password-file"),
        };
        ensure!(!user.is_empty(), "--user has no name");
        Ok(Some(Self { user: user.to_owned(), password }))
    }
}

fn read(flag: &str, path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {flag} {}", path.display()))
}

/// The TLS library takes a file without certificates for an empty list of them.
fn pem(flag: &str, path: &Path, kind: &str) -> anyhow::Result<String> {
    let text = read(flag, path)?;
    let found = text.contains(&format!("{kind}-----"));
    ensure!(found, "{flag} {} holds no {} in PEM format", path.display(), kind.to_lowercase());
    Ok(text)
}
