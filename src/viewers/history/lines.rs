//! Picks history records out of logs that have prefixes, broken lines and other programs' output.

use std::{
    io::{self, BufRead, Read},
    time::SystemTime,
};

use serde::{Deserialize, Deserializer, de::Error as _};

/// Far more than a record has. A longer line is read in pieces.
const MAX_LINE_BYTES: u64 = 256 << 10;
/// How many objects may begin in one line. A line that was cut runs into the next.
const MAX_STARTS: usize = 16;

/// What a sidecar logs with `--history`.
#[derive(Deserialize)]
pub struct Record {
    #[serde(deserialize_with = "time")]
    pub timestamp: SystemTime,
    pub sidecar: String,
    pub boot: u64,
    pub seq: u64,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Deserialize)]
#[serde(tag = "history", rename_all = "lowercase")]
pub enum Kind {
    Hold {
        name: String,
        token: i64,
        owner: String,
        note: String,
        mode: String,
        limit: Option<u32>,
        waited_ms: Option<u64>,
        #[serde(deserialize_with = "time")]
        start: SystemTime,
        held_ms: u64,
        ended: Option<String>,
    },
    Summary {
        name: String,
        holds: u64,
        first_token: i64,
        last_token: i64,
        waited_ms: u64,
        held_ms: u64,
        #[serde(deserialize_with = "time")]
        start: SystemTime,
        #[serde(deserialize_with = "time")]
        end: SystemTime,
    },
    Omitted {
        records: u64,
        #[serde(deserialize_with = "time")]
        start: SystemTime,
        #[serde(deserialize_with = "time")]
        end: SystemTime,
    },
    Stopped,
    /// `started`, and the kinds of later releases. They only count in the sequence.
    #[serde(other)]
    Other,
}

pub fn each_record(
    mut log: impl BufRead,
    mut take: impl FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    let mut line = Vec::new();
    while log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        if text.contains("\"history\"") {
            // Inside a JSON string the quote would be escaped, so no note can pass for a record.
            let starts = text.match_indices("{\"").take(MAX_STARTS);
            starts.filter_map(|(start, _)| record_at(&text[start..])).try_for_each(&mut take)?;
        }
        line.clear();
    }
    Ok(())
}

/// Ignores whatever follows it.
fn record_at(text: &str) -> Option<Record> {
    serde_json::Deserializer::from_str(text).into_iter().next()?.ok()
}

fn time<'de, D: Deserializer<'de>>(input: D) -> Result<SystemTime, D::Error> {
    humantime::parse_rfc3339(&String::deserialize(input)?).map_err(D::Error::custom)
}
