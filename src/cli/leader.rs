//! `sidelock leader`.

use std::{io, process::ExitCode};

use serde_json::json;

use super::{asking::Asking, exit, output};
use crate::client::Election;

const EXAMPLES: &str = "\
Prints the leader's value, and exits with 1 if there is no leader.

Examples:
  sidelock leader scheduler
  sidelock leader scheduler --watch --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The election
    name: String,

    /// Print a line whenever the answer changes
    #[arg(long, short, env = "SIDELOCK_WATCH")]
    watch: bool,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.asking.client()?;
    if args.watch {
        let mut observer = client.observe(&args.name);
        loop {
            show(&observer.next().await?, args.asking.json)?;
        }
    }
    let election = client.leader(&args.name).await?.map_or(Election::Vacant, Election::Led);
    if election == Election::Vacant && !args.asking.json {
        // Not on stdout, where a script would take it for a value.
        output::say(format_args!("{:?} has no leader", args.name));
    } else {
        show(&election, args.asking.json)?;
    }
    Ok(exit::answer(election != Election::Vacant))
}

fn show(election: &Election, as_json: bool) -> io::Result<()> {
    let (text, json) = match election {
        Election::Led(leader) => {
            let value = String::from_utf8_lossy(&leader.value);
            let json = json!({
                "state": "led",
                "value": value,
                "fencingToken": leader.token.to_string(),
                "sidecar": leader.sidecar,
            });
            (value, json)
        }
        Election::Vacant => ("(no leader)".into(), json!({ "state": "vacant" })),
        Election::Unsure => ("(unsure)".into(), json!({ "state": "unsure" })),
    };
    if as_json { output::json(&json) } else { output::line(text) }
}
