//! The ticket that an earlier process wrote for the same `request_id`.
//!
//! A call looks for it only after its own enqueue, which costs the usual call nothing.

use std::time::Duration;

use super::{
    Phase, Ticket,
    keys::{InheritedKey, Keys},
};
use crate::engine::{
    context::{Context, EtcdState},
    format::{Label, Position},
    messages::Config,
    queues::{Entry, Peer, Standing},
};

/// By this long after the start, the waiters of an earlier process have gone with their leases.
/// Its holders are at the front of their queues, which every call reads.
const WAITERS_LAST: Duration = Duration::from_mins(1);

pub struct EarlierTicket {
    keys: Vec<InheritedKey>,
    position: Position,
    /// Which may have been given new durations.
    pub label: Label,
    pub may_have_been_granted: bool,
}

impl Ticket {
    /// Swaps a waiter's keys for those of its earlier ticket, once its queues have shown one.
    /// Returns a ticket that deletes the keys which it had.
    pub(super) fn take_over_earlier(&mut self, cx: &mut Context) -> Option<Box<Self>> {
        let Context { sidecar, etcd } = cx;
        let (Phase::Waiting(waiter), keys) = (&mut self.phase, &mut self.keys) else { return None };
        keys.position().filter(|_| waiter.may_have_earlier())?;
        let is_try = waiter.call().wait == Some(Duration::ZERO);
        if !is_try && sidecar.now < sidecar.started + WAITERS_LAST {
            keys.queues().iter().for_each(|name| etcd.queues.read_whole(name));
        }
        // Keys cannot be swapped while a write of theirs is in flight.
        if keys.first_queue_that_is(Standing::Unknown, &etcd.queues).is_some()
            || keys.are_in_flight()
        {
            return None;
        }
        let found = EarlierTicket::find(keys, &sidecar.config, etcd);
        waiter.inherit(found.as_ref(), keys.terms(), sidecar.now);
        let EarlierTicket { keys: inherited, position, label, .. } = found?;
        let cleanup = Self::for_cleanup(keys.split_off(sidecar.ids.next_serial(), etcd));
        let loss = keys.inherit(inherited, position, &label, 0, etcd, sidecar.now);
        self.on_key_loss(loss, cx);
        Some(cleanup)
    }
}

impl EarlierTicket {
    /// The newest such ticket, if it is whole and it is safe to take over.
    fn find(keys: &Keys, config: &Config, etcd: &EtcdState) -> Option<Self> {
        let queues = || keys.queues().iter().map(|name| etcd.queues.get(name));
        let is_earlier = |entry: &Entry, peer: &Peer| {
            peer.label.proof == keys.label().proof
                && peer.label.sidecar == config.id
                && peer.label.machine.is_none_or(|machine| machine == config.machine)
                && !(peer.label.ended || peer.label.recalled)
                && !etcd.leases.ids().contains(peer.lease)
                && etcd.queues.owner_of(&entry.key).is_none()
        };
        let in_each = queues().map(|queue| {
            let view = queue.may_have_inherited(keys.label().proof).then(|| queue.view())?;
            let known = view.entries().iter().filter(|entry| view.is_complete_for(entry.position));
            known
                .filter_map(|entry| Some((entry, entry.peer()?)))
                .rfind(|(it, peer)| is_earlier(it, peer))
        });
        let found: Vec<(&Entry, &Peer)> = in_each.collect::<Option<_>>()?;
        let (position, label) = (found[0].0.position, &found[0].1.label);
        if found.iter().any(|(entry, _)| entry.position != position) {
            return None;
        }

        let is_inherited = |entry: &Entry| entry.is_inherited_by(&config.id);
        // Only a hand-off gets past a key, and only past one at the very front.
        let was_never_granted = queues().map(|queue| queue.view()).any(|view| {
            let front = &view.entries()[0];
            !view.is_admitted(position) && !front.is_own() && !is_inherited(front)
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
        let inherited_key = |(entry, peer): (&Entry, &Peer)| InheritedKey {
            key: entry.key.clone(),
            lease: peer.lease,
            modified: peer.modified,
        };
        let keys = found.into_iter().map(inherited_key).collect();
        Some(Self {
            keys,
            position,
            label: label.clone(),
            may_have_been_granted: !was_never_granted,
        })
    }
}
