//! All watches on one stream, which is opened again whenever it breaks or the member changes.
//!
//! Nothing is resumed from a past revision: that would wait for etcd's catch-up loop, and fail
//! after a compaction. Each watch starts afresh and says so, and its owner reads.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use etcd_client::{
    Error, Event, EventType, ResponseHeader, WatchFilterType, WatchOptions, WatchRequestSender,
    WatchResponse, WatchResponseStream,
};
use tokio::{sync::mpsc, time::Instant};
use tracing::{debug, warn};

use super::{
    backoff::{self, Backoff},
    errors::Fault,
    failover::Failover,
    line::{EtcdLane, Line},
    session::Session,
};
use crate::store::{
    Deletes, Key, MAX_EVENT_VALUE_BYTES, Revision, WatchCommand, WatchEvent, WatchTarget, Watcher,
};

/// Past this many unread events, etcd is made to wait.
const EVENTS_BUFFERED: usize = 4096;

pub fn start(failover: Failover) -> Watcher {
    let (commands, command_receiver) = mpsc::unbounded_channel();
    let (event_sender, events) = mpsc::channel(EVENTS_BUFFERED);
    let reader = event_sender.clone();
    let task =
        WatchTask { commands: command_receiver, events: event_sender, watches: <_>::default() };
    tokio::spawn(async move {
        tokio::select! {
            _ = task.run(failover) => {}
            () = reader.closed() => {}
        }
    });
    Watcher { commands, events }
}

struct WatchTask {
    commands: mpsc::UnboundedReceiver<WatchCommand>,
    events: mpsc::Sender<WatchEvent>,
    watches: WantedWatches,
}

/// Why a stream ended.
enum StreamEnd {
    /// The watcher was dropped.
    Closed,
    Broken(Fault),
    /// etcd would not create a watch. An expired token looks like this.
    Rejected(String),
}

impl From<Error> for StreamEnd {
    fn from(error: Error) -> Self {
        Self::Broken(error.into())
    }
}

impl WatchTask {
    async fn run(mut self, mut failover: Failover) -> Option<()> {
        let mut backoff = Backoff::new();
        let mut rejections = 0;
        loop {
            let session = self.wait_for_work(&mut failover).await?;
            let opened = Instant::now();
            let line = session.line(EtcdLane::Watches);
            let end = line.unless_abandoned(self.stream(&session, &line)).await;
            if opened.elapsed() > backoff::LONGEST {
                (backoff, rejections) = (Backoff::new(), 0);
            }
            match end {
                None => continue,
                Some(Err(StreamEnd::Closed)) => return None,
                Some(Err(StreamEnd::Broken(error))) => debug!(%error, "the watch stream broke"),
                Some(Err(StreamEnd::Rejected(cause))) => {
                    rejections += 1;
                    if rejections == 2 {
                        warn!(cause, "etcd rejects a watch, so waiters wake late; still trying");
                    }
                    // The probe below reports a login that fails.
                    line.unless_abandoned(session.log_in()).await;
                }
            }
            session.raise_doubt(&line);
            backoff.pause().await;
        }
    }

    /// Follows commands until there is something to watch, and a member to ask.
    async fn wait_for_work(&mut self, failover: &mut Failover) -> Option<Arc<Session>> {
        loop {
            tokio::select! {
                session = failover.session(), if !self.watches.ids.is_empty() => return session,
                command = self.commands.recv() => self.watches.apply(command?),
            };
        }
    }

    async fn stream(&mut self, session: &Session, line: &Line) -> Result<Infallible, StreamEnd> {
        let mut wanted = self.watches.targets.iter().map(|(id, it)| (*id, it.target.clone()));
        let (first_id, first) = wanted.next().expect("a stream is opened for a watch");
        // Unbounded, because etcd may read no request until its replies are read.
        let (outbox, unsent) = mpsc::unbounded_channel();
        for (id, target) in wanted {
            let _ = outbox.send(WatchChange::Create(id, target));
        }
        let (key, options) = creation(first_id, &first);
        let mut client = line.watches();
        let (requests, replies) = client.watch(key, options).await?.split();
        tokio::select! {
            // The replies say why the stream ended.
            biased;
            end = self.relay(session, replies, outbox) => end,
            error = send_all(unsent, requests) => Err(error.into()),
        }
    }

