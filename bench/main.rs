//! Measures sidelock beside other locks, on servers that it starts. Run it with `scripts/bench`.

mod costs;
mod distance;
mod load;
mod peers;
mod report;
mod statistics;
#[path = "../tests/support/mod.rs"]
mod support;
mod throughput;
mod usage;

use std::{env, path::PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::LocalSet,
};

use report::Report;

/// What the script handles before this program starts.
const SCRIPT_HELP: &str = "`scripts/bench clients [LANG...]` measures the client libraries.\n\
    With --secure, etcd requires TLS and a login, and its clients have a sidecar's least role.";

/// Measures sidelock beside other locks. A missed target is reported; a broken promise fails.
#[derive(Parser)]
#[command(bin_name = "scripts/bench", after_help = SCRIPT_HELP)]
struct Args {
    #[command(subcommand)]
    command: Command,

    /// Where the JSON, Markdown and SVG files go
    #[arg(long, global = true, value_name = "DIRECTORY", default_value = "target/bench")]
    out: PathBuf,
}

#[derive(Subcommand)]
enum Command {
    /// Lock and unlock cycles a second, peer by peer (the default)
    Throughput(throughput::Args),
    /// Memory, CPU, idle traffic and pauses of sidelock alone
    Costs(costs::Args),
    /// The app that `costs crash` kills
    #[command(hide = true)]
    DoomedApp { address: String },
}

/// One thread, because the load shares the machine with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // `cargo bench` adds this flag.
    let args = Args::parse_from(env::args_os().filter(|arg| arg != "--bench"));
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let tasks = LocalSet::new();
    // Frozen servers ignore both signals, so their guards have to end them.
    tokio::select! {
        result = tasks.run_until(run(args)) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn run(Args { command, out }: Args) -> Result<()> {
    match command {
        Command::Throughput(args) => throughput::run(&args, &Report::new(out)?).await,
        Command::Costs(args) => costs::run(&args, &Report::new(out)?).await,
        Command::DoomedApp { address } => costs::doomed_app(&address).await,
    }
}
