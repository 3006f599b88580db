//! `sidelock run`.

mod nesting;

use std::{ffi::OsString, path::Path, process::ExitCode, time::Duration};

use self::nesting::{Hold, Mode, Nest};
use super::{
    connection::Connection,
    exit, output, record,
    signals::Signals,
    supervise::{Holding, Job, Timing},
    waiting::Reporter,
};
use crate::client::{Error, Lock, once::Turn};

const EXAMPLES: &str = "\
The command gets SIDELOCK_NAME and SIDELOCK_FENCING_TOKEN. If the lock is in danger, the command \
and all that it started get TERM and then KILL before anyone else can be granted.

Exits as the command does, or with 75 if the lock is busy, 76 if it is lost, and 69 if the sidecar \
or etcd cannot be reached.

Examples:
  sidelock run migrate -- ./migrate.sh
  sidelock run --once 1h nightly -- ./report.sh
  sidelock run --semaphore 5 vendor -- ./call-vendor.sh
  sidelock run account/1 --also account/2 -- ./transfer.sh";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock
    name: String,

    /// What to run under it
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,

    #[command(flatten)]
    holding: Holding,

    /// Text for whoever inspects or waits for the lock [default: the program's name and the pid]
    #[arg(long, env = "SIDELOCK_NOTE")]
    note: Option<String>,

    /// Public text that names who is asking [default: the pid and the program's name]
    #[arg(long, env = "SIDELOCK_OWNER")]
    owner: Option<String>,

    /// Exit with 0 and say nothing if the lock is busy; tries once unless --wait is given
    #[arg(long, env = "SIDELOCK_SKIP_IF_BUSY")]
    skip_if_busy: bool,

    /// Exit with 0 without running if the command has succeeded within this time, on any replica
    #[arg(long, env = "SIDELOCK_ONCE", value_name = "KEEP")]
    #[arg(conflicts_with_all = ["shared", "semaphore", "min_hold"])]
    once: Option<humantime::Duration>,

    /// Do not stop what the command leaves running when it exits, such as a daemon
    #[arg(long, env = "SIDELOCK_LEAVE_RUNNING")]
    leave_running: bool,

    /// Hold the lock together with other shared holders
    #[arg(long, env = "SIDELOCK_SHARED")]
    shared: bool,

    /// Take one of this many permits
    #[arg(long, env = "SIDELOCK_SEMAPHORE", value_name = "LIMIT", conflicts_with = "shared")]
    semaphore: Option<u32>,

    /// Take this lock too, all or none; repeatable
    #[arg(long, env = "SIDELOCK_ALSO", value_name = "NAME")]
    also: Vec<String>,

    /// Stop the command so that the hold ends within this time
    #[arg(long, env = "SIDELOCK_MAX_HOLD", value_name = "DURATION")]
    max_hold: Option<humantime::Duration>,

    /// Keep the name taken this long after the grant, even if the command ends sooner
    #[arg(long, env = "SIDELOCK_MIN_HOLD", value_name = "DURATION")]
    min_hold: Option<humantime::Duration>,

    /// Give up the rest of --min-hold if the command fails, so that it can be retried
    #[arg(long, env = "SIDELOCK_FREE_ON_FAILURE")]
    #[arg(requires = "min_hold")]
    free_on_failure: bool,

    /// Keep the name taken this long after a hold that is lost
    #[arg(long, env = "SIDELOCK_LOCK_DELAY", value_name = "DURATION")]
    lock_delay: Option<humantime::Duration>,

    /// Pass SIDELOCK_GUARD_KEY and SIDELOCK_GUARD_REVISION, for a compare in an etcd transaction
    #[arg(long, env = "SIDELOCK_GUARD")]
    guard: bool,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.for_holding()?;
    let mut nest = Nest::from_env()?;
    let wanted = args.hold(&nest);
    let hold = nest.enter(wanted.clone())?;
    if args.once.is_some() && hold.names[0] != args.name {
        let problem =
            "--once needs its name to be the first that the enclosing `sidelock run` holds";
        return Err(Error::Invalid(problem.into()).into());
    }
    let longest_validity = hold.ttl.min(hold.max_hold.unwrap_or(Duration::MAX));
    let timing = Timing::new(longest_validity, args.holding.grace.map(Into::into))?;
    let reporter = Reporter::new(args.holding.quiet || args.skip_if_busy);
    let lock = args.lock(&hold).on_queued(reporter.on_queued());
    let mut job = Job::new(args.command, timing, &args.name, &client)?;
    job.env(nesting::VARIABLE, nest.to_variable());
    job.max_hold = hold.max_hold;
    // The `min_hold` of an enclosing run is not this one's to give up.
    job.free_on_failure = args.free_on_failure && hold.reentry_key == wanted.reentry_key;
    job.release_after_loss = hold.lock_delay.is_none();
    (job.keep, job.leave_running) = (args.once.map(Into::into), args.leave_running);
    let keep = job.keep;
    let turn = async {
        match keep {
            Some(keep) => client.turn(lock, keep).await,
            None => client.lock(lock).await.map(Turn::Yours),
        }
    };

    let mut signals = Signals::catch()?;
    let code = tokio::select! {
        biased;
        turn = reporter.during(&client, &hold.names, turn) => match turn {
            Ok(Turn::Yours(guard)) => job.run(guard, &mut signals).await?,
            Ok(Turn::Done(record)) => {
                if !(args.holding.quiet || args.skip_if_busy) {
                    output::say(record::summary(&args.name, &record));
                }
                0
            }
            Err(Error::Busy(_)) if args.skip_if_busy => 0,
            Err(error) => return Err(error.into()),
        },
        signal = signals.next() => exit::by_signal(signal.number),
    };
    client.sidecar.finish_releases();
    Ok(signals.exit_with(code))
}

