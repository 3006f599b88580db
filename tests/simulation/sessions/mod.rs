//! Clients that follow docs/clients/session.md, on streams that lag and break, with pauses on both
//! sides and restarts of the sidecar.

mod client;
mod server;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::world::{Tally, millis};
use client::Client;
use server::Server;

pub const MUST_REACH: [&str; 7] = [
    "a grant crosses its release",
    "a release carries its request",
    "a release is repeated",
    "a hold is resumed",
    "a grant is stale",
    "a hold outlives a pause longer than its ttl",
    "a hold expires",
];

const TICK: Duration = Duration::from_millis(10);
const BUSY: Duration = Duration::from_secs(6);
/// For the last calls to end, and for a killed sidecar's leases.
const CALM: Duration = Duration::from_secs(20);

/// What every part of one run uses.
pub struct Run {
    pub rng: fastrand::Rng,
    pub now: Instant,
    /// Faults and new calls go on while this is set.
    pub is_busy: bool,
    /// Without restarts, calls may ask for an hour, so that a grant which nobody frees is seen.
    pub has_restarts: bool,
    tokens: BTreeMap<String, i64>,
    tally: Tally,
}

pub fn run(seed: u64, _: bool) -> Tally {
    let (mut rng, start) = (fastrand::Rng::with_seed(seed), Instant::now());
    let (has_restarts, tokens, tally) = (rng.bool(), BTreeMap::new(), Tally::new());
    let mut run = Run { rng, now: start, is_busy: true, has_restarts, tokens, tally };
    let mut clients: Vec<Client> = (0..3).map(|_| Client::new(&mut run)).collect();
    let mut server = Server::new(&mut run);
    while run.is_busy || !(clients.iter().all(Client::is_idle) && server.is_empty()) {
        assert!(run.now < start + BUSY + CALM, "a call never ended, or left a key behind");
        run.now += TICK;
        run.is_busy = run.now < start + BUSY;
        clients.iter_mut().for_each(|client| client.step(&mut server, &mut run));
        server.step(&mut run);

        let mut held: Vec<&str> = clients.iter().flat_map(|it| it.live_holds(run.now)).collect();
        assert!(held.iter().all(|name| server.has_key_of(name)), "a hold is live without its key");
        held.sort_unstable();
        assert!(held.windows(2).all(|pair| pair[0] != pair[1]), "exclusion: {held:?}");
    }
    run.tally
}

impl Run {
    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    /// Whether a fault that comes about once in `seconds` comes in this tick.
    pub fn fault(&mut self, seconds: f64) -> bool {
        self.is_busy && self.chance(TICK.as_secs_f64() / seconds)
    }

    pub fn within(&mut self, most: u64) -> Instant {
        self.now + millis(self.rng.u64(..most))
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn check_token(&mut self, name: &str, token: i64) {
        let earlier = self.tokens.insert(name.into(), token);
        assert!(earlier < Some(token), "fencing: {token} is handed out after {earlier:?}");
    }
}
