//! The engine as a process that can be frozen, killed and started again.

use std::time::{Duration, Instant};

use sidelock::internals::engine::{Config, Effect, Engine, Input, Now, Sizes, format::Layout};

use crate::{network::Network, world::PREFIX};

#[derive(Default)]
pub struct Sidecar {
    engine: Option<Engine>,
    inputs: Vec<Input>,
    lives: u8,
    pub is_frozen: bool,
    /// How far its wall clock is ahead.
    pub clock_lead: Duration,
    /// Otherwise its tokens are plain revisions, which are easier to read.
    pub has_offset: bool,
    pub network: Network,
}

impl Sidecar {
    pub fn start(&mut self, name: &str, id: &str, sizes: Sizes, now: Now) {
        let config = Config {
            history: true,
            has_offset: self.has_offset,
            id: id.into(),
            machine: name.bytes().map(u32::from).sum(),
            layout: Layout::new(PREFIX),
            max_tickets: 1000,
            max_waiters: 100,
            sizes,
        };
        self.lives += 1;
        let seed = name.bytes().fold(self.lives.into(), |seed, byte| seed << 8 | u128::from(byte));
        self.engine = Some(Engine::new(config, seed, now));
    }

    pub fn kill(&mut self) {
        (self.engine, self.is_frozen) = (None, false);
        self.inputs.clear();
        self.network.disconnect();
    }

    pub fn is_up(&self) -> bool {
        self.engine.is_some()
    }

    pub fn give(&mut self, input: Input) {
        self.inputs.push(input);
    }

    pub fn step(&mut self, now: Now) -> Vec<Effect> {
        let Some(engine) = self.engine.as_mut().filter(|_| !self.is_frozen) else {
            return Vec::new();
        };
        let now = Now { unix_millis: now.unix_millis + self.clock_lead.as_millis() as u64, ..now };
        self.inputs.drain(..).for_each(|input| engine.handle(now, input));
        let effects = engine.flush(now);
        engine.check_invariants().unwrap();
        effects
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.engine.as_ref().filter(|_| !self.is_frozen)?.next_wake()
    }

    pub fn is_quiet(&self) -> bool {
        (self.inputs.is_empty() || self.is_frozen) && self.network.is_quiet()
    }

    /// Whether its engine has kept nothing of any call.
    pub fn is_empty(&self) -> bool {
        self.engine.as_ref().is_some_and(Engine::is_empty)
    }
}
