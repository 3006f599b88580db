//! The value of a record: a line of JSON, and then the result. Every later release must read it.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    engine::format::{Handle, Label},
    store::Record,
    time::UnixMillis,
};

pub const MAX_RESULT_BYTES: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Done {
    name: String,
    /// The `--id` of the sidecar.
    pub id: String,
    pub owner: String,
    pub token: i64,
    /// That of the hold's label, which with `created` tells a repeated `Finish` from a new one.
    proof: String,
    created: i64,
    /// In Unix milliseconds, as is `until`.
    pub at: u64,
    pub until: u64,
    /// The result was too large.
    pub dropped: bool,
    #[serde(skip)]
    pub result: Bytes,
}

impl Done {
    pub(super) fn new(
        name: &str,
        hold: &Handle,
        label: &Label,
        UnixMillis(now): UnixMillis,
        keep: Duration,
        result: Bytes,
    ) -> Self {
        let dropped = result.len() > MAX_RESULT_BYTES;
        Self {
            name: name.to_owned(),
            id: label.sidecar.to_string(),
            owner: label.owner.clone(),
            token: label.token(hold.created),
            proof: label.proof.to_text(),
            created: hold.created,
            at: now,
            until: now + keep.as_millis() as u64,
            dropped,
            result: if dropped { Bytes::new() } else { result },
        }
    }

    /// A lease says only when a record may go: an election starts every lease afresh.
    pub(super) fn in_force(record: &Record) -> Option<Self> {
        Self::parse(record).filter(|done| UnixMillis::now().0 < done.until)
    }

    pub(super) fn parse(record: &Record) -> Option<Self> {
        let end = record.value.iter().position(|byte| *byte == b'\n')?;
        let done = serde_json::from_slice(&record.value[..end]).ok()?;
        Some(Self { result: record.value.slice(end + 1..), ..done })
    }

    pub(super) fn is_by(&self, hold: &Handle) -> bool {
        self.created == hold.created && self.proof == hold.proof().to_text()
    }

    pub(super) fn to_value(&self) -> Bytes {
        let json = serde_json::to_vec(self).expect("a record has no map keys");
        [&json[..], b"\n", &self.result].concat().into()
    }
}
