//! Variables that were surely meant for a flag, and that no flag reads.
//!
//! They stay unread, because reading one now could move a running fleet to other locks. Other
//! unknown variables are no mistake: Kubernetes and `sidelock run` set some.

use std::env;

use clap::Command;
use strsim::osa_distance;

use super::variables::is_of_a_service;
use crate::tidy::tidy;

const STEM: &str = "SIDELOCK_";
/// From this length on, a name is still recognised with two slips after its stem.
const LONG_NAME: usize = STEM.len() + 6;

/// A line for each variable that was meant for `command`.
pub fn find(program: &Command, command: &Command) -> Vec<String> {
    let is_read = |name: &str| program.get_subcommands().flat_map(variables).any(|it| it == name);
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| !is_read(name) && !is_of_a_service(name))
        .filter_map(|name| {
            let meant = meaning(&name, command)?;
            Some(format!(
                "the variable {name:?} is not read; write {meant}, or remove it to stay with the \
                 setting that has been in use"
            ))
        })
        .collect()
}

fn variables(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().filter_map(|flag| flag.get_env()?.to_str())
}

fn meaning<'a>(name: &str, command: &'a Command) -> Option<&'a str> {
    let name = tidy(name).to_uppercase().replace(['-', '.'], "_");
    let distances = variables(command).map(|known| (osa_distance(&name, known), known));
    let (slips, nearest) = distances.min()?;
    // Two slips in the stem may be another program's name, such as SHEDLOCK.
    let most = if name.starts_with(STEM) && nearest.len() >= LONG_NAME { 2 } else { 1 };
    (slips <= most).then_some(nearest)
}
