//! Tells a blocked call who is ahead of it.

use super::{
    call::{Answer, Blocker, Error},
    context::Context,
    format::Mode,
    messages::Report,
    queues::{Occupant, View},
    ticket::{Notice, Reply},
    tickets::Tickets,
};

/// How many tickets at the front of a queue are searched for another `limit`.
const SEARCHED: usize = 128;

pub fn deliver(notice: &Notice, tickets: &Tickets, cx: &mut Context) {
    let view = cx.queues.get(&notice.queue).view();
    let limits = disagreeing_limits(notice, view);
    if let Some((asked, found)) = limits.filter(|_| notice.is_news) {
        cx.outbox.report(Report::LimitsDisagree { name: cx.name_of(&notice.queue), asked, found });
    }
    let Some(reply) = notice.reply else { return };
    let holder = view.entries().front().and_then(|front| match &front.occupant {
        Occupant::Local(local) => Some(tickets.get(local.ticket)?.keys().label()),
        Occupant::Peer(peer) => Some(&peer.label),
        Occupant::Stranger => None,
    });
    let blocker = Blocker {
        name: cx.name_of(&notice.queue),
        ahead: view.estimate_ahead_of(notice.position),
        holder: holder.cloned().map(Box::new),
        other_limit: limits.map(|(_, found)| found),
    };
    match reply {
        Reply::Queued(call) => cx.outbox.answer(call, Answer::Queued(blocker)),
        Reply::Busy(call) => cx.outbox.fail(call, Error::Busy(Box::new(blocker))),
    }
}

/// The call's own `limit`, and another one ahead of it.
fn disagreeing_limits(notice: &Notice, view: &View) -> Option<(u32, u32)> {
    let Mode::Semaphore { limit: asked } = notice.mode else { return None };
    let mut ahead = view.entries().range(..view.known_ahead_of(notice.position));
    let nearest = ahead.next_back();
    ahead.take(SEARCHED).chain(nearest).find_map(|entry| match entry.mode {
        Mode::Semaphore { limit } if limit != asked => Some((asked, limit)),
        _ => None,
    })
}
