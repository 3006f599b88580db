//! Lets the next local ticket start while its predecessor's delete is still in flight. That is
//! safe because a client treats a handle as void once it has sent `Unlock`.

use super::{Engine, Report, format::admits, ticket::Ticket};
use crate::store::Key;

impl Engine {
    /// The offer stands until the key is gone, because the next ticket's enqueue may be in flight.
    pub(super) fn offer_hand_off(&mut self, ticket: &mut Ticket) {
        if ticket.may_hand_off() {
            ticket.offers_hand_off = true;
            self.touched_queues.insert(ticket.queues[0].clone());
        }
    }

    /// Takes the queue's front entry out of the way, if it has been offered and the next may have it.
    pub(super) fn hand_off(&mut self, name: &Key) -> Option<()> {
        let queue = self.queues.get_mut(name).filter(|queue| queue.admitted() == 1)?;
        let (front, next) = (queue.entries().front()?, queue.entries().get(1)?);
        let unlocked =
            self.tickets.get(&front.ticket()?).filter(|ticket| ticket.offers_hand_off)?;
        // Whoever is admitted along with it may be on another lease, and has to read its own key.
        if queue.entries().get(2).is_some_and(|third| admits(next.mode, 1, third.mode)) {
            return None;
        }
        let lease =
            unlocked.settled_lease().filter(|lease| self.leases.is_safe_at(*lease, self.now))?;
        let seen = unlocked.keys.first()?.seen;
        let successor = self.tickets.get_mut(&next.ticket()?).filter(|ticket| {
            queue.is_complete_for(next.position)
                && ticket.settled_lease() == Some(lease)
                && ticket.queues.len() == 1
                && !ticket.label.candidate
        })?;
        // Until it is placed, a retry may yet swap its key for an earlier process's.
        successor.waiter().filter(|waiter| waiter.placed || !queue.has_inheritance())?;
        // On one lease that is safe, its key is as sure to be there as its predecessor's. So it
        // reads its own only if another ticket has left since either was seen.
        let own = successor.keys.first_mut()?;
        own.seen = own.seen.max(seen);
        let (position, key) = (front.position, front.key.clone());
        queue.remove(position, &key, 0);
        self.report(Report::HandedOff);
        Some(())
    }
}
