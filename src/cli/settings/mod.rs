//! Settings from variables, as templates, env files and Secrets deliver them.
//!
//! clap takes a variable as it stands, and blames its flag. So the variables are cleaned before it
//! reads them, and named after an error. A new flag needs nothing more.

mod misspelling;
mod origins;
mod variables;

use std::{env, process};

use clap::{ArgMatches, Command, Parser, parser::ValueSource};

pub use origins::Origins;

use super::{exit, output};

/// A setting that these miss could let two holders in.
const TAKERS_OF_LOCKS: [&str; 4] = ["serve", "run", "elect", "partitions"];

/// Like `T::parse`, and also says which variables were read.
///
/// # Safety
///
/// It changes the environment, so the process must have no other thread.
#[expect(unsafe_code)]
pub unsafe fn parse<T: Parser>() -> (T, Origins) {
    let declared = T::command();
    let Some(command) = env::args_os().nth(1).and_then(|name| declared.find_subcommand(name))
    else {
        return (T::parse(), Origins::default());
    };
    for (name, value) in variables::cleaned(command) {
        match value {
            Some(value) => unsafe { env::set_var(name, value) },
            None => unsafe { env::remove_var(name) },
        }
    }
    let slips = misspelling::find(&declared, command);

    // clap reads a variable when its flag is declared, so `declared` has the raw ones.
    let program = T::command().mut_subcommands(|it| it.mut_args(variables::explain_switch));
    let matches = program.try_get_matches().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let _ = error.print();
        refuse(origins::suspects(command, &error).into_iter().chain(slips.clone()))
    });
    let (_, given) = matches.subcommand().expect("a command was named");
    check(command, given, slips);
    let parsed = T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (parsed, Origins::new(command, given))
}

/// Stops at a slip that could lead to other locks than were meant, and warns of any other.
fn check(command: &Command, given: &ArgMatches, slips: Vec<String>) {
    let (mut faults, mut warnings) = match TAKERS_OF_LOCKS.contains(&command.get_name()) {
        true => (slips, Vec::new()),
        false => (Vec::new(), slips),
    };
    for flag in command.get_arguments() {
        if given.value_source(flag.get_id().as_str()) == Some(ValueSource::EnvVariable) {
            faults.extend(variables::mangled_name(flag));
            warnings.extend(variables::mangled_text(flag));
        }
    }
    warnings.iter().for_each(|warning| output::say(format_args!("warning: {warning}")));
    if !faults.is_empty() {
        refuse(faults);
    }
}

fn refuse(lines: impl IntoIterator<Item = String>) -> ! {
    lines.into_iter().for_each(output::say);
    process::exit(exit::USAGE.into())
}
