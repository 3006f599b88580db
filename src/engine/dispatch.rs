//! Takes each call to its ticket: a new one, one that exists, or one of an earlier process.

use super::{
    call::{CallId, Error, HandleCall, Limit, LockRequest, Loss, TokenQuery},
    checks::KeyRead,
    context::Context,
    directory::Alias,
    format::{Handle, Label},
    ids::TicketId,
    lookups::{LookedUp, Lookups},
    reentry,
    ticket::{LockCall, Ticket},
    tickets::Tickets,
};
use crate::store::{Key, Record};

pub fn lock(
    id: CallId,
    request: LockRequest,
    streaming: bool,
    tickets: &mut Tickets,
    cx: &mut Context,
) {
    let call = LockCall::new(id, &request, streaming, &mut cx.sidecar);
    if let Some(earlier) = expire_and_find(Alias::Claim(call.caller.claim), tickets, cx) {
        tickets.change(earlier, |ticket| ticket.retry(call, &mut cx.sidecar));
    } else if let Some(outer) =
        call.reentry.and_then(|it| expire_and_find(Alias::Reentry(it), tickets, cx))
    {
        tickets.change(outer, |ticket| ticket.reenter(call.caller, request.terms, &mut cx.sidecar));
    } else if let Some(error) = refusal(&call, &request, tickets, cx) {
        cx.sidecar.outbox.fail(id, error);
    } else if let Some(unfair) = find_local_queue(&request, cx) {
        tickets.change(unfair, |ticket| ticket.queue_locally(call, request, &mut cx.sidecar));
    } else {
        let ticket = Ticket::new(call, request, &mut cx.sidecar);
        // A lock that is kept for unfair calls is not kept from our other ones.
        for name in ticket.keys().queues() {
            let is_spare = |front: &TicketId| tickets.get(*front).is_some_and(Ticket::is_spare);
            if let Some(front) = cx.etcd.queues.front_ticket(name).filter(is_spare) {
                tickets.change(front, |ticket| ticket.end(cx));
            }
        }
        tickets.insert(ticket);
    }
}

/// A handle that this process does not know is looked up in etcd first.
pub fn with_handle(
    request: HandleCall,
    tickets: &mut Tickets,
    lookups: &mut Lookups,
    cx: &mut Context,
) {
    let Some(request) = serve_if_known(request, false, tickets, cx) else { return };
    let (config, outbox) = (&cx.sidecar.config, &mut cx.sidecar.outbox);
    let prefix = config.layout.prefix().as_bytes();
    if !request.handle.keys.iter().all(|key| key.starts_with(prefix)) {
        let problem = "is from a sidecar with another --prefix; send it to that one";
        outbox.fail(request.call, Error::invalid_handle(problem));
    } else if lookups.count() >= config.max_tickets {
        outbox.fail(request.call, Error::Exhausted(Limit::Tickets(config.max_tickets)));
    } else {
        lookups.add(request, cx.sidecar.now);
    }
}

/// Adopts the hold of a handle whose keys have been read, and serves its call.
pub fn adopt(looked_up: LookedUp, tickets: &mut Tickets, cx: &mut Context) {
    let LookedUp { request, records, revision } = looked_up;
    // Another call may have adopted its keys.
    for (key, record) in request.handle.keys.iter().cloned().zip(records.clone()) {
        tickets.observe(&KeyRead { key, record, revision }, cx);
    }
    let Some(request) = serve_if_known(request, true, tickets, cx) else { return };
    match verify(&request.handle, records, cx) {
        Ok((label, records)) => {
            let mut ticket = Ticket::adopt(&request.handle, label, records, revision, cx);
            ticket.serve(request, cx);
            let id = ticket.id();
            tickets.insert(ticket);
            reentry::wake_calls_behind(id, tickets, &cx.etcd.queues);
        }
        Err(error) => cx.sidecar.outbox.answer(request.call, request.refusal(error)),
    }
}

pub fn hang_up(call: CallId, told: bool, tickets: &mut Tickets, cx: &mut Context) {
    if let Some(id) = cx.sidecar.directory.find(Alias::Call(call)) {
        cx.sidecar.directory.remove(Alias::Call(call), id);
        tickets.change(id, |ticket| ticket.hang_up(call, told, cx));
    }
}

/// Whether the token is that of a current unfair hold. `None` if no ticket here can tell.
pub fn query(query: &TokenQuery, tickets: &mut Tickets, cx: &Context) -> Option<bool> {
    let queue = cx.etcd.queues.find(&cx.sidecar.config.layout.queue(&query.name))?;
    let mut own = queue.view().entries().iter().filter_map(|entry| Some(entry.own()?.ticket));
    let id = own.find(|id| tickets.get(*id).is_some_and(|it| it.has_inner_token(query.token)))?;
    tickets.change_quietly(id, |ticket| ticket.answer(query))?
}

