//! What all tickets share, in two halves. Neither knows more of a ticket than its id.
//!
//! A ticket's phase may change only the [`Sidecar`], and its keys only the [`EtcdState`].

use std::time::Instant;

use super::{
    call::NoToken,
    checks::Checks,
    commits::Commits,
    directory::Directory,
    etcd_health::EtcdHealth,
    ids::Ids,
    leases::Leases,
    messages::{Config, Now, Outbox},
    queues::Queues,
    rivals::Rivals,
    tokens::{Numbering, Tokens},
    watches::Watches,
};
use crate::store::Key;

pub struct Context {
    pub sidecar: Sidecar,
    pub etcd: EtcdState,
}

/// This process: its settings, its clock and its callers.
pub struct Sidecar {
    pub config: Config,
    pub started: Instant,
    pub now: Instant,
    pub unix_millis: u64,
    pub ids: Ids,
    pub outbox: Outbox,
    pub directory: Directory,
}

/// What is known of etcd, and what is to be asked of it.
pub struct EtcdState {
    pub health: EtcdHealth,
    pub tokens: Tokens,
    pub leases: Leases,
    pub commits: Commits,
    pub queues: Queues,
    pub checks: Checks,
    pub rivals: Rivals,
    pub watches: Watches,
}

impl Context {
    pub fn new(config: Config, seed: u128, now: Now) -> Self {
        let mut ids = Ids::new(seed);
        let leases = Leases::new(config.layout.offset(), config.sizes.lease, &mut ids);
        let etcd = EtcdState {
            health: EtcdHealth::new(now.instant),
            tokens: Tokens::new(&config),
            commits: Commits::new(&mut ids, now.instant),
            queues: Queues::new(&config, leases.ids(), &mut ids),
            checks: Checks::new(&mut ids),
            rivals: Rivals::new(&mut ids),
            watches: Watches::new(&config),
            leases,
        };
        let sidecar = Sidecar {
            config,
            started: now.instant,
            now: now.instant,
            unix_millis: now.unix_millis,
            ids,
            outbox: Outbox::default(),
            directory: Directory::default(),
        };
        Self { sidecar, etcd }
    }
}

impl Sidecar {
    /// The lock's name, as its callers know it.
    pub fn name_of(&self, queue: &Key) -> String {
        self.config.layout.name(queue).into_owned()
    }
}

impl EtcdState {
    pub fn token_obstacle(&self, now: Instant) -> Option<NoToken> {
        self.tokens.obstacle(self.health.highest_revision(), now)
    }

    /// For a transaction that is sent now.
    pub fn numbering(&self, now: Instant) -> Result<Option<Numbering>, NoToken> {
        self.tokens.numbering(self.health.highest_revision(), self.health.is_recent(now), now)
    }
}
