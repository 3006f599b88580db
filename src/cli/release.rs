//! `sidelock release`.

use std::{
    pin::{Pin, pin},
    process::ExitCode,
    time::{Duration, Instant},
};

use futures_util::{Stream, StreamExt as _};
use serde::Serialize;
use tokio::time::sleep;
use tonic::Status;
use tonic_types::StatusExt as _;

use super::{
    asking::{Asking, ask},
    exit, output, ticket,
};
use crate::{
    client::{Client, Error},
    proto::{RecallRequest, ReleaseRequest, ReleaseResponse, Ticket, WatchTicketsResponse},
    queueing::{State, tickets::rank},
    viewers::live::{Board, feed},
};

const POLL_PERIOD: Duration = Duration::from_millis(200);
/// A sidecar that still runs gives up a recalled `min_hold` within this time.
const LINGER_PATIENCE: Duration = Duration::from_secs(3);
/// How long the feed may take to begin, and to show that the ticket has gone.
const FEED_PATIENCE: Duration = Duration::from_secs(5);

const FORCE: &str = "--force removes the ticket at once, even if its holder is still working";

const EXAMPLES: &str = "\
The holder is told that its lock is lost, and the lock is freed once it has unlocked or its validity \
has passed. The command says which. The sidecar must run with --allow-release. Exits with 1 if the \
queue has no such token, and with 75 if the ticket is still there.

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

    /// Wait this long at most, and then say how long the holder has left [default: no limit]
    #[arg(long, env = "SIDELOCK_WAIT", value_name = "DURATION")]
    wait: Option<humantime::Duration>,

    #[command(flatten)]
    asking: Asking,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    /// Its holder has unlocked.
    Stopped,
    /// It was only waiting.
    Left,
    /// It has gone, and its holder has not unlocked.
    RanOut,
    Forced,
    /// It has gone, and its sidecar has not said how.
    Unknown,
    /// It is still there.
    Pending,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, token) = (&args.name, args.token);
    let client = args.asking.client()?;
    let result = if args.force {
        let request = || ReleaseRequest { name: name.clone(), fencing_token: token };
        let reply = ask(&client, async |mut it| it.release(request()).await).await?;
        reply.released.map(|ticket| (ticket, Outcome::Forced))
    } else {
        recall(&client, &args).await?
    };
    if args.asking.json {
        let (ticket, outcome) = result.clone().unzip();
        let left = ticket.as_ref().and_then(ticket::time_left);
        let is_pending = outcome == Some(Outcome::Pending);
        let released = ticket.filter(|_| !is_pending);
        let mut json = output::to_json("ReleaseResponse", &ReleaseResponse { released })?;
        json["outcome"] = serde_json::to_value(outcome)?;
        json["secondsLeft"] = left.filter(|_| is_pending).map(|it| it.as_secs_f64()).into();
        output::json(&json)?;
    }
    match &result {
        Some((ticket, Outcome::Pending)) => {
            let how = describe(ticket, Outcome::Pending);
            return Err(Error::Busy(format!("token {token} of {name:?} is not free: {how}")).into());
        }
        _ if args.asking.json => {}
        Some((ticket, outcome)) => {
            let verb = if *outcome == Outcome::RanOut { "waited out" } else { "released" };
            let how = describe(ticket, *outcome);
            output::line(format_args!("{verb} token {token} of {name:?}: {how}"))?;
        }
        None => output::say(format_args!("{name:?} has no token {token}; nothing was released")),
    }
    Ok(exit::answer(result.is_some()))
}

