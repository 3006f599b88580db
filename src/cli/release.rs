//! `sidelock release`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use tokio::time::sleep;
use tonic::Status;
use tonic_types::StatusExt as _;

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

const FORCE: &str = "--force removes the ticket at once, even if its holder is still working";

const EXAMPLES: &str = "\
The holder is told that its lock is lost, and the lock is freed once it has unlocked or its validity \
has passed. The sidecar must run with --allow-release. Exits with 1 if the queue has no such token.

Examples:
  sidelock inspect migrate
  sidelock release migrate --token 42000
  sidelock release migrate --token 42000 --force";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock
    name: String,

    /// The token of the hold or waiter to remove, so that a successor is never hit in its place
    #[arg(long, env = "SIDELOCK_TOKEN")]
    token: i64,

    /// Remove it at once. Its successor may then start before the holder has stopped
    #[arg(long, env = "SIDELOCK_FORCE")]
    force: bool,

    /// Tell the holder first, and wait for it. This is the default
    #[arg(long, env = "SIDELOCK_GRACEFUL")]
    #[arg(conflicts_with = "force")]
    graceful: bool,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, token) = (&args.name, args.token);
    let client = args.asking.client()?;
    let released = if args.force {
        let request = || ReleaseRequest { name: name.clone(), fencing_token: token };
        ask(&client, async |mut it| it.release(request()).await).await?.released
    } else {
        recall(&client, name, token).await?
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
    let call = || ask(client, async |mut it| it.recall(request()).await.map_err(suggest_force));
    let (mut recalled, started) = (None, Instant::now());
    while let Some(ticket) = call().await?.recalled {
        // A ticket that lingers only since the recall is waiting for its holder to stop.
        let had_ended = |first: &Ticket| first.state() == TicketState::Lingering;
        if recalled.as_ref().is_some_and(had_ended) && started.elapsed() > LINGER_PATIENCE {
            return Err(Error::Busy(format!(
                "{name:?} is {}, because its holder may still be stopping, a lock_delay runs or \
                 its sidecar is gone; {FORCE}",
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

/// The sidecar's own words are for any caller of the API, and name no flag.
fn suggest_force(status: Status) -> Status {
    if status.get_details_error_info().is_none_or(|info| info.reason != "NOT_RECALLABLE") {
        return status;
    }
    let message = format!("{}: {FORCE}", status.message());
    Status::with_details(status.code(), message, status.details().to_vec().into())
}
