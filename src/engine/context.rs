//! The parts that a ticket calls on. None of them knows more of a ticket than its id.

use std::time::Instant;

use super::{
    call::NoToken,
    checks::Checks,
    commits::Commits,
    contact::Contact,
    directory::Directory,
    ids::Ids,
    leases::Leases,
    messages::{Config, Now, Outbox, Report},
    queues::Queues,
    rotas::Rotas,
    tokens::{Numbering, Tokens},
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
    pub tokens: Tokens,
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
        let leases = Leases::new(config.layout.offset(), &mut ids);
        Self {
            started: now.instant,
            now: now.instant,
            unix_millis: now.unix_millis,
            outbox: Outbox::default(),
            directory: Directory::default(),
            contact: Contact::new(now.instant),
            tokens: Tokens::new(&config),
            commits: Commits::new(&mut ids, now.instant),
            queues: Queues::new(&config, leases.ids(), &mut ids),
            rotas: Rotas::default(),
            checks: Checks::new(&mut ids),
            watches: Watches::default(),
            leases,
            config,
            ids,
        }
    }

    pub fn set_time(&mut self, now: Now) {
        (self.now, self.unix_millis) = (now.instant, now.unix_millis);
        if self.tokens.read_clock(now) {
            self.outbox.report(Report::ClockIgnored);
        }
        // A restore can go unnoticed, and it uses the numbers of terms a second time.
        if self.contact.has_been_silent(self.now) {
            self.leases.forget_term();
        }
    }

    pub fn token_obstacle(&self) -> Option<NoToken> {
        self.tokens.obstacle(self.contact.highest_revision(), self.now)
    }

    /// For a transaction that is sent now.
    pub fn numbering(&self) -> Result<Option<Numbering>, NoToken> {
        let (revision, is_recent) =
            (self.contact.highest_revision(), self.contact.is_recent(self.now));
        self.tokens.numbering(revision, is_recent, self.now)
    }

    /// The lock's name, as its callers know it.
    pub fn name_of(&self, queue: &Key) -> String {
        self.config.layout.name(queue).into_owned()
    }
}
