//! `sidelock top`.

use std::{
    cmp::Reverse, collections::HashSet, io, num::NonZero, pin::pin, process::ExitCode,
    time::Duration,
};

use futures_util::StreamExt as _;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::live::{Behind, Board, Line, Load, Stay, Waits, feed};
use crate::{
    cli::{asking::Asking, output, ticket},
    client::Error,
    proto::WatchTicketsResponse,
    queueing::{State, tickets::rank},
    time::UnixMillis,
};

/// How long the first picture waits for the tickets that are already there.
const LISTING_PATIENCE: Duration = Duration::from_secs(10);
/// It rests this many times as long as a picture took, because it may share a CPU with the sidecar.
const REST: u32 = 20;
const HEADER: [&str; 10] = [
    "NAME",
    "BLOCKS",
    "WAITED",
    "GRANTS/S",
    "HOLDERS",
    "WAITERS",
    "OLDEST WAIT",
    "HELD",
    "HOLDER",
    "OWNER",
];

const EXAMPLES: &str = "\
Follows every ticket of every sidecar, so a burst between two pictures counts too. Root \
blockers come first: BLOCKS is how many calls wait behind one in all. WAITED is the time \
that all of a lock's waiters spent together within the window.

Examples:
  sidelock top
  sidelock top billing/ --window 10m
  sidelock top --interval 30s --count 1 --json | jq -r '.locks[0].name'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only names that start with this
    prefix: Option<String>,

    /// How far back waits and grants count
    #[arg(long, env = "SIDELOCK_WINDOW", value_name = "DURATION", default_value = "1m")]
    #[arg(value_parser = period)]
    window: Duration,

    /// The time between two pictures, or longer if there are too many locks for that
    #[arg(long, env = "SIDELOCK_INTERVAL", value_name = "DURATION", default_value = "1s")]
    #[arg(value_parser = period)]
    interval: Duration,

    /// How many locks to show
    #[arg(long, env = "SIDELOCK_ROWS", value_name = "NUMBER", default_value = "20")]
    rows: usize,

    /// Exit after this many pictures [default: no limit]
    #[arg(long, short = 'n', env = "SIDELOCK_COUNT", value_name = "NUMBER")]
    count: Option<NonZero<u64>>,

    #[command(flatten)]
    asking: Asking,
}

struct Picture<'a> {
    board: &'a Board,
    rows: Vec<Row<'a>>,
    /// Of all locks.
    holders: usize,
    waiters: usize,
    rate: f64,
    has_unfair: bool,
}

struct Row<'a> {
    name: &'a str,
    line: &'a Line,
    load: Load,
    behind: Behind,
    /// The other lock that its waits lead to.
    root: Option<&'a str>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A lock under the prefix may wait for any other.
    let mut feed = pin!(feed(args.asking.client()?, String::new()));
    let (mut board, prefix) = (Board::new(args.window), args.prefix.unwrap_or_default());
    if let Err(error) = board.fill(feed.as_mut(), LISTING_PATIENCE).await {
        apply(&mut board, Err(error))?;
    }
    let mut rest = Duration::ZERO;
    for _ in 0..args.count.map_or(u64::MAX, NonZero::get) {
        let mut items = pin!(feed.by_ref().take_until(sleep(args.interval.max(rest))));
        while let Some(item) = items.next().await {
            apply(&mut board, item)?;
        }
        let started = cpu_time()?;
        let picture = Picture::of(&board, &prefix, args.rows);
        rest = (cpu_time()? - started) * REST;
        if args.asking.json { output::json(&picture.as_json()) } else { picture.show() }?;
    }
    board
        .staleness()
        .map_or(Ok(ExitCode::SUCCESS), |why| Err(Error::Unavailable(why.into()).into()))
}

/// Unlike the clock, it stands still while the process is suspended.
fn cpu_time() -> anyhow::Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// An outage only makes the board stale.
fn apply(board: &mut Board, item: Result<WatchTicketsResponse, Error>) -> Result<(), Error> {
    match item {
        Ok(_) | Err(Error::Unavailable(_)) => board.apply(item),
        Err(error) => return Err(error),
    };
    Ok(())
}

fn period(text: &str) -> Result<Duration, String> {
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 60 * 60);
    allowed.contains(&period).then_some(period).ok_or("it must be from 100ms to 24h".to_owned())
}

