//! Which of a [`Model`](super::Model)'s changes one stream hears of.

use std::collections::BTreeMap;

use crate::store::{Deletes, Key, Revision, WatchEvent, WatchTarget};

/// Each with the revision of its start, or of its latest [`Deletes`].
#[derive(Clone, Debug, Default)]
pub struct Watches(BTreeMap<WatchTarget, Revision>);

impl Watches {
    pub fn has(&self, target: &WatchTarget) -> bool {
        self.0.contains_key(target)
    }

    pub fn targets(&self) -> Vec<WatchTarget> {
        self.0.keys().cloned().collect()
    }

    /// Also starts one again.
    pub fn start(&mut self, target: WatchTarget, revision: Revision) -> WatchEvent {
        self.0.insert(target.clone(), revision);
        WatchEvent::Started { target, revision }
    }

    pub fn stop(&mut self, target: &WatchTarget) {
        self.0.remove(target);
    }

    /// `changes` are those of whole revisions.
    pub fn events(&mut self, changes: &[WatchEvent]) -> Vec<WatchEvent> {
        let mut events: Vec<_> = changes.iter().filter(|it| self.cover(it)).cloned().collect();
        for (target, reported) in self.0.range_mut(WatchTarget::DeletesUnder(Key::new())..) {
            if let WatchTarget::DeletesUnder(prefix) = target {
                let under = changes.iter().filter(
                    |it| matches!(it, WatchEvent::Deleted { key, .. } if key.starts_with(prefix)),
                );
                events.extend(Deletes::events(prefix, under, reported));
            }
        }
        events
    }

    fn cover(&self, change: &WatchEvent) -> bool {
        let key = match change {
            WatchEvent::Deleted { key, .. } if self.has(&WatchTarget::Deletes(key.clone())) => {
                return true;
            }
            WatchEvent::Deleted { key, .. } | WatchEvent::Written { key, .. } => key,
            WatchEvent::Started { .. } | WatchEvent::DeletedUnder(_) => return false,
        };
        let mut prefixes = self.0.range(WatchTarget::Prefix(Key::new())..);
        self.has(&WatchTarget::Changes(key.clone()))
            || prefixes
                .any(|(target, _)| matches!(target, WatchTarget::Prefix(it) if key.starts_with(it)))
    }
}
