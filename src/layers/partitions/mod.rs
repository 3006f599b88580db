//! Tells each worker of a group which partitions to take.
//!
//! A group is the locks under `<name>/partitions/`: the semaphore `workers`, and one exclusive lock
//! for each number. Every sidecar works out the same shares from those keys, so an idle group
//! writes nothing. A share is only advice. It is the locks that keep two workers apart.

mod deal;
mod view;

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, future};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tokio_stream::wrappers::WatchStream;

use super::{Error, label_of};
use crate::{
    engine::{
        PAGE_SIZE,
        format::{Handle, LockName, MAX_NAME_BYTES, Mode, queue_of},
    },
    inspect::{self, Inspector},
    store::{Key, Range, StoreError, WatchEvent, Watcher},
};
use view::{Change, View};

pub const MAX_PARTITIONS: u32 = 16_384;

const FOLDER: &str = "/partitions/";
const WORKERS: &str = "workers";

/// How long a change waits for others, so that a burst of them is worked out once.
const GATHERING: Duration = Duration::from_millis(20);
/// etcd has had bugs that lose events, so the group is read again: at this rate, and no more often.
const BACKING_READ_PER_KEY: Duration = Duration::from_millis(10);
const BACKING_READ_PERIOD: Duration = Duration::from_secs(5);
/// On a busy machine, those two waits are this many times as long as the work before them took.
const REST_PER_WORK: u32 = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Share {
    pub partitions: Arc<[u32]>,
    pub name_prefix: String,
    pub note: String,
}

struct Follower {
    etcd: Inspector,
    membership: Handle,
    /// What the keys of the group start with.
    root: Key,
    watcher: Watcher,
    /// Unset until it is sure that no worker with another count is left.
    share: Option<Arc<[u32]>>,
    sender: watch::Sender<Option<Result<Share, Error>>>,
}

/// The name of the lock that the group's workers share. Those of its partitions are shorter.
pub fn membership_of(group: &LockName) -> Result<LockName, String> {
    let most = MAX_NAME_BYTES - FOLDER.len() - WORKERS.len();
    let name = [group.as_str(), FOLDER, WORKERS].concat().parse();
    name.map_err(|_| format!("is too long for a group, whose name has at most {most} bytes"))
}

/// Yields a worker's share whenever it changes, and an error once its membership is gone.
pub fn follow_share(
    etcd: &Inspector,
    membership: Handle,
) -> Result<impl Stream<Item = Result<Share, Error>> + use<>, inspect::Error> {
    let permit = etcd.admit_follower()?;
    let (etcd, (sender, receiver)) = (etcd.clone(), watch::channel(None));
    tokio::spawn(async move {
        let following = async { Follower::new(etcd, membership, sender.clone())?.run().await };
        tokio::select! {
            Err(error) = following => drop(sender.send_replace(Some(Err(error)))),
            () = sender.closed() => {}
        }
        drop(permit);
    });
    Ok(WatchStream::new(receiver).filter_map(future::ready))
}

impl Follower {
    fn new(
        etcd: Inspector,
        membership: Handle,
        sender: watch::Sender<Option<Result<Share, Error>>>,
    ) -> Result<Self, Error> {
        let queue = queue_of(&membership.keys[0]);
        let is_ours = queue.starts_with(etcd.layout().prefix().as_bytes());
        if !is_ours || !etcd.layout().name(&queue).ends_with(&[FOLDER, WORKERS].concat()) {
            return Err(not_a_membership());
        }
        let root = queue.slice(..queue.len() - WORKERS.len() - 1);
        let watcher = etcd.watch_prefix(root.clone());
        Ok(Self { etcd, membership, root, watcher, share: None, sender })
    }

    async fn run(mut self) -> Result<std::convert::Infallible, Error> {
        // A read shows what happened before the watch only if it comes after the watch's start.
        let _ = timeout_at(Instant::now() + BACKING_READ_PERIOD, self.watcher.events.recv()).await;
        loop {
            let started = Instant::now();
            match self.read().await {
                Ok(view) => self.follow(view, started.elapsed()).await?,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn read(&self) -> Result<View, StoreError> {
        let range = Range::prefixed(&self.root, PAGE_SIZE);
        let (mut page, revision) = self.etcd.page(range.clone()).await?;
        let mut view = View::new(self.root.clone(), revision);
        loop {
            let rest = range.rest_after(&page);
            page.records.into_iter().for_each(|record| _ = view.put(record));
            let Some(rest) = rest else { return Ok(view) };
            (page, _) = self.etcd.page(rest).await?;
        }
    }

    /// Returns when the group has to be read again.
    async fn follow(&mut self, mut view: View, reading_took: Duration) -> Result<(), Error> {
        let period = BACKING_READ_PERIOD.max(BACKING_READ_PER_KEY * view.keys() as u32);
        let stale_at = Instant::now() + period.max(reading_took * REST_PER_WORK);
        loop {
            let started = Instant::now();
            let token = self.publish(&view)?;
            let share = self.share.clone().unwrap_or_default();
            // Among the same workers, a share changes only if another claims a part of it.
            let is_rival =
                |partition, worker| worker != token && share.binary_search(&partition).is_ok();
            let is_settled = self.share.is_some() && !view.has_claim(is_rival);
            let gathering = GATHERING.max(started.elapsed() * REST_PER_WORK);

            let mut until = stale_at;
            while Instant::now() < until
                && let Ok(event) = timeout_at(until, self.next_event()).await
            {
                if let WatchEvent::Started { .. } = event {
                    return Ok(());
                }
                match view.apply(event) {
                    Change::Other if is_settled => {}
                    Change::Claim { partition, worker }
                        if is_settled && !is_rival(partition, worker) => {}
                    _ => until = until.min(Instant::now() + gathering),
                }
            }
            if until == stale_at {
                return Ok(());
            }
        }
    }

    async fn next_event(&mut self) -> WatchEvent {
        match self.watcher.events.recv().await {
            Some(event) => event,
            None => future::pending().await,
        }
    }

    /// Returns the worker's token.
    fn publish(&mut self, view: &View) -> Result<i64, Error> {
        let label = label_of(&self.membership, view.worker(&self.membership.keys[0]))?;
        let Mode::Semaphore { limit: count @ ..=MAX_PARTITIONS } = label.terms.mode else {
            return Err(not_a_membership());
        };
        let (workers, token) = (view.workers(), label.token(self.membership.created));
        // A worker with another count has lost its membership, or ours would not have been granted.
        // So it starts nothing new, but its keys show that it may still be working.
        let may_start = self.share.is_some() || !view.has_other_count(count);
        let Some(rank) = workers.iter().position(|it| *it == token).filter(|_| may_start) else {
            return Ok(token);
        };
        let before = self.share.as_deref().unwrap_or_default();
        let partitions: Arc<[u32]> =
            deal::share(count, workers.len(), &view.claims(count, &workers), rank, before).into();
        if self.share.replace(partitions.clone()).as_ref() != Some(&partitions) {
            let name_prefix = format!("{}/", self.etcd.layout().name(&self.root));
            let share = Share { partitions, name_prefix, note: view::note(count, token) };
            self.sender.send_replace(Some(Ok(share)));
        }
        Ok(token)
    }
}

fn not_a_membership() -> Error {
    Error::bad_handle("is not that of a worker; take the lock with `partitions`")
}