impl<'a> Picture<'a> {
    fn of(board: &'a Board, prefix: &str, limit: usize) -> Self {
        let waits = Waits::of(board);
        let row = |(name, line)| Row {
            name,
            line,
            load: board.load(line),
            behind: waits.behind(name),
            root: waits.root_of(name).filter(|root| *root != name),
        };
        let mut rows: Vec<Row> =
            board.lines().filter(|(name, _)| name.starts_with(prefix)).map(row).collect();
        let holders = rows.iter().map(|row| row.line.holders()).sum();
        let waiters = Self::count_calls(&rows);
        let rate = rows.iter().fold(0.0, |sum, row| sum + row.load.rate);
        let has_unfair = rows.iter().any(|row| row.line.has_had_unfair());
        rows.sort_unstable_by_key(|Row { name, load, behind, .. }| {
            (Reverse((behind.stalled, load.waited, load.grants)), *name)
        });
        rows.truncate(limit);
        Self { board, rows, holders, waiters, rate, has_unfair }
    }

    /// One with several names waits in several rows.
    fn count_calls(rows: &[Row]) -> usize {
        let waiters = rows.iter().flat_map(|row| row.line.stays()).filter(|stay| stay.waits());
        waiters.map(|stay| rank(&stay.ticket)).collect::<HashSet<_>>().len()
    }

    fn show(&self) -> io::Result<()> {
        let Self { board, rows, holders, waiters, rate, has_unfair } = self;
        output::new_frame()?;
        if let Some(why) = board.staleness() {
            output::line(format_args!("STALE: {why}"))?;
        }
        if let Some(gap) = board.gap() {
            let gap = humantime::format_rfc3339_seconds(gap);
            output::line(format_args!(
                "INCOMPLETE: changes before {gap} were missed or late, so WAITED and GRANTS/S are off"
            ))?;
        }
        if *has_unfair {
            output::line(
                "Unfair calls wait inside their sidecars: a whole turn counts as one call.",
            )?;
        }
        let span = output::elapsed(board.span());
        output::line(format_args!(
            "{holders} holding, {waiters} waiting, {rate:.1} grants a second over the last {span}"
        ))?;
        output::table(HEADER, rows.iter().map(|row| self.cells(row)))
    }

    fn cells(&self, Row { name, line, load, behind, root }: &Row) -> [String; HEADER.len()] {
        let holder = line.holder();
        let blocks = match (root, behind.calls) {
            (Some(root), _) => Some(format!("via {root}")),
            (None, calls) => (calls > 0).then(|| calls.to_string()),
        };
        let held = |stay: &Stay| match stay.held(self.board.now()) {
            Some(held) if stay.state() == State::Holding => output::elapsed(held),
            _ => ticket::state(&stay.ticket),
        };
        [
            (*name).to_owned(),
            output::or_dash(blocks),
            output::elapsed(load.waited),
            format!("{:.1}", load.rate),
            line.holders().to_string(),
            line.waiters().to_string(),
            output::or_dash(line.oldest_wait(self.board.now()).map(output::elapsed)),
            output::or_dash(holder.or(line.stays().next()).map(held)),
            output::or_dash(holder.map(|stay| ticket::sidecar(&stay.ticket.sidecar))),
            output::or_dash(holder.map(|stay| stay.ticket.owner.clone())),
        ]
    }

    fn as_json(&self) -> Value {
        let holder = |stay: &Stay| {
            json!({
                "fencingToken": stay.ticket.fencing_token.to_string(),
                "state": stay.ticket.state().as_str_name(),
                "sidecar": stay.ticket.sidecar,
                "owner": stay.ticket.owner,
                "note": stay.ticket.note,
                "heldSeconds": stay.held(self.board.now()).map(|held| held.as_secs_f64()),
            })
        };
        let lock = |Row { name, line, load, behind, root }: &Row| {
            json!({
                "name": name,
                "blocks": behind.calls,
                "root": root,
                "unfair": line.has_had_unfair(),
                "waitedSeconds": load.waited.as_secs_f64(),
                "grants": load.grants,
                "grantsPerSecond": load.rate,
                "holders": line.holders(),
                "waiters": line.waiters(),
                "oldestWaitSeconds": line.oldest_wait(self.board.now()).map(|wait| wait.as_secs_f64()),
                "holder": line.holder().map(holder),
            })
        };
        json!({
            "time": UnixMillis::from(self.board.now()).to_string(),
            "stale": self.board.staleness(),
            "incompleteUntil": self.board.gap().map(|gap| UnixMillis::from(gap).to_string()),
            "windowSeconds": self.board.span().as_secs_f64(),
            "holders": self.holders,
            "waiters": self.waiters,
            "grantsPerSecond": self.rate,
            "locks": self.rows.iter().map(lock).collect::<Value>(),
        })
    }
}
