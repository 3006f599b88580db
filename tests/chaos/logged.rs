//! What `sidelock history` makes of the sidecars' logs, for the checks to compare.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::ensure;
use serde_json::Value;

use crate::{
    history::{Entry, Event, Logged, Micros, Record, Recorder, Step},
    support::{SIDELOCK, clean_command},
};

/// Each sidecar's id is its number, and each call's owner is its number.
pub fn record(history: &Recorder, logs: &[PathBuf]) -> anyhow::Result<()> {
    for name in history.read(names) {
        let output =
            clean_command(SIDELOCK).args(["history", "--json", &name]).args(logs).output()?;
        ensure!(output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        for line in String::from_utf8(output.stdout)?.lines() {
            let line: serde_json::Map<String, Value> = serde_json::from_str(line)?;
            for (kind, entry) in &line {
                let number = |field: &str| entry[field].as_str().unwrap().parse::<i64>().unwrap();
                let time = |field: &str| {
                    let time = entry[field].as_str().map(humantime::parse_rfc3339);
                    time.map_or(Micros::MAX, |time| history.time_of(time.unwrap()))
                };
                let logged = match kind.as_str() {
                    "hold" => Logged::Hold {
                        owner: entry["owner"].as_str().unwrap().parse().ok(),
                        token: number("fencingToken"),
                        ended: entry["ended"].as_str().map(Into::into),
                    },
                    "summary" => {
                        Logged::Summary { tokens: number("firstToken")..=number("lastToken") }
                    }
                    _ => Logged::Gap { reason: entry["reason"].as_str().unwrap().into() },
                };
                let (name, sidecar) = (name.clone(), number("sidecar") as usize);
                let (start, end) = (time("startTime"), time("endTime"));
                history.record(Event::Logged(Entry { name, sidecar, start, end, logged }));
            }
        }
    }
    Ok(())
}

fn names(records: &[Record]) -> BTreeSet<String> {
    let asked = records.iter().filter_map(|record| match &record.event {
        Event::Call { step: Step::Asked(ask), .. } => Some(ask.names.clone()),
        _ => None,
    });
    asked.flatten().collect()
}
