//! Takes each call to its ticket: a new one, one that exists, or one of an earlier process.

use super::{
    call::{CallId, Error, Limit, LockRequest, Loss, Presentation},
    context::Context,
    directory::Alias,
    format::{Handle, Label, Mode, admits},
    ids::TicketId,
    lookups::{LookedUp, Lookups},
    queues::Queue,
    ticket::{Arrival, Hold, Ticket},
    tickets::Tickets,
    turns,
};
use crate::store::{Key, Record};

pub fn lock(
    call: CallId,
    request: LockRequest,
    streaming: bool,
    tickets: &mut Tickets,
    cx: &mut Context,
) {
    let arrival = Arrival::new(call, &request, streaming, cx);
    let (max_waiters, max_tickets) = (cx.config.max_waiters, cx.config.max_tickets);
    if let Some(id) = expire_and_find(Alias::Claim(arrival.caller.claim), tickets, cx) {
        tickets.change(id, |ticket| ticket.retry(arrival, cx));
    } else if let Some(id) =
        arrival.reentry.and_then(|it| expire_and_find(Alias::Reentry(it), tickets, cx))
    {
        tickets.change(id, |ticket| ticket.reenter(arrival.caller, request.terms, cx));
    } else if let Some(error) =
        waits_for_itself(&arrival, queues_of(&request, cx), request.terms.mode, tickets, cx)
    {
        cx.outbox.fail(call, error);
    } else if tickets.census().waiters >= max_waiters {
        cx.outbox.fail(call, Error::Exhausted(Limit::Waiters(max_waiters)));
    } else if tickets.count() >= max_tickets {
        cx.outbox.fail(call, Error::Exhausted(Limit::Tickets(max_tickets)));
    } else {
        let ticket = Box::new(Ticket::new(arrival, request, cx));
        let id = ticket.id();
        tickets.insert(ticket);
        turns::make_way_for(id, tickets, cx);
    }
}

pub fn present(
    presentation: Presentation,
    tickets: &mut Tickets,
    lookups: &mut Lookups,
    cx: &mut Context,
) {
    let Some(presentation) = serve_if_known(presentation, tickets, cx) else { return };
    let prefix = cx.config.layout.prefix().as_bytes();
    if !presentation.handle.keys.iter().all(|key| key.starts_with(prefix)) {
        let problem = "is from a sidecar with another --prefix; send it to that one";
        cx.outbox.fail(presentation.call, Error::invalid_handle(problem));
    } else if lookups.count() >= cx.config.max_tickets {
        cx.outbox.fail(presentation.call, Error::Exhausted(Limit::Tickets(cx.config.max_tickets)));
    } else {
        lookups.add(presentation, cx.now);
    }
}

/// Adopts the hold of a handle whose keys have been read, and serves its call.
pub fn adopt(looked_up: LookedUp, tickets: &mut Tickets, cx: &mut Context) {
    let LookedUp { presentation, records, revision } = looked_up;
    // Another call may have adopted it meanwhile.
    let Some(presentation) = serve_if_known(presentation, tickets, cx) else { return };
    match verify(&presentation.handle, records, cx) {
        Ok((label, records)) => {
            let mut ticket = Ticket::adopt(&presentation.handle, label, records, revision, cx);
            ticket.serve(presentation, cx);
            let id = ticket.id();
            tickets.insert(Box::new(ticket));
            wake_reentries(id, tickets, cx);
        }
        Err(error) => cx.outbox.answer(presentation.call, presentation.refusal(error)),
    }
}

pub fn hang_up(call: CallId, told: bool, tickets: &mut Tickets, cx: &mut Context) {
    if let Some(id) = cx.directory.find(Alias::Call(call)) {
        cx.directory.remove(Alias::Call(call), id);
        tickets.change(id, |ticket| ticket.hang_up(call, told, cx));
    }
}

/// A call that came before its hold was adopted has queued behind it, and would wait for itself.
/// This takes it to that hold, or refuses it.
pub fn redirect_reentry(id: TicketId, tickets: &mut Tickets, cx: &mut Context) -> Option<()> {
    let ticket = tickets.get(id)?;
    let (arrival, keys) = (*ticket.waiter()?.arrival(), ticket.keys());
    let terms = keys.terms();
    if let Some(hold) = cx.directory.find(Alias::Reentry(arrival.reentry?)) {
        tickets.get(hold)?.hold().filter(|hold| hold.is_inherited())?;
        tickets.change_quietly(id, |ticket| ticket.end(cx));
        return tickets.change(hold, |ticket| ticket.reenter(arrival.caller, terms, cx));
    }
    let is_inherited = |name: &Key| cx.queues.find(name).is_some_and(Queue::has_inheritance);
    let queues = keys.queues().iter().filter(|name| is_inherited(name)).cloned();
    let error = waits_for_itself(&arrival, queues, terms.mode, tickets, cx)?;
    cx.outbox.fail(arrival.caller.call, error);
    tickets.change_quietly(id, |ticket| ticket.end(cx))
}

