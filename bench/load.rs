//! The load: callers that lock, work and unlock without a pause. The Go and Java peers have the
//! same loop, and return the same [`Trace`].

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::task::{JoinSet, spawn_blocking, yield_now};

use crate::usage::machine_cpu_time;

/// How long the calls that are open at the end may take.
const GRACE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Load {
    pub callers: usize,
    pub locks: usize,
    pub sidecars: usize,
    pub work: Duration,
    pub length: Duration,
}

/// One user of one lock.
pub trait Caller: 'static {
    type Hold;

    async fn lock(&mut self) -> Result<Self::Hold>;
    async fn unlock(&mut self, hold: Self::Hold) -> Result<()>;
}

#[derive(Default)]
pub struct Trace {
    pub cycles: Vec<Cycle>,
    /// How often a caller was granted a lock that another held.
    pub overlaps: u64,
    /// How many revisions etcd made, if it was used.
    pub commits: Option<i64>,
    /// Of the whole machine.
    pub cpu_time: Duration,
}

/// Times count from the start of the load.
pub struct Cycle {
    pub asked: Duration,
    pub granted: Duration,
}

struct Run {
    load: Load,
    start: Instant,
    holders: Vec<Cell<u32>>,
    trace: RefCell<Trace>,
}

impl Load {
    pub fn lock_name(&self, caller: usize) -> String {
        format!("bench-{}", caller % self.locks)
    }

    /// Returns once every caller has unlocked for the last time.
    pub async fn run(self, callers: impl IntoIterator<Item = impl Caller>) -> Result<Trace> {
        let holders = vec![Cell::new(0); self.locks];
        let run =
            Rc::new(Run { load: self, start: Instant::now(), holders, trace: <_>::default() });
        let (mut tasks, cpu_before) = (JoinSet::new(), machine_cpu_time()?);
        for (index, caller) in callers.into_iter().enumerate() {
            tasks.spawn_local(run.clone().repeat(caller, index % self.locks));
        }
        self.in_time(join(tasks)).await?;
        Ok(Trace { cpu_time: machine_cpu_time()? - cpu_before, ..run.trace.take() })
    }

    /// Turns a lock that hangs into an error.
    pub async fn in_time<T>(&self, run: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.length + GRACE, run).await.context("a caller is stuck")?
    }
}

/// Waits for all tasks, or for the first error.
pub async fn join(mut tasks: JoinSet<Result<()>>) -> Result<()> {
    while let Some(result) = tasks.join_next().await {
        result??;
    }
    Ok(())
}

impl Trace {
    pub fn granted_in(&self, window: Range<Duration>) -> impl Iterator<Item = &Cycle> {
        self.cycles.iter().filter(move |cycle| window.contains(&cycle.granted))
    }

    /// Cycles a second.
    pub fn rate(&self, window: Range<Duration>) -> f64 {
        let seconds = (window.end - window.start).as_secs_f64();
        self.granted_in(window).count() as f64 / seconds
    }
}

impl Run {
    async fn repeat(self: Rc<Self>, mut caller: impl Caller, lock: usize) -> Result<()> {
        let holders = &self.holders[lock];
        while let asked = self.start.elapsed()
            && asked < self.load.length
        {
            let hold = caller.lock().await?;
            let granted = self.start.elapsed();
            let others = holders.replace(holders.get() + 1);
            // What comes after the end is not counted, so the queue may as well drain quickly.
            work(if granted < self.load.length { self.load.work } else { Duration::ZERO }).await?;
            holders.set(holders.get() - 1);
            caller.unlock(hold).await?;

            let mut trace = self.trace.borrow_mut();
            trace.overlaps += u64::from(others > 0);
            trace.cycles.push(Cycle { asked, granted });
        }
        Ok(())
    }
}

async fn work(length: Duration) -> Result<()> {
    if length.is_zero() {
        // Otherwise no second holder could ever be seen on this one thread.
        yield_now().await;
    } else {
        // Tokio's timer would turn 1 ms into 2.
        spawn_blocking(move || std::thread::sleep(length)).await?;
    }
    Ok(())
}
