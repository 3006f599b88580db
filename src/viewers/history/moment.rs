//! A time as someone types it after an incident.

use std::{fmt, str::FromStr};

use super::record::parse_time;
use crate::time::UnixMillis;

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const DAY: u64 = 24 * 60 * MINUTE;
const FORMS: &str = "give a time such as 2026-03-01T02:15:07Z, '2026-03-01 03:15 +01:00', 02:15, \
    '2h ago' or Unix seconds; one without a zone is UTC";

/// As long as its last digit: `02:15` is that whole minute. In Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub start: u64,
    pub length: u64,
}

impl Moment {
    pub fn end(self) -> u64 {
        self.start + self.length
    }

    /// Whether any of it is from `start` to `end`.
    pub fn meets(self, start: u64, end: u64) -> bool {
        start < self.end() && self.start <= end
    }

    fn parse(text: &str, now: u64) -> Option<Self> {
        let text = text.trim();
        if let Some(age) = text.strip_suffix("ago") {
            let age = humantime::parse_duration(age.trim()).ok()?.as_millis();
            let start = now.checked_sub(age.try_into().ok()?)?;
            return Some(Self { start: start - start % SECOND, length: SECOND });
        }
        // Fewer digits are more likely a date or a time of day, and more are milliseconds.
        if let (Ok(number), 10 | 13) = (text.parse::<u64>(), text.len()) {
            let length = if text.len() == 10 { SECOND } else { 1 };
            return Some(Self { start: number * length, length });
        }
        let text = text.to_ascii_uppercase();
        match text.split_once(['T', ' ']).filter(|(date, _)| !date.contains(':')) {
            Some((date, clock)) => Self::on(date, clock),
            // The last time that the clock showed it. Its zone may be a day ahead.
            None => [now + DAY, now, now - DAY, now - 2 * DAY]
                .into_iter()
                .filter_map(|day| Self::on(&UnixMillis(day).to_string()[..10], &text))
                .find(|moment| moment.start <= now),
        }
    }

    fn on(date: &str, clock: &str) -> Option<Self> {
        let clock = clock.trim();
        let zone_start = clock.find(|it: char| !matches!(it, '0'..='9' | ':' | '.'));
        let (clock, zone) = clock.split_at(zone_start.unwrap_or(clock.len()));
        let (seconds, length) = match clock.matches(':').count() {
            1 => (":00", MINUTE),
            _ if clock.contains('.') => ("", 1),
            _ => ("", SECOND),
        };
        let padding = if clock.find(':') == Some(1) { "0" } else { "" };
        let zone = zone.trim_end_matches("UTC").trim();
        Some(Self {
            start: parse_time(&format!("{date}T{padding}{clock}{seconds}{zone}"))?,
            length,
        })
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, UnixMillis::now().0).ok_or(FORMS)
    }
}

/// In a form that means the same whenever and wherever it is read.
impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.length {
            MINUTE => 16,
            SECOND => 19,
            _ => 23,
        };
        write!(formatter, "{:.digits$}Z", UnixMillis(self.start).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<(String, u64)> {
        let moment = Moment::parse(text, parse_time("2026-03-01T09:00:00.250Z").unwrap())?;
        assert_eq!(Moment::parse(&moment.to_string(), 0), Some(moment));
        Some((UnixMillis(moment.start).to_string(), moment.length))
    }

    #[test]
    fn a_time_lasts_as_long_as_its_last_digit() {
        for (text, start, millis) in [
            ("2026-03-01T02:15:07.250Z", "2026-03-01T02:15:07.250Z", 1),
            ("2026-03-01t02:15:07z", "2026-03-01T02:15:07.000Z", 1000),
            (" 2026-03-01 02:15 UTC", "2026-03-01T02:15:00.000Z", 60_000),
            ("2026-03-01 02:15:07 +0000 UTC", "2026-03-01T02:15:07.000Z", 1000),
            ("2026-03-01T00:15:07+05:30", "2026-02-28T18:45:07.000Z", 1000),
            ("2026-03-01 02:15 -08", "2026-03-01T10:15:00.000Z", 60_000),
            ("2:15", "2026-03-01T02:15:00.000Z", 60_000),
            ("23:59:30 UTC", "2026-02-28T23:59:30.000Z", 1000),
            ("23:00 -11:00", "2026-02-28T10:00:00.000Z", 60_000),
            ("1h 30m ago", "2026-03-01T07:30:00.000Z", 1000),
            ("1772355600", "2026-03-01T09:00:00.000Z", 1000),
            ("1772355600123", "2026-03-01T09:00:00.123Z", 1),
        ] {
            assert_eq!(parse(text), Some((start.to_owned(), millis)), "{text}");
        }
    }

    #[test]
    fn what_could_mean_another_time_is_refused() {
        for text in ["", "last night", "0215", "2026-03-01", "2:15 pm", "02:15 CET", "25:00", "é:é"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
