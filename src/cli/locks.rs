//! `sidelock locks`.

use std::process::ExitCode;

use super::{
    asking::{Asking, ask},
    output, ticket,
};
use crate::proto::{ListLocksRequest, LockSummary, Ticket};

const PAGE_SIZE: u32 = 1000;
const HEADER: [&str; 11] = [
    "NAME", "STATE", "MODE", "HOLDER", "OWNER", "TOKEN", "HELD", "WAITED", "HOLDERS", "WAITERS",
    "NOTE",
];

const EXAMPLES: &str = "\
Examples:
  sidelock locks
  sidelock locks billing/
  sidelock locks --json | jq -r 'select(.waiters > 0).name'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only names that start with this
    prefix: Option<String>,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.asking.client()?;
    let prefix = args.prefix.unwrap_or_default();
    let mut request = ListLocksRequest { prefix, page_size: PAGE_SIZE, page_token: String::new() };
    let mut rows = Vec::new();
    loop {
        let page = ask(&client, async |mut it| it.list_locks(request.clone()).await).await?;
        if args.asking.json {
            page.locks.iter().try_for_each(|lock| output::message("LockSummary", lock))?;
        } else {
            rows.extend(page.locks.into_iter().map(row));
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    if !rows.is_empty() {
        output::table(HEADER, rows)?;
    } else if !args.asking.json {
        output::say("no lock is held");
    }
    Ok(ExitCode::SUCCESS)
}

fn row(lock: LockSummary) -> [String; HEADER.len()] {
    let holder = lock.holder.as_ref();
    // A name that nobody holds is reserved by a call that waits for another.
    let front = holder.or(lock.first_waiter.as_ref());
    let cell =
        |ticket: Option<&Ticket>, show: fn(&Ticket) -> String| output::or_dash(ticket.map(show));
    [
        lock.name,
        cell(front, ticket::state),
        cell(front, ticket::mode),
        cell(holder, |it| ticket::sidecar(&it.sidecar)),
        cell(holder, ticket::owner),
        cell(holder, |it| it.fencing_token.to_string()),
        cell(holder, ticket::held),
        cell(front, ticket::waited),
        lock.holders.to_string(),
        lock.waiters.to_string(),
        holder.map(|it| it.note.clone()).unwrap_or_default(),
    ]
}
