//! Healthy holders, who have nothing to do with the strain and must not notice it.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tonic::transport::Channel;

use crate::{
    calls::{UnlockRequest, lock_service_client::LockServiceClient},
    crowd::{Crowd, numbered, ordinary},
    support::Sidecar,
};

pub const BYSTANDERS: usize = 50;

pub struct Bystanders {
    crowd: Crowd,
    locks: LockServiceClient<Channel>,
}

impl Bystanders {
    /// They run on `runtime`, as another app would, so the test's own load does not delay them.
    pub async fn hold(sidecar: &Sidecar, name: &str, runtime: &Handle) -> Self {
        let crowd = {
            let _inside = runtime.enter();
            Crowd::burst(sidecar, numbered(BYSTANDERS, ordinary(format!("bystander-{name}-"))))
        };
        Self { crowd: crowd.granted().await, locks: sidecar.locks() }
    }

    /// Returns only by failing the test.
    pub async fn watch(&self) {
        self.crowd.wait_for(|tally| !tally.failures.is_empty()).await;
        panic!("a bystander lost its lock: {}", self.crowd.tally().failures[0]);
    }

    /// Checks that each is still renewed and can unlock. Returns the least validity that any had left.
    pub async fn leave(&self) -> Duration {
        self.crowd.renewed().await;
        let handles = Vec::from_iter(self.crowd.tally().grants.iter().map(|it| it.handle.clone()));
        let unlock = async |handle| self.locks.clone().unlock(UnlockRequest { handle }).await;
        for reply in join_all(handles.into_iter().map(unlock)).await {
            assert!(reply.unwrap().get_ref().was_held, "a bystander lost its lock untold");
        }
        let least_left = self.crowd.tally().least_left.unwrap();
        assert!(!least_left.is_zero(), "a bystander's validity ran out before its renewal");
        least_left
    }
}
