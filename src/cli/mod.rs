//! The `sidelock` command line, one file a command. The larger views are in `viewers`.

pub(crate) mod asking;
mod check;
mod completions;
pub(crate) mod connection;
pub(crate) mod deadlocks;
pub(crate) mod doctor;
mod elect;
pub(crate) mod exit;
mod inspect;
mod leader;
mod locks;
pub(crate) mod output;
mod partitions;
mod record;
mod release;
mod run;
mod serve;
mod settings;
mod signals;
mod supervise;
pub(crate) mod ticket;
mod waiting;

use std::process::ExitCode;

use clap::Parser;

use self::supervise::warden;
use crate::viewers::{history, top, ui, why};

const EXAMPLES: &str = "\
Examples:
  sidelock serve --endpoints etcd:2379    Run the sidecar
  sidelock run migrate -- ./migrate.sh    Run a command under the lock `migrate`
  sidelock locks                          See who holds what
  sidelock why migrate                    See who is in the way
  sidelock doctor                         Find out what is wrong";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES, max_term_width = 100)]
enum Command {
    /// Run the sidecar
    Serve(Box<serve::Args>),
    /// Run a command under a lock
    Run(Box<run::Args>),
    /// Stand for election, and run a command while leading
    Elect(elect::Args),
    /// Share partitions with other workers, and run a command for each
    Partitions(partitions::Args),
    /// Name the leader of an election
    Leader(leader::Args),
    /// List the locks that are held
    Locks(locks::Args),
    /// Show the whole queue of a lock
    Inspect(inspect::Args),
    /// Say who is in the way of a lock, and what would free it
    Why(why::Args),
    /// Show live which locks are waited for the most
    Top(top::Args),
    /// Name the owners who wait for each other in a cycle
    Deadlocks(deadlocks::Args),
    /// Say who held a lock, from the logs of sidecars
    History(history::Args),
    /// Serve a web page of locks, queues, timelines and deadlocks
    Ui(ui::Args),
    /// Say whether a token still holds a lock
    Check(check::Args),
    /// Free one hold, by asking its holder or by force
    Release(release::Args),
    /// Show or forget the record of work that was done once
    Record(record::Args),
    /// Check the sidecar and its etcd, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// One thread is enough for the sidecar, and spares it a wake-up on every call.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    if warden::is_this_process() {
        return warden::run().await.unwrap_or_else(|error| exit::report(&error));
    }
    // SAFETY: the runtime starts no thread until it is given blocking work.
    #[expect(unsafe_code)]
    let (command, origins) = unsafe { settings::parse() };
    dispatch(command).await.unwrap_or_else(|error| {
        let code = exit::report(&error);
        origins.behind(&error).into_iter().for_each(output::say);
        code
    })
}

async fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(*args).await,
        Command::Run(args) => run::run(*args).await,
        Command::Elect(args) => elect::run(args).await,
        Command::Partitions(args) => partitions::run(args).await,
        Command::Leader(args) => leader::run(args).await,
        Command::Locks(args) => locks::run(args).await,
        Command::Inspect(args) => inspect::run(args).await,
        Command::Why(args) => why::run(args).await,
        Command::Top(args) => top::run(args).await,
        Command::Deadlocks(args) => deadlocks::run(args).await,
        Command::History(args) => history::run(&args),
        Command::Ui(args) => ui::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Release(args) => release::run(args).await,
        Command::Record(args) => record::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Completions(args) => completions::run(&args),
    }
}
