//! The records of work that is done.
//!
//! A record is written only while the key of the work's lock exists, and the next holder looks for
//! it after that key has gone. So nobody can miss one, however late its write lands.

mod done;
mod leases;
mod room;

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Mutex;

pub use done::{Done, MAX_RESULT_BYTES};

use super::{Error, label_of};
use crate::{
    engine::format::{Handle, Hasher, LockName, Mode, queue_of},
    inspect::Inspector,
    store::{Expected, Key, Outcome, Range, Record, Request, StoreError, Write, Written},
    time::UnixMillis,
};
use leases::Leases;
use room::Room;

pub struct Records {
    etcd: Inspector,
    /// What every record's key starts with.
    prefix: String,
    leases: Mutex<Leases>,
    room: Room,
}

impl Records {
    pub fn new(etcd: Inspector, max_records: u32) -> Self {
        let prefix = etcd.layout().records();
        Self { etcd, prefix, leases: Mutex::default(), room: Room::new(max_records) }
    }

    pub async fn get(&self, name: &LockName) -> Result<Option<Done>, Error> {
        let [record] = self.read([self.key(name.as_str())]).await?;
        Ok(record.as_ref().and_then(Done::in_force))
    }

    /// For a caller who will do the work unless it is done. The limit is checked here, because to
    /// refuse the record afterwards would have every caller do the work.
    pub async fn get_or_admit(&self, name: &LockName) -> Result<Option<Done>, Error> {
        let part = self.room.part(&self.prefix, hash(name.as_str()));
        let own = Range::prefixed(&self.key(name.as_str()), 1);
        let reads = vec![own, Range { limit: 1, keys_only: true, ..part.clone() }];
        let Outcome::Pages(pages) = self.etcd.call(Request::ListEach(reads)).await?.outcome else {
            unreachable!("each range gets a page")
        };
        match pages[0].records.first().map(Done::in_force) {
            Some(Some(Done { dropped: true, .. })) => Err(Error::ResultDropped),
            // One that is overdue makes room for its successor.
            Some(done) => Ok(done),
            None => self.room.admit(&self.etcd, part, pages[1].total).await.map(|()| None),
        }
    }

    pub async fn finish(&self, hold: &Handle, keep: Duration, result: Bytes) -> Result<(), Error> {
        let layout = self.etcd.layout();
        if !hold.keys[0].starts_with(layout.prefix().as_bytes()) {
            return Err(Error::bad_handle("is from a sidecar with another --prefix"));
        }
        let name = layout.name(&queue_of(&hold.keys[0])).into_owned();
        loop {
            let [lock, record] = self.read([hold.keys[0].clone(), self.key(&name)]).await?;
            // An earlier attempt may have lost only its answer.
            let earlier = record.as_ref().and_then(Done::parse).filter(|it| it.is_by(hold));
            let written = match earlier {
                Some(done) => Some(done),
                None => self.write(&name, hold, lock, keep, result.clone()).await?,
            };
            if let Some(done) = written {
                return if done.dropped { Err(Error::ResultDropped) } else { Ok(()) };
            }
        }
    }

    pub async fn forget(&self, name: &LockName) -> Result<Option<Done>, Error> {
        let [Some(record)] = self.read([self.key(name.as_str())]).await? else { return Ok(None) };
        let done = Done::in_force(&record);
        // Logged first, because the caller may hang up.
        tracing::warn!(name = ?name.as_str(), "forgetting that this work is done");
        commit(&self.etcd, vec![delete(&record)]).await?;
        Ok(done)
    }

    /// `None` if the lock's key has changed or the lease has gone, so that it has to start over.
    async fn write(
        &self,
        name: &str,
        hold: &Handle,
        lock: Option<Record>,
        keep: Duration,
        result: Bytes,
    ) -> Result<Option<Done>, Error> {
        let label = label_of(hold, lock.as_ref())?;
        // Without `guard`, the next holder may start before this key has gone.
        if !label.terms.guard || label.terms.mode != Mode::Exclusive {
            return Err(Error::bad_handle("must be that of an exclusive hold with `guard`"));
        }
        let Record { key, value, .. } = lock.expect("it has a label");
        let lease = self.leases.lock().await.take(&self.etcd, keep).await?;
        let done = Done::new(name, hold, &label, UnixMillis::now(), keep, result);
        let writes = vec![
            Write::Gate { key, expected: Expected::Equal(value), new_value: None },
            Write::Put { key: self.key(name), value: done.to_value(), lease },
        ];
        match commit(&self.etcd, writes).await {
            Ok(written) => Ok((written[0] == Written::Applied).then_some(done)),
            Err(StoreError::LeaseNotFound) => {
                self.leases.lock().await.forget(lease);
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn read<const N: usize>(&self, keys: [Key; N]) -> Result<[Option<Record>; N], Error> {
        match self.etcd.call(Request::Get { keys: keys.into() }).await?.outcome {
            Outcome::Records(records) => Ok(records.try_into().expect("one for each key")),
            other => unreachable!("a get was answered with {other:?}"),
        }
    }

    fn key(&self, name: &str) -> Key {
        format!("{}{:032x}", self.prefix, hash(name)).into()
    }
}

fn hash(name: &str) -> u128 {
    u128::from_be_bytes(Hasher::new("done").field(name).finish().0)
}

fn delete(record: &Record) -> Write {
    Write::Delete { key: record.key.clone(), if_modified: record.modified }
}

async fn commit(etcd: &Inspector, writes: Vec<Write>) -> Result<Vec<Written>, StoreError> {
    match etcd.call(Request::Commit { writes, reads: Vec::new() }).await?.outcome {
        Outcome::Committed { writes, .. } => Ok(writes),
        other => unreachable!("a commit was answered with {other:?}"),
    }
}
