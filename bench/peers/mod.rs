//! The locks that are compared, and the servers behind them.
//!
//! Each peer keeps one connection to each member, and its callers take them in turn, starting
//! with a follower. Sidecars are spread in the same way.

pub mod etcd;
mod external;
mod redis;
pub mod sidecar;
mod zookeeper;

use std::{env, ffi::OsString};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;
use tokio::process::Command;

use self::{external::External, redis::Redis, sidecar::Manner, zookeeper::ZooKeeper};
use crate::{
    distance::Distance,
    load::{Load, Trace},
    support::{Access, Etcd, SIDELOCK},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Peer {
    /// The Rust client
    Sidelock,
    /// The same with unfair
    Unfair,
    /// Bare stubs: Lock with a request_id, and Unlock
    Stubs,
    /// As stubs, with an owner on each call, and --history
    Recorded,
    /// As stubs, on the last release
    Released,
    /// etcd's Lock service with a reused lease for each caller: the baseline
    EtcdLock,
    /// Go's concurrency.Mutex with a reused session for each caller
    GoMutex,
    /// A bare etcd put and delete, which excludes nobody
    Floor,
    /// Curator's InterProcessMutex on three ZooKeeper servers
    Curator,
    /// SET NX on one Redis, which is neither durable nor fair
    Redis,
}

/// Servers start on first use, and are frozen while those of another peer run.
#[derive(Default)]
pub struct Servers {
    etcd: Option<Etcd>,
    zookeeper: Option<ZooKeeper>,
    go_mutex: Option<External>,
}

impl Peer {
    pub fn label(self) -> &'static str {
        match self {
            Self::Sidelock => "sidelock",
            Self::Unfair => "sidelock, unfair",
            Self::Stubs => "sidelock through bare stubs",
            Self::Recorded => "sidelock with owners and history",
            Self::Released => "sidelock's last release",
            Self::EtcdLock => "etcd Lock service",
            Self::GoMutex => "Go concurrency.Mutex",
            Self::Floor => "etcd put and delete (not a lock)",
            Self::Curator => "ZooKeeper with Curator",
            Self::Redis => "Redis SET NX (neither durable nor fair)",
        }
    }
}

impl Servers {
    pub async fn run(&mut self, peer: Peer, load: Load, distance: Distance) -> Result<Trace> {
        match peer {
            Peer::Curator => {
                self.freeze_etcd();
                let zookeeper = match &mut self.zookeeper {
                    Some(zookeeper) => zookeeper,
                    none => none.insert(ZooKeeper::start(&built("BENCH_CLASSPATH")?)?),
                };
                zookeeper.run(load, distance).await
            }
            Peer::Redis => {
                self.freeze_etcd();
                Redis::start()?.run(load, distance).await
            }
            _ => self.run_on_etcd(peer, load, distance).await,
        }
    }

    async fn run_on_etcd(&mut self, peer: Peer, load: Load, distance: Distance) -> Result<Trace> {
        let cluster = match &mut self.etcd {
            Some(cluster) => cluster,
            none => none.insert(Etcd::cluster().await),
        };
        (0..cluster.size()).for_each(|member| cluster.thaw(member));
        etcd::refresh(cluster).await;
        let afar = distance.reach(&etcd::members(cluster).await).await?;
        let (members, before, this) =
            (&afar.addresses, cluster.revision().await, SIDELOCK.as_ref());
        let trace = match peer {
            Peer::Sidelock => sidecar::run(this, Manner::Fair, members, load).await,
            Peer::Stubs => sidecar::run(this, Manner::Plain, members, load).await,
            Peer::Unfair => sidecar::run(this, Manner::Unfair, members, load).await,
            Peer::Recorded => sidecar::run(this, Manner::Recorded, members, load).await,
            Peer::Released => {
                sidecar::run(&built("RELEASED_SIDELOCK")?, Manner::Plain, members, load).await
            }
            Peer::EtcdLock => etcd::run_lock_service(members, load).await,
            Peer::Floor => etcd::run_floor(members, load).await,
            Peer::GoMutex => {
                let callers = match &mut self.go_mutex {
                    Some(callers) => callers,
                    none => {
                        let mut command = Command::new(built("BENCH_GO_MUTEX")?);
                        command.env_remove("ETCDCTL_CACERT").envs(Access::default().variables());
                        none.insert(External::start(command)?)
                    }
                };
                callers.run(members, load).await
            }
            Peer::Curator | Peer::Redis => unreachable!("they have servers of their own"),
        }?;
        Ok(Trace { commits: Some(cluster.revision().await - before), ..trace })
    }

    fn freeze_etcd(&self) {
        if let Some(cluster) = &self.etcd {
            (0..cluster.size()).for_each(|member| cluster.freeze(member));
        }
    }
}

/// Puts the leader second: most clients of a cluster reach a follower, and so does a lone one.
fn follower_first(mut members: Vec<String>, leader: usize) -> Vec<String> {
    members.swap(1, leader);
    members
}

fn built(variable: &str) -> Result<OsString> {
    env::var_os(variable).with_context(|| format!("{variable} is not set; use scripts/bench"))
}
