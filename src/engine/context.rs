//! The parts that a ticket calls on. None of them knows more of a ticket than its id.

use std::time::Instant;

use super::{
    checks::Checks,
    commits::Commits,
    contact::Contact,
    directory::Directory,
    ids::Ids,
    leases::Leases,
    messages::{Config, Now, Outbox},
    queues::Queues,
    rotas::Rotas,
    watches::Watches,
};
use crate::store::Key;

pub struct Context {
    pub config: Config,
    pub started: Instant,
    pub now: Instant,
    pub unix_millis: u64,
    pub ids: Ids,
    pub outbox: Outbox,

    pub directory: Directory,
    pub contact: Contact,
    pub leases: Leases,
    pub commits: Commits,
    pub queues: Queues,
    pub rotas: Rotas,
    pub checks: Checks,
    pub watches: Watches,
}

impl Context {
    pub fn new(config: Config, seed: u128, now: Now) -> Self {
        let mut ids = Ids::new(seed);
        Self {
            started: now.instant,
            now: now.instant,
            unix_millis: now.unix_millis,
            outbox: Outbox::default(),
            directory: Directory::default(),
            contact: Contact::new(now.instant),
            leases: Leases::new(config.layout.probe(), &mut ids),
            commits: Commits::new(&mut ids, now.instant),
            queues: Queues::new(&config, &mut ids),
            rotas: Rotas::default(),
            checks: Checks::new(&mut ids),
            watches: Watches::default(),
            config,
            ids,
        }
    }

    pub fn set_time(&mut self, now: Now) {
        (self.now, self.unix_millis) = (now.instant, now.unix_millis);
    }

    /// The lock's name, as its callers know it.
    pub fn name_of(&self, queue: &Key) -> String {
        self.config.layout.name(queue).into_owned()
    }
}
