//! The memory model of etcd, and the members that answer from an older copy of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use sidelock::internals::{
    engine::format::{Label, Position},
    store::{Key, LeaseId, Record, Reply, Request, Revision, StoreError, Write, memory::Model},
};

use crate::world::PREFIX;

#[derive(Default)]
pub struct Etcd {
    pub model: Model,
    pub is_full: bool,
    pub is_expiry_paused: bool,
    /// For each sidecar whose member has fallen behind, what that member has.
    pub laggards: BTreeMap<String, Model>,
    /// For each sidecar whose renewals still reach a replaced leader, what that leader has.
    pub old_leaders: BTreeMap<String, Model>,
    /// The leases that a frozen leader knows, each with its end by that leader's clock.
    pub frozen_leader: Vec<(LeaseId, Instant)>,
    pub snapshot: Option<Model>,
    /// Keys that were removed by force, with their create revisions. No promise covers them.
    forced_out: BTreeSet<(Key, Revision)>,
}

impl Etcd {
    /// The result, and who gave it if that was not an up-to-date member.
    pub fn serve(
        &mut self,
        sidecar: &str,
        now: Instant,
        request: &Request,
    ) -> (Result<Reply, StoreError>, Option<&'static str>) {
        let is_put = |write: &Write| !matches!(write, Write::Delete { .. });
        match (request, self.laggards.get_mut(sidecar), self.old_leaders.get_mut(sidecar)) {
            (Request::Recheck { since, .. }, Some(laggard), _)
                if *since <= laggard.header().revision =>
            {
                (laggard.apply(now, request), Some("a lagging member"))
            }
            (Request::RenewLease { .. }, _, Some(old_leader)) => {
                (old_leader.apply(now, request), Some("the old leader"))
            }
            (Request::GrantLease { .. }, ..) if self.is_full => (Err(StoreError::QuotaFull), None),
            (Request::Commit { writes, .. }, ..) if self.is_full && writes.iter().any(is_put) => {
                (Err(StoreError::QuotaFull), None)
            }
            _ => (self.model.apply(now, request), None),
        }
    }

    /// Returns the keys that went with their leases.
    pub fn expire(&mut self, now: Instant) -> Vec<Record> {
        let mut records = self.records();
        if !self.is_expiry_paused {
            self.model.expire(now);
        }
        records.retain(|record| !self.has(&record.key, record.created));
        records
    }

    /// Every ticket's key, oldest first.
    pub fn records(&self) -> Vec<Record> {
        let mut records: Vec<Record> = self.model.records().values().cloned().collect();
        records.retain(|record| record.key[PREFIX.len()..].contains(&b'/'));
        records.sort_by_key(position);
        records
    }

    pub fn has(&self, key: &Key, created: Revision) -> bool {
        self.model.records().get(key).is_some_and(|record| record.created == created)
    }

    pub fn was_forced_out(&self, key: &Key, created: Revision) -> bool {
        self.forced_out.contains(&(key.clone(), created))
    }

    /// Queues as another etcd client does.
    pub fn put_foreign(&mut self, now: Instant, owner: &str, name: &str) -> Result<()> {
        let (key, value) = (format!("{PREFIX}{name}/{owner}").into(), owner.to_owned().into());
        self.model.apply(now, &commit(Write::Put { key, value, lease: 0 }))?;
        Ok(())
    }

    /// Deletes the owner's oldest key.
    pub fn delete(&mut self, now: Instant, owner: &str) -> Result<()> {
        let Record { key, modified, .. } = self.oldest_of(owner)?;
        self.force(|model| {
            model.apply(now, &commit(Write::Delete { key, if_modified: modified }))
        })?;
        Ok(())
    }

    /// Revokes the lease of the owner's oldest key.
    pub fn revoke(&mut self, now: Instant, owner: &str) -> Result<()> {
        let id = self.oldest_of(owner)?.lease;
        self.force(|model| model.apply(now, &Request::RevokeLease { id }))?;
        Ok(())
    }

    /// Marks the owner's oldest key, as `sidelock release` does.
    pub fn recall(&mut self, now: Instant, owner: &str) -> Result<()> {
        let record = self.oldest_of(owner)?;
        let label =
            Label::of(&record).filter(|it| it.recallable).context("it cannot be recalled")?;
        let (Record { key, modified, lease, .. }, value) =
            (record, Label { recalled: true, ..label }.to_value());
        self.model
            .apply(now, &commit(Write::Replace { key, if_modified: modified, value, lease }))?;
        Ok(())
    }

    /// Returns the leases that it revokes. No promise is excused by that.
    pub fn thaw_leader(&mut self, now: Instant) -> Result<Vec<LeaseId>> {
        let mut known = std::mem::take(&mut self.frozen_leader);
        known.retain(|(_, expires)| *expires <= now);
        ensure!(!known.is_empty(), "no lease has run out for a frozen leader");
        let revokes =
            |id: &LeaseId| self.model.apply(now, &Request::RevokeLease { id: *id }).is_ok();
        Ok(known.into_iter().map(|(id, _)| id).filter(revokes).collect())
    }

    /// Makes a change that no sidecar asked for.
    pub fn force<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> T {
        let (before, outcome) = (self.records(), change(&mut self.model));
        for Record { key, created, .. } in before {
            if !self.has(&key, created) {
                self.forced_out.insert((key, created));
            }
        }
        outcome
    }

    fn oldest_of(&self, wanted: &str) -> Result<Record> {
        let mut records = self.records();
        records.retain(|record| owner(record) == wanted);
        ensure!(!records.is_empty(), "{wanted} has no key");
        Ok(records.remove(0))
    }
}

/// Each caller sends its name as its note, and a foreign key has its owner's as its value.
pub fn owner(record: &Record) -> String {
    Label::of(record).map_or_else(|| String::from_utf8_lossy(&record.value).into(), |it| it.note)
}

pub fn position(record: &Record) -> Position {
    Position::of(record, Label::of(record).as_ref())
}

fn commit(write: Write) -> Request {
    Request::Commit { writes: vec![write], reads: Vec::new() }
}
