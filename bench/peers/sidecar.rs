//! sidelock: through the Rust client, or through the generated stubs, which the last release serves too.

use std::ffi::OsStr;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use sidelock::{
    client::{Client, Guard, Lock},
    internals::proto::{LockRequest, UnlockRequest, lock_service_client::LockServiceClient},
};
use tonic::{IntoRequest, metadata::AsciiMetadataValue, transport::Channel};

use crate::{
    load::{Caller, Load, Trace},
    support::{SIDELOCK, Sidecar},
};

/// One connection to a sidecar. Clones share it.
#[derive(Clone)]
pub struct App(pub LockServiceClient<Channel>);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// With an owner on each call, and `--history`.
    Recorded,
    /// These two use the client.
    Fair,
    Unfair,
}

struct Unary {
    app: App,
    name: String,
    owner: Option<AsciiMetadataValue>,
}

struct ClientCaller {
    client: Client,
    lock: Lock,
}

pub async fn run(program: &OsStr, manner: Manner, members: &[String], load: Load) -> Result<Trace> {
    let flags: &[&str] = if manner == Manner::Recorded { &["--history"] } else { &[] };
    let mut sidecars = start_program(program, flags, members, load.sidecars).await?;
    let trace = match manner {
        Manner::Fair | Manner::Unfair => load.run(client_callers(&sidecars, load, manner)?).await?,
        _ => load.run(callers(&sidecars, load, manner)).await?,
    };
    // The key of a last turn would outlive a killed sidecar, and block the next run.
    for sidecar in &mut sidecars {
        sidecar.terminate();
        sidecar.wait_for_exit().await;
    }
    Ok(trace)
}

/// Sidecars that each use one member, and have their lease.
pub async fn start(members: &[String], count: usize) -> Result<Vec<Sidecar>> {
    start_program(SIDELOCK.as_ref(), &[], members, count).await
}

async fn start_program(
    program: &OsStr,
    flags: &[&str],
    members: &[String],
    count: usize,
) -> Result<Vec<Sidecar>> {
    let start_on = async |member| {
        let sidecar =
            Sidecar::builder().program(program).args(flags).endpoints(member).start().await;
        App(sidecar.locks()).cycle("first").await.map(|()| sidecar)
    };
    try_join_all(members.iter().cycle().take(count).map(start_on)).await
}

pub fn callers(
    sidecars: &[Sidecar],
    load: Load,
    manner: Manner,
) -> impl Iterator<Item = impl Caller + use<>> {
    let apps: Vec<App> = sidecars.iter().map(|sidecar| App(sidecar.locks())).collect();
    (0..load.callers).map(move |caller| Unary {
        app: apps[caller % apps.len()].clone(),
        name: load.lock_name(caller),
        owner: format!("pid%201234/task%20{caller}")
            .parse()
            .ok()
            .filter(|_| manner == Manner::Recorded),
    })
}

pub fn clients(sidecars: &[Sidecar]) -> Result<Vec<Client>> {
    Ok(sidecars.iter().map(|sidecar| Client::new(&sidecar.address())).collect::<Result<_, _>>()?)
}

pub fn client_callers(
    sidecars: &[Sidecar],
    load: Load,
    manner: Manner,
) -> Result<impl Iterator<Item = impl Caller + use<>>> {
    let clients = clients(sidecars)?;
    Ok((0..load.callers).map(move |caller| ClientCaller {
        client: clients[caller % clients.len()].clone(),
        lock: Lock::new(load.lock_name(caller)).unfair(manner == Manner::Unfair),
    }))
}

/// A request that is safe to retry, as the client libraries send.
pub fn request(name: &str) -> LockRequest {
    let request_id = uuid::Uuid::from_u128(fastrand::u128(..)).to_string();
    LockRequest { name: name.to_owned(), request_id, ..LockRequest::default() }
}

impl App {
    /// Returns the handle.
    pub async fn lock(&mut self, request: impl IntoRequest<LockRequest>) -> Result<String> {
        Ok(self.0.lock(request).await?.into_inner().grant.context("no grant")?.handle)
    }

    /// Fails if the hold had been lost.
    pub async fn unlock(&mut self, handle: String) -> Result<()> {
        ensure!(self.was_held(handle).await?, "a hold was lost");
        Ok(())
    }

    /// Unlocks.
    pub async fn was_held(&mut self, handle: String) -> Result<bool> {
        Ok(self.0.unlock(UnlockRequest { handle }).await?.into_inner().was_held)
    }

    pub async fn cycle(&mut self, name: &str) -> Result<()> {
        let handle = self.lock(request(name)).await?;
        self.unlock(handle).await
    }
}

impl Caller for Unary {
    type Hold = String;

    async fn lock(&mut self) -> Result<String> {
        let mut request = request(&self.name).into_request();
        if let Some(owner) = &self.owner {
            request.metadata_mut().insert("sidelock-owner", owner.clone());
        }
        self.app.lock(request).await
    }

    async fn unlock(&mut self, handle: String) -> Result<()> {
        self.app.unlock(handle).await
    }
}

impl Caller for ClientCaller {
    type Hold = Guard;

    async fn lock(&mut self) -> Result<Guard> {
        Ok(self.client.lock(self.lock.clone()).await?)
    }

    async fn unlock(&mut self, guard: Guard) -> Result<()> {
        Ok(guard.unlock().await?)
    }
}
