use std::time::Duration;

use crate::{cli::output, client::Error};

const LONGEST_DEFAULT_GRACE: Duration = Duration::from_secs(10);
const LONGEST_MARGIN: Duration = Duration::from_millis(500);

/// When to stop a command, counted back from the end of its validity.
///
/// Renewals come every third of the `ttl`, so two thirds are always left when an outage begins.
/// The defaults take at most 30%, and the rest is the outage that a command rides through.
#[derive(Clone, Copy)]
pub struct Timing {
    /// From TERM to KILL.
    pub grace: Duration,
    /// From KILL to the end, for a busy machine to carry it out.
    pub margin: Duration,
}

impl Timing {
    pub fn new(longest_validity: Duration, grace: Option<Duration>) -> Result<Self, Error> {
        let grace = grace.unwrap_or(LONGEST_DEFAULT_GRACE.min(longest_validity / 5));
        if grace > longest_validity / 3 {
            return Err(Error::Invalid(format!(
                "--grace {} needs a --ttl, and any --max-hold, of at least {}",
                output::exact(grace),
                output::exact(grace.saturating_mul(3)),
            )));
        }
        Ok(Self { grace, margin: LONGEST_MARGIN.min(longest_validity / 10) })
    }

    /// From TERM to the end.
    pub fn warning(self) -> Duration {
        self.grace + self.margin
    }
}
