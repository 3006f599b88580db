//! `sidelock history`, and all that the page knows of logs.
//!
//! `search` finds records, `record` reads one, and `archive` puts them together into calls.

mod archive;
mod call;
mod gaps;
mod listing;
mod moment;
mod record;
mod search;
mod spool;
mod succession;
mod verdict;

use std::{
    io::{self, IsTerminal as _},
    path::PathBuf,
    process::ExitCode,
};

pub use archive::Archive;
pub use call::{Call, OPEN, Outcome, Role};
pub use gaps::{Gap, Reason};
use listing::{Table, call_as_json, clock, gap_as_json, gap_as_text};
pub use moment::Moment;
pub use verdict::Verdict;

use crate::{
    cli::{exit, output},
    client::Error,
};

const GAPS_SHOWN: usize = 10;

const EXAMPLES: &str = "\
Reads the JSON logs of sidecars that run with --history, and needs no sidecar itself. They may be \
wrapped in other JSON, and gzipped. Exits with 1 if no hold matches.

Examples:
  kubectl logs -l app=web -c sidelock --tail=-1 --prefix | sidelock history migrate
  sidelock history nightly --at 02:15 logs/*.log export.json.gz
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
    archive.inputs.iter().filter(|it| !args.json || it.is_suspect()).for_each(output::say);

    let (mut verdict, mut table) = (args.at.map(Verdict::new), Table::default());
    let (mut has_match, mut last_before) = (false, None);
    archive.each_call(|call| {
        let role = verdict.as_mut().and_then(|verdict| verdict.add(&call));
        match (args.at, role) {
            (None, _) | (_, Some(Role::Held | Role::MayHaveHeld)) => has_match = true,
            (_, Some(Role::Lingered)) => {}
            (Some(at), _) => {
                let is_later = last_before.as_ref().is_none_or(|(end, _, _)| *end <= call.end);
                if call.end < at.start && is_later {
                    last_before = Some((call.end, call.last_token, call.sidecar.to_owned()));
                }
                return Ok(());
            }
        }
        if args.json { output::json(&call_as_json(&call, role)) } else { table.add(&call) }
    })?;
    table.flush()?;

    archive.gaps.retain(|gap| match args.at {
        Some(moment) => gap.bears_on(moment),
        None => !gap.is_edge() || gap.reason == Reason::LogEnds,
    });
    if args.json {
        archive.gaps.iter().try_for_each(|gap| output::json(&gap_as_json(gap)))?;
        return Ok(exit::answer(has_match));
    }
    if let Some((at, verdict)) = args.at.zip(verdict) {
        let has_gaps = !archive.gaps.is_empty() || archive.inputs.iter().any(|it| it.is_suspect());
        for sentence in verdict.sentences(&args.name, has_gaps) {
            output::say(format_args!("at {at}, {sentence}"));
        }
    } else if !has_match {
        output::say(format_args!("no record has a hold of {:?}", args.name));
    }
    if let Some((end, token, sidecar)) = last_before.filter(|_| !has_match) {
        let end = clock(end);
        output::say(format_args!("the last before was token {token} of {sidecar}, until {end}"));
    }
    tell_of_doubts(&archive);
    Ok(exit::answer(has_match))
}

fn tell_of_doubts(archive: &Archive) {
    archive.skew().into_iter().for_each(output::say);
    Gap::most_telling_first(&archive.gaps).take(GAPS_SHOWN).map(gap_as_text).for_each(output::say);
    if let more @ 1.. = archive.gaps.len().saturating_sub(GAPS_SHOWN) {
        output::say(format_args!("--json lists {more} more gaps"));
    }
    output::say(format_args!("sidecars in these logs: {}", archive.sidecars));
}
