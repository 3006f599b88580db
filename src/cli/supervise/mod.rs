//! Runs a command so that neither it nor its descendants work without the lock.
//!
//! ```text
//! sidelock run         holds the lock; passes each new validity and each signal down
//! └─ sidelock-warden   in a session of its own; stops the command when validity runs low
//!    └─ the command    in the process group of `sidelock run`
//! ```
//!
//! Because the command stays in the caller's process group, the terminal, pipelines and job control
//! treat it as if it had no wrapper. Because the deadline is kept by a process outside that group,
//! it holds even if the wrapper is killed, suspended or blocked on its stderr.

mod danger;
mod family;
mod link;
mod partition;
mod timing;
pub mod warden;

use std::{
    env,
    ffi::{OsStr, OsString},
    os::{fd::AsRawFd as _, unix::process::ExitStatusExt as _},
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::Context as _;
use clap::CommandFactory as _;
use futures_util::{Stream, StreamExt as _, stream};
use tokio::process::{Child, Command};

use self::link::{Order, Report, Tether};
pub use self::{partition::Outcome, timing::Timing};
use super::{exit, output, signals::Signals};
use crate::client::{Client, Error, Guard};

/// The command inherits these flags' variables. The others were meant for this run alone.
const INHERITED_FLAGS: [&str; 2] = ["addr", "connect_timeout"];

/// The flags that `run` and `elect` share.
#[derive(clap::Args)]
pub struct Holding {
    /// How long the hold outlasts its last renewal
    #[arg(long, env = "SIDELOCK_TTL", value_name = "DURATION", default_value = "10s")]
    pub ttl: humantime::Duration,

    /// Give up after this long; 0 tries once [default: no limit]
    #[arg(long, env = "SIDELOCK_WAIT", value_name = "DURATION")]
    pub wait: Option<humantime::Duration>,

    /// The time from TERM to KILL [default: a fifth of the ttl, at most 10s]
    #[arg(long, env = "SIDELOCK_GRACE", value_name = "DURATION")]
    pub grace: Option<humantime::Duration>,

    /// Say nothing while waiting
    #[arg(long, short, env = "SIDELOCK_QUIET")]
    pub quiet: bool,
}

pub struct Job {
    /// An unlock would cancel a `lock_delay`.
    pub release_after_loss: bool,
    pub max_hold: Option<Duration>,
    /// Whether a command that fails gives up the rest of its `min_hold`.
    pub free_on_failure: bool,
    /// For how long a success is recorded as done.
    pub keep: Option<Duration>,
    /// Whether what the command has started may outlive it, and so the lock.
    pub leave_running: bool,
    name: String,
    client: Client,
    command: Vec<OsString>,
    timing: Timing,
    warden: Command,
}

struct Ending {
    code: u8,
    /// Whether the command had to be stopped for the lock's sake.
    cut_short: bool,
    has_started: bool,
}

impl Job {
    /// Call this before taking the lock: it fails where no command could be supervised.
    pub fn new(
        command: Vec<OsString>,
        timing: Timing,
        name: &str,
        client: &Client,
    ) -> anyhow::Result<Self> {
        family::adopt_orphans()?;
        // On Linux, this path still works after an upgrade has replaced the file.
        let program =
            if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
        let mut warden = Command::new(program);
        warden.arg0(warden::NAME);
        for variable in flag_variables() {
            warden.env_remove(variable);
        }
        warden.env("SIDELOCK_NAME", name).env("SIDELOCK_ADDR", client.sidecar.address());
        let (name, client) = (name.to_owned(), client.clone());
        Ok(Self {
            release_after_loss: true,
            max_hold: None,
            free_on_failure: false,
            keep: None,
            leave_running: false,
            name,
            client,
            command,
            timing,
            warden,
        })
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.warden.env(name, value);
    }

    /// Runs the command to its end, then releases the lock. Returns the exit code.
    pub async fn run(mut self, guard: Guard, signals: &mut Signals) -> anyhow::Result<u8> {
        let mut ending = self.supervise(&guard, passed_on(signals)).await;
        if let (Some(_), Some(signal), Ok(Ending { code: code @ 0, .. })) =
            (self.keep, signals.stop(), &mut ending)
        {
            output::say("the command was told to stop, so it is not recorded as done");
            *code = exit::by_signal(signal);
        }
        let cut_short = ending.as_ref().is_ok_and(|ending| ending.cut_short);
        let has_failed = !matches!(ending, Ok(Ending { code: 0, cut_short: false, .. }));
        if let (Some(keep), false) = (self.keep, has_failed) {
            let recorded = guard.finish(keep, &[]).await;
            // Once the work is recorded, what becomes of its lock does not matter.
            let _ = guard.unlock().await;
            let warning =
                "the command succeeded, but may not be recorded as done, and so run again";
            return recorded.map(|()| 0).context(warning);
        }
        if self.free_on_failure
            && has_failed
            && let Err(error) = guard.set_min_hold(Duration::ZERO).await
        {
            output::say(format_args!("the rest of --min-hold was not given up: {error}"));
        }
        // A holder who stops as an operator asked is owed no `lock_delay`.
        let loss = guard.valid_for().err();
        let is_recalled = matches!(&loss, Some(Error::Lost { cause, .. }) if cause == "recalled");
        if cut_short && !self.release_after_loss && !is_recalled {
            std::mem::forget(guard);
            return Ok(exit::LOST);
        }
        // The drop releases too, and a sidecar that is out of reach delays the exit less.
        if cut_short && loss.is_some() {
            return Ok(exit::LOST);
        }
        let released = guard.unlock().await;
        let Ending { code, .. } = ending?;
        match released {
            _ if cut_short => return Ok(exit::LOST),
            Ok(()) => {}
            // The warden saw the command end in time, so only the wrapper was late.
            Err(Error::Lost { cause, .. }) if cause == "expired" => {}
            Err(loss @ Error::Lost { .. }) => return Err(loss.into()),
            Err(error) => output::say(format_args!("the lock is left to run out: {error}")),
        }
        Ok(code)
    }

    async fn supervise(
        &mut self,
        guard: &Guard,
        orders: impl Stream<Item = Order>,
    ) -> anyhow::Result<Ending> {
        let mut orders = pin!(orders.fuse());
        let granted_at = Instant::now();
        let mut renewals = guard.validity.subscribe();
        // A grant made while etcd is in trouble can be too short to start on.
        while guard.valid_for()? <= self.timing.warning() {
            renewals.changed().await?;
        }
        let (mut warden, mut link) = self.start_warden(guard).context("cannot start the warden")?;
        link.send(&Order::new(guard)).await;
        let (mut cut_short, mut has_started, mut was_asked) = (false, true, false);
        loop {
            tokio::select! {
                biased;
                Some(order) = orders.next() => {
                    was_asked |= matches!(order, Order::Stop);
                    link.send(&order).await;
                }
                report = link.receive() => match report {
                    Some(Report::CannotStart(why)) => {
                        has_started = false;
                        output::say(why);
                    }
                    Some(Report::Leftovers) => output::say(
                        "stopping what the command left running; to start a daemon, use \
                         `sidelock run --leave-running`",
                    ),
                    Some(Report::Stopping) if was_asked => cut_short = true,
                    Some(Report::Stopping) => {
                        cut_short = true;
                        let why = self.danger(guard, granted_at).await;
                        output::say(format_args!("stopping the command: {why}"));
                    }
                    Some(Report::Ended(code)) => {
                        warden.wait().await?;
                        return Ok(Ending { code, cut_short, has_started });
                    }
                    None => {
                        let code = stand_in_for(warden).await?;
                        return Ok(Ending { code, cut_short, has_started });
                    }
                },
                _ = renewals.changed() => link.send(&Order::new(guard)).await,
            }
        }
    }

    fn start_warden(&mut self, guard: &Guard) -> std::io::Result<(Child, Tether<Order, Report>)> {
        self.env("SIDELOCK_FENCING_TOKEN", guard.token().to_string());
        self.warden.env_remove("SIDELOCK_GUARD_KEY").env_remove("SIDELOCK_GUARD_REVISION");
        if let Some(etcd) = guard.etcd_guard() {
            self.env("SIDELOCK_GUARD_KEY", etcd.keys.join("\n"));
            self.env("SIDELOCK_GUARD_REVISION", etcd.create_revision.to_string());
        }
        let (link, far_end) = Tether::pair()?;
        self.warden
            .args(warden::arguments(far_end.as_raw_fd(), self.timing, self.leave_running))
            .args(&self.command);
        Ok((self.warden.spawn()?, link))
    }
}

/// The command has a typed one already.
fn passed_on(signals: &mut Signals) -> impl Stream<Item = Order> {
    let caught = stream::unfold(signals, async |signals| Some((signals.next().await, signals)));
    caught.filter_map(async |signal| (!signal.typed).then_some(Order::Signal(signal.number)))
}

fn flag_variables() -> Vec<OsString> {
    let cli = super::Command::command();
    let commands =
        cli.get_subcommands().filter(|it| ["run", "elect", "partitions"].contains(&it.get_name()));
    commands
        .flat_map(clap::Command::get_arguments)
        .filter(|flag| !INHERITED_FLAGS.contains(&flag.get_id().as_str()))
        .filter_map(|flag| Some(flag.get_env()?.to_owned()))
        .collect()
}

/// The warden was killed, and its orphans are ours now.
async fn stand_in_for(mut warden: Child) -> anyhow::Result<u8> {
    // Among several commands, another's stand-in may have taken this warden's status.
    let status = warden.wait().await;
    family::kill_all().await;
    let status = status.context("killed the command, because a warden died")?;
    output::say(format_args!("killed the command, because its warden died ({status})"));
    Ok(status.signal().map_or(1, exit::by_signal))
}
