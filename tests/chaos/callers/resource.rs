//! What the locks protect: a store that refuses stale tokens.

use std::{collections::HashMap, sync::Mutex};

use crate::history::{Ask, CallId, Mode, Recorder, Step};

/// For each name, the highest token that each mode has shown.
#[derive(Default)]
pub struct Resource(Mutex<HashMap<String, HashMap<Mode, i64>>>);

impl Resource {
    pub fn write(&self, history: &Recorder, call: CallId, ask: &Ask, token: i64) {
        // Held while recording, so that the history has the writes in the store's order.
        let mut names = self.0.lock().unwrap();
        for name in &ask.names {
            let highest = names.entry(name.clone()).or_default();
            let accepted =
                !highest.iter().any(|(mode, seen)| mode.conflicts_with(ask.mode) && *seen > token);
            if accepted {
                let seen = highest.entry(ask.mode).or_default();
                *seen = token.max(*seen);
            }
            history.step(call, Step::Wrote { name: name.clone(), accepted });
        }
    }
}
