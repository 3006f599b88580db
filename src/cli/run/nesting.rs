//! A `sidelock run` inside another re-enters the outer hold, which it learns from the environment.

use std::{env, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    client::Error,
    engine::format::{CHILD_OF, MAX_OWNER_BYTES},
};

pub const VARIABLE: &str = "SIDELOCK_REENTRY";

/// The holds of the enclosing runs.
#[derive(Default)]
pub struct Nest(Vec<Hold>);

/// All that a request must repeat to re-enter a hold.
#[derive(Clone, Deserialize, Serialize)]
pub struct Hold {
    pub names: Vec<String>,
    pub mode: Mode,
    pub ttl: Duration,
    pub max_hold: Option<Duration>,
    pub min_hold: Option<Duration>,
    pub lock_delay: Option<Duration>,
    pub guard: bool,
    pub reentry_key: String,
    pub owner: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Mode {
    Exclusive,
    Shared,
    Semaphore(u32),
}

impl Nest {
    pub fn from_env() -> Result<Self, Error> {
        let Some(holds) = env::var_os(VARIABLE).filter(|holds| !holds.is_empty()) else {
            return Ok(Self::default());
        };
        // The parser's own message could quote a key.
        serde_json::from_slice(holds.as_encoded_bytes()).map(Self).map_err(|_| {
            Error::Invalid(format!("{VARIABLE} was not set by `sidelock run`; unset it"))
        })
    }

    /// What to ask for: the outer hold that covers `wanted`, or else `wanted` itself.
    pub fn enter(&mut self, wanted: Hold) -> Result<Hold, Error> {
        let mut overlaps = self.0.iter().filter_map(|outer| {
            Some((outer, wanted.names.iter().find(|name| outer.names.contains(name))?))
        });
        let Some((outer, name)) = overlaps.next() else {
            self.0.push(wanted.clone());
            return Ok(wanted);
        };
        match outer.lack(&wanted) {
            None => Ok(outer.clone()),
            Some(lack) => Err(Error::Invalid(format!(
                "an enclosing `sidelock run` holds {name:?} {lack}, so this one could wait for it \
                 for ever; have the outer run ask for all that the inner one needs"
            ))),
        }
    }

    /// Names a run as a child of the one around it, so that a deadlock through both can be found.
    pub fn owner(&self, own: String) -> String {
        let parent = self.0.last().filter(|parent| !parent.owner.is_empty());
        let child = parent.map(|parent| format!("{}{CHILD_OF}{own}", parent.owner));
        // One that was cut could equal its sibling's.
        child.filter(|child| child.len() <= MAX_OWNER_BYTES).unwrap_or(own)
    }

    pub fn to_variable(&self) -> String {
        serde_json::to_string(&self.0).expect("holds are plain data")
    }
}

impl Hold {
    fn lack(&self, wanted: &Self) -> Option<&'static str> {
        if !wanted.names.iter().all(|name| self.names.contains(name)) {
            Some("without the other names")
        } else if self.mode != Mode::Exclusive && self.mode != wanted.mode {
            Some("in another mode")
        } else if wanted.guard && !self.guard {
            Some("without --guard")
        } else {
            None
        }
    }
}
