//! Reads queues for operators and observers. It takes no lock, and reads straight from the store.

mod changes;
mod deadlock;
mod follow;
mod list;
mod other_keys;
mod queue;
mod read;
mod release;

use std::{sync::Arc, time::Duration};

use prometheus_client::{metrics::counter::Counter, registry::Registry};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, sleep},
};

pub use changes::{Batch, Change};
pub use deadlock::{Deadlock, Lookout, Wait};
pub use list::Summary;
pub use queue::{Leader, Queue, Ticket};
pub use read::Extent;

use crate::{
    engine::format::{Layout, LockName},
    store::{Reply, Request, Store, StoreError},
};

const MAX_FOLLOWERS: usize = 1000;
/// Each gets every write under its prefix, on the thread that also renews.
const MAX_RELAYS: usize = 8;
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
    relays: Arc<Semaphore>,
    searching: Arc<Mutex<()>>,
    forced_releases: Counter,
}

/// The hold or ticket that a caller asks about.
pub struct Subject {
    pub name: LockName,
    pub token: i64,
    /// Whether it is the current hold of an unfair ticket, if this process can tell.
    pub is_current: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("`page_token` must be the `next_page_token` of a listing with the same prefix")]
    PageToken,
    #[error(
        "{MAX_FOLLOWERS} Observe, WatchQueue and WatchShare calls are already open; close some"
    )]
    Followers,
    #[error(
        "{MAX_RELAYS} WatchTickets calls, as from `sidelock top`, are already open; close some"
    )]
    Relays,
    #[error(
        "that ticket {0}, so it cannot be asked to leave; stop its holder, or force the release"
    )]
    NotRecallable(&'static str),
    #[error(
        "that is the token of an unfair hold, so only the process of {sidecar:?} that runs it can \
         tell whether it lasts; ask there, or release its whole ticket by the token {ticket}"
    )]
    UnfairToken { sidecar: String, ticket: i64 },
}

impl Subject {
    fn ticket_in<'a>(&self, queue: &'a Queue) -> Result<Option<&'a Ticket>, Error> {
        match (queue.find(self.token), self.is_current) {
            (Some(ticket), Some(is_current)) => Ok(is_current.then_some(ticket)),
            (Some(ticket), None) if ticket.token() != self.token => {
                let sidecar = ticket.sidecar().unwrap_or_default().to_owned();
                Err(Error::UnfairToken { sidecar, ticket: ticket.token() })
            }
            (found, _) => Ok(found),
        }
    }
}

impl Inspector {
    pub fn new(store: Arc<dyn Store>, layout: Layout, registry: &mut Registry) -> Self {
        let forced_releases = Counter::default();
        let help = "Tickets removed by an operator through this sidecar";
        registry.register("sidelock_forced_releases", help, forced_releases.clone());
        Self {
            store,
            layout,
            followers: Arc::new(Semaphore::new(MAX_FOLLOWERS)),
            relays: Arc::new(Semaphore::new(MAX_RELAYS)),
            searching: Arc::default(),
            forced_releases,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub async fn holds(&self, subject: &Subject) -> Result<bool, Error> {
        let deadline = Instant::now() + HAND_OFF_PATIENCE;
        loop {
            let queue = self.up_to(&subject.name, subject.token).await?;
            // No hold has an unfair ticket's own token.
            let is_granted = |it: &&Ticket| !(it.is_unfair() && it.token() == subject.token);
            let Some(ticket) = subject.ticket_in(&queue)?.filter(is_granted) else {
                return Ok(false);
            };
            let held = ticket.state.is_held();
            if held || !queue.may_be_handing_off_to(ticket) || Instant::now() >= deadline {
                return Ok(held);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Makes one linearizable read, to see whether etcd answers.
    pub async fn probe(&self) -> Result<(), StoreError> {
        self.call(Request::Get { keys: vec![self.layout.probe()] }).await.map(drop)
    }

    /// Whether `queue` is that of a name under `root`. The keys of `a` start with `a/`, but its name
    /// does not.
    fn is_named(&self, queue: &[u8], root: &[u8]) -> bool {
        queue.len() > root.len().max(self.layout.prefix().len() + 1)
    }

    /// Only for requests that are safe to repeat. A repeat goes to another member.
    pub async fn call(&self, request: Request) -> Result<Reply, StoreError> {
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
