//! etcd's keys, leases and revisions as a value, with the time passed in.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;

use crate::store::{
    Expected, Header, Key, LeaseId, MAX_EVENT_VALUE_BYTES, MAX_OPERATIONS, MAX_REPLY_BYTES, Order,
    Outcome, Page, Range, Record, Reply, Request, Revision, StoreError, WatchEvent, Write, Written,
};

/// etcd raises shorter leases to this, given its default election timeout.
const MIN_LEASE: Duration = Duration::from_secs(2);
/// etcd's default for `--max-request-bytes`.
const MAX_REQUEST_BYTES: usize = 3 << 19;

#[derive(Clone, Debug)]
pub struct Model {
    header: Header,
    records: BTreeMap<Key, Record>,
    leases: BTreeMap<LeaseId, StoredLease>,
    changes: Vec<WatchEvent>,
    max_operations: usize,
}

#[derive(Clone, Debug)]
struct StoredLease {
    ttl: Duration,
    expires: Instant,
    keys: BTreeSet<Key>,
}

impl Default for Model {
    fn default() -> Self {
        Self::starting_at(1)
    }
}

impl Model {
    pub fn starting_at(revision: Revision) -> Self {
        Self {
            header: Header { cluster: 1, revision, term: 1 },
            records: BTreeMap::new(),
            leases: BTreeMap::new(),
            changes: Vec::new(),
            max_operations: MAX_OPERATIONS + 1,
        }
    }

    pub fn apply(&mut self, now: Instant, request: &Request) -> Result<Reply, StoreError> {
        let outcome = match request {
            Request::GrantLease { id, ttl } => self.grant(now, *id, *ttl)?,
            Request::RenewLease { id } => {
                let lease = self.leases.get_mut(id).filter(|lease| lease.expires > now);
                let lease = lease.ok_or(StoreError::LeaseNotFound)?;
                lease.expires = now + lease.ttl;
                Outcome::Lease { ttl: lease.ttl }
            }
            Request::RevokeLease { id } => self.revoke(*id)?,
            Request::ListLease { id } => {
                let lease = self.leases.get(id).ok_or(StoreError::LeaseNotFound)?;
                Outcome::Keys(lease.keys.iter().cloned().collect())
            }
            Request::Commit { writes, reads } => self.commit(writes, reads)?,
            Request::Get { keys } | Request::Recheck { keys, .. } => self.get(keys)?,
            Request::Confirm { key } => self.get(std::slice::from_ref(key))?,
            Request::List(range) => Outcome::Page(self.list(range)),
            Request::ListEach(ranges) if ranges.len() > self.max_operations => {
                return Err(StoreError::RequestTooLarge);
            }
            Request::ListEach(ranges) => {
                Outcome::Pages(ranges.iter().map(|it| self.list(it)).collect())
            }
        };
        if reply_bytes(&outcome) > MAX_REPLY_BYTES {
            return Err(StoreError::ReplyTooLarge);
        }
        Ok(Reply { header: self.header, outcome })
    }

    /// Revokes the leases that have run out.
    pub fn expire(&mut self, now: Instant) {
        while let Some((&id, _)) = self.leases.iter().find(|(_, lease)| lease.expires <= now) {
            self.revoke(id).expect("the lease was just found");
        }
    }

    pub fn header(&self) -> Header {
        self.header
    }

