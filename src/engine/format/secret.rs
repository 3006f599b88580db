use std::{fmt, time::Duration};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};

/// 128 bits of a SHA-256 hash. Some are secrets, so none is ever printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 16]);

/// Stands for one handle in a label, without revealing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag([u8; 6]);

/// Hashes a list of fields, each with its length, so that no two lists hash alike.
pub struct Hasher(Sha256);

/// What a ticket stores to show which handle is its owner's.
pub fn proof<'a>(
    secret: Digest,
    reentry: Option<Digest>,
    queues: impl IntoIterator<Item = &'a [u8]>,
) -> Digest {
    let reentry = reentry.as_ref().map_or(&[][..], |reentry| &reentry.0);
    Hasher::new("proof").field(secret.0).field(reentry).fields(queues).finish()
}

impl Digest {
    pub fn to_text(self) -> String {
        URL_SAFE_NO_PAD.encode(self.0)
    }

    pub fn from_text(text: &str) -> Option<Self> {
        Self::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?)
    }

    pub fn to_u64(self) -> u64 {
        u128::from_be_bytes(self.0) as u64
    }

    pub fn from_slice(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }
}

impl Tag {
    /// Holds of one unfair ticket may share a `request_id`, but never a token.
    pub fn of(claim: Digest, inner_token: Option<i64>) -> Self {
        let token = inner_token.map(i64::to_be_bytes);
        let digest = Hasher::new("tag").field(claim.0).fields(token).finish();
        Self(std::array::from_fn(|index| digest.0[index]))
    }

    pub fn list_to_text(tags: &[Self]) -> String {
        URL_SAFE_NO_PAD.encode(Vec::from_iter(tags.iter().flat_map(|tag| tag.0)))
    }

    pub fn list_from_text(text: &str) -> Option<Vec<Self>> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (tags, []) = bytes.as_chunks() else { return None };
        Some(tags.iter().copied().map(Self).collect())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Digest(..)")
    }
}

impl Hasher {
    pub fn new(purpose: &str) -> Self {
        Self(Sha256::new()).field(purpose)
    }

    #[must_use]
    pub fn field(mut self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        self.0.update((field.len() as u32).to_be_bytes());
        self.0.update(field);
        self
    }

    #[must_use]
    pub fn fields(self, fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        fields.into_iter().fold(self, Self::field)
    }

    #[must_use]
    pub fn duration(self, duration: Duration) -> Self {
        self.field(duration.as_nanos().to_be_bytes())
    }

    pub fn finish(self) -> Digest {
        let hash = self.0.finalize();
        Digest(std::array::from_fn(|index| hash[index]))
    }
}
