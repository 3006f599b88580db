//! A scenario has one body and two sizes. `STRAIN=full` picks the larger.

use std::{env, time::Duration};

pub fn is_full() -> bool {
    match env::var("STRAIN").unwrap_or_default().as_str() {
        "" | "small" => false,
        "full" => true,
        other => panic!("STRAIN is {other:?}, and must be small or full"),
    }
}

pub fn sized<T>(small: T, full: T) -> T {
    if is_full() { full } else { small }
}

pub fn seconds(small: u64, full: u64) -> Duration {
    Duration::from_secs(sized(small, full))
}
