//! The flags of `sidelock serve`, all checked before anything is bound.

use std::{net::IpAddr, time::Duration};

use clap::builder::RangedU64ValueParser;

use super::{
    address::{self, Address},
    prefix,
};
use crate::{
    api::{
        ConnectionLimit,
        parse::{self, MAX_ID_BYTES},
    },
    client::DEFAULT_ADDRESS,
    engine::{LockRequest, format::MAX_NAME_BYTES},
    proto,
    store::etcd::EtcdFlags,
    telemetry::LogFlags,
};

/// Within the 30 s that Kubernetes gives a pod by default.
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
const DEFAULT_MAX_TICKETS: usize = 250_000;
/// Twice what a ticket can take, so that tickets get half of --memory-limit.
const MEMORY_PER_TICKET: usize = 16 << 10;
/// Three times what a connection can take.
const MEMORY_PER_CONNECTION: usize = 256 << 10;
const LEAST_MEMORY: usize = 16 << 20;

const EXAMPLES: &str = "\
Examples:
  sidelock serve --dev
  sidelock serve --endpoints etcd-0:2379,etcd-1:2379,etcd-2:2379 --admin-listen :7421
  sidelock serve --endpoints etcd:2379 --listen unix:/run/sidelock/api.sock
  sidelock serve --endpoints etcd:2379 --elect scheduler";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to serve gRPC and HTTP: HOST:PORT or unix:PATH. Repeatable
    #[arg(long, env = "SIDELOCK_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = DEFAULT_ADDRESS, value_delimiter = ',')]
    pub listen: Vec<Address>,

    /// The permissions of a Unix socket, in octal
    #[arg(long, env = "SIDELOCK_SOCKET_MODE", value_name = "MODE")]
    #[arg(default_value = "660", value_parser = socket_mode)]
    pub socket_mode: u32,

    /// Let --listen be reachable from other hosts. The API has no authentication
    #[arg(long, env = "SIDELOCK_ALLOW_REMOTE")]
    pub allow_remote: bool,

    /// The address of the Kubernetes node, by which to notice a hostNetwork pod
    #[arg(long, env = "SIDELOCK_NODE_IP", value_name = "IP")]
    node_ip: Option<IpAddr>,

    /// Where to serve /healthz, /readyz and /metrics, such as :7421
    #[arg(long, env = "SIDELOCK_ADMIN_LISTEN", value_name = "ADDRESS")]
    pub admin_listen: Option<Address>,

    /// Keep locks in this process's memory instead of etcd. For development only
    #[arg(long, env = "SIDELOCK_DEV")]
    #[arg(conflicts_with = "endpoints")]
    pub dev: bool,

    /// What every etcd key starts with
    #[arg(long, env = "SIDELOCK_PREFIX", default_value = prefix::DEFAULT, value_parser = prefix)]
    pub prefix: String,

    /// Accept a --prefix that looks like a slip. The refusal of that prefix gives the value
    #[arg(long, env = "SIDELOCK_CONFIRM_PREFIX", value_name = "odd:PREFIX")]
    confirm_prefix: Option<String>,

    /// This sidecar's name: unique among running sidecars, and the same after a restart
    /// [default: the host name and the first --listen]
    #[arg(long, env = "SIDELOCK_ID", value_parser = id)]
    pub id: Option<String>,

    /// How long to serve on after SIGTERM while there are holds or waiters
    /// [default: 25s, and 0s with --dev]
    #[arg(long, env = "SIDELOCK_DRAIN_TIMEOUT", value_name = "DURATION")]
    #[arg(value_parser = drain_timeout)]
    drain_timeout: Option<Duration>,

    /// How long an app may leave HTTP/2 pings unanswered before its calls are ended
    #[arg(long, env = "SIDELOCK_APP_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = period)]
    pub app_timeout: Duration,

    /// The most calls that may wait at once
    #[arg(long, env = "SIDELOCK_MAX_WAITERS", value_name = "COUNT", default_value_t = 100_000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_waiters: usize,

    /// The most holds and waiters together [default: 250000, or what fits --memory-limit]
    #[arg(long, env = "SIDELOCK_MAX_TICKETS", value_name = "COUNT")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_tickets: Option<usize>,

    /// The most connections from apps [default: what fits the limit on open files and --memory-limit]
    #[arg(long, env = "SIDELOCK_MAX_CONNECTIONS", value_name = "COUNT")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(ConnectionLimit::MIN as u64..))]
    max_connections: Option<usize>,

    /// The memory that this process has, such as 256Mi. It only sets the two defaults above
    #[arg(long, env = "SIDELOCK_MEMORY_LIMIT", value_name = "BYTES", value_parser = memory_limit)]
    memory_limit: Option<usize>,

    /// The most records of work that was done once, in all of etcd under this --prefix
    #[arg(long, env = "SIDELOCK_MAX_RECORDS", value_name = "COUNT", default_value_t = 125_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub max_records: u32,

    /// Let `sidelock release` free any lock, and `sidelock record` forget one, through this sidecar
    #[arg(long, env = "SIDELOCK_ALLOW_RELEASE")]
    pub allow_release: bool,

    #[command(flatten)]
    pub etcd: EtcdFlags,

    #[command(flatten)]
    pub election: ElectionFlags,

    #[command(flatten)]
    pub logs: LogFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Election")]
pub struct ElectionFlags {
    /// Campaign in this election, and answer {"name":"<leader>"} on --elect-listen
    #[arg(long, env = "SIDELOCK_ELECT", value_name = "NAME")]
    elect: Option<String>,

    /// What to call this pod in the election [default: the host name]
    #[arg(long, env = "SIDELOCK_ELECT_VALUE", value_name = "TEXT", requires = "elect")]
    elect_value: Option<String>,