    /// What happened to keys since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<WatchEvent> {
        std::mem::take(&mut self.changes)
    }

    fn grant(&mut self, now: Instant, id: LeaseId, ttl: Duration) -> Result<Outcome, StoreError> {
        if self.leases.contains_key(&id) {
            return Err(StoreError::Refused("lease already exists".into()));
        }
        let ttl = ttl.max(MIN_LEASE);
        self.leases.insert(id, StoredLease { ttl, expires: now + ttl, keys: BTreeSet::new() });
        Ok(Outcome::Lease { ttl })
    }

    fn revoke(&mut self, id: LeaseId) -> Result<Outcome, StoreError> {
        let lease = self.leases.remove(&id).ok_or(StoreError::LeaseNotFound)?;
        if !lease.keys.is_empty() {
            self.header.revision += 1;
        }
        for key in lease.keys {
            self.delete(&key);
        }
        Ok(Outcome::Revoked)
    }

    fn get(&self, keys: &[Key]) -> Result<Outcome, StoreError> {
        if keys.len() > self.max_operations {
            return Err(StoreError::RequestTooLarge);
        }
        Ok(Outcome::Records(keys.iter().map(|key| self.records.get(key).cloned()).collect()))
    }

    fn commit(&mut self, writes: &[Write], reads: &[Range]) -> Result<Outcome, StoreError> {
        let gate = writes.iter().find(|write| matches!(write, Write::Gate { .. }));
        let results: Vec<Written> = writes.iter().map(|write| self.decide(write, gate)).collect();
        // Only a condition that fails needs a nested transaction, which counts as one more.
        let nesting = usize::from(results.iter().any(|result| *result != Written::Applied));
        if writes.len() + reads.len() + nesting > self.max_operations
            || writes.iter().map(request_bytes).sum::<usize>() > MAX_REQUEST_BYTES
        {
            return Err(StoreError::RequestTooLarge);
        }
        let changes_its_key = |(write, result): &(&Write, &Written)| {
            **result == Written::Applied && !matches!(write, Write::Gate { new_value: None, .. })
        };
        let applied = || writes.iter().zip(&results).filter(changes_its_key);
        let mut keys = BTreeSet::new();
        for (write, _) in applied() {
            if !keys.insert(write.key()) {
                return Err(StoreError::Refused("duplicate key given in txn request".into()));
            }
            if let Write::Put { lease, .. } | Write::Replace { lease, .. } = write
                && *lease != 0
                && !self.leases.contains_key(lease)
            {
                return Err(StoreError::LeaseNotFound);
            }
        }
        if !keys.is_empty() {
            self.header.revision += 1;
        }
        for (write, _) in applied() {
            match write {
                Write::Put { key, value, lease } | Write::Replace { key, value, lease, .. } => {
                    self.put(key, value, *lease);
                }
                Write::Delete { key, .. } => self.delete(key),
                Write::Gate { key, new_value, .. } => {
                    new_value.iter().for_each(|value| self.put(key, value, 0));
                }
            }
        }
        let pages = reads.iter().map(|range| self.list(range)).collect();
        Ok(Outcome::Committed { writes: results, pages })
    }

    fn decide(&self, write: &Write, gate: Option<&Write>) -> Written {
        let record = self.records.get(write.key());
        let applies = match write {
            Write::Put { .. } => return gate.map_or(Written::Applied, |it| self.decide(it, None)),
            Write::Replace { if_modified, .. } | Write::Delete { if_modified, .. } => {
                record.is_some_and(|record| record.modified == *if_modified)
            }
            Write::Gate { expected, .. } => match expected {
                Expected::Absent => record.is_none(),
                Expected::Equal(value) => record.is_some_and(|record| record.value == value),
                Expected::Below(value) => record.is_some_and(|record| record.value < value),
            },
        };
        if applies { Written::Applied } else { Written::Skipped(record.cloned()) }
    }

    fn put(&mut self, key: &Key, value: &Bytes, lease: LeaseId) {
        let revision = self.header.revision;
        let created = self.take(key).map_or(revision, |record| record.created);
        let record =
            Record { key: key.clone(), value: value.clone(), created, modified: revision, lease };
        self.records.insert(key.clone(), record);
        if let Some(lease) = self.leases.get_mut(&lease) {
            lease.keys.insert(key.clone());
        }
        let value = value.slice(..value.len().min(MAX_EVENT_VALUE_BYTES));
        self.changes.push(WatchEvent::Written {
            key: key.clone(),
            revision,
            created,
            lease,
            value,
        });
    }

    fn delete(&mut self, key: &Key) {
        self.take(key);
        self.changes.push(WatchEvent::Deleted { key: key.clone(), revision: self.header.revision });
    }

    fn take(&mut self, key: &Key) -> Option<Record> {
        let record = self.records.remove(key)?;
        if let Some(lease) = self.leases.get_mut(&record.lease) {
            lease.keys.remove(key);
        }
        Some(record)
    }

    fn list(&self, range: &Range) -> Page {
        let all = (self.records.range(range.start.clone()..).map(|(_, record)| record))
            .take_while(|record| record.key < range.end);
        let matches = all.clone().filter(|record| range.created.contains(&record.created));
        let mut found: Vec<&Record> = match range.order {
            Order::ByKey => matches.take(range.limit.saturating_add(1)).collect(),
            Order::OldestFirst | Order::NewestFirst => matches.collect(),
        };
        // Ties go against key order, so that nobody comes to rely on it.
        match range.order {
            Order::ByKey => {}
            Order::OldestFirst => found.sort_by_key(|it| (it.created, Reverse(&it.key))),
            Order::NewestFirst => found.sort_by_key(|it| (Reverse(it.created), &it.key)),
        }
        let shown = |record: &&Record| match range.keys_only {
            true => Record { key: record.key.clone(), value: Bytes::new(), lease: 0, ..**record },
            false => Record::clone(record),
        };
        let records = found.iter().take(range.limit).map(shown).collect();
        Page { records, more: found.len() > range.limit, total: all.count() }
    }
}

/// For the simulation.
#[cfg(feature = "internals")]
impl Model {
    pub fn records(&self) -> &BTreeMap<Key, Record> {
        &self.records
    }

    /// Each lease, and when it runs out.
    pub fn leases(&self) -> impl Iterator<Item = (LeaseId, Instant)> {
        self.leases.iter().map(|(id, lease)| (*id, lease.expires))
    }

    /// As etcd's `--max-txn-ops`.
    pub fn set_max_operations(&mut self, limit: usize) {
        self.max_operations = limit;
    }

    /// As writes to other keys, a restore's bump or another cluster's name would change it.
    pub fn header_mut(&mut self) -> &mut Header {
        &mut self.header
    }

    /// A new leader starts every lease afresh.
    pub fn elect(&mut self, now: Instant) {
        self.header.term += 1;
        for lease in self.leases.values_mut() {
            lease.expires = now + lease.ttl;
        }
    }
}

fn request_bytes(write: &Write) -> usize {
    match write {
        Write::Put { key, value, .. } | Write::Replace { key, value, .. } => {
            key.len() + value.len()
        }
        Write::Delete { key, .. } | Write::Gate { key, .. } => key.len(),
    }
}

fn reply_bytes(outcome: &Outcome) -> usize {
    let size = |record: &Record| record.key.len() + record.value.len();
    match outcome {
        Outcome::Lease { .. } | Outcome::Revoked => 0,
        Outcome::Keys(keys) => keys.iter().map(Key::len).sum(),
        Outcome::Committed { writes, pages } => {
            let skipped = writes.iter().filter_map(|written| match written {
                Written::Applied => None,
                Written::Skipped(record) => record.as_ref(),
            });
            skipped.chain(pages.iter().flat_map(|page| &page.records)).map(size).sum()
        }
        Outcome::Records(records) => records.iter().flatten().map(size).sum(),
        Outcome::Page(page) => page.records.iter().map(size).sum(),
        Outcome::Pages(pages) => pages.iter().flat_map(|page| &page.records).map(size).sum(),
    }
}
