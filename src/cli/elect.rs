//! `sidelock elect`.

use std::{ffi::OsString, os::unix::ffi::OsStringExt as _, process::ExitCode};

use super::{
    connection::Connection,
    exit, output,
    signals::Signals,
    supervise::{Holding, Job, Timing},
    waiting::Reporter,
};
use crate::client::{Candidate, Leadership};

const EXAMPLES: &str = "\
With a command, this is `sidelock run` for a leader. Without one, it prints the fencing token once \
it leads, and resigns on Ctrl-C or TERM.

Examples:
  sidelock elect scheduler --value 10.0.0.7:8080 -- ./scheduler
  sidelock elect scheduler";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The election
    name: String,

    /// What to run while leading
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    /// What observers see while this candidate leads [default: the host name]
    #[arg(long, env = "SIDELOCK_VALUE")]
    value: Option<OsString>,

    #[command(flatten)]
    holding: Holding,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { name, command, value, holding, connection } = args;
    let client = connection.for_holding()?;
    let timing = Timing::new(*holding.ttl, holding.grace.map(Into::into))?;
    let job =
        (!command.is_empty()).then(|| Job::new(command, timing, &name, &client)).transpose()?;
    let reporter = Reporter::new(holding.quiet);
    let value = value.map_or_else(host_name, OsString::into_vec);
    let mut candidate =
        Candidate::new(&name, value).ttl(*holding.ttl).on_queued(reporter.on_queued());
    if let Some(wait) = holding.wait {
        candidate = candidate.wait(*wait);
    }

    let mut signals = Signals::catch()?;
    let names = [name];
    let code = tokio::select! {
        biased;
        lead = reporter.during(&client, &names, client.campaign(candidate)) => match job {
            Some(job) => job.run(lead?.guard, &mut signals).await?,
            None => lead_until_signal(lead?, &mut signals).await?,
        },
        signal = signals.next() => exit::by_signal(signal.number),
    };
    client.sidecar.finish_releases();
    Ok(signals.exit_with(code))
}

async fn lead_until_signal(lead: Leadership, signals: &mut Signals) -> anyhow::Result<u8> {
    let printed = output::line(lead.token());
    if printed.is_ok() {
        lead.protect(signals.next()).await?;
    }
    lead.resign().await?;
    printed?;
    Ok(0)
}

fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().to_vec()
}
