//! Percentiles, and numbers as people read them.

use std::{fmt, time::Duration};

use serde::Serialize;

/// Measurements of one thing, in rising order.
#[derive(Serialize)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// By nearest rank; not a number if there are no samples.
    pub fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        let lower = self.percentile(50);
        self.0.get(self.0.len() / 2).map_or(lower, |upper| lower.midpoint(*upper))
    }

    pub fn min(&self) -> f64 {
        self.percentile(0)
    }

    pub fn max(&self) -> f64 {
        self.percentile(100)
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

/// The median and, if there is one, the spread.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&rounded(self.median()))?;
        if self.0.len() > 1 {
            write!(f, " ({} to {})", rounded(self.min()), rounded(self.max()))?;
        }
        Ok(())
    }
}

pub fn rounded(value: f64) -> String {
    match value {
        _ if !value.is_finite() => "-".to_owned(),
        _ if value.fract() == 0.0 || value >= 100.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
