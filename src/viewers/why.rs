//! `sidelock why`.

use std::{pin::pin, process::ExitCode, time::Duration};

use clap::builder::NonEmptyStringValueParser;

use super::live::{Board, Waits, feed};
use crate::{
    cli::{asking::Asking, output},
    client::Error,
};

/// The sidecar sends every ticket of the cluster.
const LISTING_PATIENCE: Duration = Duration::from_secs(60);

const EXAMPLES: &str = "\
Follows the waits across names, owners and pods to the hold that is in everyone's way, and changes \
nothing.

Examples:
  sidelock why account/17
  sidelock why account/17 --json | jq -r '.chain[-1].sidecar'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The lock or election
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,

    #[command(flatten)]
    asking: Asking,
}

pub async fn run(Args { name, asking }: Args) -> anyhow::Result<ExitCode> {
    let mut board = Board::new(LISTING_PATIENCE);
    board.fill(pin!(feed(asking.client()?, String::new())), LISTING_PATIENCE).await?;
    if let Some(cause) = board.staleness() {
        return Err(Error::Unavailable(cause.to_owned()).into());
    }
    let why = Waits::of(&board).why(&name);
    if asking.json {
        output::json(&serde_json::to_value(why)?)?;
    } else {
        why.sentences.iter().try_for_each(output::line)?;
        if let Some(words) = why.command {
            output::line(format_args!("  {}", output::shell(&words)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
