//! A time as someone types it after an incident.

use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

use crate::time::UnixMillis;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const FORMS: &str = "give a time such as 2026-03-01T02:15:07Z, '2026-03-01 03:15 +01:00', 02:15, \
    '2h ago' or Unix seconds; one without a zone is UTC";

/// As long as its last digit: `02:15` is that whole minute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub start: SystemTime,
    pub length: Duration,
}

impl Moment {
    pub fn end(self) -> SystemTime {
        self.start + self.length
    }

    /// Whether any of it is from `start` to `end`.
    pub fn meets(self, start: SystemTime, end: SystemTime) -> bool {
        start < self.end() && self.start <= end
    }

    fn parse(text: &str, now: SystemTime) -> Option<Self> {
        let text = text.trim();
        if let Some(age) = text.strip_suffix("ago") {
            let start = now.checked_sub(humantime::parse_duration(age.trim()).ok()?)?;
            return Some(Self { start, length: SECOND });
        }
        // Fewer digits are more likely a date or a time of day, and more are milliseconds.
        if let (Ok(number), 10 | 13) = (text.parse::<u64>(), text.len()) {
            let unit = if text.len() == 10 { 1000 } else { 1 };
            let length = Duration::from_millis(unit);
            return Some(Self { start: UnixMillis(number * unit).into(), length });
        }
        let text = text.to_ascii_uppercase();
        match text.split_once(['T', ' ']).filter(|(date, _)| !date.contains(':')) {
            Some((date, clock)) => Self::on(date, clock),
            // The last time that the clock showed it. Its zone may be a day ahead.
            None => [now + DAY, now, now - DAY, now - 2 * DAY]
                .into_iter()
                .filter_map(|day| Self::on(&UnixMillis::from(day).to_string()[..10], &text))
                .find(|moment| moment.start <= now),
        }
    }

    fn on(date: &str, clock: &str) -> Option<Self> {
        let clock = clock.trim();
        let zone_start = clock.find(|it: char| !matches!(it, '0'..='9' | ':' | '.'));
        let (clock, zone) = clock.split_at(zone_start.unwrap_or(clock.len()));
        let (seconds, length) = match clock.matches(':').count() {
            1 => (":00", MINUTE),
            _ if clock.contains('.') => ("", Duration::from_millis(1)),
            _ => ("", SECOND),
        };
        let padding = if clock.find(':') == Some(1) { "0" } else { "" };
        let local = humantime::parse_rfc3339(&format!("{date}T{padding}{clock}{seconds}Z")).ok()?;
        let start = match zone.trim().trim_end_matches("UTC").trim_end().split_at_checked(1) {
            None | Some(("Z", "")) => local,
            Some(("+", offset)) => local - parse_offset(offset)?,
            Some(("-", offset)) => local + parse_offset(offset)?,
            Some(_) => return None,
        };
        Some(Self { start, length })
    }
}

/// `01`, `0100` or `01:00`.
fn parse_offset(text: &str) -> Option<Duration> {
    let (hours, minutes) = text.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "0" } else { minutes.trim_start_matches(':') };
    let (hours, minutes): (u32, u32) = (hours.parse().ok()?, minutes.parse().ok()?);
    (hours < 24 && minutes < 60).then(|| MINUTE * (hours * 60 + minutes))
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, SystemTime::now()).ok_or(FORMS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<(String, u128)> {
        let moment =
            Moment::parse(text, humantime::parse_rfc3339("2026-03-01T09:00:00Z").unwrap())?;
        Some((UnixMillis::from(moment.start).to_string(), moment.length.as_millis()))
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
