//! Keeps a call with a `reentry_key` from waiting for its own hold.

use super::{
    call::Error,
    context::Context,
    directory::Alias,
    format::{Mode, admits},
    ids::TicketId,
    queues::{Queue, Queues},
    ticket::{Hold, LockCall, Ticket},
    tickets::Tickets,
};
use crate::store::Key;

/// The error for a call whose `reentry_key` is that of a hold which it can neither join nor share.
pub fn waits_for_itself(
    call: &LockCall,
    mut queues: impl Iterator<Item = Key>,
    mode: Mode,
    tickets: &Tickets,
    Context { sidecar, etcd }: &Context,
) -> Option<Error> {
    let reentry_key = call.reentry_key?;
    let is_own_hold = |ticket: &Ticket| {
        let hold = ticket.hold().filter(|hold| hold.is_live(sidecar.now));
        hold.is_some_and(|hold| hold.identity().reentry_key == Some(reentry_key))
    };
    let queue = queues.find(|name| {
        let entries = etcd.queues.find(name).into_iter().flat_map(|queue| queue.view().entries());
        let holders = entries.take_while(|entry| !entry.is_own_waiter());
        let rivals = holders.filter(|entry| !admits(entry.mode, 1, mode));
        rivals.filter_map(|entry| tickets.get(entry.own()?.ticket)).any(is_own_hold)
    })?;
    let problem = format!(
        "is that of a hold on {:?} with another ttl, mode or set of names, so this call would wait \
         for itself; ask for the same, or unlock first",
        sidecar.name_of(&queue)
    );
    Some(Error::Invalid { field: "reentry_key", problem })
}

/// Has the calls behind a hold that has just been adopted see whether they were meant for it.
pub fn wake_calls_behind(id: TicketId, tickets: &mut Tickets, queues: &Queues) -> Option<()> {
    let ticket = tickets.get(id).filter(|ticket| ticket.hold().is_some_and(Hold::is_inherited))?;
    let keys = Some(ticket.keys()).filter(|keys| keys.label().reentrant)?;
    let entries = keys.queues().iter().flat_map(|name| queues.get(name).view().entries());
    let behind: Vec<_> = entries.filter_map(|entry| entry.own()).collect();
    behind.into_iter().for_each(|own| tickets.touch(own.ticket));
    Some(())
}

/// A call that came before its hold was adopted has queued behind it, and would wait for itself.
/// This takes it to that hold, or refuses it.
pub fn redirect(id: TicketId, tickets: &mut Tickets, cx: &mut Context) -> Option<()> {
    let ticket = tickets.get(id)?;
    let (call, keys) = (*ticket.waiter()?.call(), ticket.keys());
    let terms = keys.terms();
    if let Some(hold) = cx.sidecar.directory.find(Alias::Reentry(call.reentry?)) {
        tickets.get(hold)?.hold().filter(|hold| hold.is_inherited())?;
        tickets.change_quietly(id, |ticket| ticket.end(cx));
        return tickets.change(hold, |ticket| ticket.reenter(call.caller, terms, &mut cx.sidecar));
    }
    let is_inherited = |name: &Key| cx.etcd.queues.find(name).is_some_and(Queue::has_inheritance);
    let queues = keys.queues().iter().filter(|name| is_inherited(name)).cloned();
    let error = waits_for_itself(&call, queues, terms.mode, tickets, cx)?;
    cx.sidecar.outbox.fail(call.caller.call, error);
    tickets.change_quietly(id, |ticket| ticket.end(cx))
}
