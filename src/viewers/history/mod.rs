//! `sidelock history`.

mod archive;
mod lines;
mod moment;

use std::{
    io::{self, IsTerminal as _},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

pub use archive::{Archive, Gap, Hold, Reason, Summary};
pub use moment::Moment;

use crate::{
    cli::{exit, output},
    client::Error,
    time::UnixMillis,
};

const HEADER: [&str; 9] =
    ["START", "HELD", "WAITED", "ENDED", "TOKEN", "MODE", "SIDECAR", "OWNER", "NOTE"];
/// How much later than its hold a record can be written: summaries come every 5 s or so.
pub const RECORD_DELAY: Duration = Duration::from_secs(8);
const GAPS_SHOWN: usize = 10;

const EXAMPLES: &str = "\
Reads the JSON logs of sidecars that run with --history, and needs no sidecar itself. Exits with 1 \
if no hold matches.

Examples:
  kubectl logs -l app=web -c sidelock --tail=-1 --prefix | sidelock history migrate
  sidelock history nightly --at 02:15 logs/*.log
  sidelock history nightly --at '2h ago' --json web-0.log";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock or election
    name: String,

    /// Logs, in any order [default: stdin]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Only who held it then: 2026-03-01T02:15:07Z, 02:15 or '2h ago'; UTC unless a zone is given
    #[arg(long, env = "SIDELOCK_AT", value_name = "TIME")]
    at: Option<Moment>,

    /// Print JSON, one object a line
    #[arg(long, env = "SIDELOCK_JSON")]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.files.is_empty() && io::stdin().is_terminal() {
        let problem = "name the sidecars' log files, or pipe `kubectl logs` into this command";
        return Err(Error::Invalid(problem.to_owned()).into());
    }
    let mut archive = Archive::read(&args.files, Some(&args.name))?;
    let last_before = args.at.and_then(|moment| narrow(&mut archive, moment));
    let Archive { holds, summaries, gaps, sidecars } = &archive;
    let has_match = !(holds.is_empty() && summaries.is_empty());

    if args.json {
        let entries = in_order(&archive, hold_as_json, summary_as_json);
        entries.chain(gaps.iter().map(gap_as_json)).try_for_each(|entry| output::json(&entry))?;
        return Ok(exit::answer(has_match));
    }
    if has_match {
        output::table(HEADER, in_order(&archive, hold_as_row, summary_as_row))?;
    } else {
        let when = args.at.map(|at| format!(" at {}", clock(at.start))).unwrap_or_default();
        output::say(format_args!("no record has a hold of {:?}{when}", args.name));
        if let Some(Hold { token, sidecar, end, .. }) = last_before {
            let end = clock(end);
            output::say(format_args!(
                "the last before was token {token} of {sidecar}, until {end}"
            ));
        }
    }
    tell_of_gaps(gaps);
    output::say(format_args!("sidecars in these logs: {}", sidecars.len()));
    Ok(exit::answer(has_match))
}

/// Keeps what bears on `moment`, and returns the last hold before it.
fn narrow(Archive { holds, summaries, gaps, .. }: &mut Archive, moment: Moment) -> Option<Hold> {
    summaries.retain(|summary| moment.meets(summary.start, summary.end));
    gaps.retain(|gap| moment.meets(gap.from - RECORD_DELAY, gap.to.unwrap_or(moment.start)));
    holds.retain(|hold| hold.start < moment.end());
    let earlier =
        holds.extract_if(.., |hold| hold.latest_end.is_some_and(|end| end < moment.start));
    earlier.max_by_key(|hold| hold.end)
}

fn in_order<T>(
    archive: &Archive,
    hold: fn(&Hold) -> T,
    summary: fn(&Summary) -> T,
) -> impl Iterator<Item = T> {
    let holds = archive.holds.iter().map(|it| (it.start, hold(it)));
    let summaries = archive.summaries.iter().map(|it| (it.start, summary(it)));
    let mut entries: Vec<_> = holds.chain(summaries).collect();
    entries.sort_by_key(|(start, _)| *start);
    entries.into_iter().map(|(_, entry)| entry)
}

/// The log of every running sidecar ends somewhere, so those come last.
fn tell_of_gaps(gaps: &[Gap]) {
    let mut gaps: Vec<&Gap> = gaps.iter().collect();
    gaps.sort_by_key(|gap| gap.reason == Reason::LogEnds);
    for Gap { sidecar, from, to, reason } in gaps.iter().take(GAPS_SHOWN) {
        let to = to.map(|to| format!(" to {}", clock(to))).unwrap_or_default();
        output::say(format_args!("{sidecar}, from {}{to}: {reason}", clock(*from)));
    }
    if let more @ 1.. = gaps.len().saturating_sub(GAPS_SHOWN) {
        output::say(format_args!("--json lists {more} more gaps"));
    }
}

fn hold_as_row(hold: &Hold) -> [String; HEADER.len()] {
    let held = output::elapsed(hold.end.duration_since(hold.start).unwrap_or_default());
    [
        clock(hold.start),
        if hold.ended.is_some() { held } else { format!(">={held}") },
        output::or_dash(hold.waited.map(output::elapsed)),
        hold.ended.clone().unwrap_or_else(|| "unknown".to_owned()),
        hold.token.to_string(),
        hold.limit.map_or_else(|| hold.mode.clone(), |limit| format!("{}({limit})", hold.mode)),
        hold.sidecar.clone(),
        output::or_dash(Some(hold.owner.clone())),
        hold.note.clone(),
    ]
}

fn summary_as_row(summary: &Summary) -> [String; HEADER.len()] {
    [
        clock(summary.start),
        output::elapsed(summary.held),
        output::elapsed(summary.waited),
        "unlocked".to_owned(),
        format!("{}..{}", summary.first_token, summary.last_token),
        "-".to_owned(),
        summary.sidecar.clone(),
        "-".to_owned(),
        format!("the sum of {} holds until {}", summary.holds, clock(summary.end)),
    ]
}

fn hold_as_json(hold: &Hold) -> Value {
    json!({"hold": {
        "name": hold.name,
        "fencingToken": hold.token.to_string(),
        "sidecar": hold.sidecar,
        "owner": hold.owner,
        "note": hold.note,
        "mode": hold.mode,
        "limit": hold.limit,
        "waitedSeconds": hold.waited.map(|waited| waited.as_secs_f64()),
        "startTime": clock(hold.start),
        "endTime": clock(hold.end),
        "ended": hold.ended,
    }})
}

fn summary_as_json(summary: &Summary) -> Value {
    json!({"summary": {
        "name": summary.name,
        "sidecar": summary.sidecar,
        "holds": summary.holds,
        "firstToken": summary.first_token.to_string(),
        "lastToken": summary.last_token.to_string(),
        "waitedSeconds": summary.waited.as_secs_f64(),
        "heldSeconds": summary.held.as_secs_f64(),
        "startTime": clock(summary.start),
        "endTime": clock(summary.end),
    }})
}

fn gap_as_json(gap: &Gap) -> Value {
    let (reason, records) = match gap.reason {
        Reason::Missing(count) => ("missing", Some(count)),
        Reason::Omitted(count) => ("omitted", Some(count)),
        Reason::Killed => ("killed", None),
        Reason::LogEnds => ("log_ends", None),
    };
    json!({"gap": {
        "sidecar": gap.sidecar,
        "reason": reason,
        "records": records,
        "startTime": clock(gap.from),
        "endTime": gap.to.map(clock),
    }})
}

fn clock(time: SystemTime) -> String {
    UnixMillis::from(time).to_string()
}
