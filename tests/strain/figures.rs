//! What a scenario measured. `--nocapture` shows it.

use std::fmt::Display;

use crate::size::is_full;

pub fn show(what: &str, value: impl Display) {
    println!("{value:>12.1}  {what}");
}

/// For a count, such as bytes or requests, which a slow machine does not raise.
#[track_caller]
pub fn limit(what: &str, value: f64, most: f64) {
    show(&format!("{what} (at most {most})"), value);
    assert!(value <= most, "{what}: {value:.1} is over {most}");
}

/// For a speed, which only the full size is held to.
#[track_caller]
pub fn target(what: &str, value: f64, most: f64) {
    if is_full() { limit(what, value, most) } else { show(what, value) }
}