    async fn relay(
        &mut self,
        session: &Session,
        mut replies: WatchResponseStream,
        outbox: mpsc::UnboundedSender<WatchChange>,
    ) -> Result<Infallible, StreamEnd> {
        loop {
            let change = tokio::select! {
                command = self.commands.recv() => self.watches.apply(command.ok_or(StreamEnd::Closed)?),
                reply = replies.message() => {
                    let ended = || Error::WatchError("etcd ended the stream".into());
                    let reply = reply?.ok_or_else(ended)?;
                    session.check(reply.header()).map_err(StreamEnd::Broken)?;
                    if let Some(target) = self.deliver(&reply).await? {
                        let cancel = self.watches.apply(WatchCommand::Stop(target.clone()));
                        cancel.map(|cancel| outbox.send(cancel));
                        self.watches.apply(WatchCommand::Start(target))
                    } else {
                        None
                    }
                }
            };
            change.map(|change| outbox.send(change));
        }
    }

    /// Returns the target of a watch that etcd has ended, as it does after a compaction.
    async fn deliver(&mut self, reply: &WatchResponse) -> Result<Option<WatchTarget>, StreamEnd> {
        if reply.created() && (reply.canceled() || reply.header().is_none()) {
            return Err(StreamEnd::Rejected(reply.cancel_reason().to_owned()));
        }
        let Some(watch) = self.watches.targets.get_mut(&reply.watch_id()) else { return Ok(None) };
        for event in watch.events(reply) {
            self.events.send(event).await.map_err(|_| StreamEnd::Closed)?;
        }
        Ok(reply.canceled().then(|| watch.target.clone()))
    }
}

type WatchId = i64;

/// The watches that are wanted. An id is never used twice, so a late reply finds no new owner.
#[derive(Default)]
struct WantedWatches {
    ids: HashMap<WatchTarget, WatchId>,
    targets: HashMap<WatchId, Watch>,
    last_id: WatchId,
}

struct Watch {
    target: WatchTarget,
    /// The revision of its start, or of its latest [`Deletes`].
    reported: Revision,
}

enum WatchChange {
    Create(WatchId, WatchTarget),
    Cancel(WatchId),
}

impl WantedWatches {
    fn apply(&mut self, command: WatchCommand) -> Option<WatchChange> {
        match command {
            WatchCommand::Start(target) if self.ids.contains_key(&target) => None,
            WatchCommand::Start(target) => {
                self.last_id += 1;
                self.ids.insert(target.clone(), self.last_id);
                self.targets.insert(self.last_id, Watch { target: target.clone(), reported: 0 });
                Some(WatchChange::Create(self.last_id, target))
            }
            WatchCommand::Stop(target) => {
                let id = self.ids.remove(&target)?;
                self.targets.remove(&id);
                Some(WatchChange::Cancel(id))
            }
        }
    }
}

impl Watch {
    fn events(&mut self, reply: &WatchResponse) -> Vec<WatchEvent> {
        if reply.created() {
            self.reported = reply.header().map_or(0, ResponseHeader::revision);
            return vec![WatchEvent::Started {
                target: self.target.clone(),
                revision: self.reported,
            }];
        }
        let changes: Vec<_> = reply.events().iter().filter_map(event).collect();
        match &self.target {
            // A reply never splits a revision.
            WatchTarget::DeletesUnder(prefix) => {
                Deletes::events(prefix, &changes, &mut self.reported)
            }
            _ => changes,
        }
    }
}

async fn send_all(
    mut unsent: mpsc::UnboundedReceiver<WatchChange>,
    mut requests: WatchRequestSender,
) -> Error {
    while let Some(change) = unsent.recv().await {
        let sent = match change {
            WatchChange::Create(id, target) => {
                let (key, options) = creation(id, &target);
                requests.watch(key, options).await
            }
            WatchChange::Cancel(id) => requests.cancel(id).await,
        };
        if let Err(error) = sent {
            return error;
        }
    }
    Error::WatchError("nothing more to send".into())
}

fn creation(id: WatchId, target: &WatchTarget) -> (&[u8], Option<WatchOptions>) {
    let options = WatchOptions::new().with_watch_id(id);
    match target {
        WatchTarget::Deletes(key) => (key, Some(options.with_filters([WatchFilterType::NoPut]))),
        WatchTarget::Changes(key) => (key, Some(options)),
        WatchTarget::DeletesUnder(prefix) => {
            (prefix, Some(options.with_prefix().with_filters([WatchFilterType::NoPut])))
        }
        WatchTarget::Prefix(prefix) => (prefix, Some(options.with_prefix())),
    }
}

fn event(event: &Event) -> Option<WatchEvent> {
    let changed = event.kv()?;
    let (key, revision) = (Key::copy_from_slice(changed.key()), changed.mod_revision());
    Some(match event.event_type() {
        EventType::Put => {
            let value = &changed.value()[..changed.value().len().min(MAX_EVENT_VALUE_BYTES)];
            let (created, lease) = (changed.create_revision(), changed.lease());
            WatchEvent::Written { key, revision, created, lease, value: value.to_vec().into() }
        }
        EventType::Delete => WatchEvent::Deleted { key, revision },
    })
}
