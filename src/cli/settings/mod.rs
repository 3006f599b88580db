//! Settings from variables, as templates, env files and Secrets deliver them.
//!
//! clap would take a variable as it stands, and blame its flag. So every variable that a flag
//! declares is read here, tidied, and put on the command line. A new flag needs nothing more.

mod misspelling;
mod origins;

use std::{any::TypeId, env, ffi::OsString, process};

use clap::{
    Arg, Command, Parser, ValueHint,
    builder::{BoolishValueParser, TypedValueParser},
    error::ErrorKind,
    parser::ValueSource,
};

pub use origins::Origins;

use super::{exit, output};
use crate::{
    store::etcd::EtcdFlags,
    tidy::{tidy, without_line_end},
};

/// Keeps even its empty value, which earlier releases took as a prefix like any other.
const PREFIX: &str = "SIDELOCK_PREFIX";
/// With quotes or padding, these would name another lock or another leader.
const NAMES: [&str; 3] = ["SIDELOCK_ALSO", "SIDELOCK_ELECT", "SIDELOCK_ELECT_VALUE"];
/// A setting that these miss could let two holders in.
const TAKERS_OF_LOCKS: [&str; 3] = ["serve", "run", "elect"];

/// Like `T::parse`, and also says which variables were read.
pub fn parse<T: Parser>() -> (T, Origins) {
    let mut words: Vec<OsString> = env::args_os().collect();
    let mut origins = Origins::default();
    let declared = T::command();
    let mut blind = T::command().mut_subcommands(|it| it.mut_args(|flag| flag.env(None)));

    // Asking for help ends this parse too.
    let typed = blind.clone().ignore_errors(true).try_get_matches_from(&words);
    let Some((name, typed)) = typed.ok().and_then(|mut it| it.remove_subcommand()) else {
        return (T::parse(), origins);
    };
    let command = declared.find_subcommand(name).expect("it was just parsed");
    let slips = misspelling::find(&declared, command);
    if TAKERS_OF_LOCKS.contains(&command.get_name()) && !slips.is_empty() {
        slips.into_iter().for_each(output::say);
        process::exit(exit::USAGE.into())
    }
    slips.iter().for_each(|slip| output::say(format_args!("warning: {slip}")));
    let is_open =
        |flag: &&Arg| typed.value_source(flag.get_id().as_str()) != Some(ValueSource::CommandLine);
    for flag in command.get_arguments().filter(is_open) {
        let (Some(long), Some(variable)) = (flag.get_long(), flag.get_env()) else { continue };
        let variable = variable.to_string_lossy();
        match env::var_os(&*variable).and_then(|raw| value(flag, &variable, raw)) {
            Some(value) => {
                // Straight after the command's name, where it cannot be taken for a child's word.
                words.splice(2..2, word(flag, long, &variable, value));
                origins.add(long, variable.into_owned());
            }
            None => {
                EtcdFlags::fallback_variable(long).into_iter().for_each(|it| origins.add(long, it))
            }
        }
    }

    let parsed = blind.try_get_matches_from_mut(words).and_then(|it| T::from_arg_matches(&it));
    let parsed = parsed.unwrap_or_else(|error| {
        if !error.use_stderr() {
            // This help shows the variables.
            T::parse();
        }
        let _ = error.print();
        // Only if a flag is missing does the usage, which follows, show the one that asked for it.
        let rendered = error.to_string();
        let complaint = match rendered.split_once("\n\n") {
            Some((complaint, _)) if error.kind() != ErrorKind::MissingRequiredArgument => complaint,
            _ => &rendered,
        };
        origins.of_flags_in(complaint).into_iter().for_each(output::say);
        process::exit(exit::USAGE.into())
    });
    (parsed, origins)
}

/// What a variable means, or `None` if it counts as unset.
fn value(flag: &Arg, variable: &str, raw: OsString) -> Option<OsString> {
    let Some(text) = raw.to_str() else { return Some(raw) };
    let (tidied, literal) = (tidy(text), without_line_end(text));
    let meant = if variable == PREFIX {
        // `serve` refuses an odd one, however it was given.
        literal
    } else if flag.is_hide_env_values_set() {
        // Only etcd can tell what belongs to a password.
        Some(text).filter(|_| !tidied.is_empty())?
    } else if is_free_text(flag) {
        if tidied != literal && NAMES.contains(&variable) {
            output::say(format_args!(
                "{variable} is {literal:?}, which is another name than {tidied:?}; write \
                 {variable}={tidied}, or give --{} if the quotes or padding are meant",
                flag.get_long().unwrap_or_default()
            ));
            process::exit(exit::USAGE.into())
        } else if tidied != literal {
            output::say(format_args!(
                "warning: {variable} is {literal:?}, and is used as given, with the quotes or \
                 padding around it"
            ));
        }
        Some(literal).filter(|it| !it.is_empty())?
    } else {
        Some(tidied).filter(|it| !it.is_empty())?
    };
    Some(meant.into())
}

/// Names and notes. Text with a syntax has a type of its own, or a hint.
fn is_free_text(flag: &Arg) -> bool {
    let parsed = flag.get_value_parser().type_id();
    (parsed == TypeId::of::<String>() || parsed == TypeId::of::<OsString>())
        && flag.get_value_hint() == ValueHint::Unknown
}

/// A switch that is off gives no word, so that it conflicts with nothing.
fn word(flag: &Arg, long: &str, variable: &str, value: OsString) -> Option<OsString> {
    if flag.get_action().takes_values() {
        return Some([format!("--{long}=").into(), value].into_iter().collect());
    }
    let Ok(is_on) = BoolishValueParser::new().parse_ref(&Command::default(), None, &value) else {
        output::say(format_args!("{variable} is {value:?}, but must be true or false"));
        process::exit(exit::USAGE.into())
    };
    is_on.then(|| format!("--{long}").into())
}
