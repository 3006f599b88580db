//! What of a variable belongs to its value.

use std::{env, ffi::OsStr};

use clap::{
    Arg, ArgAction, Command,
    builder::{BoolishValueParser, TypedValueParser},
};

use crate::tidy::{tidy, without_line_end};

/// Keeps even its empty value, for `serve` to refuse or to have confirmed.
const PREFIX: &str = "SIDELOCK_PREFIX";
/// With quotes or padding, these would name another lock or another leader.
const NAMES: [&str; 3] = ["SIDELOCK_ALSO", "SIDELOCK_ELECT", "SIDELOCK_ELECT_VALUE"];
/// Quotes and padding may be part of these, and do no harm.
const TEXTS: [&str; 4] = ["SIDELOCK_ID", "SIDELOCK_NOTE", "SIDELOCK_OWNER", "SIDELOCK_VALUE"];

/// Each variable of `command` that is set, with what it means. `None` counts as unset.
pub fn cleaned(command: &Command) -> Vec<(&str, Option<String>)> {
    let clean = |flag| {
        let (name, raw) = read(flag)?;
        Some((name, meaning(flag, name, &raw).map(str::to_owned)))
    };
    command.get_arguments().filter_map(clean).collect()
}

/// Has the error about a switch's variable say what to write.
pub fn explain_switch(flag: Arg) -> Arg {
    if !is_switch(&flag) {
        return flag;
    }
    flag.value_parser(|text: &str| position(text).ok_or("must be true or false"))
}

pub fn mangled_name(flag: &Arg) -> Option<String> {
    let (name, value) = mangled(flag, &NAMES)?;
    let (tidied, long) = (tidy(&value), flag.get_long()?);
    Some(format!(
        "{name} is {value:?}, which is another name than {tidied:?}; write {name}={tidied}, or give \
         --{long} if the quotes or padding are meant"
    ))
}

pub fn mangled_text(flag: &Arg) -> Option<String> {
    let (name, value) = mangled(flag, &TEXTS)?;
    Some(format!("{name} is {value:?}, and is used as given, with the quotes or padding around it"))
}

/// Kubernetes sets `NAME_PORT…` and `NAME_SERVICE_…` for a Service of any name.
pub fn is_of_a_service(name: &str) -> bool {
    name.split('_').any(|word| word == "PORT" || word == "SERVICE")
}

fn mangled<'a>(flag: &'a Arg, among: &[&str]) -> Option<(&'a str, String)> {
    read(flag).filter(|(name, value)| among.contains(name) && tidy(value) != value)
}

fn read(flag: &Arg) -> Option<(&str, String)> {
    let name = flag.get_env()?.to_str()?;
    Some((name, env::var(name).ok()?))
}

fn meaning<'a>(flag: &Arg, name: &str, raw: &'a str) -> Option<&'a str> {
    let (tidied, literal) = (tidy(raw), without_line_end(raw));
    if name == PREFIX {
        Some(literal)
    } else if flag.is_hide_env_values_set() {
        // Only etcd can tell what belongs to a password.
        Some(raw).filter(|_| !tidied.is_empty())
    } else if NAMES.contains(&name) || TEXTS.contains(&name) {
        Some(literal).filter(|it| !it.is_empty())
    } else if is_of_a_service(name) && tidied.contains("://") {
        // A Service called sidelock-ui sets SIDELOCK_UI_PORT to its URL.
        None
    } else if is_switch(flag) && position(tidied) == Some(false) {
        // So that it conflicts with nothing.
        None
    } else {
        Some(tidied).filter(|it| !it.is_empty())
    }
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

fn position(switch: &str) -> Option<bool> {
    BoolishValueParser::new().parse_ref(&Command::default(), None, OsStr::new(switch)).ok()
}
