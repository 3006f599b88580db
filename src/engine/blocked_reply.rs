//! Tells a blocked call who is ahead of it.

use super::{
    call::{Answer, Blocker, Error},
    context::Sidecar,
    format::{Mode, Position},
    messages::Report,
    queues::{Occupant, Queues, View},
    ticket::{Blocked, Keys, Notice},
    tickets::Tickets,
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
    let holder = view.entries().front().and_then(|front| match &front.occupant {
        Occupant::Own(own) => Some(tickets.get(own.ticket)?.keys().label()),
        Occupant::Peer(peer) => Some(&peer.label),
        Occupant::Unknown => None,
    });
    let blocker = Blocker {
        name: sidecar.name_of(&blocked.queue),
        ahead: view.estimate_ahead_of(position) + usize::from(blocked.waits_locally),
        holder: holder.cloned().map(Box::new),
        other_limit: limits.map(|(_, found)| found),
    };
    match reply {
        Notice::Queued(call) => sidecar.outbox.answer(call, Answer::Queued(blocker)),
        Notice::Busy(call) => sidecar.outbox.fail(call, Error::Busy(Box::new(blocker))),
    }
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
