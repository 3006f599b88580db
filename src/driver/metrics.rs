//! What the engine and the store are doing, for Prometheus. No label holds a lock's name.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::{
    engine::{Engine, Loss, Report},
    store::{Request, StoreError},
};

const OPERATIONS: [&str; 6] = ["grant", "renew", "revoke", "commit", "get", "list"];
const ERROR_KINDS: [&str; 5] = ["unavailable", "unknown", "lease_not_found", "quota", "refused"];

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    holds: Gauge,
    stopping_holds: Gauge,
    waiters: Gauge,
    watches: Gauge,
    longest_queue: Gauge,
    oldest_wait: Gauge<f64, AtomicU64>,
    lease_margin: Gauge<f64, AtomicU64>,
    wait_time: Histogram,
    hold_time: Histogram,
    losses: Family<Labels<1>, Counter>,
    hand_offs: Counter,
    unfair_grants: Counter,
    adoptions: Counter,
    restores: Counter,
    limit_conflicts: Counter,
    request_time: Family<Labels<1>, Histogram>,
    errors: Family<Labels<2>, Counter>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("sidelock");
        // From a millisecond to 70 minutes, and from half a millisecond to 4 seconds.
        let lock_buckets = || Histogram::new(exponential_buckets(0.001, 4.0, 12));
        let request_buckets: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        let metrics = Self {
            holds: add(
                registry,
                "holds",
                "Locks that are held through this sidecar",
                Gauge::default(),
            ),
            stopping_holds: add(
                registry,
                "stopping_holds",
                "Holds that were recalled or lost, and whose holders may still be working",
                Gauge::default(),
            ),
            waiters: add(
                registry,
                "waiters",
                "Calls that have not been granted yet",
                Gauge::default(),
            ),
            watches: add(registry, "watches", "etcd keys that are watched", Gauge::default()),
            longest_queue: add(
                registry,
                "longest_queue",
                "Tickets in the longest queue in which a call is waiting",
                Gauge::default(),
            ),
            oldest_wait: add(
                registry,
                "oldest_wait_seconds",
                "How long the oldest waiting call has waited",
                Gauge::default(),
            ),
            lease_margin: add(
                registry,
                "lease_margin_seconds",
                "Time until the worst lease in use stops covering a whole ttl",
                Gauge::default(),
            ),
            wait_time: add(
                registry,
                "wait_seconds",
                "Time from a call to its grant",
                lock_buckets(),
            ),
            hold_time: add(
                registry,
                "hold_seconds",
                "Time from a grant to the hold's end",
                lock_buckets(),
            ),
            losses: add(
                registry,
                "losses",
                "Holds and queue places that were lost",
                Family::default(),
            ),
            hand_offs: add(
                registry,
                "handoffs",
                "Grants that did not wait for etcd",
                Counter::default(),
            ),
            unfair_grants: add(
                registry,
                "unfair_grants",
                "Grants to unfair calls",
                Counter::default(),
            ),
            adoptions: add(
                registry,
                "adoptions",
                "Holds taken over from an earlier process",
                Counter::default(),
            ),
            restores: add(
                registry,
                "etcd_restores",
                "Times that etcd was found restored or replaced",
                Counter::default(),
            ),
            limit_conflicts: add(
                registry,
                "limit_conflicts",
                "Calls that waited for a semaphore ticket with another limit",
                Counter::default(),
            ),
            request_time: add(
                registry,
                "etcd_request_seconds",
                "Time that etcd took to answer or fail",
                Family::new_with_constructor(request_buckets),
            ),
            errors: add(registry, "etcd_errors", "Requests to etcd that failed", Family::default()),
        };
        // A series that first appears with its first event hides that event from `rate`.
        for loss in
            Loss::ALL.into_iter().filter(|loss| !matches!(loss, Loss::Detached | Loss::Ended))
        {
            metrics.losses.get_or_create(&[("reason", loss.cause())]).inc_by(0);
        }
        for operation in OPERATIONS {
            drop(metrics.request_time.get_or_create(&[("operation", operation)]));
            for kind in ERROR_KINDS {
                metrics.errors.get_or_create(&[("operation", operation), ("kind", kind)]).inc_by(0);
            }
        }
        metrics
    }

    /// Sets the gauges that cost nothing to read.
    pub fn count(&self, engine: &Engine) {
        self.holds.set(engine.holds() as i64);
        self.waiters.set(engine.waiters() as i64);
        self.watches.set(engine.watches() as i64);
    }

    /// Sets the gauges that take a walk over the queues or the leases.
    pub fn survey(&self, engine: &Engine) {
        self.stopping_holds.set(engine.stopping_holds() as i64);
        self.longest_queue.set(engine.longest_queue() as i64);
        self.oldest_wait.set(engine.oldest_wait().as_secs_f64());
        self.lease_margin.set(engine.lease_margin().unwrap_or(0.0));
    }

    pub fn record(&self, report: &Report) {
        match report {
            Report::Granted { waited, is_unfair } => {
                self.wait_time.observe(waited.as_secs_f64());
                self.unfair_grants.inc_by(u64::from(*is_unfair));
            }
            Report::HoldEnded { held } => self.hold_time.observe(held.as_secs_f64()),
            Report::HandedOff => _ = self.hand_offs.inc(),
            Report::Adopted { .. } => _ = self.adoptions.inc(),
            Report::Restored => _ = self.restores.inc(),
            Report::LimitsDisagree { .. } => _ = self.limit_conflicts.inc(),
            Report::History(_)
            | Report::SteppedAside { .. }
            | Report::Swept { .. }
            | Report::ClockIgnored => {}
            Report::Lost { loss, .. } => {
                _ = self.losses.get_or_create(&[("reason", loss.cause())]).inc()
            }
        }
    }

    pub fn record_request(
        &self,
        operation: &'static str,
        took: Duration,
        error: Option<&StoreError>,
    ) {
        self.request_time.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
        if let Some(error) = error {
            self.errors.get_or_create(&[("operation", operation), ("kind", kind(error))]).inc();
        }
    }
}

pub fn operation(request: &Request) -> &'static str {
    let [grant, renew, revoke, commit, get, list] = OPERATIONS;
    match request {
        Request::GrantLease { .. } => grant,
        Request::RenewLease { .. } => renew,
        Request::RevokeLease { .. } => revoke,
        Request::Commit { .. } => commit,
        Request::Get { .. } | Request::Recheck { .. } | Request::Confirm { .. } => get,
        Request::List(_) | Request::ListEach(_) | Request::ListLease { .. } => list,
    }
}

fn kind(error: &StoreError) -> &'static str {
    let [unavailable, unknown, lease_not_found, quota, refused] = ERROR_KINDS;
    match error {
        StoreError::Unavailable(_) => unavailable,
        StoreError::Unknown(_) | StoreError::ReplyTooLarge => unknown,
        StoreError::LeaseNotFound => lease_not_found,
        StoreError::QuotaFull => quota,
        StoreError::Refused(_) | StoreError::RequestTooLarge => refused,
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
