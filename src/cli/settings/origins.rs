//! Which flags were set by a variable, so that an error about one can name the variable.

use std::env;

use clap::{
    Arg, ArgMatches, Command,
    error::{ContextKind, ContextValue, ErrorKind},
    parser::ValueSource,
};

use crate::{client, store::etcd::EtcdFlags};

#[derive(Default)]
pub struct Origins(Vec<Origin>);

struct Origin {
    flag: String,
    variable: String,
}

impl Origins {
    pub(super) fn new(command: &Command, given: &ArgMatches) -> Self {
        let origin = |flag: &Arg| match given.value_source(flag.get_id().as_str()) {
            Some(ValueSource::CommandLine) => None,
            Some(ValueSource::EnvVariable) => Origin::of(flag),
            _ => {
                let long = flag.get_long()?;
                Some(Origin::new(long, EtcdFlags::fallback_variable(long)?))
            }
        };
        Self(command.get_arguments().filter_map(origin).collect())
    }

    /// A line for each variable that may be behind `error`.
    pub fn behind(&self, error: &anyhow::Error) -> Vec<String> {
        let message = format!("{error:#}");
        let words = || message.split(|it: char| !it.is_alphanumeric() && it != '-');
        let is_behind = |origin: &&Origin| match error.downcast_ref() {
            // The sidecar and the client speak of fields, and not of flags.
            Some(client::Error::Invalid(_)) => match &*origin.flag {
                // A command inherits these, and no field comes from them.
                "--addr" => message.starts_with("the address"),
                flag => flag != "--connect-timeout",
            },
            Some(_) => false,
            None => words().any(|word| word == origin.flag),
        };
        let describe = |it: &Origin| format!("{} was set by the variable {}", it.flag, it.variable);
        self.0.iter().filter(is_behind).map(describe).collect()
    }
}

/// A line for each variable that may be behind an error of clap, which tells no sources.
pub(super) fn suspects(command: &Command, error: &clap::Error) -> Vec<String> {
    let contexts = [ContextKind::InvalidArg, ContextKind::PriorArg].map(|kind| error.get(kind));
    let blamed = contexts.into_iter().flat_map(|context| match context {
        Some(ContextValue::String(flag)) => std::slice::from_ref(flag),
        Some(ContextValue::Strings(flags)) => flags,
        _ => &[],
    });
    // Each is given with its value, as in `--ttl <DURATION>`.
    let blamed: Vec<_> = blamed.filter_map(|flag| flag.split(' ').next()).collect();
    let lacks_a_flag = error.kind() == ErrorKind::MissingRequiredArgument
        && blamed.iter().any(|it| it.starts_with("--"));
    let origins = command.get_arguments().filter_map(Origin::of);
    origins
        // clap does not say which flag asked for the missing one.
        .filter(|origin| lacks_a_flag || blamed.contains(&&*origin.flag))
        .map(|it| format!("the variable {} sets {}, unless that is given", it.variable, it.flag))
        .collect()
}

impl Origin {
    fn new(long: &str, variable: String) -> Self {
        Self { flag: format!("--{long}"), variable }
    }

    /// `None` unless its variable is set.
    fn of(flag: &Arg) -> Option<Self> {
        let variable = flag.get_env().filter(|name| env::var_os(name).is_some())?;
        Some(Self::new(flag.get_long()?, variable.to_string_lossy().into_owned()))
    }
}
