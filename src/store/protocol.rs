//! What the engine asks of etcd and what it hears back, as plain data.

use std::{collections::BTreeMap, mem, ops::RangeInclusive, time::Duration};

use bytes::Bytes;

/// The most operations in one [`Request::Commit`] or keys in one [`Request::Get`].
///
/// etcd allows 128 unless it was told otherwise, and a conditional write needs one of those for
/// its nested transaction.
pub const MAX_OPERATIONS: usize = 127;
/// A longer reply is dropped unread, so that what others wrote cannot fill our memory.
pub const MAX_REPLY_BYTES: usize = 4 << 20;
/// More than any label has.
pub const MAX_EVENT_VALUE_BYTES: usize = 20 << 10;

pub type Key = Bytes;
pub type LeaseId = i64;
pub type Revision = i64;

/// One attempt at one etcd call. Every read but [`Request::Recheck`] is linearizable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Answered with [`Outcome::Lease`].
    GrantLease { id: LeaseId, ttl: Duration },
    /// Answered with [`Outcome::Lease`], or [`StoreError::LeaseNotFound`].
    RenewLease { id: LeaseId },
    /// Answered with [`Outcome::Revoked`], or [`StoreError::LeaseNotFound`].
    RevokeLease { id: LeaseId },
    /// The keys on a lease, as the leader has them in memory. Answered with [`Outcome::Keys`], or
    /// [`StoreError::LeaseNotFound`].
    ListLease { id: LeaseId },
    /// One transaction: the writes in order, at most one to a key, then the reads.
    /// Answered with [`Outcome::Committed`].
    Commit { writes: Vec<Write>, reads: Vec<Range> },
    /// Reads at least one key, all at one revision. Answered with [`Outcome::Records`].
    Get { keys: Vec<Key> },
    /// As [`Request::Get`], but any revision from `since` on will do, so a member that has got
    /// that far need not ask the leader. An earlier revision in the reply is linearizable.
    Recheck { keys: Vec<Key>, since: Revision },
    /// A read of one key for the sake of its header, which shows that a quorum still follows the
    /// leader of that term. Answered with [`Outcome::Records`].
    Confirm { key: Key },
    /// Answered with [`Outcome::Page`].
    List(Range),
    /// At least one range, all at one revision. Answered with [`Outcome::Pages`].
    ListEach(Vec<Range>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Put {
        key: Key,
        value: Bytes,
        lease: LeaseId,
    },
    /// Applies only if the key's mod revision is `if_modified`.
    Replace {
        key: Key,
        if_modified: Revision,
        value: Bytes,
        lease: LeaseId,
    },
    /// Applies only if the key's mod revision is `if_modified`.
    Delete {
        key: Key,
        if_modified: Revision,
    },
    /// Unless `key` is as `expected`, this and every [`Write::Put`] of the commit are skipped, and
    /// each result is what `key` holds. Otherwise it is given `new_value`, without a lease. A commit
    /// has at most one.
    Gate {
        key: Key,
        expected: Expected,
        new_value: Option<Bytes>,
    },
}

/// Values compare byte by byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    Absent,
    Equal(Bytes),
    Below(Bytes),
}

/// Of the keys from `start` up to, but not including, `end`: the first `limit` in `order` whose
/// create revision is in `created`.
///
/// A filter or another order saves bytes on the wire, but etcd then visits every key in the range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: Key,
    pub end: Key,
    pub limit: usize,
    pub created: RangeInclusive<Revision>,
    pub order: Order,
    /// Values come back empty. Leases are unknown, since etcd 3.7 omits them, and come back as zero.
    pub keys_only: bool,
}

