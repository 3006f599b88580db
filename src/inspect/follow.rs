//! Follows one queue: a watch says when to read it, and a slow timer backs the watch.

use std::{pin::pin, time::Duration};

use futures_util::{Stream, StreamExt, future};
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::{Instant, sleep, timeout},
};
use tokio_stream::wrappers::WatchStream;

use super::{Error, Extent, Inspector, Queue};
use crate::{
    engine::format::{LockName, is_child},
    store::{Key, WatchCommand, WatchEvent, WatchTarget, Watcher},
};

const BACKING_READ_PERIOD: Duration = Duration::from_secs(2);
/// A read that takes longer than this makes the follower unsure.
const DOUBT: Duration = Duration::from_secs(2);
const LEAST_PAUSE: Duration = Duration::from_millis(20);

impl Inspector {
    /// Yields the `view` of a queue at once and whenever it changes, or `None` while etcd cannot
    /// be read. A slow reader gets only the newest.
    pub fn follow<T: Clone + PartialEq + Send + Sync + 'static>(
        &self,
        name: LockName,
        extent: Extent,
        view: fn(&Queue) -> T,
    ) -> Result<impl Stream<Item = Option<T>> + use<T>, Error> {
        let permit = self.admit_follower()?;
        // Empty until the first read is over.
        let (sender, receiver) = watch::channel(None);
        let inspector = self.clone();
        tokio::spawn(async move {
            let publish = |queue: Option<&Queue>| {
                let new = Some(queue.map(view));
                if *sender.borrow() != new {
                    sender.send_replace(new);
                }
            };
            tokio::select! {
                () = inspector.keep_reading(&name, extent, publish) => {}
                () = sender.closed() => drop(permit),
            }
        });
        Ok(WatchStream::new(receiver).filter_map(future::ready))
    }

    pub fn admit_follower(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.followers.clone().try_acquire_owned().map_err(|_| Error::Followers)
    }

    pub fn watch_prefix(&self, prefix: Key) -> Watcher {
        let watcher = self.store.watcher();
        // If the watcher is gone, a backing read still follows the keys.
        let _ = watcher.commands.send(WatchCommand::Start(WatchTarget::Prefix(prefix)));
        watcher
    }

    async fn keep_reading(
        &self,
        name: &LockName,
        extent: Extent,
        publish: impl Fn(Option<&Queue>),
    ) {
        let queue = self.layout.queue(name);
        let mut watcher = self.watch_prefix(queue.clone());
        loop {
            while watcher.events.try_recv().is_ok() {}
            let started = Instant::now();
            let mut read = pin!(self.queue(name, extent));
            let result = match timeout(DOUBT, &mut read).await {
                Ok(result) => result,
                Err(_) => {
                    publish(None);
                    read.await
                }
            };
            publish(result.as_ref().ok());
            drop(result);
            // A hot or long queue must not keep the sidecar and etcd busy with one follower.
            sleep(started.elapsed().clamp(LEAST_PAUSE, BACKING_READ_PERIOD / 2)).await;
            let _ = timeout(BACKING_READ_PERIOD, change(&mut watcher, &queue)).await;
        }
    }
}

async fn change(watcher: &mut Watcher, queue: &[u8]) {
    loop {
        match watcher.events.recv().await {
            Some(WatchEvent::Deleted { key, .. } | WatchEvent::Written { key, .. })
                if !is_child(queue, &key) => {}
            Some(_) => return,
            None => future::pending().await,
        }
    }
}
