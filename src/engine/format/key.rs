use std::borrow::Cow;

use super::{Label, LockName};
use crate::store::{Key, LeaseId, prefix_end, probe_key};

/// Where a sidecar's keys live: `<prefix><name>/<lease hex>-<slot>`.
///
/// A *queue* is a key up to and including its last slash. Names are not escaped, because an
/// escaped name would silently stop excluding other etcd clients.
#[derive(Clone, Debug)]
pub struct Layout {
    prefix: String,
}

/// The queue that `key` stands in. Empty for a key without a slash.
pub fn queue_of(key: &Key) -> Key {
    let length = key.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
    key.slice(..length)
}

/// Whether `key` is a ticket of `queue`. Deeper keys belong to other names.
pub fn is_child(queue: &[u8], key: &[u8]) -> bool {
    key.strip_prefix(queue).is_some_and(|rest| !rest.contains(&b'/'))
}

impl Layout {
    pub fn new(prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into() }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn queue(&self, name: &LockName) -> Key {
        [&self.prefix, name.as_str(), "/"].concat().into()
    }

    /// The name of a queue, which another client may have filled with any bytes.
    pub fn name<'a>(&self, queue: &'a [u8]) -> Cow<'a, str> {
        let name = queue.strip_prefix(self.prefix.as_bytes()).unwrap_or(queue);
        String::from_utf8_lossy(name.strip_suffix(b"/").unwrap_or(name))
    }

    pub fn probe(&self) -> Key {
        probe_key(&self.prefix)
    }

    /// Holds the current [`Block`](super::offset::Block). With no slash, it is in no queue.
    pub fn offset(&self) -> Key {
        [&self.prefix, "offset"].concat().into()
    }

    /// What the keys of all records of `once` start with. No name has a control character, so they
    /// come before every queue, and a listing can start past them.
    pub fn records(&self) -> String {
        [&self.prefix, "\x01done."].concat()
    }

    pub fn past_records(&self) -> Key {
        prefix_end(self.records().as_bytes())
    }

    /// A candidate's label goes in its key, because observers read its value unchanged.
    pub fn key(queue: &[u8], lease: LeaseId, slot: u32, candidate: Option<&Label>) -> Key {
        let label = candidate.map(Label::to_key_suffix).unwrap_or_default();
        [queue, format!("{lease:x}-{slot}{label}").as_bytes()].concat().into()
    }
}
