//! Frees what is left when a runtime has shut down, through a session on a thread of its own.

use std::{
    future::pending,
    sync::{Arc, LazyLock, Mutex, OnceLock, mpsc},
    thread,
    time::Duration,
};

use tokio::runtime;

use super::{Session, entry::Entry};
use crate::client::{moment::Moment, sidecar::Peer};

/// How long releases may hold up a program that is ending, all together.
const EXIT_DELAY: Duration = Duration::from_secs(1);
/// After this much longer, a release counts as part of another ending.
const EXIT_GAP: Duration = Duration::from_secs(5);

/// Started on first need.
static RUNTIME: LazyLock<Option<runtime::Handle>> = LazyLock::new(|| {
    let (started, handle) = mpsc::channel();
    let work = move || {
        if let Ok(runtime) = runtime::Builder::new_current_thread().enable_all().build() {
            let _ = started.send(runtime.handle().clone());
            runtime.block_on(pending::<()>());
        }
    };
    thread::Builder::new().name("sidelock-clean-up".into()).spawn(work).ok()?;
    handle.recv().ok()
});

/// One client's.
#[derive(Debug)]
pub struct Janitor {
    peer: Arc<Peer>,
    session: OnceLock<Arc<Session>>,
    exit_at: Mutex<Option<Moment>>,
}

impl Janitor {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, session: OnceLock::new(), exit_at: Mutex::new(None) }
    }

    /// Until when a release may block.
    pub fn exit_at(&self) -> Moment {
        let mut exit_at = self.exit_at.lock().expect("nothing panics under this lock");
        exit_at.take_if(|earlier| earlier.elapsed() > EXIT_GAP);
        *exit_at.get_or_insert(Moment::now() + EXIT_DELAY)
    }

    /// Returns the session that has them now, unless no thread could be started.
    pub(super) fn take_over(&self, releases: Vec<Entry>) -> Option<Arc<Session>> {
        let runtime = RUNTIME.clone()?;
        let session = self.session.get_or_init(|| Session::start(runtime, &self.peer, None));
        let mut table = session.table.lock();
        for release in releases {
            let id = table.new_id();
            table.put(id, release);
        }
        Some(session.clone())
    }
}
