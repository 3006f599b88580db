//! The etcd flags, spelled as etcdctl spells them.

use std::{convert::Infallible, env, fmt, path::PathBuf, str::FromStr, time::Duration};

use anyhow::Context;
use clap::ValueHint;

use crate::tidy::tidy;

/// The flags that fall back on etcdctl's variable of the same name.
const SHARED_WITH_ETCDCTL: [&str; 8] =
    ["endpoints", "cacert", "cert", "key", "user", "password", "dial-timeout", "command-timeout"];

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "etcd (ETCDCTL_* variables serve as fallbacks)")]
pub struct EtcdFlags {
    /// etcd's members, separated by commas, such as etcd-0:2379,etcd-1:2379
    #[arg(long, env = "SIDELOCK_ENDPOINTS", value_name = "URLS", value_hint = ValueHint::Url)]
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
    pub(super) user: Option<Hidden>,

    /// The password of --user
    #[arg(long, env = "SIDELOCK_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    pub(super) password: Option<Hidden>,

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
pub struct Hidden(pub String);

impl EtcdFlags {
    /// Whether endpoints were given, by `--endpoints` or by either variable.
    pub fn is_set(&self) -> bool {
        !self.endpoints.is_empty() || etcdctl("endpoints").is_some()
    }

    /// Whether etcd may know the sidecar as a user: by its name, or by its certificate.
    pub fn logs_in(&self) -> bool {
        self.user.is_some() || self.cert.is_some() || etcdctl("user").or(etcdctl("cert")).is_some()
    }

    /// The variable of etcdctl that stands in for `--flag`, if there is one and it is set.
    pub fn fallback_variable(flag: &str) -> Option<String> {
        (SHARED_WITH_ETCDCTL.contains(&flag) && etcdctl(flag).is_some()).then(|| variable(flag))
    }

    /// Fills what is unset from etcdctl's variables.
    pub(super) fn with_fallbacks(self) -> anyhow::Result<Self> {
        let tidied = |flag| etcdctl(flag).map(|value| tidy(&value).to_owned());
        let path = |given: Option<PathBuf>, flag| given.or_else(|| tidied(flag).map(Into::into));
        let duration = |given: Option<Duration>, flag| match given {
            None => tidied(flag)
                .map(|text| timeout(&text).with_context(|| format!("invalid {}", variable(flag))))
                .transpose(),
            given => Ok(given),
        };
        let user = self.user.or_else(|| etcdctl("user").map(Hidden));
        let lacks_password =
            self.password_file.is_none() && user.as_ref().is_some_and(|user| !user.0.contains(':'));
        let password = etcdctl("password").filter(|_| lacks_password).map(Hidden);
        Ok(Self {
            endpoints: match self.endpoints {
                given if given.is_empty() => tidied("endpoints").into_iter().collect(),
                given => given,
            },
            cacert: path(self.cacert, "cacert"),
            cert: path(self.cert, "cert"),
            key: path(self.key, "key"),
            user,
            password: self.password.or(password),
            password_file: self.password_file,
            dial_timeout: duration(self.dial_timeout, "dial-timeout")?,
            command_timeout: duration(self.command_timeout, "command-timeout")?,
        })
    }
}

impl FromStr for Hidden {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

fn variable(flag: &str) -> String {
    format!("ETCDCTL_{}", flag.to_uppercase().replace('-', "_"))
}

fn etcdctl(flag: &str) -> Option<String> {
    env::var(variable(flag)).ok().filter(|value| !tidy(value).is_empty())
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    anyhow::ensure!(allowed.contains(&timeout), "must be from 10ms to 1h");
    Ok(timeout)
}
