//! The clock, and running everything until it is quiet.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use sidelock::internals::engine::{Effect, Now};

use crate::{callers::Callers, etcd::Etcd, sidecar::Sidecar, transcript::Transcript};

pub const PREFIX: &str = "p/";

/// In Unix milliseconds: the moment at which tokens reach 1.9e15.
const START: u64 = 1_800_000_000_000;
/// A timer this near counts as part of the command that set it, as the first retry does.
const MOMENT: Duration = Duration::from_millis(20);
/// How often etcd looks for leases that have run out.
const EXPIRY_PERIOD: Duration = Duration::from_millis(100);
const MAX_ROUNDS: usize = 1000;

pub struct World {
    epoch: Instant,
    pub now: Instant,
    /// How far ahead timers fire after each command.
    pub moment: Duration,
    pub etcd: Etcd,
    pub sidecars: BTreeMap<String, Sidecar>,
    pub callers: Callers,
    pub transcript: Transcript,
}

impl World {
    pub fn new() -> Self {
        let epoch = Instant::now();
        Self {
            epoch,
            now: epoch,
            moment: MOMENT,
            etcd: Etcd::default(),
            sidecars: BTreeMap::new(),
            callers: Callers::default(),
            transcript: Transcript::new(epoch),
        }
    }

    pub fn clock(&self) -> Now {
        Now { instant: self.now, unix_millis: START + (self.now - self.epoch).as_millis() as u64 }
    }

    pub fn sidecar(&mut self, name: &str) -> Result<&mut Sidecar> {
        self.sidecars.get_mut(name).with_context(|| format!("no sidecar is called {name}"))
    }

    /// Runs until only a delayed message or a later timer can change anything.
    pub fn settle(&mut self) -> Result<()> {
        let end = self.now + self.moment;
        self.exchange_messages()?;
        while let Some(wake) = self.next_wake().filter(|wake| *wake <= end) {
            self.move_clock(wake)?;
        }
        Ok(())
    }

    pub fn wait(&mut self, length: Duration) -> Result<()> {
        let end = self.now + length;
        while self.now < end {
            let next = end.min(self.now + EXPIRY_PERIOD);
            self.move_clock(self.next_wake().map_or(next, |wake| wake.min(next)))?;
        }
        Ok(())
    }

    /// Shows etcd's changes to the watches.
    pub fn publish(&mut self) {
        let changes = self.etcd.model.take_changes();
        self.sidecars.values_mut().for_each(|sidecar| sidecar.network.notify(&changes));
    }

    fn next_wake(&self) -> Option<Instant> {
        self.sidecars.values().filter_map(Sidecar::next_wake).min()
    }

    fn move_clock(&mut self, to: Instant) -> Result<()> {
        // Never by nothing, so that a timer which stays due cannot stop the clock.
        self.now = to.max(self.now + Duration::from_micros(1));
        self.transcript.set_time(self.now);
        for record in self.etcd.expire(self.now) {
            let key = self.transcript.record(&record);
            self.transcript.say(format!("etcd drops {key}, whose lease ran out"));
        }
        self.publish();
        self.exchange_messages()
    }

    /// Messages take no time, and the sidecars take turns.
    fn exchange_messages(&mut self) -> Result<()> {
        let names: Vec<String> = self.sidecars.keys().cloned().collect();
        for _ in 0..MAX_ROUNDS {
            for name in &names {
                self.take_turn(name)?;
                self.check_promises()?;
            }
            if self.sidecars.values().all(Sidecar::is_quiet) {
                return Ok(());
            }
        }
        bail!("it never gets quiet")
    }

    fn take_turn(&mut self, name: &str) -> Result<()> {
        let now = self.clock();
        for effect in self.sidecar(name)?.step(now) {
            match effect {
                Effect::Answer(call, answer) => self.answer(call, answer)?,
                Effect::Request(id, request) => self.sidecar(name)?.network.request(id, request),
                Effect::Watch(command) => self.sidecar(name)?.network.command(command),
                Effect::Report(report) => self.transcript.report(name, &report),
            }
        }
        self.carry_messages(name)
    }
}
