//! The flags once checked. Their files are read at each use, so that they can be rotated.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tonic::transport;

use super::{EtcdFlags, endpoint::Endpoint, flags::Hidden, tls::TlsFiles};
use crate::tidy::{tidy, without_line_end};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Settings {
    pub endpoints: Vec<Endpoint>,
    pub prefix: String,
    pub dial_timeout: Duration,
    pub command_timeout: Duration,
    pub login: Option<Login>,
    pub tls: TlsFiles,
}

pub struct Login {
    user: String,
    password: Password,
}

enum Password {
    Given(Hidden),
    File(PathBuf),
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
        settings.login.as_ref().map(Login::readings).transpose()?;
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

impl Login {
    /// The users and passwords to try in turn. Quotes and padding may belong to a password, or
    /// may have come from a template, and only etcd can tell.
    pub fn readings(&self) -> anyhow::Result<Vec<(String, String)>> {
        let password = match &self.password {
            Password::Given(Hidden(password)) => password.clone(),
            Password::File(path) => without_line_end(&read("--password-file", path)?).to_owned(),
        };
        ensure!(!password.is_empty(), "the password from --user or --password-file is empty");
        // Quotes may also stand around the whole of NAME:PASSWORD.
        let whole = format!("{}:{password}", self.user);
        let (user, tidied) = tidy(&whole).split_once(':').expect("a colon is never tidied away");
        let mut readings = vec![
            (self.user.clone(), password.clone()),
            (tidy(&self.user).to_owned(), password.clone()),
            (tidy(user).to_owned(), tidy(tidied).to_owned()),
        ];
        readings.dedup();
        Ok(readings)
    }

    fn new(
        user: Option<Hidden>,
        password: Option<Hidden>,
        file: Option<PathBuf>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(Hidden(user)) = user else {
            ensure!(password.is_none(), "--password needs --user");
            ensure!(file.is_none(), "--password-file needs --user");
            return Ok(None);
        };
        let (user, password) = match (user.split_once(':'), password, file) {
            (Some((name, inline)), None, None) => (name, Password::Given(Hidden(inline.into()))),
            (None, Some(password), None) => (&*user, Password::Given(password)),
            (None, None, Some(file)) => (&*user, Password::File(file)),
            (None, None, None) => bail!("--user needs --password-file or --password"),
            _ => bail!("give only one of --user NAME:PASSWORD, --password and --password-file"),
        };
        ensure!(!user.is_empty(), "--user has no name");
        Ok(Some(Self { user: user.to_owned(), password }))
    }
}

pub fn read(flag: &str, path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {flag} {}", path.display()))
}
