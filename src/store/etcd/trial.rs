//! Does once, through the sidecar's own store, everything that a lock relies on.
//!
//! Its key has no slash after the prefix, so it is in no lock's queue. Its lease is short, so
//! nothing stays for long if the trial is cut off.

use std::time::Duration;

use tokio::time::timeout;

use crate::store::{
    Finding, Key, LeaseId, MAX_OPERATIONS, Range, Request, Store, StoreError, WatchCommand,
    WatchEvent, WatchTarget, Watcher, Write, probe_key,
};

const TTL: Duration = Duration::from_secs(30);
/// More than the key and the value of the largest candidate.
const VALUE_BYTES: usize = 8 << 10;
/// A write, a read of its queue, and one for a condition that fails.
const FEWEST_OPERATIONS: usize = 3;
const RAISE_OPERATIONS: &str = "start etcd with --max-txn-ops=128, which is its default";

struct Trial<'a> {
    store: &'a dyn Store,
    prefix: &'a str,
    key: Key,
    lease: LeaseId,
    /// For a watch to report.
    patience: Duration,
}

/// A step that failed, and why.
type Stumble = (&'static str, StoreError);

pub async fn run(store: &dyn Store, prefix: &str, patience: Duration) -> Vec<Finding> {
    let lease = fastrand::i64(1..);
    let key = [&probe_key(prefix)[..], format!("-{lease:x}").as_bytes()].concat().into();
    let trial = Trial { store, prefix, key, lease, patience };
    let (steps, operations) = tokio::join!(trial.take_every_step(), trial.most_operations());
    let steps = match steps {
        Ok(()) => Finding::ok("trial", "a lease, a write, a watch, a renewal and a delete work"),
        Err((step, error)) => {
            Finding::error("trial", format!("cannot {step}: {error}"), fix(&error))
        }
    };
    vec![steps, limits(operations)]
}

impl Trial<'_> {
    async fn take_every_step(&self) -> Result<(), Stumble> {
        self.call("get a lease", Request::GrantLease { id: self.lease, ttl: TTL }).await?;
        let used = self.use_the_lease().await;
        let revoked = self.call("revoke a lease", Request::RevokeLease { id: self.lease }).await;
        used.and(revoked.map(drop))
    }

    async fn use_the_lease(&self) -> Result<(), Stumble> {
        let (key, lease) = (&self.key, self.lease);
        let put = Write::Put { key: key.clone(), value: vec![b' '; VALUE_BYTES].into(), lease };
        let write = Request::Commit { writes: vec![put], reads: vec![Range::prefixed(key, 1)] };
        let if_modified = self.call("write a key", write).await?;

        let mut watcher = self.store.watcher();
        let _ = watcher.commands.send(WatchCommand::Start(WatchTarget::Deletes(key.clone())));
        self.expect("start a watch", &mut watcher, |it| matches!(it, WatchEvent::Started { .. }))
            .await?;

        self.call("renew a lease", Request::RenewLease { id: lease }).await?;
        self.call("confirm a renewal", Request::Confirm { key: probe_key(self.prefix) }).await?;

        let writes = vec![Write::Delete { key: key.clone(), if_modified }];
        self.call("delete a key", Request::Commit { writes, reads: Vec::new() }).await?;
        self.expect("see a delete", &mut watcher, |it| matches!(it, WatchEvent::Deleted { .. }))
            .await
    }

    /// Up to as many as a sidecar would use.
    async fn most_operations(&self) -> Result<usize, StoreError> {
        let (mut fits, mut too_many) = (0, MAX_OPERATIONS + 2);
        let mut count = too_many - 1;
        while fits + 1 < too_many {
            match self.store.call(Request::Get { keys: vec![probe_key(self.prefix); count] }).await
            {
                Ok(_) => fits = count,
                Err(StoreError::RequestTooLarge) => too_many = count,
                Err(error) => return Err(error),
            }
            count = fits.midpoint(too_many);
        }
        Ok(fits)
    }

    /// Gives the revision of the reply.
    async fn call(&self, step: &'static str, request: Request) -> Result<i64, Stumble> {
        Ok(self.store.call(request).await.map_err(|error| (step, error))?.header.revision)
    }

    async fn expect(
        &self,
        step: &'static str,
        watcher: &mut Watcher,
        is_awaited: fn(&WatchEvent) -> bool,
    ) -> Result<(), Stumble> {
        let awaited = async {
            while !is_awaited(&watcher.events.recv().await?) {}
            Some(())
        };
        let silence = format!("the watch reported nothing within {:?}", self.patience);
        let seen = timeout(self.patience, awaited).await.ok().flatten();
        seen.ok_or((step, StoreError::Unavailable(silence)))
    }
}

fn fix(error: &StoreError) -> &'static str {
    match error {
        StoreError::RequestTooLarge => {
            "put etcd's --max-request-bytes and --max-txn-ops back to their defaults"
        }
        StoreError::QuotaFull => "free space, as for `quota`",
        StoreError::Refused(_) => "give the user readwrite on the whole prefix",
        _ => {
            "fix any other finding first; then check etcd's load, and that whatever is between \
             passes gRPC streams on at once"
        }
    }
}

fn limits(operations: Result<usize, StoreError>) -> Finding {
    let detail = |count| format!("etcd takes {count} operations in one transaction");
    match operations {
        Ok(count) if count > MAX_OPERATIONS => Finding::ok("limits", detail(count)),
        Ok(count @ FEWEST_OPERATIONS..) => {
            let cost = "so batches are smaller, and a call with many names may be refused";
            Finding::warning("limits", format!("{}, {cost}", detail(count)), RAISE_OPERATIONS)
        }
        Ok(count) => Finding::error(
            "limits",
            format!("{}, too few for a lock", detail(count)),
            RAISE_OPERATIONS,
        ),
        Err(error) => Finding::warning(
            "limits",
            format!("not checked: {error}"),
            "fix the other findings first",
        ),
    }
}
