use std::{sync::Arc, time::Duration};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Digest, Tag,
    offset::{PLACES_PER_REVISION, token},
};
use crate::{
    queueing::{Facts, Mode},
    store::{Record, Revision},
};

const VERSION: u32 = 1;
pub const MAX_OWNER_BYTES: usize = 256;

/// Who is asking and for what: the value of a lock's key, or the end of a candidate's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The `--id` of the only sidecar that may renew, adopt or unlock the key.
    pub sidecar: Arc<str>,
    /// Set if the call had a `request_id`. Only a process on that machine takes a retry for it, in
    /// case two sidecars have the same id.
    pub machine: Option<u32>,
    /// The order among the tickets of one transaction.
    pub place: u16,
    /// What makes a token of the create revision. Unset, it is zero.
    pub offset: Option<i64>,
    pub proof: Digest,
    /// Milliseconds since the Unix epoch.
    pub asked_at: u64,
    pub terms: Terms,
    pub note: String,
    /// The thread, task or command behind the call. It means something only within `sidecar`.
    pub owner: String,
    pub other_names: u8,
    pub reentrant: bool,
    /// The handles that may be in use, sorted. See [`Self::open_handles`].
    pub handles: Option<Vec<Tag>>,
    /// The hold is over, and the key stays only for `min_hold` or `lock_delay`.
    pub ended: bool,
    pub candidate: bool,
    /// In Unix milliseconds. Written only for a hold that waited or is unfair, once it has lasted.
    pub granted_at: Option<u64>,
    /// In Unix milliseconds: how long an `ended` key has to stay.
    pub until: Option<u64>,
    /// Its sidecar acts on `recalled`.
    pub recallable: bool,
    /// An operator has asked its sidecar to end the hold.
    pub recalled: bool,
    /// In Unix milliseconds: until when the holder of a recalled key may work.
    pub stop_by: Option<u64>,
    /// Every holder of a recalled key has unlocked, or it had none.
    pub stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    pub ttl: Duration,
    pub mode: Mode,
    pub max_hold: Option<Duration>,
    pub min_hold: Duration,
    pub lock_delay: Duration,
    pub guard: bool,
    /// The key stands for a run of holds, and not for one.
    pub unfair: bool,
}

/// A ticket's rank in every queue that it stands in. Its token is no rank, because other clients'
/// keys have no offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub created: Revision,
    pub place: u16,
}

impl Position {
    /// A key without a label counts as the first of its revision.
    pub fn of(record: &Record, label: Option<&Label>) -> Self {
        Self { created: record.created, place: label.map_or(0, |label| label.place) }
    }
}

impl Terms {
    /// An exclusive hold with nothing special about it.
    #[cfg(any(test, feature = "internals"))]
    pub fn plain(ttl: Duration) -> Self {
        Self {
            ttl,
            mode: Mode::Exclusive,
            max_hold: None,
            min_hold: Duration::ZERO,
            lock_delay: Duration::ZERO,
            guard: false,
            unfair: false,
        }
    }

    /// Whether the key may have to stay after the hold has ended.
    pub fn lingers(&self) -> bool {
        !(self.min_hold.is_zero() && self.lock_delay.is_zero())
    }
}

impl Label {
    /// `None` for a key that sidelock did not write, or wrote in an unknown format. Such a key
    /// counts as an exclusive ticket.
    pub fn of(record: &Record) -> Option<Self> {
        let suffix = record.key.rsplit(|byte| *byte == b'/').next()?;
        match suffix.iter().position(|byte| *byte == b'.') {
            Some(dot) => Self::parse(&URL_SAFE_NO_PAD.decode(&suffix[dot + 1..]).ok()?, true)
                .map(|label| label.with_recall_in(&record.value)),
            // Without our suffix it is another client's key, whatever its value looks like.
            None if suffix.contains(&b'-') => Self::parse(&record.value, false),
            None => None,
        }
    }

    /// The token of a ticket with this label.
    pub fn token(&self, created: Revision) -> i64 {
        token(created, self.offset.unwrap_or(0), self.place)
    }

    /// The handles that may be in use, unless the label cannot tell. `secret` is the ticket's.
    ///
    /// Without a list there is only the first handle. But an unfair ticket lists a hold only once it
    /// has lasted, and a label without an offset lists nothing.
    pub fn open_handles(&self, secret: Digest) -> Option<Vec<Tag>> {
        let is_silent = self.terms.unfair || self.reentrant && self.offset.is_none();
        self.handles.clone().or_else(|| (!is_silent).then(|| vec![Tag::of(secret, None)]))
    }

    /// What it shows of its call's state.
    pub fn facts(&self) -> Facts {
        Facts {
            other_names: self.other_names.into(),
            was_granted: self.granted_at.is_some() || self.stop_by.is_some() || self.ended,
            has_to_stop: self.recalled || self.ended,
            is_over: self.stopped || self.ended && self.until.is_some(),
        }
    }

