//! A caller that has nothing but the generated stubs: no retries and no timers of its own.

use std::time::{Duration, SystemTime};

use sidelock::internals::proto::{
    self, ExtendRequest, Guard, KeepAliveRequest, LockRequest, UnlockRequest, hold_request::Target,
    lock_service_client::LockServiceClient,
};
use tonic::{Status, transport::Channel};
use tonic_types::StatusExt;

use super::{Hold, in_time, named, now, once, span};
use crate::support::retry;

#[derive(Clone)]
pub struct App(LockServiceClient<Channel>);

#[derive(Clone, Debug)]
pub struct Grant {
    pub handle: String,
    pub token: i64,
    pub valid_for: Duration,
    pub expires: SystemTime,
    /// When the app received it.
    pub heard: SystemTime,
    pub guard: Option<Guard>,
}

/// The reason of an error, and its cause if it has one: `LOCK_BUSY` or `LOCK_LOST: expired`.
pub fn verdict(status: Status) -> String {
    let Some(info) = status.get_details_error_info() else { return format!("{status:?}") };
    match info.metadata.get("cause") {
        Some(cause) => format!("{}: {cause}", info.reason),
        None => info.reason,
    }
}

/// The five calls.
impl App {
    /// On a new connection. After a restart of the sidecar, an old one may fail one more call.
    pub fn at(address: String) -> Self {
        let endpoint = Channel::from_shared(format!("http://{address}")).unwrap();
        Self(LockServiceClient::new(endpoint.connect_lazy()))
    }

    pub async fn try_lock(&self, request: LockRequest) -> Result<Grant, Status> {
        let reply = in_time("Lock returns", self.0.clone().lock(request)).await?;
        Ok(reply.into_inner().grant.unwrap().into())
    }

    pub async fn keep_alive(&self, grant: &Grant) -> Result<Grant, Status> {
        let request = KeepAliveRequest { handle: grant.handle.clone() };
        let reply = in_time("KeepAlive returns", self.0.clone().keep_alive(request)).await?;
        Ok(reply.into_inner().grant.unwrap().into())
    }

    pub async fn extend(
        &self,
        grant: &Grant,
        ttl: Option<Duration>,
        min_hold: Option<Duration>,
    ) -> Result<Grant, Status> {
        let (ttl, min_hold) = (ttl.and_then(span), min_hold.and_then(span));
        let request = ExtendRequest { handle: grant.handle.clone(), ttl, min_hold };
        let reply = in_time("Extend returns", self.0.clone().extend(request)).await?;
        Ok(reply.into_inner().grant.unwrap().into())
    }

    /// Says whether it was held.
    pub async fn try_unlock(&self, grant: &Grant) -> Result<bool, Status> {
        let request = UnlockRequest { handle: grant.handle.clone() };
        Ok(in_time("Unlock returns", self.0.clone().unlock(request)).await?.into_inner().was_held)
    }

    /// Starts a `Hold` call and returns at once.
    pub fn open(&self, request: LockRequest) -> Hold {
        Hold::open(self.0.clone(), Target::Lock(request))
    }

    pub fn resume(&self, grant: &Grant) -> Hold {
        Hold::open(self.0.clone(), Target::Handle(grant.handle.clone()))
    }
}

/// Calls that have to go well.
impl App {
    pub async fn lock(&self, request: LockRequest) -> Grant {
        self.try_lock(request).await.unwrap()
    }

    /// Returns the moment at which `Unlock` was sent.
    pub async fn unlock(&self, grant: &Grant) -> SystemTime {
        let sent = now();
        assert!(self.try_unlock(grant).await.unwrap(), "the lock was not held");
        sent
    }

    /// A `Hold` call that has been granted.
    pub async fn hold(&self, request: LockRequest) -> Hold {
        let hold = self.open(request);
        hold.granted().await;
        hold
    }

    /// A `Hold` call that has to wait, and has its place.
    pub async fn queue(&self, request: LockRequest) -> Hold {
        let hold = self.open(request);
        hold.queued().await;
        hold
    }

    /// Waits for the grant and unlocks it. Returns the moment at which `Unlock` was sent.
    pub async fn finish(&self, hold: &Hold) -> SystemTime {
        self.unlock(&hold.granted().await).await
    }

    /// Takes the lock and frees it, which also leaves the sidecar with a lease for that `ttl`.
    pub async fn cycle(&self, request: LockRequest) -> Grant {
        let grant = self.lock(request).await;
        self.unlock(&grant).await;
        grant
    }

    /// A spent hold and a live one of the same turn. A slow machine may need several tries.
    pub async fn two_holds_of_a_turn(&self, request: LockRequest) -> (Grant, Grant) {
        retry("a turn has two holds", || async {
            let spent = self.cycle(request.clone()).await;
            let live = self.lock(request.clone()).await;
            if live.token == spent.token + 1 {
                return Some((spent, live));
            }
            self.unlock(&live).await;
            None
        })
        .await
    }

    pub async fn finds_busy(&self, name: &str) -> bool {
        match self.try_lock(once(named(name))).await {
            Ok(grant) => _ = self.unlock(&grant).await,
            Err(status) => {
                assert_eq!(verdict(status), "LOCK_BUSY");
                return true;
            }
        }
        false
    }

    /// Retries, as a client should, while etcd is unavailable.
    pub async fn lock_patiently(&self, request: LockRequest) -> Grant {
        retry("etcd serves locks", || async {
            let outcome = self.try_lock(request.clone()).await;
            outcome.map_err(|status| assert_eq!(verdict(status), "STORE_UNAVAILABLE")).ok()
        })
        .await
    }
}

impl From<proto::Grant> for Grant {
    fn from(grant: proto::Grant) -> Self {
        Self {
            handle: grant.handle,
            token: grant.fencing_token,
            valid_for: grant.valid_for.unwrap().try_into().unwrap(),
            expires: grant.expire_time.unwrap().try_into().unwrap(),
            heard: now(),
            guard: grant.guard,
        }
    }
}
