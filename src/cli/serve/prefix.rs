//! Refuses a prefix that looks like a slip, under which a sidecar would grant locks that others hold.
//!
//! It is never corrected, because that would split a fleet that already runs with it. Such a fleet
//! confirms it in a setting of its own, which sidecars of earlier releases ignore.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::tidy::{oddity_of_prefix, tidy};

pub const DEFAULT: &str = "sidelock/";

/// What is left needs no quotes in a shell, YAML or an env file.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// The lines of a refusal, or none.
pub fn problems(prefix: &str, confirmation: Option<&str>) -> Vec<String> {
    let needed = confirmation_of(prefix);
    if confirmation == Some(&needed) {
        return Vec::new();
    }
    let mut lines = Vec::new();
    if let Some(other) = confirmation {
        lines.push(format!(
            "--confirm-prefix {other} is for another prefix than {prefix:?}; set the --prefix that \
             it confirms, or remove it"
        ));
    }
    if let Some(oddity) = oddity_of_prefix(prefix) {
        lines.extend([
            format!(
                "--prefix {prefix:?} {oddity}; sidecars exclude each other only under the very \
                 same prefix"
            ),
            format!(
                "if that is a slip, write the prefix of your other sidecars, such as \
                 SIDELOCK_PREFIX={}",
                likely_meaning(prefix)
            ),
            format!(
                "if it is meant, or running sidecars already use it, keep it and add \
                 SIDELOCK_CONFIRM_PREFIX={needed}"
            ),
        ]);
    }
    lines
}

/// It spells out one prefix, so that it lets no later slip through.
fn confirmation_of(prefix: &str) -> String {
    let spelled = if prefix.is_empty() { "empty" } else { prefix };
    format!("odd:{}", utf8_percent_encode(spelled, ESCAPED))
}

fn likely_meaning(prefix: &str) -> String {
    let tidied = tidy(prefix);
    let guess = format!("{}/", tidied.strip_suffix('/').unwrap_or(tidied));
    if oddity_of_prefix(&guess).is_none() { guess } else { DEFAULT.to_owned() }
}
