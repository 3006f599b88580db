//! Which flags were set by a variable, so that an error about one can name the variable.

use crate::client;

#[derive(Default)]
pub struct Origins(Vec<Origin>);

struct Origin {
    flag: String,
    variable: String,
}

impl Origins {
    pub(super) fn add(&mut self, flag: &str, variable: String) {
        self.0.push(Origin { flag: format!("--{flag}"), variable });
    }

    /// A line for each variable that may be behind `error`.
    pub fn behind(&self, error: &anyhow::Error) -> Vec<String> {
        match error.downcast_ref() {
            // The sidecar and the client speak of fields, and not of flags.
            Some(client::Error::Invalid(_)) => self.0.iter().map(Origin::describe).collect(),
            Some(_) => Vec::new(),
            None => self.of_flags_in(&format!("{error:#}")),
        }
    }

    pub(super) fn of_flags_in(&self, message: &str) -> Vec<String> {
        let words = || message.split(|it: char| !it.is_alphanumeric() && it != '-');
        let is_named = |origin: &&Origin| words().any(|word| word == origin.flag);
        self.0.iter().filter(is_named).map(Origin::describe).collect()
    }
}

impl Origin {
    fn describe(&self) -> String {
        format!("{} was set by the variable {}", self.flag, self.variable)
    }
}
