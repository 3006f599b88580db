//! What a sidecar logs with `--history`, as it is after a log shipper has had it: times may have
//! another zone, numbers may have become floats or text, and empty fields may be gone.

use std::time::SystemTime;

use anyhow::Context as _;
use serde_json::{Map, Value};

use super::call::{Call, OPEN, Outcome};
use crate::time::UnixMillis;

/// Times are Unix milliseconds.
pub struct Record<'a> {
    pub sidecar: &'a str,
    pub boot: u64,
    pub seq: u64,
    pub written: u64,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// A hold, or a summary of short ones.
    Call(Call<'a>),
    Omitted {
        records: u64,
        start: u64,
        end: u64,
    },
    Stopped,
    /// `started`, and the kinds of later releases. They only count in the sequence.
    Other,
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Record<'a> {
    pub fn new(fields: &'a Map<String, Value>) -> anyhow::Result<Self> {
        let it = Fields(fields);
        let (sidecar, boot, seq) = (it.text("sidecar")?, it.number("boot")?, it.number("seq")?);
        let kind = match it.text("history")? {
            "hold" => Kind::Call(hold(it, sidecar)?),
            "summary" => Kind::Call(summary(it, sidecar)?),
            "omitted" => Kind::Omitted {
                records: it.number("records")?,
                start: it.time("start")?,
                end: it.time("end")?,
            },
            "stopped" => Kind::Stopped,
            _ => Kind::Other,
        };
        // Many shippers take this field for their own.
        let written = it.time("timestamp").unwrap_or(match kind {
            Kind::Call(Call { end, .. }) | Kind::Omitted { end, .. } => end,
            Kind::Stopped | Kind::Other => boot,
        });
        Ok(Self { sidecar, boot, seq, written, kind })
    }
}

fn hold<'a>(it: Fields<'a>, sidecar: &'a str) -> anyhow::Result<Call<'a>> {
    let (start, held, token) = (it.time("start")?, it.number("held_ms")?, it.number("token")?);
    let (end, waited, ended) = (start + held, it.number("waited_ms").ok(), it.text("ended").ok());
    let latest_end = match (it.number("valid_ms"), ended) {
        (Ok(valid), Some(_)) => end + valid,
        (_, Some("unlocked" | "abandoned" | "expired" | "unconfirmed" | "max_hold")) => end,
        _ => OPEN,
    };
    Ok(Call {
        name: it.text("name")?,
        sidecar,
        owner: it.text("owner").unwrap_or_default(),
        note: it.text("note").unwrap_or_default(),
        mode: it.text("mode")?,
        limit: it.number("limit").ok(),
        token: token as i64,
        last_token: token as i64,
        count: 1,
        asked: start.saturating_sub(waited.unwrap_or_default()),
        granted: Some(start),
        end,
        latest_end,
        freed: end + it.number("linger_ms").unwrap_or_default(),
        waited,
        held: Some(held),
        outcome: ended.map_or(Outcome::NoEnd, Outcome::Ended),
    })
}

fn summary<'a>(it: Fields<'a>, sidecar: &'a str) -> anyhow::Result<Call<'a>> {
    let (start, end) = (it.time("start")?, it.time("end")?);
    Ok(Call {
        name: it.text("name")?,
        sidecar,
        token: it.number("first_token")? as i64,
        last_token: it.number("last_token")? as i64,
        count: it.number("holds")?,
        asked: start,
        granted: Some(start),
        end,
        latest_end: end,
        freed: end,
        waited: Some(it.number("waited_ms")?),
        held: Some(it.number("held_ms")?),
        outcome: Outcome::Summed,
        ..Call::default()
    })
}

impl<'a> Fields<'a> {
    fn text(self, key: &str) -> anyhow::Result<&'a str> {
        self.read(key, "text", |it| it.as_str().filter(|text| !text.is_empty()))
    }

    /// No number of a record is over 2^53, so a float has it exactly, and sums cannot overflow.
    fn number(self, key: &str) -> anyhow::Result<u64> {
        self.read(key, "number", |it| {
            let number = it.as_f64().or_else(|| it.as_str()?.parse().ok())?;
            (0.0..=2f64.powi(53)).contains(&number).then(|| number.round() as u64)
        })
    }

    fn time(self, key: &str) -> anyhow::Result<u64> {
        self.read(key, "RFC 3339 time", |it| parse_time(it.as_str()?))
    }

    fn read<T>(
        self,
        key: &str,
        what: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> anyhow::Result<T> {
        self.0.get(key).and_then(convert).with_context(|| format!("no {what} in `{key}`"))
    }
}

/// RFC 3339, to Unix milliseconds. Without a zone it is UTC.
pub fn parse_time(text: &str) -> Option<u64> {
    let time: SystemTime = text.parse::<prost_types::Timestamp>().ok()?.try_into().ok()?;
    Some(UnixMillis::from(time).0)
}
