//! `sidelock deadlocks`.

use std::{io, process::ExitCode, time::Duration};

use super::{
    asking::{Asking, inspector},
    exit, output, ticket,
};
use crate::{
    client::{Client, Error},
    proto::{Deadlock, FindDeadlocksRequest, FindDeadlocksResponse, Wait},
};

/// The sidecar reads every ticket of the cluster.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const MAX_ROWS: usize = 20;
const HEADER: [&str; 8] =
    ["OWNER", "SIDECAR", "WANTS", "MODE", "TOKEN", "WAITED", "BEHIND TOKEN", "OF OWNER"];

const EXAMPLES: &str = "\
Looks at the locks of every sidecar, and changes nothing. Exits with 1 if there is a deadlock.

Examples:
  sidelock deadlocks
  sidelock deadlocks --json | jq -r '.deadlocks[].waits[].waiter.sidecar'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reply = find(&args.asking.client()?).await?;
    let code = exit::answer(reply.deadlocks.is_empty());
    if args.asking.json {
        output::message("FindDeadlocksResponse", &reply)?;
    } else if reply.deadlocks.is_empty() {
        output::line("no deadlock")?;
    } else {
        reply.deadlocks.into_iter().zip(1..).try_for_each(|(it, number)| show(it, number))?;
        output::line(
            "Each lasts until one of its owners gives up. The first in each table asked last: stop \
             it, or end its wait with `sidelock release`.",
        )?;
    }
    if reply.unfair_locks > 0 && !args.asking.json {
        output::line(format_args!(
            "Unfair calls wait inside their sidecars, so a deadlock through one is not found. Locks \
             that have some now: {}.",
            reply.unfair_locks
        ))?;
    }
    Ok(code)
}

pub async fn find(client: &Client) -> Result<FindDeadlocksResponse, Error> {
    let find = |channel| async { inspector(channel).find_deadlocks(FindDeadlocksRequest {}).await };
    client.sidecar.call_within(ANSWER_LIMIT, find).await
}

fn show(Deadlock { waits }: Deadlock, number: usize) -> io::Result<()> {
    output::line(format_args!("Deadlock {number}:"))?;
    let hidden = waits.len().saturating_sub(MAX_ROWS);
    output::table(HEADER, waits.into_iter().take(MAX_ROWS).map(row))?;
    if hidden > 0 {
        output::line(format_args!("and {hidden} more, which --json lists"))?;
    }
    output::line("")
}

fn row(Wait { name, waiter, blocker }: Wait) -> [String; HEADER.len()] {
    let (waiter, blocker) = (waiter.unwrap_or_default(), blocker.unwrap_or_default());
    [
        ticket::owner(&waiter),
        ticket::sidecar(&waiter.sidecar),
        name,
        ticket::mode(&waiter),
        waiter.fencing_token.to_string(),
        ticket::waited(&waiter),
        format!("{} ({})", blocker.fencing_token, ticket::state(&blocker)),
        ticket::owner(&blocker),
    ]
}
