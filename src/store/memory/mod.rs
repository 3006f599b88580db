//! A store in this process's memory, for `--dev` and the simulation. It is never a fallback.

mod model;
mod watches;

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::BoxFuture;
use tokio::sync::{broadcast, mpsc};

pub use model::Model;
pub use watches::Watches;

use super::{Reply, Request, Store, StoreError, WatchCommand, WatchEvent, Watcher};

const EXPIRY_PERIOD: Duration = Duration::from_millis(100);
/// A watcher that falls further behind than this many writes has its watches started again.
const CHANGES_KEPT: usize = 4096;

pub struct MemoryStore(Arc<Shared>);

struct Shared {
    model: Mutex<Model>,
    changes: broadcast::Sender<Arc<[WatchEvent]>>,
}

impl MemoryStore {
    /// Needs a tokio runtime, on which it expires leases.
    pub fn start() -> Self {
        // Revisions start from the clock, so that tokens keep rising across restarts.
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let model = Mutex::new(Model::starting_at(since_epoch.as_millis() as i64));
        let shared = Arc::new(Shared { model, changes: broadcast::Sender::new(CHANGES_KEPT) });
        tokio::spawn(expire_leases(Arc::downgrade(&shared)));
        Self(shared)
    }
}

impl Store for MemoryStore {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, StoreError>> {
        Box::pin(async move { self.0.update(|model| model.apply(Instant::now(), &request)) })
    }

    fn watcher(&self) -> Watcher {
        let (commands, command_receiver) = mpsc::unbounded_channel();
        let (event_sender, events) = mpsc::channel(CHANGES_KEPT);
        tokio::spawn(serve_watches(
            Arc::clone(&self.0),
            command_receiver,
            self.0.changes.subscribe(),
            event_sender,
        ));
        Watcher { commands, events }
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let mut model = self.model.lock().expect("the model does not panic");
        let result = change(&mut model);
        let changes = model.take_changes();
        if !changes.is_empty() {
            // It is no error that nobody is watching.
            let _ = self.changes.send(changes.into());
        }
        result
    }
}

async fn expire_leases(shared: Weak<Shared>) {
    loop {
        tokio::time::sleep(EXPIRY_PERIOD).await;
        let Some(shared) = shared.upgrade() else { return };
        shared.update(|model| model.expire(Instant::now()));
    }
}

async fn serve_watches(
    shared: Arc<Shared>,
    mut commands: mpsc::UnboundedReceiver<WatchCommand>,
    mut changes: broadcast::Receiver<Arc<[WatchEvent]>>,
    events: mpsc::Sender<WatchEvent>,
) -> Option<()> {
    let mut watches = Watches::default();
    let revision = || shared.update(|model| model.header().revision);
    loop {
        let due: Vec<WatchEvent> = tokio::select! {
            // Changes first, so that a new watch sees none from before its start.
            biased;
            changes = changes.recv() => match changes {
                Ok(changes) => watches.events(&changes),
                Err(broadcast::error::RecvError::Lagged(_)) => {
                    watches.targets().into_iter().map(|it| watches.start(it, revision())).collect()
                }
                Err(broadcast::error::RecvError::Closed) => return None,
            },
            command = commands.recv() => match command? {
                WatchCommand::Start(target) if watches.has(&target) => Vec::new(),
                WatchCommand::Start(target) => vec![watches.start(target, revision())],
                WatchCommand::Stop(target) => {
                    watches.stop(&target);
                    Vec::new()
                }
            },
        };
        for event in due {
            events.send(event).await.ok()?;
        }
    }
}