/// Keys with the same create revision come in any order, unless it is by key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    ByKey,
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub header: Header,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub cluster: u64,
    /// May lag in the reply to a lease request.
    pub revision: Revision,
    /// The Raft term of the member that answered.
    pub term: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The TTL that etcd gave, which may be longer than was asked.
    Lease {
        ttl: Duration,
    },
    Revoked,
    Keys(Vec<Key>),
    /// One entry for each write and one for each read.
    Committed {
        writes: Vec<Written>,
        pages: Vec<Page>,
    },
    /// One entry for each key.
    Records(Vec<Option<Record>>),
    Page(Page),
    /// One entry for each range.
    Pages(Vec<Page>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    Applied,
    /// The condition failed, and this is what the key holds.
    Skipped(Option<Record>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub records: Vec<Record>,
    /// Whether the limit left out keys that pass the filter.
    pub more: bool,
    /// How many keys the range has, whatever the limit and the filter.
    pub total: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: Key,
    pub value: Bytes,
    pub created: Revision,
    pub modified: Revision,
    /// Zero for a key without a lease.
    pub lease: LeaseId,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Certainly not applied, and worth another attempt.
    #[error("{0}")]
    Unavailable(String),
    /// A write may have been applied, or may still be, at any later time.
    #[error("{0}")]
    Unknown(String),
    /// Not applied.
    #[error("the lease is gone")]
    LeaseNotFound,
    /// The write that crosses the quota is applied and still fails, so the outcome is unknown.
    #[error("etcd's storage quota is full")]
    QuotaFull,
    /// Not applied: etcd takes fewer operations or bytes in one request.
    #[error("the request is over etcd's --max-txn-ops or --max-request-bytes")]
    RequestTooLarge,
    /// The reply passed [`MAX_REPLY_BYTES`]. The writes of a commit may have been applied.
    #[error("etcd's reply is over {} MiB", MAX_REPLY_BYTES >> 20)]
    ReplyTooLarge,
    /// Not applied, and repeating will not help: credentials or permissions.
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WatchTarget {
    /// Deletes of exactly this key.
    Deletes(Key),
    /// Every change of exactly this key.
    Changes(Key),
    /// Deletes under this prefix, which come as [`WatchEvent::DeletedUnder`].
    DeletesUnder(Key),
    /// Every change under this prefix.
    Prefix(Key),
}

/// Starting a watch twice, or stopping one that is not there, is harmless.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchCommand {
    Start(WatchTarget),
    Stop(WatchTarget),
}

/// Events may still arrive after their watch was stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchEvent {
    /// The watch sees what follows `revision`, so a read at that or later closes the gap. Comes
    /// again whenever events may have been missed, as after a broken stream or a compaction.
    Started {
        target: WatchTarget,
        revision: Revision,
    },
    Deleted {
        key: Key,
        revision: Revision,
    },
    Written {
        key: Key,
        revision: Revision,
        created: Revision,
        lease: LeaseId,
        /// Its first [`MAX_EVENT_VALUE_BYTES`].
        value: Bytes,
    },
    DeletedUnder(Deletes),
}

/// Under `prefix`, these keys were deleted at `revision`, and no others since the revision `after`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletes {
    pub prefix: Key,
    pub keys: Vec<Key>,
    pub after: Revision,
    pub revision: Revision,
}

/// A key under `prefix` to read when only the reply's header matters. It is never written.
pub fn probe_key(prefix: &str) -> Key {
    [prefix, "probe"].concat().into()
}

impl Request {
    /// Whether it is small, and a holder may depend on it to keep its lock or to give it up. Such a
    /// request never waits behind the others.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::GrantLease { .. }
            | Self::RenewLease { .. }
            | Self::RevokeLease { .. }
            | Self::Confirm { .. } => true,
            Self::Commit { writes, reads } => {
                reads.is_empty() && writes.iter().all(|write| matches!(write, Write::Delete { .. }))
            }
            Self::ListLease { .. }
            | Self::Get { .. }
            | Self::Recheck { .. }
            | Self::List(_)
            | Self::ListEach(_) => false,
        }
    }
}

impl Deletes {
    /// Makes events of the whole revisions that a watch has seen since `reported`, and moves that on.
    pub fn events<'a>(
        prefix: &Key,
        changes: impl IntoIterator<Item = &'a WatchEvent>,
        reported: &mut Revision,
    ) -> Vec<WatchEvent> {
        let mut by_revision = BTreeMap::<Revision, Vec<Key>>::new();
        for change in changes {
            if let WatchEvent::Deleted { key, revision } = change {
                by_revision.entry(*revision).or_default().push(key.clone());
            }
        }
        let event = |(revision, keys)| {
            let after = mem::replace(reported, Revision::max(*reported, revision));
            WatchEvent::DeletedUnder(Self { prefix: prefix.clone(), keys, after, revision })
        };
        by_revision.into_iter().map(event).collect()
    }
}

impl Write {
    pub fn key(&self) -> &Key {
        let (Self::Put { key, .. }
        | Self::Replace { key, .. }
        | Self::Delete { key, .. }
        | Self::Gate { key, .. }) = self;
        key
    }
}

impl Range {
    /// The first `limit` keys that start with `prefix`, which is UTF-8, whole and in key order.
    pub fn prefixed(prefix: &[u8], limit: usize) -> Self {
        Self {
            start: Bytes::copy_from_slice(prefix),
            end: prefix_end(prefix),
            limit,
            created: 0..=Revision::MAX,
            order: Order::ByKey,
            keys_only: false,
        }
    }

    /// What is left of a range in key order after one of its pages, if anything.
    pub fn rest_after(&self, page: &Page) -> Option<Self> {
        let last = page.records.last().filter(|_| page.more)?;
        Some(Self { start: [&last.key[..], &[0]].concat().into(), ..self.clone() })
    }
}

/// The first key after all that start with `prefix`.
pub fn prefix_end(prefix: &[u8]) -> Key {
    match prefix.iter().rposition(|byte| *byte < u8::MAX) {
        Some(last) => [&prefix[..last], &[prefix[last] + 1]].concat().into(),
        // No UTF-8 key starts with this byte.
        None => Bytes::from_static(&[u8::MAX]),
    }
}
