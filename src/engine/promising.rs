//! How long a claim is valid, and the grants that say so.

use std::time::{Duration, Instant};

use super::{
    Answer, CallId, Engine, Grant, Guard,
    format::Handle,
    ticket::{Hold, Phase, Promise, Stream, Ticket},
};

const MIN_RENEWAL_GAP: Duration = Duration::from_millis(10);

impl Engine {
    /// Extends a claim, and keeps doing so for `stream`. `None` while nothing can be promised.
    pub(super) fn promise(
        &mut self,
        ticket: &mut Ticket,
        hold: Hold,
        index: usize,
        stream: Option<CallId>,
    ) -> Option<Grant> {
        self.extend(ticket, hold, index);
        let grant = grant(ticket, hold, index)?;
        if let Some(call) = stream {
            let renew_at = self.next_renewal(grant.valid_until);
            ticket.claims[index].stream = Some(Stream { call, renew_at });
        }
        Some(grant)
    }

    /// How far from now a ticket's keys have to last because of what may have been promised.
    pub(super) fn promises_outstanding(&self, ticket: &Ticket) -> Duration {
        let terms = ticket.terms();
        let min_hold = match ticket.phase {
            Phase::Held(hold) => hold.min_hold_until - self.now,
            _ if ticket.inherited.is_some() => terms.min_hold,
            _ => return Duration::ZERO,
        };
        min_hold.max(terms.ttl + terms.lock_delay)
    }

    pub(super) fn renew_stream(&mut self, ticket: &mut Ticket, hold: Hold, index: usize) {
        let Some(stream) = ticket.claims[index].stream else { return };
        if ticket.reached(stream.renew_at, self.now) {
            let is_extended = self.extend(ticket, hold, index);
            let grant = grant(ticket, hold, index).expect("a stream starts with a grant");
            let renew_at = self.next_renewal(grant.valid_until);
            ticket.claims[index].stream = Some(Stream { renew_at, ..stream });
            ticket.wake_at(renew_at);
            if is_extended {
                self.answer(stream.call, Answer::Renewed(grant));
            }
        }
    }

    fn next_renewal(&self, valid_until: Instant) -> Instant {
        self.now + MIN_RENEWAL_GAP.max((valid_until - self.now) / 3)
    }

    /// Promises a claim as much of its `ttl` as is safe, and says whether that is more than it had.
    fn extend(&mut self, ticket: &mut Ticket, hold: Hold, index: usize) -> bool {
        let terms = ticket.terms();
        let wanted = hold.max_hold_until.unwrap_or(self.now + terms.ttl).min(self.now + terms.ttl);
        let is_safe = ticket.settled_lease().is_some()
            && self.await_lease(ticket, self.now + terms.lock_delay);
        let lease = ticket.lease.and_then(|lease| self.leases.get(lease)).filter(|_| is_safe);
        let safe_until = lease.and_then(|lease| lease.safe_until);
        let Some(valid_until) =
            safe_until.map(|safe_until| wanted.min(safe_until - terms.lock_delay))
        else {
            return false;
        };

        let cut_short = valid_until < wanted;
        match &mut ticket.claims[index].promise {
            Some(promise) => {
                promise.cut_short = cut_short;
                let before = promise.valid_until;
                promise.valid_until = before.max(valid_until);
                before < valid_until
            }
            None => {
                ticket.claims[index].promise = Some(Promise { valid_until, cut_short });
                true
            }
        }
    }
}

fn grant(ticket: &Ticket, hold: Hold, index: usize) -> Option<Grant> {
    let (claim, position) = (&ticket.claims[index], ticket.position?);
    let valid_until = claim.promise.as_ref()?.valid_until;
    let handle = Handle {
        keys: ticket.keys.iter().map(|own| own.key.clone()).collect(),
        created: position.created,
        secret: ticket.secret,
        claim: claim.id,
        reentry: ticket.reentry,
        granted_at: hold.granted_at,
        release_on_disconnect: claim.release_on_disconnect,
    };
    Some(Grant {
        handle: handle.to_text(),
        token: position.token(),
        valid_until,
        guard: ticket.terms().guard.then_some(Guard { keys: handle.keys, created: handle.created }),
    })
}
