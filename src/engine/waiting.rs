//! A call from its arrival until it is granted or gives up.

use std::time::{Duration, Instant};

use super::{
    Answer, Blocker, CallId, Engine, Error, Limit, LockRequest, Loss, Report,
    format::{Digest, Hasher, Label, Mode, Position, proof},
    lease::Plan,
    link::PATIENCE,
    queue::{Owner, Standing},
    ticket::{Caller, Phase, Ticket, Waiter},
};
use crate::store::Key;

/// However short its `wait`, a call gets this long to learn whether the lock is free.
const TIME_TO_TRY: Duration = Duration::from_secs(2);
/// How long before its `wait` ends a call reads who is ahead, to name the holder if it fails.
const LAST_LOOK: Duration = Duration::from_millis(200);

impl Engine {
    pub(super) fn lock(&mut self, call: CallId, request: LockRequest, streaming: bool) {
        let reentry = reentry_id(&request);
        let claim = claim_id(&request, reentry).unwrap_or_else(|| self.random());
        let caller =
            Caller { call, claim, streaming, release_on_disconnect: request.release_on_disconnect };
        let waiter = Box::new(Waiter {
            caller,
            asked: self.now,
            wait: request.wait,
            trying_since: self.now,
            may_have_twin: request.request_id.is_some(),
            placed: false,
            took_last_look: false,
            clear_at: None,
        });

        self.expire_now(self.by_claim.get(&claim).copied());
        if let Some(&id) = self.by_claim.get(&claim) {
            return self.change_ticket(id, |engine, ticket| engine.take_over(ticket, *waiter));
        }
        self.expire_now(reentry.and_then(|reentry| self.by_reentry.get(&reentry).copied()));
        if let Some(&id) = reentry.and_then(|reentry| self.by_reentry.get(&reentry)) {
            return self
                .change_ticket(id, |engine, hold| engine.reenter(hold, caller, request.terms));
        }
        if self.waiters >= self.config.max_waiters {
            return self.fail(call, Error::Exhausted(Limit::Waiters(self.config.max_waiters)));
        }
        if self.tickets.len() >= self.config.max_tickets {
            return self.fail(call, Error::Exhausted(Limit::Tickets(self.config.max_tickets)));
        }

        let queues: Vec<Key> =
            request.names.iter().map(|name| self.config.layout.queue(name)).collect();
        let label = Label {
            sidecar: self.config.id.clone(),
            place: 0,
            proof: proof(claim, reentry, queues.iter().map(|queue| &queue[..])),
            asked_at: self.unix_millis,
            terms: request.terms,
            note: request.note,
            owner: request.owner,
            other_names: (queues.len() - 1) as u8,
            reentrant: reentry.is_some(),
            ended: false,
            candidate: request.value.is_some(),
            granted_at: None,
            until: None,
            recallable: false,
            recalled: false,
        };
        let mut ticket = Ticket::new(self.next_serial(), label, claim, queues, self.now);
        ticket.reentry = reentry;
        ticket.proposal = request.value;
        self.by_claim.insert(claim, ticket.id);
        self.by_call.insert(call, ticket.id);
        self.set_phase(&mut ticket, Phase::Waiting(waiter));
        self.keep_ticket(ticket);
    }

    /// A retry with the same `request_id`.
    fn take_over(&mut self, ticket: &mut Ticket, retry: Waiter) {
        self.by_call.insert(retry.caller.call, ticket.id);
        let Some(waiter) = ticket.waiter() else { return self.attach(ticket, retry.caller) };
        let retry =
            Waiter { may_have_twin: waiter.may_have_twin, clear_at: waiter.clear_at, ..retry };
        let earlier = std::mem::replace(waiter, retry);
        self.fail(earlier.caller.call, Error::Lost(Loss::Detached));
    }

    pub(super) fn advance_waiter(&mut self, ticket: &mut Ticket) {
        if self.reenter_adopted_hold(ticket) {
            return;
        }
        if self.standing(ticket).0 != Standing::Unknown
            && ticket.waiter().is_some_and(|waiter| std::mem::take(&mut waiter.may_have_twin))
        {
            self.take_over_twin(ticket);
        }
        let (standing, name) = self.standing(ticket);
        let terms = ticket.terms();
        let plan = if standing == Standing::Clear || ticket.inherited.is_some() {
            Plan::for_holding(terms, terms.min_hold)
        } else {
            Plan::for_waiting(terms)
        };
        self.choose_lease(ticket, plan);

        let Some(waiter) = ticket.waiter() else { return };
        let (caller, asked, wait) = (waiter.caller, waiter.asked, waiter.wait);
        let is_news = standing != Standing::Unknown && !std::mem::replace(&mut waiter.placed, true);
        if let Standing::Blocked { ahead } = standing {
            if wait.is_some_and(|wait| self.is_out_of_time(ticket, asked, wait)) {
                let blocker = self.describe(&name, ahead);
                return self.fail_waiter(ticket, Error::Busy(Box::new(blocker)));
            }
            if is_news && caller.streaming {
                self.answer(caller.call, Answer::Queued(self.describe(&name, ahead)));
            }
        } else if standing == Standing::Clear && self.is_ready(ticket) {
            self.report(Report::Granted { waited: self.now - asked });
            self.begin_hold(ticket, self.unix_millis);
        } else {
            self.wait_for_etcd(ticket);
        }
    }

