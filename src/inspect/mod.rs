//! Reads queues for operators and observers. It takes no lock, so it does not need the engine.

mod follow;
mod list;
mod queue;
mod release;

use std::{sync::Arc, time::Duration};

use prometheus_client::{metrics::counter::Counter, registry::Registry};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

pub use queue::{Leader, Queue, State, Ticket};

use crate::{
    engine::{
        PAGE_SIZE, Scan,
        format::{Layout, LockName},
    },
    store::{Key, Outcome, Page, Range, Reply, Request, Revision, Store, StoreError},
};

const MAX_FOLLOWERS: usize = 1000;
/// For how long a failed etcd request is repeated.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How long the delete of a local hand-off may take before its successor counts as waiting.
const HAND_OFF_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Inspector {
    store: Arc<dyn Store>,
    layout: Layout,
    followers: Arc<Semaphore>,
    forced_releases: Counter,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("`page_token` must be the `next_page_token` of a listing with the same prefix")]
    PageToken,
    #[error("{MAX_FOLLOWERS} Observe and WatchQueue calls are already open; close some")]
    Followers,
}

impl Inspector {
    pub fn new(store: Arc<dyn Store>, layout: Layout, registry: &mut Registry) -> Self {
        let forced_releases = Counter::default();
        let help = "Tickets removed by an operator through this sidecar";
        registry.register("sidelock_forced_releases", help, forced_releases.clone());
        Self { store, layout, followers: Arc::new(Semaphore::new(MAX_FOLLOWERS)), forced_releases }
    }

    pub async fn queue(&self, name: &LockName) -> Result<Queue, Error> {
        self.scan(self.layout.queue(name)).await
    }

    /// Whether the ticket with `token` holds the lock.
    pub async fn holds(&self, name: &LockName, token: i64) -> Result<bool, Error> {
        let deadline = Instant::now() + HAND_OFF_PATIENCE;
        loop {
            let queue = self.queue(name).await?;
            let held = queue.find(token).is_some_and(|ticket| ticket.state == State::Holding);
            if held || !queue.may_be_handing_off_to(token) || Instant::now() >= deadline {
                return Ok(held);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Makes one linearizable read, to see whether etcd answers.
    pub async fn probe(&self) -> Result<(), StoreError> {
        self.call(Request::Get { keys: vec![self.layout.probe()] }).await.map(drop)
    }

    async fn scan(&self, queue: Key) -> Result<Queue, Error> {
        let (mut scan, first) = Scan::start(queue, PAGE_SIZE);
        let mut next = Some(first);
        while let Some(range) = next {
            let (page, revision) = self.page(range).await?;
            next = scan.add(page, revision);
        }
        // A ticket that came during the scan may be behind one that the scan missed.
        scan.records.retain(|record| record.created <= scan.first_revision);
        Ok(Queue::new(self.layout.name(&scan.queue).into_owned(), scan.records))
    }

    async fn page(&self, range: Range) -> Result<(Page, Revision), StoreError> {
        let reply = self.call(Request::List(range)).await?;
        let Outcome::Page(page) = reply.outcome else { unreachable!("a list gets a page") };
        Ok((page, reply.header.revision))
    }

    /// Only for requests that are safe to repeat. A repeat goes to another member.
    async fn call(&self, request: Request) -> Result<Reply, StoreError> {
        let mut deadline = None;
        loop {
            let reply = self.store.call(request.clone()).await;
            let passing = matches!(reply, Err(StoreError::Unavailable(_) | StoreError::Unknown(_)));
            let now = Instant::now();
            if !passing || now >= *deadline.get_or_insert(now + PATIENCE) {
                return reply;
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
