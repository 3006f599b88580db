//! Frees what a dropped guard or a dropped call leaves, even if its runtime does not get to it.

use std::{
    future::pending,
    sync::{LazyLock, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use tokio::{runtime, sync::watch, time::timeout};

use super::{Error, keeper::Kept, sidecar::Sidecar, stream::Target};

const WITHDRAWAL_LIMIT: Duration = Duration::from_secs(5);
/// How long clean-ups may hold up a program that is ending, all together.
const EXIT_DELAY: Duration = Duration::from_secs(1);
/// After this much longer, a clean-up counts as part of another ending.
const EXIT_GAP: Duration = Duration::from_secs(5);

/// A thread for calls that have no other runtime, or must block theirs. Started on first need.
pub static JANITOR: LazyLock<Option<runtime::Handle>> = LazyLock::new(|| {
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

pub enum Leftover {
    Hold(Kept),
    /// A grant may be on its way to a cancelled call, and would block others for its whole `ttl`.
    Wait(Box<Target>),
}

/// Frees its leftover in the background when it is dropped.
pub struct CleanUp {
    sidecar: Sidecar,
    leftover: Option<Leftover>,
}

/// A clean-up in a task. If the task is dropped unfinished, the janitor takes over.
struct Underway {
    sidecar: Sidecar,
    leftover: Option<Leftover>,
    _counted: watch::Receiver<()>,
}

/// Those of one client.
#[derive(Debug, Default)]
pub struct CleanUps {
    underway: watch::Sender<()>,
    exit_at: Mutex<Option<Instant>>,
}

impl CleanUp {
    pub fn new(sidecar: Sidecar, leftover: Leftover) -> Self {
        Self { sidecar, leftover: Some(leftover) }
    }

    pub fn dismiss(mut self) {
        self.leftover = None;
    }

    /// Does it here and now. Dropping the future leaves it to the background again.
    pub async fn finish(mut self) -> Result<(), Error> {
        free(&self.sidecar, &mut self.leftover).await
    }
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        let Some(leftover) = self.leftover.take() else { return };
        let _counted = self.sidecar.clean_ups().underway.subscribe();
        let task = Underway { sidecar: self.sidecar.clone(), leftover: Some(leftover), _counted };
        if let Ok(runtime) = runtime::Handle::try_current() {
            runtime.spawn(task.run());
        }
    }
}

impl Underway {
    async fn run(mut self) {
        let _ = free(&self.sidecar, &mut self.leftover).await;
    }
}

impl Drop for Underway {
    /// Blocks, because the program may be about to exit.
    fn drop(&mut self) {
        let mut leftover @ Some(_) = self.leftover.take() else { return };
        let Some(janitor) = &*JANITOR else { return };
        let (sidecar, (done, is_done)) = (self.sidecar.clone(), mpsc::channel());
        janitor.spawn(async move { done.send(free(&sidecar, &mut leftover).await) });
        let _ = is_done.recv_timeout(self.sidecar.clean_ups().delay_left());
    }
}

impl CleanUps {
    #[cfg(feature = "server")]
    pub async fn finish(&self) {
        if self.underway.receiver_count() > 0 {
            let _ = timeout(self.delay_left(), self.underway.closed()).await;
        }
    }

    fn delay_left(&self) -> Duration {
        let mut exit_at = self.exit_at.lock().expect("nothing panics under this lock");
        exit_at.take_if(|earlier| earlier.elapsed() > EXIT_GAP);
        let now = Instant::now();
        exit_at.get_or_insert(now + EXIT_DELAY).saturating_duration_since(now)
    }
}

/// Empties `leftover` only at the end, so that it survives a cancellation.
async fn free(sidecar: &Sidecar, leftover: &mut Option<Leftover>) -> Result<(), Error> {
    let outcome = match leftover {
        Some(Leftover::Hold(hold)) => hold.release(sidecar).await,
        Some(Leftover::Wait(target)) => {
            // Usually it ends as busy.
            let _ = timeout(WITHDRAWAL_LIMIT, target.clone().withdraw(sidecar.channel())).await;
            Ok(())
        }
        None => Ok(()),
    };
    *leftover = None;
    outcome
}
