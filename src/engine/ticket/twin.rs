//! The ticket that an earlier process wrote for the same `request_id`.
//!
//! A call looks for it only after its own enqueue, which costs the usual call nothing.

use super::keys::{Heirloom, Keys};
use crate::engine::{
    context::Context,
    format::{Label, Position},
    queues::{Entry, Peer},
};

pub struct Twin {
    pub keys: Vec<Heirloom>,
    pub position: Position,
    /// Which may have been given new durations.
    pub label: Box<Label>,
    pub may_have_been_granted: bool,
}

impl Twin {
    /// The newest such ticket, if it is whole and it is safe to take over.
    pub fn find(keys: &Keys, cx: &Context) -> Option<Self> {
        let queues = || keys.queues().iter().map(|name| cx.queues.get(name));
        let is_twin = |entry: &Entry, peer: &Peer| {
            peer.label.proof == keys.label().proof
                && peer.label.sidecar == cx.config.id
                && peer.label.machine.is_none_or(|machine| machine == cx.config.machine)
                && !(peer.label.ended || peer.label.recalled)
                && !cx.leases.ids().contains(peer.lease)
                && cx.queues.owner_of(&entry.key).is_none()
        };
        let in_each = queues().map(|queue| {
            let view = queue.has_inheritance().then(|| queue.view())?;
            let known = view.entries().iter().filter(|entry| view.is_complete_for(entry.position));
            known
                .filter_map(|entry| Some((entry, entry.peer()?)))
                .rfind(|(it, peer)| is_twin(it, peer))
        });
        let found: Vec<(&Entry, &Peer)> = in_each.collect::<Option<_>>()?;
        let (position, label) = (found[0].0.position, &found[0].1.label);
        if found.iter().any(|(entry, _)| entry.position != position) {
            return None;
        }

        let is_inherited = |entry: &Entry| entry.is_inherited_by(&cx.config.id);
        // Only a hand-off gets past a key, and only past one at the very front.
        let was_never_granted = queues().map(|queue| queue.view()).any(|view| {
            let front = &view.entries()[0];
            !view.is_admitted(position) && !front.is_local() && !is_inherited(front)
        });
        // If it was unlocked and handed off and its delete was lost, its successor may be working.
        let entries = queues().flat_map(|queue| queue.view().entries());
        let behind = entries.filter(|entry| entry.position > position);
        if !was_never_granted && keys.may_hand_off() && behind.clone().any(is_inherited) {
            return None;
        }
        // If its number fell outside its block, the earlier process was about to delete it.
        let peers = behind.filter_map(|entry| Some((&entry.peer()?.label, entry.position.created)));
        let mut tokens =
            peers.filter(|(it, _)| it.offset.is_some()).map(|(it, created)| it.token(created));
        let token = label.token(position.created);
        if keys.token() < Some(token) || tokens.any(|later| later < token) {
            return None;
        }
        let heirloom = |(entry, peer): (&Entry, &Peer)| Heirloom {
            key: entry.key.clone(),
            lease: peer.lease,
            modified: peer.modified,
        };
        let keys = found.into_iter().map(heirloom).collect();
        Some(Self {
            keys,
            position,
            label: Box::new(label.clone()),
            may_have_been_granted: !was_never_granted,
        })
    }
}
