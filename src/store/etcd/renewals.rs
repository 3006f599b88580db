//! Lease renewals, on one kept stream for each lease.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use etcd_client::{Client, Error, LeaseKeepAliveResponse, LeaseKeepAliveStream, LeaseKeeper};
use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::store::LeaseId;

/// A member that forwarded a renewal to a frozen leader blocks that stream for seconds, even
/// after the election, while a fresh stream works at once.
const FRESH_STREAM_AFTER: Duration = Duration::from_millis(400);
/// Nobody tells us of a lease that is left to run out, so idle streams are closed.
const MAX_IDLE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Renewals(Mutex<HashMap<LeaseId, Idle>>);

struct Idle {
    keeper: LeaseKeeper,
    replies: LeaseKeepAliveStream,
    since: Instant,
}

impl Renewals {
    /// The reply always answers a renewal that was sent during this call.
    pub async fn renew(
        &self,
        client: &Client,
        id: LeaseId,
    ) -> Result<LeaseKeepAliveResponse, Error> {
        let mut attempts = FuturesUnordered::new();
        loop {
            attempts.push(self.attempt(client, id));
            if let Ok(Some(result)) =
                tokio::time::timeout(FRESH_STREAM_AFTER, attempts.next()).await
            {
                return result;
            }
        }
    }

    pub fn forget(&self, id: LeaseId) {
        self.idle().remove(&id);
    }

    /// A stream is kept only after its reply came, so no later call can take that for its own.
    async fn attempt(&self, client: &Client, id: LeaseId) -> Result<LeaseKeepAliveResponse, Error> {
        let kept = self.idle().remove(&id);
        // A kept stream may have ended long ago, which says nothing about the member now.
        if let Some(Idle { keeper, replies, .. }) = kept
            && let Ok(reply) = self.exchange(keeper, replies).await
        {
            return Ok(reply);
        }
        self.idle().retain(|_, idle| idle.since.elapsed() < MAX_IDLE);
        // Opening renews too, but the client hides that reply and with it the Raft term.
        let (keeper, replies) = client.lease_client().keep_alive(id).await?;
        self.exchange(keeper, replies).await
    }

    async fn exchange(
        &self,
        mut keeper: LeaseKeeper,
        mut replies: LeaseKeepAliveStream,
    ) -> Result<LeaseKeepAliveResponse, Error> {
        keeper.keep_alive().await?;
        let reply = replies.message().await?;
        let reply = reply.ok_or_else(|| Error::LeaseKeepAliveError("the stream ended".into()))?;
        if reply.ttl() > 0 {
            self.idle().insert(reply.id(), Idle { keeper, replies, since: Instant::now() });
        }
        Ok(reply)
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<LeaseId, Idle>> {
        self.0.lock().expect("no panic while locked")
    }
}
