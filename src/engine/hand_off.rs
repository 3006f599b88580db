//! Lets the next local ticket start while its predecessor's delete is still in flight. That is
//! safe because a client treats a handle as void once it has sent `Unlock`.

use std::time::Instant;

use super::{context::EtcdState, format::admits, ids::TicketId, tickets::Tickets};
use crate::store::{Key, Revision};

/// Takes the queue's front entry out of the way, and returns true, if it is on offer and the next
/// may have it.
pub fn hand_off(name: &Key, tickets: &mut Tickets, etcd: &mut EtcdState, now: Instant) -> bool {
    let Some((successor, seen)) = successor(name, tickets, etcd, now) else { return false };
    // On one lease that is safe, its key is as sure to be there as its predecessor's. So it reads
    // its own only if another ticket has left since either was seen.
    tickets.change_quietly(successor, |ticket| ticket.keys_mut().count_as_seen(seen));
    etcd.queues.pass_front(name);
    true
}

/// With the revision at which its predecessor was last seen.
fn successor(
    name: &Key,
    tickets: &Tickets,
    etcd: &EtcdState,
    now: Instant,
) -> Option<(TicketId, Revision)> {
    let queue = etcd.queues.find(name).filter(|queue| queue.view().admitted() == 1)?;
    let entries = queue.view().entries();
    let (front, next) = (entries.front()?, entries.get(1)?);
    let unlocked = tickets.get(front.own()?.ticket).filter(|it| it.offers_hand_off())?.keys();
    // A rewrite that lands late would make its delete fail, while its successor's goes through.
    unlocked.contents().is_stored().then_some(())?;
    let lease = unlocked.sole_lease().filter(|lease| etcd.leases.is_safe_at(*lease, now))?;
    let successor = tickets.get(next.own()?.ticket)?;
    let (waiter, keys) = (successor.waiter()?, successor.keys());

    // Whoever is admitted along with it may be on another lease, and has to read its own key.
    let has_company = entries.get(2).is_some_and(|third| admits(next.mode, 1, third.mode));
    let may_swap_keys = waiter.may_have_earlier() && queue.has_inheritance();
    let is_plain = keys.queues().len() == 1 && !keys.label().candidate;
    let is_next = queue.view().is_complete_for(next.position) && keys.sole_lease() == Some(lease);
    (is_next && is_plain && !has_company && !may_swap_keys)
        .then(|| (successor.id(), unlocked.seen()))
}
