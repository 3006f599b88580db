//! The apps: each takes locks through its own sidecar, again and again, and records what it sees.

mod api;
mod foreign;
mod holder;
mod layers;
mod observer;
mod plan;
mod resource;
mod session;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use etcd_client::Client;
use fastrand::Rng;
use sidelock::internals::proto::LockRequest;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::observer::observe;
use self::{api::Api, plan::Role, resource::Resource, session::Session};
use crate::{
    faults::Pod,
    history::{Ask, CallId, Micros, Recorder, SECOND, Step, millis, sleep},
    support::{Etcd, Sidecar},
};

const PREFIX: &str = "sidelock/";

/// Each role, and the sidecar of each caller who plays it.
const CAST: [(Role, &[usize]); 11] = [
    // Neighbours on one sidecar hand off locally.
    (Role::Hot, &[0, 0, 0, 0, 1, 1]),
    (Role::Singleton, &[0, 1, 2, 0, 1, 2]),
    (Role::Mutex, &[0, 1, 2]),
    (Role::Unfair, &[0, 0, 0, 0, 1, 1, 1, 1, 2, 2]),
    (Role::ReaderOrWriter, &[0, 1, 2, 2]),
    (Role::Permit, &[0, 1, 1, 2, 2]),
    (Role::Transfer, &[0, 1, 2]),
    (Role::Reentrant, &[1, 2]),
    (Role::Timed, &[0, 1, 2]),
    (Role::Guarded, &[0, 2]),
    (Role::Candidate, &[0, 1, 2]),
];

/// What all callers share.
pub struct World {
    pub history: Recorder,
    /// Once this is cancelled, each caller leaves after one more hold.
    pub calm: CancellationToken,
    resource: Resource,
    members: Vec<Client>,
    /// From a sidecar with another prefix, so that an engine refuses it without asking etcd.
    stray_handle: String,
    last_call: AtomicU64,
}

impl World {
    pub async fn new(history: Recorder, etcd: &Etcd) -> Arc<Self> {
        let mut members = Vec::new();
        for member in 0..etcd.size() {
            members.push(etcd.client_of(member).await);
        }
        let stranger = Sidecar::builder().args(["--dev", "--prefix=stray/"]).start().await;
        let request = LockRequest { name: "any".into(), ..<_>::default() };
        let grant = stranger.locks().lock(request).await.unwrap().into_inner().grant.unwrap();
        Arc::new(Self {
            history,
            calm: CancellationToken::new(),
            resource: Resource::default(),
            members,
            stray_handle: grant.handle,
            last_call: AtomicU64::new(0),
        })
    }

    fn ask(&self, ask: &Ask) -> CallId {
        let call = self.last_call.fetch_add(1, Ordering::Relaxed);
        self.history.step(call, Step::Asked(ask.clone()));
        call
    }

    fn member(&self, rng: &mut Rng) -> Client {
        self.members[rng.usize(..self.members.len())].clone()
    }
}

pub fn start(
    world: &Arc<World>,
    pods: &[Pod],
    released: &Sidecar,
    end: Micros,
    rng: &mut Rng,
) -> JoinSet<()> {
    let mut callers = JoinSet::new();
    // Their orphans would take longer to go than a short run lasts.
    let lasting = (end >= 60 * SECOND).then_some((Role::Lasting, &[0, 1, 2][..]));
    let sessions: Vec<_> = pods.iter().map(|pod| Session::new(pod.sidecar.channel())).collect();
    for (role, sidecars) in CAST.into_iter().chain(lasting) {
        for &sidecar in sidecars {
            let session = rng.bool().then(|| sessions[sidecar].clone());
            let (world, api) = (world.clone(), Api::new(&pods[sidecar].sidecar, session));
            callers.spawn(play(world, api, role, callers.len(), sidecar, rng.fork()));
        }
    }
    let api = Api::new(released, None);
    callers.spawn(play(world.clone(), api, Role::Released, callers.len(), pods.len(), rng.fork()));
    callers.spawn(foreign::play(world.clone(), callers.len(), rng.fork()));
    callers.spawn(layers::play(world, pods, rng.fork()));
    callers
}

async fn play(world: Arc<World>, api: Api, role: Role, caller: usize, pod: usize, mut rng: Rng) {
    loop {
        sleep(millis(&mut rng, role.thinking())).await;
        let is_last = world.calm.is_cancelled();
        let mut plan = role.plan(caller, pod, &mut rng);
        if is_last {
            plan = plan.patient();
        }
        if holder::carry_out(&world, &api, &plan, &mut rng).await && is_last {
            return;
        }
    }
}
