//! `sidelock release`.

use std::process::ExitCode;

use super::{
    asking::{Asking, ask},
    exit, output, ticket,
};
use crate::proto::ReleaseRequest;

const EXAMPLES: &str = "\
The holder is told that its lock is lost, but its successor may start before it has stopped. The \
sidecar must run with --allow-release. Exits with 1 if the queue has no such token.

Examples:
  sidelock inspect migrate
  sidelock release migrate --token 42000";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock
    name: String,

    /// The token of the hold or waiter to remove, so that a successor is never hit in its place
    #[arg(long, env = "SIDELOCK_TOKEN")]
    token: i64,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, token) = (&args.name, args.token);
    let request = || ReleaseRequest { name: name.clone(), fencing_token: token };
    let client = args.asking.client()?;
    let reply = ask(&client, async |mut it| it.release(request()).await).await?;
    match &reply.released {
        _ if args.asking.json => output::message("ReleaseResponse", &reply)?,
        Some(released) => {
            let who = ticket::who(&released.sidecar, &released.note);
            output::line(format_args!("released token {token} of {name:?}, taken from {who}"))?;
        }
        None => output::say(format_args!("{name:?} has no token {token}; nothing was released")),
    }
    Ok(exit::answer(reply.released.is_some()))
}