fn describe(ticket: &Ticket, outcome: Outcome) -> String {
    let who = ticket::whose(ticket);
    match (outcome, State::from(ticket), ticket::time_left(ticket)) {
        (Outcome::Stopped, ..) => format!("{who} has stopped"),
        (Outcome::Left, ..) | (Outcome::Forced, State::Waiting, _) => {
            format!("{who} was only waiting, and has left the queue")
        }
        (Outcome::Forced, State::Lingering, _) => format!("the hold of {who} was over"),
        (Outcome::Forced, ..) => format!("taken by force from {who}, which may still be working"),
        (Outcome::RanOut, ..) => {
            format!("it ran out, and {who} was not seen to stop, so it may still be working")
        }
        (Outcome::Unknown, ..) => format!("it is not known whether {who} has stopped"),
        (Outcome::Pending, State::Lingering, _) => format!(
            "it is {}, because a lock_delay runs or its sidecar is gone; {FORCE}",
            ticket::state(ticket)
        ),
        (Outcome::Pending, _, Some(left)) => {
            format!("{who} was told, has not stopped, and has {} left", output::elapsed(left))
        }
        (Outcome::Pending, _, None) => format!("{who} has not answered"),
    }
}

/// Returns once the ticket is gone, or is not worth waiting for. To recall it again changes nothing,
/// and shows whether it is still there.
async fn recall(client: &Client, args: &Args) -> Result<Option<(Ticket, Outcome)>, Error> {
    let request = || RecallRequest { name: args.name.clone(), fencing_token: args.token };
    let call = || ask(client, async |mut it| it.recall(request()).await.map_err(suggest_force));
    // Only a feed is sure to show a ticket's last value. The release works without that.
    let (mut feed, mut board) =
        (pin!(feed(client.clone(), args.name.clone())), Board::new(FEED_PATIENCE));
    let _ = board.fill(feed.as_mut(), FEED_PATIENCE).await;

    let Some(first) = call().await?.recalled else { return Ok(None) };
    output::say(format_args!("asked {} to stop", ticket::whose(&first)));
    let lingers = State::from(&first) == State::Lingering;
    let patience = args.wait.map(Duration::from).or(lingers.then_some(LINGER_PATIENCE));
    let (started, mut has_told_time) = (Instant::now(), false);
    let last = loop {
        if let Some(last) = departure(&first, &mut board, feed.as_mut(), POLL_PERIOD).await {
            break Some(last);
        }
        let Some(ticket) = call().await?.recalled else {
            break departure(&first, &mut board, feed.as_mut(), FEED_PATIENCE).await;
        };
        if !ticket.stopped && patience.is_some_and(|patience| started.elapsed() >= patience) {
            return Ok(Some((ticket, Outcome::Pending)));
        }
        if !has_told_time && ticket.stop_time.is_some() && !ticket.stopped {
            output::say(describe(&ticket, Outcome::Pending));
            has_told_time = true;
        }
    };
    let outcome = match last {
        Some(Ticket { stopped: true, stop_time: None, .. })
            if State::from(&first) == State::Waiting =>
        {
            Outcome::Left
        }
        Some(Ticket { stopped: true, .. }) => Outcome::Stopped,
        Some(Ticket { stop_time: Some(_), .. }) => Outcome::RanOut,
        _ => Outcome::Unknown,
    };
    Ok(Some((first, outcome)))
}

/// The ticket as it was in the end, if the feed shows it go within `limit`.
async fn departure(
    ticket: &Ticket,
    board: &mut Board,
    feed: Pin<&mut impl Stream<Item = Result<WatchTicketsResponse, Error>>>,
    limit: Duration,
) -> Option<Ticket> {
    let mut items = pin!(feed.take_until(sleep(limit)));
    loop {
        let mut gone = board.apply(items.next().await?).into_iter().map(|it| it.stay.ticket);
        if let Some(last) = gone.find(|it| it.key == ticket.key && rank(it) == rank(ticket)) {
            return Some(last);
        }
    }
}

/// The sidecar's own words are for any caller of the API, and name no flag.
fn suggest_force(status: Status) -> Status {
    if status.get_details_error_info().is_none_or(|info| info.reason != "NOT_RECALLABLE") {
        return status;
    }
    let message = format!("{}: {FORCE}", status.message());
    Status::with_details(status.code(), message, status.details().to_vec().into())
}
