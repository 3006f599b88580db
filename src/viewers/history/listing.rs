//! Prints holds as they come, so that a long answer is never in memory.

use std::{io, time::Duration};

use serde_json::{Value, json};

use super::{Call, Gap, OPEN, Outcome, Reason, Role};
use crate::{cli::output, time::UnixMillis};

const HEADER: [&str; 9] =
    ["START", "HELD", "WAITED", "ENDED", "TOKEN", "MODE", "SIDECAR", "OWNER", "NOTE"];
/// Columns are as wide as this many rows need. A wider cell after those widens them from there on.
const ROWS_AT_ONCE: usize = 1000;

#[derive(Default)]
pub struct Table {
    rows: Vec<[String; HEADER.len()]>,
    widths: [usize; HEADER.len()],
    has_header: bool,
}

impl Table {
    pub fn add(&mut self, call: &Call) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.rows.push(HEADER.map(str::to_owned));
        }
        self.rows.push(row(call));
        if self.rows.len() < ROWS_AT_ONCE { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        for (column, width) in self.widths.iter_mut().enumerate() {
            *width =
                self.rows.iter().map(|row| row[column].chars().count()).fold(*width, usize::max);
        }
        self.rows.drain(..).try_for_each(|row| {
            let cells = row.iter().zip(self.widths).map(|(cell, width)| format!("{cell:width$}  "));
            output::line(cells.collect::<String>().trim_end())
        })
    }
}

fn row(call: &Call) -> [String; HEADER.len()] {
    let elapsed = |millis| output::elapsed(Duration::from_millis(millis));
    let (start, held) = (call.granted.unwrap_or_default(), elapsed(call.held.unwrap_or_default()));
    let (token, note) = match call.outcome {
        Outcome::Summed => (
            format!("{}..{}", call.token, call.last_token),
            format!("the sum of {} holds until {}", call.count, clock(call.end)),
        ),
        _ => (call.token.to_string(), call.note.to_owned()),
    };
    [
        clock(start),
        match call.latest_end {
            end if end == OPEN || call.outcome == Outcome::NoEnd => format!(">={held}"),
            end if end > call.end => format!("{held}..{}", elapsed(end - start)),
            _ => held,
        },
        output::or_dash(call.waited.map(elapsed)),
        if call.outcome == Outcome::NoEnd { "unknown" } else { call.outcome.text() }.to_owned(),
        token,
        output::or_dash(Some(call.mode_text())),
        call.sidecar.to_owned(),
        output::or_dash(Some(call.owner.to_owned())),
        note,
    ]
}

pub fn call_as_json(call: &Call, role: Option<Role>) -> Value {
    let seconds = |millis: Option<u64>| millis.map(|it| it as f64 / 1000.0);
    let (kind, mut fields) = match call.outcome {
        Outcome::Summed => {
            let fields = json!({
                "holds": call.count,
                "firstToken": call.token.to_string(),
                "lastToken": call.last_token.to_string(),
                "heldSeconds": seconds(call.held),
            });
            ("summary", fields)
        }
        outcome => {
            let fields = json!({
                "fencingToken": call.token.to_string(),
                "owner": call.owner,
                "note": call.note,
                "mode": call.mode,
                "limit": call.limit,
                "ended": (outcome != Outcome::NoEnd).then(|| outcome.text()),
                "latestEndTime": (call.latest_end != OPEN).then(|| clock(call.latest_end)),
                "lingerEndTime": (call.freed > call.end).then(|| clock(call.freed)),
            });
            ("hold", fields)
        }
    };
    fields["name"] = call.name.into();
    fields["sidecar"] = call.sidecar.into();
    fields["waitedSeconds"] = seconds(call.waited).into();
    fields["startTime"] = call.granted.map(clock).into();
    fields["endTime"] = clock(call.end).into();
    if let Some(role) = role {
        fields["then"] = role.text().into();
    }
    Value::from_iter([(kind, fields)])
}

pub fn gap_as_json(gap: &Gap) -> Value {
    let (reason, records) = match gap.reason {
        Reason::Missing(count) => ("missing", Some(count)),
        Reason::Omitted(count) => ("omitted", Some(count)),
        Reason::Killed => ("killed", None),
        Reason::LogBegins => ("log_begins", None),
        Reason::LogEnds => ("log_ends", None),
        Reason::Unseen(_) => ("no_logs", None),
    };
    json!({"gap": {
        "sidecar": gap.sidecar.as_deref(),
        "reason": reason,
        "records": records,
        "startTime": gap.from.map(clock),
        "endTime": gap.to.map(clock),
    }})
}

pub fn gap_as_text(Gap { sidecar, from, to, reason }: &Gap) -> String {
    let sidecar = sidecar.as_ref().map(|id| format!("{id}, ")).unwrap_or_default();
    let when = match (from.map(clock), to.map(clock)) {
        (Some(from), Some(to)) => format!("from {from} to {to}"),
        (Some(from), None) => format!("from {from}"),
        (None, to) => format!("before {}", to.unwrap_or_default()),
    };
    format!("{sidecar}{when}: {reason}")
}

pub fn clock(millis: u64) -> String {
    UnixMillis(millis).to_string()
}