impl Args {
    fn hold(&self, nest: &Nest) -> Hold {
        let own = format!("pid {}/{}", std::process::id(), self.program());
        Hold {
            names: [&self.name].into_iter().chain(&self.also).cloned().collect(),
            mode: match self.semaphore {
                Some(limit) => Mode::Semaphore(limit),
                None if self.shared => Mode::Shared,
                None => Mode::Exclusive,
            },
            ttl: *self.holding.ttl,
            max_hold: self.max_hold.map(Into::into),
            min_hold: self.min_hold.map(Into::into),
            lock_delay: self.lock_delay.map(Into::into),
            guard: self.guard || self.once.is_some(),
            reentry_key: uuid::Uuid::new_v4().to_string(),
            owner: self.owner.clone().unwrap_or_else(|| nest.owner(own)),
        }
    }

    fn lock(&self, hold: &Hold) -> Lock {
        let (program, pid) = (self.program(), std::process::id());
        let lock = Lock::new(&hold.names[0])
            .extra_names(&hold.names[1..])
            .ttl(hold.ttl)
            .etcd_guard(hold.guard)
            .reentry_key(&hold.reentry_key)
            .note(self.note.clone().unwrap_or_else(|| format!("{program}, pid {pid}")))
            .owner(&hold.owner);
        let lock = match hold.mode {
            Mode::Exclusive => lock,
            Mode::Shared => lock.shared(),
            Mode::Semaphore(limit) => lock.semaphore(limit),
        };
        let lock = hold.max_hold.into_iter().fold(lock, Lock::max_hold);
        let lock = hold.min_hold.into_iter().fold(lock, Lock::min_hold);
        let lock = hold.lock_delay.into_iter().fold(lock, Lock::lock_delay);
        let once = self.skip_if_busy.then_some(Duration::ZERO);
        self.holding.wait.map(Into::into).or(once).into_iter().fold(lock, Lock::wait)
    }

    /// Leaves the arguments out, because they may hold secrets.
    fn program(&self) -> String {
        let program = Path::new(&self.command[0]).file_name().unwrap_or_default();
        format!("{:.200}", program.to_string_lossy())
    }
}
