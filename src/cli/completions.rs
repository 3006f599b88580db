//! `sidelock completions`.

use std::{
    io::{self, Write as _},
    process::ExitCode,
};

use clap::CommandFactory as _;

const EXAMPLES: &str = "\
Examples:
  source <(sidelock completions bash)
  sidelock completions zsh > \"${fpath[1]}/_sidelock\"
  sidelock completions fish > ~/.config/fish/completions/sidelock.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Command::command(), "sidelock", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
