//! Tells a blocked call who is ahead of it.

use super::{
    call::{Answer, Blocker, Error},
    context::Sidecar,
    format::{Mode, Position},
    messages::Report,
    queues::{Occupant, Queues, Standing, View},
    ticket::{Blocked, Keys, Notice, Ticket},
    tickets::Tickets,
};
use crate::{
    queueing::{Facts, OtherKey, State, state},
    store::Key,
};

/// How many tickets at the front of a queue are searched for another `limit`.
const SEARCHED: usize = 128;

/// `keys` are those of the call's ticket.
pub fn send(
    blocked: &Blocked,
    keys: &Keys,
    tickets: &Tickets,
    queues: &Queues,
    sidecar: &mut Sidecar,
) {
    let (view, position) = (queues.get(&blocked.queue).view(), keys.known_position());
    let limits = disagreeing_limits(keys.terms().mode, position, view);
    if let Some((asked, found)) = limits.filter(|_| blocked.is_news) {
        let name = sidecar.name_of(&blocked.queue);
        sidecar.outbox.report(Report::LimitsDisagree { name, asked, found });
    }
    let Some(reply) = blocked.reply else { return };
    let (holder, (state, waits_for)) = match view.entries().front().map(|it| &it.occupant) {
        Some(Occupant::Own(own)) if let Some(ticket) = tickets.get(own.ticket) => {
            (Some(ticket.keys().label()), own_state(ticket, &blocked.queue, queues, sidecar))
        }
        // Its other queues may never have been read here.
        Some(Occupant::Peer(peer)) => (Some(&peer.label), state(peer.label.facts(), true, &[])),
        _ => (None, (State::Holding, Vec::new())),
    };
    let blocker = Blocker {
        name: sidecar.name_of(&blocked.queue),
        ahead: view.estimate_ahead_of(position) + usize::from(blocked.waits_locally),
        holder: holder.cloned().map(Box::new),
        state,
        waits_for,
        other_limit: limits.map(|(_, found)| found),
    };
    match reply {
        Notice::Queued(call) => sidecar.outbox.answer(call, Answer::Queued(blocker)),
        Notice::Busy(call) => sidecar.outbox.fail(call, Error::Busy(Box::new(blocker))),
    }
}

/// Of a ticket of this sidecar that is at the front of `queue`.
fn own_state(
    ticket: &Ticket,
    queue: &Key,
    queues: &Queues,
    sidecar: &Sidecar,
) -> (State, Vec<String>) {
    let (keys, waits) = (ticket.keys(), ticket.waiter().is_some());
    let blocked_in = waits.then(|| keys.first_queue_that_is(Standing::Blocked, queues)).flatten();
    let name = blocked_in.filter(|other| *other != queue).map(|other| sidecar.name_of(other));
    let other = name.as_deref().map(|name| OtherKey { name, is_admitted: false });
    state(Facts { was_granted: !waits, ..keys.label().facts() }, true, other.as_slice())
}

/// The call's own `limit`, and another one ahead of it.
fn disagreeing_limits(mode: Mode, position: Position, view: &View) -> Option<(u32, u32)> {
    let Mode::Semaphore { limit: asked } = mode else { return None };
    let mut ahead = view.entries().range(..view.known_ahead_of(position));
    let nearest = ahead.next_back();
    ahead.take(SEARCHED).chain(nearest).find_map(|entry| match entry.mode {
        Mode::Semaphore { limit } if limit != asked => Some((asked, limit)),
        _ => None,
    })
}
