//! The `sidelock` command line, one file a command.

mod serve;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the sidecar
    Serve(serve::Args),
}

/// One thread is enough for the sidecar, and spares it a wake-up on every call.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(args) => serve::run(args).await,
    };
    result.unwrap_or_else(|error| {
        eprintln!("sidelock: {error:#}");
        ExitCode::FAILURE
    })
}