/// Has the calls behind a hold that has just been adopted see whether they were meant for it.
pub fn wake_reentries(id: TicketId, tickets: &mut Tickets, cx: &Context) -> Option<()> {
    let ticket = tickets.get(id).filter(|ticket| ticket.hold().is_some_and(Hold::is_inherited))?;
    let keys = Some(ticket.keys()).filter(|keys| keys.label().reentrant)?;
    let entries = keys.queues().iter().flat_map(|name| cx.queues.get(name).view().entries());
    let locals: Vec<_> = entries.filter_map(|entry| entry.local()).collect();
    locals.into_iter().for_each(|local| tickets.touch(local.ticket));
    Some(())
}

/// The error for a call whose `reentry_key` is that of a hold which it can neither join nor share.
fn waits_for_itself(
    arrival: &Arrival,
    mut queues: impl Iterator<Item = Key>,
    mode: Mode,
    tickets: &Tickets,
    cx: &Context,
) -> Option<Error> {
    let reentry_key = arrival.reentry_key?;
    let is_own_hold = |ticket: &Ticket| {
        let hold = ticket.hold().filter(|hold| hold.is_live(cx.now));
        hold.is_some_and(|hold| hold.origin().reentry_key == Some(reentry_key))
    };
    let queue = queues.find(|name| {
        let entries = cx.queues.find(name).into_iter().flat_map(|queue| queue.view().entries());
        let holders = entries.take_while(|entry| !entry.is_local_waiter());
        let rivals = holders.filter(|entry| !admits(entry.mode, 1, mode));
        rivals.filter_map(|entry| tickets.get(entry.local()?.ticket)).any(is_own_hold)
    })?;
    let problem = format!(
        "is that of a hold on {:?} with another ttl, mode or set of names, so this call would wait \
         for itself; ask for the same, or unlock first",
        cx.name_of(&queue)
    );
    Some(Error::Invalid { field: "reentry_key", problem })
}

fn queues_of(request: &LockRequest, cx: &Context) -> impl Iterator<Item = Key> {
    request.names.iter().map(|name| cx.config.layout.queue(name))
}

fn expire_and_find(alias: Alias, tickets: &mut Tickets, cx: &mut Context) -> Option<TicketId> {
    tickets.change(cx.directory.find(alias)?, |ticket| ticket.expire(cx));
    cx.directory.find(alias)
}

/// Gives the call back if only etcd can tell.
fn serve_if_known(
    presentation: Presentation,
    tickets: &mut Tickets,
    cx: &mut Context,
) -> Option<Presentation> {
    let handle = &presentation.handle;
    let owners = || handle.keys.iter().filter_map(|key| tickets.get(cx.queues.owner_of(key)?));
    let is_meant =
        |it: &&Ticket| it.keys().position().is_some_and(|it| it.created == handle.created);
    let error = match (owners().find(is_meant), cx.directory.loss_of(handle)) {
        (Some(ticket), _) if handle.opens(ticket.keys().label()) => {
            let (id, was_waiting) = (ticket.id(), ticket.waiter().is_some());
            tickets.change(id, |ticket| ticket.serve(presentation, cx));
            if was_waiting {
                wake_reentries(id, tickets, cx);
            }
            return None;
        }
        (Some(_), _) => forged_handle(),
        (None, Some(loss)) => Error::Lost(loss),
        // A later ticket has its slot.
        (None, None) if owners().next().is_some() => Error::Lost(Loss::Ended),
        (None, None) => return Some(presentation),
    };
    cx.outbox.answer(presentation.call, presentation.refusal(error));
    None
}

fn verify(
    handle: &Handle,
    records: Vec<Option<Record>>,
    cx: &Context,
) -> Result<(Label, Vec<Record>), Error> {
    let live = records.into_iter().map(|it| it.filter(|record| record.created == handle.created));
    let records: Vec<Record> = live.collect::<Option<_>>().ok_or(Error::Lost(Loss::Ended))?;
    let labels = records.iter().map(|record| Label::of(record).filter(|it| handle.opens(it)));
    let mut labels: Vec<Label> = labels.collect::<Option<_>>().ok_or_else(forged_handle)?;
    let recalled = labels.iter().any(|label| label.recalled);
    let ended = labels.iter().any(|label| label.ended);
    let label = Label { recalled, ended, ..labels.swap_remove(0) };
    let is_spent = label.open_handles(handle.secret).is_some_and(|it| !it.contains(&handle.tag()));
    // A key that this process wrote and no longer has is on its way out.
    let is_let_go = records.iter().any(|record| cx.leases.ids().contains(record.lease));
    // A recalled hold is adopted although it is over, so that its `Unlock` frees it.
    if ended && !recalled || is_spent || is_let_go {
        Err(Error::Lost(Loss::Ended))
    } else if label.sidecar != cx.config.id {
        // Two live sidecars must never both believe that they run one hold.
        let sidecar = &label.sidecar;
        Err(Error::invalid_handle(format!(
            "belongs to the sidecar {sidecar:?}; send it to that one"
        )))
    } else {
        Ok((label, records))
    }
}

fn forged_handle() -> Error {
    Error::invalid_handle("is not the one that was issued for this hold")
}
