//! Short ways to call a store.

use std::time::Duration;

use clap::Parser;
use sidelock::internals::store::{
    etcd::{EtcdFlags, EtcdStore},
    *,
};

use crate::support::{in_time, retry};

/// Long enough that a loaded machine times nothing out.
pub const PATIENT: &[&str] = &["--command-timeout=30s", "--dial-timeout=30s"];

pub fn etcd_store(endpoints: &str, flags: &[&str]) -> EtcdStore {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        etcd: EtcdFlags,
    }
    let command = Command::parse_from([&["test", "--endpoints", endpoints], flags].concat());
    EtcdStore::new(command.etcd, "locks/").unwrap()
}

pub fn key(name: &str) -> Key {
    format!("locks/{name}").into()
}

pub fn put(name: &str, lease: LeaseId) -> Write {
    Write::Put { key: key(name), value: "first".into(), lease }
}

/// What a watch says of a `put` that creates a key without a lease.
pub fn created(name: &str, revision: Revision) -> WatchEvent {
    let value = "first".into();
    WatchEvent::Written { key: key(name), revision, created: revision, lease: 0, value }
}

pub fn put_bytes(name: &str, length: usize) -> Write {
    Write::Put { key: key(name), value: vec![0; length].into(), lease: 0 }
}

pub fn replace(name: &str, if_modified: Revision, lease: LeaseId) -> Write {
    Write::Replace { key: key(name), if_modified, value: "second".into(), lease }
}

pub fn delete(name: &str, if_modified: Revision) -> Write {
    Write::Delete { key: key(name), if_modified }
}

pub fn commit(writes: impl IntoIterator<Item = Write>) -> Request {
    Request::Commit { writes: writes.into_iter().collect(), reads: Vec::new() }
}

pub fn grant(id: LeaseId) -> Request {
    Request::GrantLease { id, ttl: Duration::from_secs(600) }
}

pub fn deletes(name: &str) -> WatchTarget {
    WatchTarget::Deletes(key(name))
}

/// Repeats a request that is safe to repeat, until it succeeds.
pub async fn insist(store: &dyn Store, request: Request) -> Reply {
    retry("the store answers", || async { store.call(request.clone()).await.ok() }).await
}

/// Commits, and returns the revision.
pub async fn write(store: &dyn Store, writes: impl IntoIterator<Item = Write>) -> Revision {
    store.call(commit(writes)).await.unwrap().header.revision
}

pub async fn read(store: &dyn Store, name: &str) -> Option<Record> {
    match insist(store, Request::Get { keys: vec![key(name)] }).await.outcome {
        Outcome::Records(mut records) => records.remove(0),
        other => panic!("{other:?}"),
    }
}

pub async fn next(watcher: &mut Watcher) -> WatchEvent {
    in_time("a watch event comes", watcher.events.recv()).await.unwrap()
}

pub fn starts(event: &WatchEvent, wanted: &WatchTarget) -> bool {
    matches!(event, WatchEvent::Started { target, .. } if target == wanted)
}

/// Skips other events.
pub async fn until_started(watcher: &mut Watcher, target: &WatchTarget) {
    while !starts(&next(watcher).await, target) {}
}

pub async fn start(watcher: &mut Watcher, target: WatchTarget) {
    watcher.commands.send(WatchCommand::Start(target.clone())).unwrap();
    until_started(watcher, &target).await;
}

/// Shows that a watch on `name` is live, however often it is restarted meanwhile.
pub async fn expect_a_delete_to_be_seen(store: &dyn Store, watcher: &mut Watcher, name: &str) {
    loop {
        let revision = insist(store, commit([put(name, 0)])).await.header.revision;
        let modified = read(store, name).await.map_or(revision, |record| record.modified);
        insist(store, commit([delete(name, modified)])).await;
        if matches!(next(watcher).await, WatchEvent::Deleted { key: seen, .. } if seen == key(name))
        {
            return;
        }
    }
}
