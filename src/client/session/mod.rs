//! One runtime's stream to the sidecar, as `docs/clients/session.md` describes it.
//!
//! A [`Call`] puts an entry into the table and waits for its outcome. The driver sends the table's
//! commands, and gives it the sidecar's events and the time.

mod call;
mod driver;
mod entry;
mod janitor;
mod table;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
    time::Duration,
};

use tokio::{runtime::Handle, sync::oneshot, time::timeout};

pub use self::{call::Call, janitor::Janitor};
use self::{driver::Driver, table::Table};
use super::{
    Error,
    moment::Moment,
    sidecar::Peer,
    validity::Validity,
    wire::{Tasks, Wire},
};

/// Nothing wakes a helper, so it looks this often.
const HELP_PERIOD: Duration = Duration::from_millis(1);

/// A connection lives on the runtime that made it, so each runtime has a session of its own.
pub struct Session {
    /// Also carries the calls that are not part of the session.
    pub wire: Wire,
    pub pinged_wire: OnceLock<Wire>,
    table: SharedTable,
    tasks: Tasks,
    /// The janitor's own session has none.
    janitor: Option<Arc<Janitor>>,
    /// When a check last found a new deadline passed. One catch-up serves all that passed before.
    woke_at: Mutex<Moment>,
}

#[derive(Clone)]
struct SharedTable(Arc<Mutex<Table>>);

impl Session {
    /// Connects on first use.
    pub fn start(runtime: Handle, peer: &Arc<Peer>, janitor: Option<Arc<Janitor>>) -> Arc<Self> {
        let tasks = Tasks::new(runtime);
        let wire = peer.destination.plain(&tasks);
        let table = SharedTable(Arc::new(Mutex::new(Table::new(peer.clone()))));
        let driver = Driver { table: table.clone(), wire: wire.clone(), janitor: janitor.clone() };
        tasks.spawn(Box::pin(driver.run()));
        let (pinged_wire, woke_at) = Default::default();
        Arc::new(Self { wire, pinged_wire, table, tasks, janitor, woke_at })
    }

    pub fn runs_on(&self, runtime: &Handle) -> bool {
        self.tasks.are_on(runtime)
    }

    pub fn is_closed(&self) -> bool {
        self.table.lock().is_closed
    }

    /// How long a hold has left. Past its deadline, this first blocks to read what has arrived.
    pub fn check(&self, validity: &Validity) -> Result<Duration, Error> {
        let (deadline, now) = (validity.deadline()?, Moment::now());
        if now < deadline {
            return Ok(deadline.since(now));
        }
        let mut woke_at = self.woke_at.lock().expect("nothing panics under this lock");
        *woke_at = if *woke_at < deadline { now } else { *woke_at };
        let limit = deadline.caught_up(*woke_at);
        drop(woke_at);
        self.block_until(limit, || validity.deadline() != Ok(deadline));
        validity.left()
    }

    /// Blocks until the sidecar has answered all releases.
    pub fn finish_releases(&self, limit: Moment) {
        self.block_until(limit, || !self.table.lock().has_releases());
    }

    /// Pings, and after `meanwhile` says why the sidecar is out of reach, if it is.
    #[cfg(feature = "server")]
    pub async fn outage_during<T>(
        &self,
        limit: Duration,
        meanwhile: impl Future<Output = T>,
    ) -> Result<T, Error> {
        self.table.lock().ping();
        let output = meanwhile.await;
        self.table.lock().outage(limit).map_or(Ok(output), Err)
    }

    async fn wait_for(
        &self,
        mut answer: oneshot::Receiver<Result<(), Error>>,
    ) -> Result<(), Error> {
        let answer = loop {
            if !Handle::try_current().is_ok_and(|runtime| !self.runs_on(&runtime)) {
                break answer.await;
            }
            // This is another runtime, and ours may be idle.
            self.tasks.help();
            if let Ok(answer) = timeout(HELP_PERIOD, &mut answer).await {
                break answer;
            }
        };
        answer.unwrap_or_else(|_| Err(Error::no_runtime()))
    }

    fn block_until(&self, limit: Moment, mut is_done: impl FnMut() -> bool) {
        loop {
            let is_last_try = limit <= Moment::now();
            self.tasks.help();
            if is_done() || is_last_try {
                return;
            }
            thread::sleep(HELP_PERIOD.min(limit.left()));
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        table.is_orphaned = true;
        table.driver.wake_by_ref();
    }
}

impl fmt::Debug for Session {
    /// Leaves the handles out.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Session").finish_non_exhaustive()
    }
}

impl SharedTable {
    /// A runtime without timers panics under this lock, and its calls must still end.
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