/// Why a new call may not queue.
fn refusal(
    call: &LockCall,
    request: &LockRequest,
    tickets: &Tickets,
    cx: &Context,
) -> Option<Error> {
    let config = &cx.sidecar.config;
    let queues = request.names.iter().map(|name| config.layout.queue(name));
    reentry::waits_for_itself(call, queues, request.terms.mode, tickets, cx).or_else(|| {
        if tickets.counts().waiters >= config.max_waiters {
            return Some(Error::Exhausted(Limit::Waiters(config.max_waiters)));
        }
        let is_full = tickets.count() >= config.max_tickets;
        is_full.then_some(Error::Exhausted(Limit::Tickets(config.max_tickets)))
    })
}

fn find_local_queue(request: &LockRequest, Context { sidecar, .. }: &Context) -> Option<TicketId> {
    let queue: Key =
        request.terms.unfair.then(|| sidecar.config.layout.queue(&request.names[0]))?;
    sidecar.directory.find_local_queue(&(queue, request.terms))
}

fn expire_and_find(alias: Alias, tickets: &mut Tickets, cx: &mut Context) -> Option<TicketId> {
    tickets.change(cx.sidecar.directory.find(alias)?, |ticket| ticket.expire(cx));
    cx.sidecar.directory.find(alias)
}

/// Gives the call back if only etcd can tell.
fn serve_if_known(
    request: HandleCall,
    was_looked_up: bool,
    tickets: &mut Tickets,
    cx: &mut Context,
) -> Option<HandleCall> {
    let (handle, queues) = (&request.handle, &cx.etcd.queues);
    let owners = || handle.keys.iter().filter_map(|key| tickets.get(queues.owner_of(key)?));
    let is_meant =
        |it: &&Ticket| it.keys().position().is_some_and(|it| it.created == handle.created);
    let error = match (owners().find(is_meant), cx.sidecar.directory.loss_of(handle)) {
        (Some(ticket), _) if !was_looked_up && ticket.has_yet_to_adopt(handle) => {
            return Some(request);
        }
        (Some(ticket), _) if handle.opens(ticket.keys().label()) => {
            let (id, was_waiting) = (ticket.id(), ticket.waiter().is_some());
            tickets.change(id, |ticket| ticket.serve(request, cx));
            if was_waiting {
                reentry::wake_calls_behind(id, tickets, &cx.etcd.queues);
            }
            return None;
        }
        (Some(_), _) => forged_handle(),
        (None, Some(loss)) => Error::Lost(loss),
        // A later ticket has its slot.
        (None, None) if owners().next().is_some() => Error::Lost(Loss::Ended),
        (None, None) => return Some(request),
    };
    cx.sidecar.outbox.answer(request.call, request.refusal(error));
    None
}

fn verify(
    handle: &Handle,
    records: Vec<Option<Record>>,
    Context { sidecar, etcd }: &Context,
) -> Result<(Label, Vec<Record>), Error> {
    let live = records.into_iter().map(|it| it.filter(|record| record.created == handle.created));
    let records: Vec<Record> = live.collect::<Option<_>>().ok_or(Error::Lost(Loss::Ended))?;
    let labels: Option<Vec<Label>> = records.iter().map(Label::of).collect();
    let are_its_own = |labels: &Vec<Label>| {
        handle.opens(&labels[0]) && labels.iter().all(|label| label.proof == labels[0].proof)
    };
    let mut labels = labels.filter(are_its_own).ok_or_else(forged_handle)?;
    let recalled = labels.iter().any(|label| label.recalled);
    let ended = labels.iter().any(|label| label.ended);
    let label = Label { recalled, ended, ..labels.swap_remove(0) };
    let is_spent = label.open_handles(handle.secret).is_some_and(|it| !it.contains(&handle.tag()));
    // A key that this process wrote and no longer has is on its way out.
    let is_let_go = records.iter().any(|record| etcd.leases.ids().contains(record.lease));
    // A recalled hold is adopted although it is over, so that its `Unlock` frees it.
    if ended && !recalled || is_spent || is_let_go {
        Err(Error::Lost(Loss::Ended))
    } else if label.sidecar != sidecar.config.id {
        // Two live sidecars must never both believe that they run one hold.
        let problem = format!("belongs to the sidecar {:?}; send it to that one", label.sidecar);
        Err(Error::invalid_handle(problem))
    } else {
        Ok((label, records))
    }
}

fn forged_handle() -> Error {
    Error::invalid_handle("is not the one that was issued for this hold")
}