    /// A call keeps a place that it has for as long as it may wait. Without one, it soon gives up.
    fn wait_for_etcd(&mut self, ticket: &mut Ticket) {
        let patience = ticket.position.is_none().then_some(PATIENCE);
        let Some(waiter) = ticket.waiter() else { return };
        let limit = waiter.wait.into_iter().chain(patience).min();
        let Some(deadline) = limit.and_then(|limit| waiter.asked.checked_add(limit)) else {
            return;
        };
        let deadline = self.link.give_up_at(deadline.max(waiter.trying_since + TIME_TO_TRY));
        if ticket.reached(deadline, self.now) {
            self.fail_waiter(ticket, self.link.unavailable());
        }
    }

    /// The earlier process's ticket that this call took over is gone, so it is a new call.
    pub(super) fn enqueue_anew(&mut self, ticket: &mut Ticket) {
        self.disown_keys(ticket);
        ticket.inherited = None;
        if let Some(waiter) = ticket.waiter() {
            (waiter.placed, waiter.clear_at) = (false, None);
        }
    }

    pub(super) fn fail_waiter(&mut self, ticket: &mut Ticket, error: Error) {
        if let Some(waiter) = ticket.waiter() {
            self.fail(waiter.caller.call, error);
            self.end(ticket);
        }
    }

    /// Where the ticket stands over all its names, and the queue that decides it.
    fn standing(&self, ticket: &Ticket) -> (Standing, Key) {
        let each = ticket.queues.iter().map(|name| {
            let in_queue = |position: Position| self.queues[name].standing(position);
            (ticket.position.map_or(Standing::Unknown, in_queue), name)
        });
        let worst = each.min_by_key(|(standing, _)| match standing {
            Standing::Unknown => 0,
            Standing::Blocked { .. } => 1,
            Standing::Clear => 2,
        });
        worst.map(|(standing, name)| (standing, name.clone())).expect("a ticket has a name")
    }

    fn is_out_of_time(&mut self, ticket: &mut Ticket, asked: Instant, wait: Duration) -> bool {
        let Some(deadline) = asked.checked_add(wait) else { return false };
        if wait > LAST_LOOK
            && ticket.reached(deadline - LAST_LOOK, self.now)
            && ticket
                .waiter()
                .is_some_and(|waiter| !std::mem::replace(&mut waiter.took_last_look, true))
        {
            ticket.queues.iter().for_each(|name| self.doubt(name.clone()));
        }
        ticket.reached(deadline, self.now)
    }

    /// Whether a ticket that nothing blocks can be granted. If not, asks for what is missing.
    fn is_ready(&mut self, ticket: &mut Ticket) -> bool {
        let revision =
            ticket.queues.iter().map(|name| self.queues[name].revision()).max().unwrap_or(0);
        let Some(waiter) = ticket.waiter() else { return false };
        let clear_at = *waiter.clear_at.get_or_insert_with(|| {
            waiter.trying_since = self.now;
            revision
        });
        if ticket.settled_lease().is_none() {
            return false;
        }
        // A waiter whose key was removed must not be granted when its predecessor goes.
        let mut is_confirmed = true;
        for own in ticket.keys.iter().filter(|own| own.seen < clear_at) {
            self.reads.check_now(own.key.clone());
            is_confirmed = false;
        }
        // A grant with hardly any validity would only be lost again.
        let terms = ticket.terms();
        let needed = terms.min_hold.max(terms.ttl / 2 + terms.lock_delay);
        self.await_lease(ticket, self.now + needed) && is_confirmed
    }

    fn describe(&self, name: &Key, ahead: usize) -> Blocker {
        let label = self.queues[name].entries().front().and_then(|front| match &front.owner {
            Owner::Local(id) => self.tickets.get(id).map(|ticket| &ticket.label),
            _ => front.label(),
        });
        Blocker {
            name: self.config.layout.name(name).into_owned(),
            ahead,
            holder: label.cloned(),
            other_limit: None,
        }
    }
}

/// The same for every call that may re-enter the same hold.
fn reentry_id(request: &LockRequest) -> Option<Digest> {
    let key = request.reentry_key.as_ref()?;
    let mut names: Vec<&str> = request.names.iter().map(|name| name.as_str()).collect();
    names.sort_unstable();
    Some(hash_ttl_and_mode(Hasher::new("reentry").field(key), request).fields(names).finish())
}

/// The same for every retry of a call, on this process or a later one.
fn claim_id(request: &LockRequest, reentry: Option<Digest>) -> Option<Digest> {
    let terms = request.terms;
    let hasher =
        hash_ttl_and_mode(Hasher::new("request").field(request.request_id.as_ref()?), request)
            .duration(terms.max_hold.unwrap_or_default())
            .duration(terms.min_hold)
            .duration(terms.lock_delay)
            .field([u8::from(terms.guard), u8::from(request.value.is_some())])
            .field(request.value.as_deref().unwrap_or_default())
            .field(reentry.as_ref().map_or(&[][..], |reentry| &reentry.0));
    Some(hasher.fields(request.names.iter().map(|name| name.as_str())).finish())
}

fn hash_ttl_and_mode(hasher: Hasher, request: &LockRequest) -> Hasher {
    let hasher = hasher.duration(request.terms.ttl);
    match request.terms.mode {
        Mode::Exclusive => hasher.field("exclusive"),
        Mode::Shared => hasher.field("shared"),
        Mode::Semaphore { limit } => hasher.field(limit.to_be_bytes()),
    }
}
