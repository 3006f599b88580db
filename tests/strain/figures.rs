//! What a scenario measured, each with its limit. `--nocapture` shows it.

use std::ops::RangeBounds;

use crate::size::is_full;

/// For a count, such as bytes or requests, which a slow machine does not raise.
#[track_caller]
pub fn limit(what: &str, value: f64, most: f64) {
    check(&format!("{what} (at most {most})"), value, ..=most);
}

/// For a speed, which only the full size is held to.
#[track_caller]
pub fn target(what: &str, value: f64, most: f64) {
    if is_full() {
        limit(what, value, most);
    }
}

/// The same where more is better.
#[track_caller]
pub fn floor(what: &str, value: f64, least: f64) {
    if is_full() {
        check(&format!("{what} (at least {least})"), value, least..);
    }
}

#[track_caller]
fn check(what: &str, value: f64, allowed: impl RangeBounds<f64>) {
    println!("{value:>12.2}  {what}");
    assert!(allowed.contains(&value), "{value:.2} {what}");
}
