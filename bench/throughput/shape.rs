//! The rows of the comparison.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Error, Result, bail, ensure};
use serde::Serialize;

use crate::load::Load;

const MAX_CALLERS: usize = 10_000;
const MAX_SIDECARS: usize = 256;

/// Callers are spread evenly over the locks and over the sidecars.
#[derive(Clone, Copy, Serialize)]
pub struct Shape {
    pub callers: usize,
    pub locks: usize,
    pub sidecars: usize,
}

impl Shape {
    pub fn load(self, work: Duration, length: Duration) -> Load {
        let Self { callers, locks, sidecars } = self;
        Load { callers, locks, sidecars, work, length }
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Result<Vec<usize>, _> = text.split('/').map(str::parse).collect();
        let Ok(&[callers, locks, sidecars]) = numbers.as_deref() else {
            bail!("write CALLERS/LOCKS/SIDECARS, such as 64/1/8");
        };
        ensure!((1..=MAX_CALLERS).contains(&callers), "give 1 to {MAX_CALLERS} callers");
        ensure!((1..=callers).contains(&locks), "give 1 to {callers} locks");
        let most = callers.min(MAX_SIDECARS);
        ensure!((1..=most).contains(&sidecars), "give 1 to {most} sidecars");
        Ok(Self { callers, locks, sidecars })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        let parts = [(self.callers, "caller"), (self.locks, "lock"), (self.sidecars, "sidecar")];
        f.write_str(&parts.map(|(number, what)| count(number, what)).join(", "))
    }
}