    /// How long the lead lasts without a renewal
    #[arg(long, env = "SIDELOCK_ELECT_TTL", value_name = "DURATION", requires = "elect")]
    #[arg(default_value = "10s", value_parser = humantime::parse_duration)]
    elect_ttl: Duration,

    /// The longest time between an app's polls. A new leader waits twice that before it is told
    #[arg(long, env = "SIDELOCK_ELECT_POLL", value_name = "DURATION", requires = "elect")]
    #[arg(default_value = "1s", value_parser = period)]
    pub elect_poll: Duration,

    /// Where to name the leader
    #[arg(long, env = "SIDELOCK_ELECT_LISTEN", value_name = "ADDRESS", requires = "elect")]
    #[arg(default_value = "localhost:4040")]
    pub elect_listen: Address,
}

impl Args {
    /// Reports together all that clap cannot see.
    pub fn check(&self) -> anyhow::Result<()> {
        let mut problems = Vec::new();
        if !self.dev && !self.etcd.is_set() {
            problems.push("give --endpoints, or --dev to try sidelock without etcd".to_owned());
        }
        if !self.allow_remote {
            problems.extend(self.listen.iter().filter_map(|address| self.exposure(address)));
        }
        problems.extend(prefix::problems(&self.prefix, self.confirm_prefix.as_deref()));
        problems.extend(self.election.candidate().err().map(|error| error.to_string()));
        anyhow::ensure!(problems.is_empty(), problems.join("\n"));
        Ok(())
    }

    /// Why strangers could take locks at `address`, if they could.
    fn exposure(&self, address: &Address) -> Option<String> {
        let (strangers, cure) = match address {
            Address::Unix(_) => return None,
            _ if self.node_ip.is_some_and(address::is_own) => {
                ("by every process on the node, as this is a hostNetwork pod", "a Unix socket")
            }
            _ if address.is_remote() => ("from other hosts", "localhost"),
            _ => return None,
        };
        Some(format!(
            "--listen {address} can be reached {strangers}, and the API has no authentication; \
             listen on {cure}, or add --allow-remote"
        ))
    }

    /// With --dev there is no other sidecar whose callers a drain would spare a wait.
    pub fn drain_timeout(&self) -> Duration {
        self.drain_timeout.unwrap_or(if self.dev { Duration::ZERO } else { DEFAULT_DRAIN_TIMEOUT })
    }

    pub fn max_tickets(&self) -> usize {
        let fitting = self.memory_limit.unwrap_or(usize::MAX) / MEMORY_PER_TICKET;
        self.max_tickets.unwrap_or(fitting.min(DEFAULT_MAX_TICKETS))
    }

    /// Before the limit on open files has its say.
    pub fn max_connections(&self) -> Option<usize> {
        self.max_connections.or(self.memory_limit.map(|bytes| bytes / MEMORY_PER_CONNECTION))
    }

    /// `first` is the first API listener as bound, so that sidecars on port 0 differ.
    pub fn id(&self, first: &Address) -> String {
        self.id.clone().unwrap_or_else(|| format!("{}/{first}", host_name()))
    }
}

impl ElectionFlags {
    pub fn candidate(&self) -> anyhow::Result<Option<LockRequest>> {
        let Some(name) = self.elect.clone() else { return Ok(None) };
        let value = self.elect_value.clone().unwrap_or_else(host_name);
        anyhow::ensure!(!value.is_empty(), "--elect-value must not be empty: that means no leader");
        let candidate = parse::candidate(proto::Candidate {
            name,
            value: value.into(),
            ttl: Some(self.elect_ttl.try_into()?),
            release_on_disconnect: true,
            ..Default::default()
        });
        candidate.map(Some).map_err(|refusal| anyhow::anyhow!("--elect: {refusal}"))
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn socket_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    mode.filter(|mode| *mode <= 0o777).ok_or_else(|| "must be octal, such as 660".to_owned())
}

/// Takes Kubernetes's `256Mi`, Docker's `256m`, and `256MiB`, all as powers of two.
fn memory_limit(text: &str) -> Result<usize, String> {
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let power =
        ["", "k", "m", "g", "t"].iter().position(|it| *it == unit.trim_end_matches(['i', 'b']));
    let bytes = power
        .zip(digits.parse::<usize>().ok())
        .map(|(power, count)| count.saturating_mul(1 << (10 * power)));
    bytes
        .filter(|bytes| *bytes >= LEAST_MEMORY)
        .ok_or_else(|| "must be a size of at least 16Mi, such as 256Mi or 268435456".to_owned())
}

fn prefix(text: &str) -> Result<String, String> {
    plain_text(text, 0, MAX_NAME_BYTES)
}

fn id(text: &str) -> Result<String, String> {
    if text.contains('$') || text.contains("{{") {
        return Err(
            "looks like an unfilled template, which would give every sidecar the same id; \
                    write a name without $ or {{"
                .to_owned(),
        );
    }
    plain_text(text, 1, MAX_ID_BYTES)
}

fn plain_text(text: &str, least: usize, most: usize) -> Result<String, String> {
    if !(least..=most).contains(&text.len()) || text.contains(char::is_control) {
        return Err(format!("must be {least} to {most} bytes without control characters"));
    }
    Ok(text.to_owned())
}

fn drain_timeout(text: &str) -> Result<Duration, String> {
    up_to_a_day(text, Duration::ZERO)
}

fn period(text: &str) -> Result<Duration, String> {
    up_to_a_day(text, Duration::from_millis(100))
}

fn up_to_a_day(text: &str, least: Duration) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if !(least..=Duration::from_hours(24)).contains(&duration) {
        return Err(format!("must be {} to 24h", humantime::format_duration(least)));
    }
    Ok(duration)
}
