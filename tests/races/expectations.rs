//! What must hold, however the effects are rewritten: a script's `expect` lines, and the promises.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use sidelock::internals::{
    engine::format::{Mode, queue_of},
    store::Key,
};

use crate::{etcd::owner, line::Line, world::World};

impl World {
    pub fn expect(&mut self, line: &mut Line) -> Result<()> {
        match (line.word("what to expect")?, line.rest()) {
            ("keys", wanted) => {
                let owners: Vec<String> = self.etcd.records().iter().map(owner).collect();
                let owners = if owners.is_empty() { "none".into() } else { owners.join(" ") };
                ensure!(owners == wanted, "the keys are: {owners}");
            }
            ("output", text) => {
                ensure!(self.transcript.has_just_said(&text), "it did not print that");
            }
            (names, state) => names.split(',').try_for_each(|name| self.expect_of(name, &state))?,
        }
        Ok(())
    }

    /// Checked after every step of every script.
    pub fn check_promises(&self) -> Result<()> {
        // By token, because the callers of a re-entered hold share one.
        let mut queues: BTreeMap<Key, BTreeMap<i64, (&str, Mode)>> = BTreeMap::new();
        for (name, caller) in self.callers.by_name.iter().filter(|(_, it)| it.is_live(self.now)) {
            let (handle, token) = (caller.handle()?, self.token(name)?);
            if handle.keys.iter().any(|key| self.etcd.was_forced_out(key, handle.created)) {
                continue;
            }
            for key in &handle.keys {
                ensure!(self.etcd.has(key, handle.created), "{name} holds, and its key is gone");
                let holders = queues.entry(queue_of(key)).or_default();
                holders.insert(token, (name, caller.request.terms.mode));
            }
        }
        for holders in queues.values() {
            let has_room = |mode| match mode {
                Mode::Exclusive => holders.len() == 1,
                Mode::Shared => true,
                Mode::Semaphore { limit } => holders.len() <= limit as usize,
            };
            let is_common = |mode| holders.values().all(|(_, other)| *other == mode);
            let is_allowed = holders.values().all(|(_, mode)| has_room(*mode) && is_common(*mode));
            ensure!(is_allowed, "holds conflict: {:?}", holders.values());
        }
        Ok(())
    }

    fn expect_of(&mut self, name: &str, state: &str) -> Result<()> {
        let now = self.now;
        let holds = match state.split_once(' ').unwrap_or((state, "")) {
            ("empty", "") => self.sidecar(name)?.is_empty(),
            ("waiting", "") => self.callers.is_waiting(name),
            ("granted", "") => self.callers.get(name)?.is_live(now),
            ("expired", "") => {
                self.callers.get(name)?.grant.as_ref().is_some_and(|it| it.valid_until <= now)
            }
            ("unanswered", "") => self.callers.get(name)?.told.is_none(),
            ("after", other) => self.token(name)? > self.token(other)?,
            ("in-slot-of", other) => {
                self.callers.get(name)?.handle()?.keys == self.callers.get(other)?.handle()?.keys
            }
            _ => {
                let told = self.callers.get(name)?.told.as_deref().unwrap_or("nothing");
                ensure!(
                    !state.is_empty() && told.starts_with(state),
                    "{name} was last told {told}"
                );
                true
            }
        };
        ensure!(holds, "{name} is not {state}");
        Ok(())
    }

    pub fn token(&self, name: &str) -> Result<i64> {
        let grant = self.callers.by_name.get(name).and_then(|caller| caller.grant.as_ref());
        Ok(grant.with_context(|| format!("{name} was never granted"))?.token)
    }
}
