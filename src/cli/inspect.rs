//! `sidelock inspect`.

use std::{convert::Infallible, process::ExitCode, time::SystemTime};

use tokio::time::sleep;
use tonic::Status;

use super::{
    asking::{Asking, ask, inspector},
    output, ticket,
};
use crate::{
    client::{Client, Error, sidecar::RETRY_PAUSE},
    proto::{GetQueueRequest, Queue, Ticket, WatchQueueRequest, WatchQueueResponse},
    queueing::tickets::rank,
};

const HEADER: [&str; 10] =
    ["TOKEN", "STATE", "MODE", "SIDECAR", "OWNER", "HELD", "WAITED", "OPTIONS", "LEASE", "NOTE"];

const EXAMPLES: &str = "\
Examples:
  sidelock inspect migrate
  sidelock inspect migrate --watch
  sidelock inspect migrate --json | jq -r '.queue.tickets[0].fencingToken'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock or election
    name: String,

    /// Show the queue again whenever it changes
    #[arg(long, short, env = "SIDELOCK_WATCH")]
    watch: bool,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.asking.client()?;
    if args.watch {
        match watch(&client, &args).await? {}
    }
    show(Some(read_queue(&client, &args.name).await?), &args)?;
    Ok(ExitCode::SUCCESS)
}

async fn read_queue(client: &Client, name: &str) -> Result<Queue, Error> {
    let page_after = async |after_token| {
        let request = GetQueueRequest { name: name.to_owned(), after_token };
        let reply = ask(client, async |mut it| it.get_queue(request.clone()).await).await?;
        Ok::<_, Error>(reply.queue.unwrap_or_default())
    };
    let mut queue = page_after(0).await?;
    while let Some(last) = queue.tickets.last().filter(|_| unlisted(&queue) > 0) {
        let mut page = page_after(last.fencing_token).await?;
        page.tickets.retain(|it| rank(it) > rank(last));
        if page.tickets.is_empty() {
            break;
        }
        queue.tickets.extend(page.tickets);
    }
    // The queue may have moved between pages.
    queue.length = queue.tickets.len() as u32;
    Ok(queue)
}

async fn watch(client: &Client, args: &Args) -> anyhow::Result<Infallible> {
    let mut shown = None;
    let mut show_change = |queue: Option<Queue>| {
        if shown.as_ref() == Some(&queue) {
            return Ok(());
        }
        shown = Some(queue.clone());
        show(queue, args)
    };
    loop {
        let broken = follow(client, &args.name, &mut show_change).await?;
        match client.sidecar.error(&broken) {
            Error::Unavailable(_) => show_change(None)?,
            error => return Err(error.into()),
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Returns what broke the stream.
async fn follow(
    client: &Client,
    name: &str,
    mut show: impl FnMut(Option<Queue>) -> anyhow::Result<()>,
) -> anyhow::Result<Status> {
    let request = WatchQueueRequest { name: name.to_owned() };
    let mut stream = match inspector(client.sidecar.pinged_channel()).watch_queue(request).await {
        Ok(reply) => reply.into_inner(),
        Err(status) => return Ok(status),
    };
    loop {
        match stream.message().await {
            Ok(Some(reply)) => show(reply.queue)?,
            Ok(None) => return Ok(Status::unavailable("ended")),
            Err(status) => return Ok(status),
        }
    }
}

fn show(queue: Option<Queue>, args: &Args) -> anyhow::Result<()> {
    if args.asking.json {
        return output::message("WatchQueueResponse", &WatchQueueResponse { queue });
    }
    if args.watch {
        output::line(format_args!("--- {}", humantime::format_rfc3339_millis(SystemTime::now())))?;
    }
    let Some(queue) = queue else {
        return Ok(output::line("unknown: the sidecar or its etcd cannot be reached")?);
    };
    if queue.tickets.is_empty() {
        return Ok(output::line(format_args!("{:?} is free", args.name))?);
    }
    output::table(HEADER, queue.tickets.iter().map(row))?;
    if let more @ 1.. = unlisted(&queue) {
        output::line(format_args!("and {more} more"))?;
    }
    if queue.tickets.iter().any(|ticket| ticket.unfair) {
        output::line(
            "An unfair ticket stands for any number of calls, which wait in its sidecar.",
        )?;
    }
    if queue.limits_disagree {
        output::line(
            "These callers disagree on the semaphore's limit, so they exclude each other.",
        )?;
    }
    Ok(())
}

fn unlisted(queue: &Queue) -> usize {
    (queue.length as usize).saturating_sub(queue.tickets.len())
}

fn row(ticket: &Ticket) -> [String; HEADER.len()] {
    [
        ticket.fencing_token.to_string(),
        ticket::state(ticket),
        ticket::mode(ticket),
        ticket::sidecar(&ticket.sidecar),
        ticket::owner(ticket),
        ticket::held(ticket),
        ticket::waited(ticket),
        ticket::options(ticket),
        ticket.lease.clone(),
        ticket.note.clone(),
    ]
}
