//! The sidecar's own check for deadlocks among its waiters.

use std::{collections::HashSet, sync::Arc, time::Duration};

use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};
use tokio::{sync::watch, time::sleep};

use super::{Deadlock, Search, Wait};
use crate::inspect::Inspector;

/// A shorter wait is taken for contention.
const SUSPICIOUS_WAIT: Duration = Duration::from_secs(1);
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// What the checks of all sidecars together may read, on average.
const TICKETS_PER_SECOND: f64 = 5000.0;
/// Of a longer cycle, the log has the start.
const LOGGED_WAITS: usize = 5;

pub struct Lookout {
    inspector: Inspector,
    id: Arc<str>,
    /// The deadlocks that have been logged and last, by their waiters' tokens.
    known: HashSet<Vec<i64>>,
    found: Counter,
    open: Gauge,
}

impl Lookout {
    pub fn new(inspector: Inspector, id: Arc<str>, registry: &mut Registry) -> Self {
        let (found, open) = (Counter::default(), Gauge::default());
        let help = "Deadlocks that a waiter of this sidecar was found in";
        registry.register("sidelock_deadlocks", help, found.clone());
        let help = "Deadlocks that a waiter of this sidecar was in at the last check";
        registry.register("sidelock_open_deadlocks", help, open.clone());
        Self { inspector, id, known: HashSet::new(), found, open }
    }

    /// `wait` is the longest wait that could be part of a deadlock. Returns when its sender is gone.
    pub async fn run(mut self, mut wait: watch::Receiver<Duration>) {
        loop {
            if *wait.borrow() < SUSPICIOUS_WAIT {
                self.note(Vec::new());
            }
            if wait.wait_for(|wait| *wait >= SUSPICIOUS_WAIT).await.is_err() {
                return;
            }
            // An outage of etcd is logged where it is noticed.
            let mut pause = LEAST_PAUSE;
            if let Ok(search) = self.inspector.find_deadlocks().await {
                pause = pause_after(&search);
                self.note(search.deadlocks);
            }
            sleep(pause).await;
        }
    }

    fn note(&mut self, deadlocks: Vec<Deadlock>) {
        let earlier = std::mem::take(&mut self.known);
        for Deadlock(waits) in deadlocks {
            if !waits.iter().any(|wait| wait.waiter.sidecar() == Some(&self.id)) {
                continue;
            }
            let tokens: Vec<i64> = waits.iter().map(|wait| wait.waiter.token()).collect();
            if !earlier.contains(&tokens) {
                self.found.inc();
                let shown = waits.iter().take(LOGGED_WAITS).map(Wait::to_string);
                let (cycle, calls) = (shown.collect::<Vec<_>>().join("; "), waits.len());
                tracing::error!(calls, %cycle, "deadlock: these calls wait until one of them gives up");
            }
            self.known.insert(tokens);
        }
        self.open.set(self.known.len() as i64);
    }
}

fn pause_after(search: &Search) -> Duration {
    let read_by_all = search.tickets * search.waiting_sidecars.max(1);
    Duration::from_secs_f64(read_by_all as f64 / TICKETS_PER_SECOND).max(LEAST_PAUSE)
}
