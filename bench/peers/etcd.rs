//! etcd's own Lock service, and the two writes that any lock on etcd needs.

use std::time::Duration;

use anyhow::Result;
use etcd_client::{Client, ConnectOptions, KvClient, LockClient, LockOptions, LockResponse};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::follower_first;
use crate::{
    load::{Caller, Load, Trace},
    support::{Access, Etcd, retry},
};

/// Outlasts any run, so the baseline pays for no renewals.
const LEASE_SECONDS: i64 = 24 * 60 * 60;
/// All that the sidecars' role may write.
const PREFIX: &str = "sidelock/";

struct LockService {
    client: LockClient,
    name: String,
    lease: i64,
}

struct PutAndDelete {
    client: KvClient,
    key: String,
}

pub async fn run_lock_service(members: &[String], load: Load) -> Result<Trace> {
    let clients = connect(members).await?;
    let client = |caller: usize| clients[caller % clients.len()].clone();
    let grant = async |caller| client(caller).lease_grant(LEASE_SECONDS, None).await;
    let leases = try_join_all((0..load.callers).map(grant)).await?;
    let callers = leases.iter().enumerate().map(|(caller, lease)| LockService {
        client: client(caller).lock_client(),
        name: format!("{PREFIX}{}", load.lock_name(caller)),
        lease: lease.id(),
    });
    let trace = load.run(callers).await?;
    let revoke = async |lease| client(0).lease_revoke(lease).await;
    try_join_all(leases.iter().map(|lease| revoke(lease.id()))).await?;
    Ok(trace)
}

pub async fn run_floor(members: &[String], load: Load) -> Result<Trace> {
    let clients = connect(members).await?;
    let callers = (0..load.callers).map(|caller| PutAndDelete {
        client: clients[caller % clients.len()].kv_client(),
        key: format!("{PREFIX}{}/{caller}", load.lock_name(caller)),
    });
    load.run(callers).await
}

/// The members' URLs, in the order in which callers take them.
pub async fn members(etcd: &Etcd) -> Vec<String> {
    let urls = (0..etcd.size()).map(|member| etcd.endpoint(member)).collect();
    follower_first(urls, etcd.leader().await)
}

/// Waits until every member takes writes, then discards the history, which slows reads.
pub async fn refresh(etcd: &Etcd) {
    for member in 0..etcd.size() {
        retry("etcd takes writes", || async {
            let mut client = etcd.client_of(member).await;
            timeout(Duration::from_secs(1), client.put("ready", "", None)).await.ok()?.ok()
        })
        .await;
    }
    etcd.compact().await;
}

async fn connect(members: &[String]) -> Result<Vec<Client>> {
    let options = Access::default().tls().map(|tls| ConnectOptions::new().with_tls(tls));
    let connect = |member| Client::connect([member], options.clone());
    Ok(try_join_all(members.iter().map(connect)).await?)
}

impl Caller for LockService {
    type Hold = LockResponse;

    async fn lock(&mut self) -> Result<LockResponse> {
        let options = LockOptions::new().with_lease(self.lease);
        Ok(self.client.lock(self.name.as_str(), Some(options)).await?)
    }

    async fn unlock(&mut self, hold: LockResponse) -> Result<()> {
        self.client.unlock(hold.key()).await?;
        Ok(())
    }
}

impl Caller for PutAndDelete {
    type Hold = ();

    async fn lock(&mut self) -> Result<()> {
        self.client.put(self.key.as_str(), "", None).await?;
        Ok(())
    }

    async fn unlock(&mut self, (): ()) -> Result<()> {
        self.client.delete(self.key.as_str(), None).await?;
        Ok(())
    }
}
