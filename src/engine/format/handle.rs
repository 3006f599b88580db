use std::str::FromStr;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;

use super::{Digest, Hasher, Label, MAX_NAMES, Tag, proof, queue_of};
use crate::store::{Key, Revision};

const PREFIX: &str = "h1_";
/// A sidecar that knows no unfair holds must refuse their handles: it would free the key for each.
const UNFAIR_PREFIX: &str = "u1_";
const CHECKSUM_BYTES: usize = 4;

/// Describes a hold well enough for a restarted sidecar to find it, and proves who owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handle {
    /// At least one, all different.
    pub keys: Vec<Key>,
    pub created: Revision,
    pub secret: Digest,
    /// Which handle of a re-entered hold or an unfair ticket this is. Otherwise the same as `secret`.
    pub claim: Digest,
    /// What a call must share with the hold to re-enter it.
    pub reentry: Option<Digest>,
    /// The hash of its `reentry_key` alone.
    pub reentry_key: Option<Digest>,
    /// Set for a hold of an unfair ticket.
    pub inner_token: Option<i64>,
    /// Milliseconds since the Unix epoch, from which `min_hold` and `max_hold` count.
    pub granted_at: u64,
    pub release_on_disconnect: bool,
    /// It was granted before the key of an unlocked hold ahead of it was deleted.
    pub was_handed_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandleError {
    #[error("is empty; pass the handle of a grant")]
    Empty,
    #[error("is not a handle that this version of sidelock issues; pass the handle of a grant")]
    Version,
    #[error("is cut short or altered; pass the handle of a grant unchanged")]
    Damaged,
}

impl Handle {
    pub fn proof(&self) -> Digest {
        let queues: Vec<Key> = self.keys.iter().map(queue_of).collect();
        proof(self.secret, self.reentry, queues.iter().map(|queue| &queue[..]))
    }

    /// Whether it was issued for the key with this label.
    pub fn opens(&self, label: &Label) -> bool {
        label.proof == self.proof() && label.terms.unfair == self.inner_token.is_some()
    }

    pub fn tag(&self) -> Tag {
        Tag::of(self.claim, self.inner_token)
    }

    /// Not `Display`, so that a handle cannot slip into a log line.
    pub fn to_text(&self) -> String {
        let mut bytes = Packed {
            keys: self.keys.clone(),
            created: self.created,
            secret: self.secret.0.into(),
            granted_at: self.granted_at,
            release_on_disconnect: self.release_on_disconnect,
            reentry: self.reentry.map(|reentry| reentry.0.into()),
            claim: (self.reentry.is_some() || self.inner_token.is_some())
                .then(|| self.claim.0.into()),
            inner_token: self.inner_token,
            reentry_key: self.reentry_key.map(|key| key.0.into()),
            was_handed_off: self.was_handed_off,
        }
        .encode_to_vec();
        bytes.extend(checksum(&bytes));
        [self.prefix(), &URL_SAFE_NO_PAD.encode(bytes)].concat()
    }

    fn prefix(&self) -> &'static str {
        if self.inner_token.is_some() { UNFAIR_PREFIX } else { PREFIX }
    }

    fn unpack(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (body, sum) = bytes.split_last_chunk()?;
        if checksum(body) != *sum {
            return None;
        }
        let packed = Packed::decode(body).ok()?;
        let keys = packed.keys;
        let distinct = || (1..keys.len()).all(|index| !keys[..index].contains(&keys[index]));
        if !(1..=MAX_NAMES).contains(&keys.len()) || !distinct() {
            return None;
        }
        let secret = Digest::from_slice(&packed.secret)?;
        let (reentry, claim) = match (packed.reentry, packed.inner_token, packed.claim) {
            (None, None, None) => (None, secret),
            (None, Some(_), Some(claim)) => (None, Digest::from_slice(&claim)?),
            (Some(reentry), None, Some(claim)) => {
                (Some(Digest::from_slice(&reentry)?), Digest::from_slice(&claim)?)
            }
            _ => return None,
        };
        Some(Self {
            keys,
            created: packed.created,
            secret,
            claim,
            reentry,
            reentry_key: packed.reentry_key.and_then(|key| Digest::from_slice(&key)),
            was_handed_off: packed.was_handed_off,
            inner_token: packed.inner_token,
            granted_at: packed.granted_at,
            release_on_disconnect: packed.release_on_disconnect,
        })
    }
}

impl FromStr for Handle {
    type Err = HandleError;

    fn from_str(text: &str) -> Result<Self, HandleError> {
        match text.trim() {
            "" => Err(HandleError::Empty),
            text => {
                let packed = text.strip_prefix(PREFIX).or_else(|| text.strip_prefix(UNFAIR_PREFIX));
                let handle = Self::unpack(packed.ok_or(HandleError::Version)?);
                handle.filter(|it| text.starts_with(it.prefix())).ok_or(HandleError::Damaged)
            }
        }
    }
}

/// Tells a mangled handle from a lost hold. It is the proof that stops forgery.
fn checksum(body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let digest = Hasher::new("handle").field(body).finish();
    std::array::from_fn(|index| digest.0[index])
}

#[derive(Message)]
struct Packed {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    keys: Vec<Key>,
    #[prost(int64, tag = "2")]
    created: i64,
    #[prost(bytes = "vec", tag = "3")]
    secret: Vec<u8>,
    #[prost(uint64, tag = "4")]
    granted_at: u64,
    #[prost(bool, tag = "5")]
    release_on_disconnect: bool,
    #[prost(bytes = "vec", optional, tag = "6")]
    reentry: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "7")]
    claim: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "8")]
    inner_token: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "9")]
    reentry_key: Option<Vec<u8>>,
    #[prost(bool, tag = "10")]
    was_handed_off: bool,
}
