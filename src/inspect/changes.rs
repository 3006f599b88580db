//! Relays every ticket under a prefix, then every change to one.
//!
//! The caller keeps the copy, so the sidecar holds one page at a time however many locks there are.
//! A caller that reads slowly makes etcd wait, on a watch stream that nothing else uses.

use std::time::{Duration, SystemTime};

use futures_util::{Stream, stream};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Error, Inspector, Ticket};
use crate::{
    engine::{PAGE_SIZE, format::queue_of},
    store::{Key, Range, Record, WatchCommand, WatchEvent, WatchTarget, Watcher},
};

/// The longest time between two batches.
const HEARTBEAT: Duration = Duration::from_millis(900);
/// How long a change waits for others to share its batch.
const GATHERING: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Batch {
    /// All earlier changes are void.
    pub restart: bool,
    pub changes: Vec<Change>,
    /// Every ticket has been sent, and etcd has just answered.
    pub current: bool,
}

pub struct Change {
    pub name: String,
    pub key: Key,
    /// `None` if the key is gone.
    pub ticket: Option<Ticket>,
    pub at: SystemTime,
}

struct Relay {
    inspector: Inspector,
    root: Key,
    watcher: Watcher,
    stage: Stage,
    _permit: OwnedSemaphorePermit,
}

enum Stage {
    /// The watch has not started.
    Waiting,
    /// The page to send next. An event that comes later may be older than the page, but is then
    /// followed by all that led up to the page, so the copy ends up right.
    Listing(Range),
    Following,
}

impl Inspector {
    pub fn changes(&self, prefix: &str) -> Result<impl Stream<Item = Batch> + use<>, Error> {
        let permit = self.relays.clone().try_acquire_owned().map_err(|_| Error::Relays)?;
        let root: Key = [self.layout.prefix(), prefix].concat().into();
        let watcher = self.store.watcher();
        let watch = WatchCommand::Start(WatchTarget::Prefix(root.clone()));
        watcher.commands.send(watch).expect("a watcher lives until it is dropped");
        let relay = Relay {
            inspector: self.clone(),
            root,
            watcher,
            stage: Stage::Waiting,
            _permit: permit,
        };
        Ok(stream::unfold((relay, true), async |(mut relay, is_first)| {
            let mut batch = relay.next().await;
            batch.restart |= is_first;
            Some((batch, (relay, false)))
        }))
    }
}

impl Relay {
    async fn next(&mut self) -> Batch {
        let mut batch = Batch::default();
        match &self.stage {
            Stage::Listing(range) => self.list(range.clone(), &mut batch).await,
            Stage::Waiting | Stage::Following => self.gather(&mut batch).await,
        }
        batch
    }

    async fn list(&mut self, range: Range, batch: &mut Batch) {
        let Ok((page, _)) = self.inspector.page(range.clone()).await else {
            return sleep(HEARTBEAT).await;
        };
        self.stage = match range.rest_after(&page) {
            Some(rest) => {
                Stage::Listing(Range { limit: PAGE_SIZE.min(2 * page.records.len()), ..rest })
            }
            None => Stage::Following,
        };
        for record in page.records {
            batch.changes.extend(self.change(record.key.clone(), Some(record)));
        }
        // Keeps up with the watch, so that what happened meanwhile is not later taken for news.
        for _ in 0..self.watcher.events.len() {
            let Ok(event) = self.watcher.events.try_recv() else { break };
            self.take(event, batch);
        }
        batch.current = matches!(self.stage, Stage::Following);
    }

    async fn gather(&mut self, batch: &mut Batch) {
        // A silent watch may be one on a member that is cut off.
        let mut deadline = Instant::now() + HEARTBEAT;
        let mut has_heard = false;
        while batch.changes.len() < PAGE_SIZE && !batch.restart {
            let Ok(Some(event)) = timeout_at(deadline, self.watcher.events.recv()).await else {
                break;
            };
            self.take(event, batch);
            deadline = deadline.min(Instant::now() + GATHERING);
            has_heard = true;
        }
        batch.current = matches!(self.stage, Stage::Following)
            && (has_heard
                || matches!(timeout(HEARTBEAT, self.inspector.probe()).await, Ok(Ok(()))));
    }

    fn take(&mut self, event: WatchEvent, batch: &mut Batch) {
        match event {
            WatchEvent::Started { .. } => {
                *batch = Batch { restart: true, ..Batch::default() };
                let start = self.inspector.layout.past_records().max(self.root.clone());
                self.stage =
                    Stage::Listing(Range { start, ..Range::prefixed(&self.root, PAGE_SIZE) });
            }
            WatchEvent::Deleted { key, .. } => batch.changes.extend(self.change(key, None)),
            WatchEvent::Written { key, revision, created, lease, value } => {
                let record = Record { key: key.clone(), value, created, modified: revision, lease };
                batch.changes.extend(self.change(key, Some(record)));
            }
            WatchEvent::DeletedUnder(_) => unreachable!("it has no such watch"),
        }
    }

    fn change(&self, key: Key, record: Option<Record>) -> Option<Change> {
        let queue = queue_of(&key);
        self.inspector.is_named(&queue, &self.root).then(|| Change {
            name: self.inspector.layout.name(&queue).into_owned(),
            key,
            ticket: record.map(Ticket::new),
            at: SystemTime::now(),
        })
    }
}
