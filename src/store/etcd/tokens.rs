//! Whether fencing tokens can be given out, and would still rise after a restore.

use std::time::Duration;

use crate::{
    engine::format::{
        Layout,
        offset::{self, Block},
    },
    store::{Finding, Outcome, Reply, Request, Store},
    time::UnixMillis,
};

/// Clocks differ a little, and a block that fills up is left early. No restore is this quick.
const HARMLESS_LEAD_MILLIS: i64 = 5000;

pub async fn check(store: &dyn Store, prefix: &str) -> Finding {
    let UnixMillis(now) = UnixMillis::now();
    if !offset::is_plausible(now) {
        return Finding::error(
            "tokens",
            "this host's clock is not between 2026 and 2083",
            "set it",
        );
    }
    let key = Layout::new(prefix).offset();
    let name = String::from_utf8_lossy(&key).into_owned();
    let record = match store.call(Request::Get { keys: vec![key] }).await {
        Ok(Reply { outcome: Outcome::Records(mut records), .. }) => records.pop().flatten(),
        Ok(other) => unreachable!("a read was answered with {other:?}"),
        Err(error) => {
            let detail = format!("not checked: {error}");
            return Finding::warning("tokens", detail, "fix the other findings first");
        }
    };
    match record.map(|record| Block::parse(&record.value).map(|block| block.lead(now))) {
        Some(None) => Finding::error(
            "tokens",
            format!("{name:?} holds something that sidelock did not write"),
            format!("run `etcdctl del {name:?}`, or use another --prefix"),
        ),
        Some(Some(lead)) if lead > HARMLESS_LEAD_MILLIS => {
            let lead = humantime::format_duration(Duration::from_secs(lead as u64 / 1000));
            Finding::warning(
                "tokens",
                format!(
                    "tokens are {lead} ahead of this host's clock, so a restore could repeat them"
                ),
                "check the clocks of all hosts with sidecars; until the clock has caught up, keep \
                 etcd down for that long in a restore",
            )
        }
        _ => Finding::ok("tokens", "they are not ahead of the clock, so they rise after a restore"),
    }
}
