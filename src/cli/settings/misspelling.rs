//! Variables that were surely meant for a flag, and that no flag reads.
//!
//! They stay unread, because reading one now could move a running fleet to other locks. Other
//! unknown variables are no mistake: Kubernetes sets some for a Service called `sidelock`.

use std::env;

use clap::Command;

use crate::tidy::tidy;

/// From this length on, a name may differ in two neighbouring letters and still be recognised.
const LONG_NAME: usize = "SIDELOCK_".len() + 6;

pub fn warnings(program: &Command, command: &Command) -> Vec<String> {
    let is_read = |name: &str| program.get_subcommands().flat_map(variables).any(|it| it == name);
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| !is_read(name))
        .filter_map(|name| {
            let tidied = tidy(&name).to_uppercase();
            let meant = variables(command).find(|known| is_one_slip_from(&tidied, known))?;
            Some(format!("warning: the variable {name:?} is ignored; did you mean {meant}?"))
        })
        .collect()
}

fn variables(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().filter_map(|flag| flag.get_env()?.to_str())
}

fn is_one_slip_from(name: &str, known: &str) -> bool {
    let same = |(one, other): &(u8, u8)| one == other;
    let start = name.bytes().zip(known.bytes()).take_while(same).count();
    let end = name.bytes().rev().zip(known.bytes().rev()).take_while(same).count();
    let shared = (start + end).min(name.len()).min(known.len());
    name.len().max(known.len()) - shared <= if known.len() >= LONG_NAME { 2 } else { 1 }
}
