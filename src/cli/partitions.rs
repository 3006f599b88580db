//! `sidelock partitions`.

use std::{ffi::OsString, pin::pin, process::ExitCode, sync::Arc};

use futures_util::FutureExt as _;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};
use tokio::sync::{broadcast, mpsc};
use tokio_util::task::TaskTracker;

use super::{
    connection::Connection,
    output,
    signals::Signals,
    supervise::{Job, Outcome, Timing},
    waiting::Reporter,
};
use crate::client::{Client, Group, Partition};

const EXAMPLES: &str = "\
Each command gets SIDELOCK_PARTITION, from 0, and SIDELOCK_PARTITIONS, as well as the SIDELOCK_NAME \
and SIDELOCK_FENCING_TOKEN of its partition's lock. Before its partition moves, the command and all \
that it started get TERM and then KILL. One that exits is started again after a second.

Leaves the group on TERM or Ctrl-C, and exits with 0 when all commands have ended.

Examples:
  sidelock partitions tenants --count 32 -- ./serve-tenants.sh
  sidelock locks tenants/partitions/";

/// Signals that have not yet been passed on. A command that is further behind misses the oldest.
const SIGNALS_KEPT: usize = 16;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The group
    name: String,

    /// What to run for each partition that this worker owns
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    /// How many partitions the group has, at most 16384. All workers must agree
    #[arg(long, env = "SIDELOCK_COUNT")]
    count: u32,

    /// How long the holds outlast their last renewal
    #[arg(long, env = "SIDELOCK_TTL", value_name = "DURATION", default_value = "10s")]
    ttl: humantime::Duration,

    /// The time from TERM to KILL [default: a fifth of the ttl, at most 10s]
    #[arg(long, env = "SIDELOCK_GRACE", value_name = "DURATION")]
    grace: Option<humantime::Duration>,

    /// Say nothing of waiting, or of partitions that come and go
    #[arg(long, short, env = "SIDELOCK_QUIET")]
    quiet: bool,

    #[command(flatten)]
    connection: Connection,
}

struct Commands {
    args: Args,
    client: Client,
    timing: Timing,
    signals: broadcast::Sender<i32>,
    /// Takes the exit code of a command that cannot be run at all.
    hopeless: mpsc::Sender<u8>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.for_holding()?;
    let timing = Timing::new(*args.ttl, args.grace.map(Into::into))?;
    // Fails before the join where no command could be supervised.
    Job::new(Vec::new(), timing, &args.name, &client)?;
    let group = Group::new(&args.name)
        .ttl(*args.ttl)
        .on_queued(Reporter::new(args.quiet).on_queued())
        .on_error(|error| output::say(format_args!("trying again: {error}")));

    let mut signals = Signals::catch()?;
    let (count, passed_on) = (args.count, broadcast::Sender::new(SIGNALS_KEPT));
    let (hopeless, mut give_up) = mpsc::channel(1);
    let commands = Arc::new(Commands {
        args,
        client: client.clone(),
        timing,
        signals: passed_on.clone(),
        hopeless,
    });
    let running = TaskTracker::new();
    // In a task of its own, which keeps the partition until the command has gone.
    let work = {
        let running = running.clone();
        move |partition| running.spawn(commands.clone().run(partition)).map(drop)
    };
    let code = async {
        let mut worker = pin!(client.partitions(group, count, work));
        loop {
            tokio::select! {
                biased;
                signal = signals.next() => match signal.number {
                    SIGINT | SIGQUIT | SIGTERM => return Ok(0),
                    number => drop(passed_on.send(number)),
                },
                Some(code) = give_up.recv() => return Ok(code),
                Err(error) = &mut worker => return Err(error),
            }
        }
    }
    .await;
    running.close();
    running.wait().await;
    client.sidecar.finish_releases();
    Ok(signals.exit_with(code?))
}

impl Commands {
    async fn run(self: Arc<Self>, partition: Partition) {
        let number = partition.number();
        let note = |news: &str| {
            if !self.args.quiet {
                output::say(format_args!("partition {number}: {news}"));
            }
        };
        note("starting");
        match self.supervise(&partition).await {
            Ok(Outcome::Stopped) => note("stopped"),
            Ok(Outcome::Exited(code)) => output::say(format_args!(
                "partition {number}: the command exited with {code}, and will be started again"
            )),
            Ok(Outcome::CannotStart(code)) => drop(self.hopeless.try_send(code)),
            Err(error) => output::say(format_args!("partition {number}: {error:#}")),
        }
    }

    async fn supervise(&self, partition: &Partition) -> anyhow::Result<Outcome> {
        let Self { args, client, timing, signals, .. } = self;
        let mut job = Job::new(args.command.clone(), *timing, partition.name(), client)?;
        job.env("SIDELOCK_PARTITION", partition.number().to_string());
        job.env("SIDELOCK_PARTITIONS", args.count.to_string());
        job.run_partition(partition, signals.subscribe()).await
    }
}