    pub fn to_value(&self) -> Bytes {
        let json = serde_json::to_vec(&Stored::from(self)).expect("a label has no map keys");
        json.into_boxed_slice().into()
    }

    pub(super) fn to_key_suffix(&self) -> String {
        format!(".{}", URL_SAFE_NO_PAD.encode(self.to_value()))
    }

    /// A candidate's key cannot change, so a recall puts a marked label in place of its proposal.
    fn with_recall_in(self, value: &[u8]) -> Self {
        match Self::parse(value, true) {
            Some(Self { recalled: true, proof, stop_by, stopped, .. }) if proof == self.proof => {
                Self { recalled: true, stop_by, stopped, ..self }
            }
            _ => self,
        }
    }

    fn parse(json: &[u8], candidate: bool) -> Option<Self> {
        let stored: Stored = serde_json::from_slice(json).ok()?;
        if stored.sidelock != VERSION || stored.place >= PLACES_PER_REVISION {
            return None;
        }
        let millis = |count: u32| Duration::from_millis(count.into());
        Some(Self {
            sidecar: stored.id.into(),
            machine: stored.machine,
            place: stored.place,
            offset: stored.offset.map(i64::try_from).transpose().ok()?,
            proof: Digest::from_text(&stored.proof)?,
            asked_at: stored.at,
            terms: Terms {
                ttl: millis(stored.ttl),
                mode: match (stored.mode, stored.limit) {
                    (StoredMode::Exclusive, 0) => Mode::Exclusive,
                    (StoredMode::Shared, 0) => Mode::Shared,
                    (StoredMode::Semaphore, limit @ 1..) => Mode::Semaphore { limit },
                    _ => return None,
                },
                max_hold: (stored.max_hold > 0).then(|| millis(stored.max_hold)),
                min_hold: millis(stored.min_hold),
                lock_delay: millis(stored.lock_delay),
                guard: stored.guard,
                unfair: stored.unfair,
            },
            note: stored.note,
            owner: stored.owner,
            other_names: stored.other_names,
            reentrant: stored.reentrant,
            handles: stored.handles.and_then(|text| Tag::list_from_text(&text)),
            ended: stored.ended,
            candidate,
            granted_at: stored.granted,
            until: stored.until,
            recallable: stored.recallable,
            recalled: stored.recalled,
            stop_by: stored.stop_by,
            stopped: stored.stopped,
        })
    }
}

/// A label as JSON. Durations are milliseconds, and unknown fields are ignored.
#[derive(Serialize, Deserialize)]
struct Stored {
    sidelock: u32,
    id: String,
    proof: String,
    at: u64,
    ttl: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    place: u16,
    #[serde(default, skip_serializing_if = "is_default")]
    note: String,
    #[serde(default, skip_serializing_if = "is_default")]
    mode: StoredMode,
    #[serde(default, skip_serializing_if = "is_default")]
    limit: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    max_hold: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    min_hold: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    lock_delay: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    other_names: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    guard: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    reentrant: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    ended: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: String,
    #[serde(default, skip_serializing_if = "is_default")]
    granted: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    until: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    recallable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    recalled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    unfair: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    offset: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    handles: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    machine: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    stop_by: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    stopped: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StoredMode {
    #[default]
    Exclusive,
    Shared,
    Semaphore,
}

impl From<&Label> for Stored {
    fn from(label: &Label) -> Self {
        // Rounded up, so that an adopted key never stays for less than was promised.
        let millis = |duration: Duration| {
            u32::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u32::MAX)
        };
        let (mode, limit) = match label.terms.mode {
            Mode::Exclusive => (StoredMode::Exclusive, 0),
            Mode::Shared => (StoredMode::Shared, 0),
            Mode::Semaphore { limit } => (StoredMode::Semaphore, limit),
        };
        Self {
            sidelock: VERSION,
            id: label.sidecar.to_string(),
            proof: label.proof.to_text(),
            at: label.asked_at,
            ttl: millis(label.terms.ttl),
            place: label.place,
            note: label.note.clone(),
            mode,
            limit,
            max_hold: label.terms.max_hold.map_or(0, millis),
            min_hold: millis(label.terms.min_hold),
            lock_delay: millis(label.terms.lock_delay),
            other_names: label.other_names,
            guard: label.terms.guard,
            reentrant: label.reentrant,
            ended: label.ended,
            // Its owner changes with no write, and a stale one could show a false deadlock.
            owner: if label.terms.unfair { String::new() } else { label.owner.clone() },
            granted: label.granted_at,
            until: label.until,
            recallable: label.recallable,
            recalled: label.recalled,
            unfair: label.terms.unfair,
            offset: label.offset.map(i64::unsigned_abs),
            handles: label.handles.as_deref().map(Tag::list_to_text),
            machine: label.machine,
            stop_by: label.stop_by,
            stopped: label.stopped,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
