//! Lets one unfair ticket serve this sidecar's callers one after another, with no trip to etcd.

use super::{
    call::TokenQuery, context::Context, format::offset::tokens_after, ids::TicketId,
    ticket::Ticket, tickets::Tickets,
};

/// Moves the next call of a rota into the first ticket, if that has a lock or a place to spare.
pub fn pass_on(id: TicketId, tickets: &mut Tickets, cx: &mut Context) -> Option<()> {
    let next = cx.rotas.next(id)?;
    tickets.get(id)?.can_pass_on(cx).then_some(())?;
    let successor = tickets.change(next, |ticket| ticket.step_aside(cx))?;
    tickets.change_quietly(id, |ticket| ticket.take_in(successor, cx))
}

/// Ends the turns that rest ahead of a new ticket which they cannot serve.
pub fn make_way_for(id: TicketId, tickets: &mut Tickets, cx: &mut Context) -> Option<()> {
    let queues = tickets.get(id).filter(|_| !cx.rotas.stands_by(id))?.keys().queues();
    let fronts = queues.iter().filter_map(|it| cx.queues.find(it)?.view().entries().front());
    let is_resting = |id: &TicketId| {
        cx.rotas.front(*id).is_some() && tickets.get(*id).is_some_and(Ticket::is_resting)
    };
    let resting: Vec<TicketId> =
        fronts.filter_map(|entry| Some(entry.local()?.ticket)).filter(is_resting).collect();
    resting.into_iter().try_for_each(|id| tickets.change(id, |ticket| ticket.end(cx)))
}

/// Whether the token is that of a turn's current hold. `None` if no turn of this process can tell.
pub fn answer(query: &TokenQuery, tickets: &mut Tickets, cx: &Context) -> Option<bool> {
    let entries = cx.queues.find(&cx.config.layout.queue(&query.name))?.view().entries();
    let has_token = |id: &TicketId| {
        let own = tickets.get(*id).and_then(|ticket| ticket.keys().token());
        own.is_some_and(|own| tokens_after(own).contains(&query.token))
    };
    let id = entries.iter().filter_map(|entry| Some(entry.local()?.ticket)).find(has_token)?;
    tickets.change_quietly(id, |ticket| {
        let turn = ticket.turn_mut()?;
        let is_current = turn.is_current(query.token)?;
        if is_current && query.seals {
            turn.seal();
        }
        Some(is_current)
    })?
}
