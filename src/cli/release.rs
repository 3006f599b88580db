//! `sidelock release`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::builder::BoolishValueParser;
use tokio::time::sleep;

use super::{
    asking::{Asking, ask},
    exit, output, ticket,
};
use crate::{
    client::{Client, Error},
    proto::{RecallRequest, ReleaseRequest, ReleaseResponse, Ticket, TicketState},
};

const POLL_PERIOD: Duration = Duration::from_millis(200);
/// A sidecar that still runs gives up a recalled `min_hold` within this time.
const LINGER_PATIENCE: Duration = Duration::from_secs(3);

const EXAMPLES: &str = "\
The holder is told that its lock is lost. Without --graceful, its successor may start before it has \
stopped. The sidecar must run with --allow-release. Exits with 1 if the queue has no such token.

Examples:
  sidelock inspect migrate
  sidelock release migrate --token 42000 --graceful
  sidelock release migrate --token 42000";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock
    name: String,

    /// The token of the hold or waiter to remove, so that a successor is never hit in its place
    #[arg(long, env = "SIDELOCK_TOKEN")]
    token: i64,

    /// Tell the holder first, and wait until it has unlocked or its validity has passed
    #[arg(long, env = "SIDELOCK_GRACEFUL", value_parser = BoolishValueParser::new())]
    graceful: bool,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, token) = (&args.name, args.token);
    let client = args.asking.client()?;
    let released = if args.graceful {
        recall(&client, name, token).await?
    } else {
        let request = || ReleaseRequest { name: name.clone(), fencing_token: token };
        ask(&client, async |mut it| it.release(request()).await).await?.released
    };
    let code = exit::answer(released.is_some());
    match &released {
        _ if args.asking.json => output::message("ReleaseResponse", &ReleaseResponse { released })?,
        Some(released) => {
            let who = ticket::whose(released);
            output::line(format_args!("released token {token} of {name:?}, taken from {who}"))?;
        }
        None => output::say(format_args!("{name:?} has no token {token}; nothing was released")),
    }
    Ok(code)
}

/// Returns once the hold is gone. To recall it again changes nothing, and shows whether it is.
async fn recall(client: &Client, name: &str, token: i64) -> Result<Option<Ticket>, Error> {
    let request = || RecallRequest { name: name.to_owned(), fencing_token: token };
    let (mut recalled, started) = (None, Instant::now());
    while let Some(ticket) = ask(client, async |mut it| it.recall(request()).await).await?.recalled
    {
        // A ticket that lingers only since the recall is waiting for its holder to stop.
        let had_ended = |first: &Ticket| first.state() == TicketState::Lingering;
        if recalled.as_ref().is_some_and(had_ended) && started.elapsed() > LINGER_PATIENCE {
            return Err(Error::Busy(format!(
                "{name:?} is {}, because its holder may still be stopping, a lock_delay runs or \
                 its sidecar is gone; a release without --graceful waits for none of these",
                ticket::state(&ticket)
            )));
        }
        if recalled.is_none() {
            let who = ticket::whose(&ticket);
            output::say(format_args!("waiting until {who} unlocks, or its validity has passed"));
            recalled = Some(ticket);
        }
        sleep(POLL_PERIOD).await;
    }
    Ok(recalled)
}
