//! The etcd flags, spelled as etcdctl spells them.

use std::{convert::Infallible, env, fmt, path::PathBuf, str::FromStr, time::Duration};

use anyhow::Context;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "etcd (ETCDCTL_* variables serve as fallbacks)")]
pub struct EtcdFlags {
    /// etcd's members, separated by commas, such as etcd-0:2379,etcd-1:2379
    #[arg(long, env = "SIDELOCK_ENDPOINTS", value_name = "URLS")]
    pub(super) endpoints: Vec<String>,

    /// Verify etcd's certificate with this CA bundle [default: the system's]
    #[arg(long, env = "SIDELOCK_CACERT", value_name = "FILE")]
    pub(super) cacert: Option<PathBuf>,

    /// Identify to etcd with this TLS certificate
    #[arg(long, env = "SIDELOCK_CERT", value_name = "FILE")]
    pub(super) cert: Option<PathBuf>,

    /// The private key of --cert
    #[arg(long, env = "SIDELOCK_KEY", value_name = "FILE")]
    pub(super) key: Option<PathBuf>,

    /// Log in to etcd as this user
    #[arg(long, env = "SIDELOCK_USER", hide_env_values = true, value_name = "NAME[:PASSWORD]")]
    pub(super) user: Option<Secret>,

    /// The password of --user
    #[arg(long, env = "SIDELOCK_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    pub(super) password: Option<Secret>,

    /// Read the password of --user from this file, at every login
    #[arg(long, env = "SIDELOCK_PASSWORD_FILE", value_name = "FILE")]
    pub(super) password_file: Option<PathBuf>,

    /// How long connecting to one member may take [default: 2s]
    #[arg(long, env = "SIDELOCK_DIAL_TIMEOUT", value_name = "DURATION", value_parser = timeout)]
    pub(super) dial_timeout: Option<Duration>,

    /// How long one call to etcd may take [default: 2s]
    #[arg(long, env = "SIDELOCK_COMMAND_TIMEOUT", value_name = "DURATION", value_parser = timeout)]
    pub(super) command_timeout: Option<Duration>,
}

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(pub String);

impl EtcdFlags {
    /// Whether endpoints were given, by `--endpoints` or by either variable.
    pub fn is_set(&self) -> bool {
        !self.endpoints.is_empty() || etcdctl("ENDPOINTS").is_some()
    }

    /// Fills what is unset from etcdctl's variables.
    pub(super) fn with_fallbacks(self) -> anyhow::Result<Self> {
        let path = |given: Option<PathBuf>, name| given.or_else(|| etcdctl(name).map(Into::into));
        let duration = |given: Option<Duration>, name| match given {
            None => etcdctl(name)
                .map(|text| timeout(&text).with_context(|| format!("invalid ETCDCTL_{name}")))
                .transpose(),
            given => Ok(given),
        };
        let user = self.user.or_else(|| etcdctl("USER").map(Secret));
        let lacks_password =
            self.password_file.is_none() && user.as_ref().is_some_and(|user| !user.0.contains(':'));
        let password = etcdctl("PASSWORD").filter(|_| lacks_password).map(Secret);
        Ok(Self {
            endpoints: match self.endpoints {
                given if given.is_empty() => etcdctl("ENDPOINTS").into_iter().collect(),
                given => given,
            },
            cacert: path(self.cacert, "CACERT"),
            cert: path(self.cert, "CERT"),
            key: path(self.key, "KEY"),
            user,
            password: self.password.or(password),
            password_file: self.password_file,
            dial_timeout: duration(self.dial_timeout, "DIAL_TIMEOUT")?,
            command_timeout: duration(self.command_timeout, "COMMAND_TIMEOUT")?,
        })
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

fn etcdctl(name: &str) -> Option<String> {
    env::var(format!("ETCDCTL_{name}")).ok().filter(|value| !value.is_empty())
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    anyhow::ensure!(allowed.contains(&timeout), "must be from 10ms to 1h");
    Ok(timeout)
}
