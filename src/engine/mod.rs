//! Tickets, queues, leases and deadlines. Events and the time go in, and effects come out.
//!
//! An input only records what has happened and marks the tickets and queues that it touches.
//! [`Engine::flush`] then moves each of those towards where it should be. Every such step can be
//! repeated, so a failed request needs no recovery of its own: its ticket is looked at again.
//!
//! The modules are in layers, and each uses only those below it. `ARCHITECTURE.md` has a picture.

// What takes several tickets.
mod hand_off;
#[cfg(feature = "internals")]
mod invariants;
mod notices;
mod reception;
mod tickets;
mod transactions;
mod turns;

// One ticket.
mod ticket;

// The parts that tickets share.
mod audits;
mod checks;
mod commits;
mod contact;
mod context;
mod directory;
mod leases;
mod lookups;
mod queues;
mod rotas;
mod tokens;
mod watches;

// Words and tools.
mod call;
pub mod format;
mod ids;
mod messages;
mod scan;
mod throttle;
mod timers;

use std::{
    collections::{BTreeSet, HashMap},
    iter,
    time::{Duration, Instant},
};

pub use call::*;
pub use ids::RequestId;
pub use messages::{Config, Effect, HoldRecord, Input, Now, PAGE_SIZE, Report};
pub use scan::Scan;

use crate::store::{Outcome, Record, Reply, Request, StoreError, WatchEvent, WatchTarget};
use audits::Audits;
use checks::{Check, Sighting};
use commits::Batch;
use contact::Departure;
use context::Context;
use ids::TicketId;
use leases::LeaseStep;
use lookups::{Lookup, Lookups};
use queues::{PageRequest, Sweep, Swept};
use tickets::Tickets;
use timers::earliest;

const RESTORED: &str = "it was restored or replaced";

pub struct Engine {
    tickets: Tickets,
    lookups: Lookups,
    audits: Audits,
    cx: Context,
    pending: HashMap<RequestId, (Pending, Departure)>,
    is_stopping: bool,
}

/// A request in flight, as the part that made it needs it back.
enum Pending {
    Lease(LeaseStep),
    Commit(Batch),
    Lookup(Lookup),
    Check(Check),
    Page(Box<PageRequest>),
    Sweep(Sweep),
    Audit,
}

impl Engine {
    /// Handles and lease ids derive from `seed`, which must be random and secret.
    pub fn new(config: Config, seed: u128, now: Now) -> Self {
        let mut cx = Context::new(config, seed, now);
        let lookups = Lookups::new(&mut cx.ids);
        Self {
            tickets: Tickets::default(),
            lookups,
            audits: Audits::default(),
            cx,
            pending: HashMap::new(),
            is_stopping: false,
        }
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        self.cx.set_time(now);
        match input {
            Input::Call(id, _) if self.is_stopping => self.cx.outbox.fail(id, Error::ShuttingDown),
            Input::Call(id, call) => self.receive(id, call),
            Input::Hangup { call, told } => {
                self.lookups.take(call);
                reception::hang_up(call, told, &mut self.tickets, &mut self.cx);
            }
            Input::Reply(request, result) => self.route_reply(request, result),
            Input::Watch(event) => self.route_event(event),
            Input::Stop => self.stop(),
        }
        if self.cx.contact.take_restore() {
            self.start_over();
        }
    }

    /// Acts on the inputs so far and on the time. Calls handled since the last flush share a
    /// transaction.
    #[must_use]
    pub fn flush(&mut self, now: Now) -> Vec<Effect> {
        self.cx.set_time(now);
        let Self { tickets, lookups, cx, .. } = self;
        tickets.touch_due(cx.now);
        while let Some(presentation) = lookups.take_overdue(cx.now) {
            cx.outbox.fail(presentation.call, cx.contact.unavailable());
        }
        cx.watches.take_backing(cx.now).into_iter().for_each(|key| cx.checks.check_soon(key));

        self.settle();
        self.send_requests();
        // A ticket whose write is no longer possible has to wait for something else.
        while self.settle() {
            self.send_requests();
        }
        let Context { watches, outbox, .. } = &mut self.cx;
        watches.take_commands().into_iter().for_each(|command| outbox.push(Effect::Watch(command)));
        outbox.take()
    }

    /// When to flush again if there is no input.
    pub fn next_wake(&self) -> Option<Instant> {
        let Context { now, leases, commits, queues, checks, watches, .. } = &self.cx;
        earliest([
            self.tickets.next_wake(),
            self.lookups.next_wake(*now),
            self.audits.next_wake(),
            leases.next_wake(*now),
            commits.next_wake(*now),
            queues.next_wake(*now),
            checks.next_wake(*now),
            watches.next_wake(),
        ])
    }

    pub fn holds(&self) -> usize {
        self.tickets.census().holds
    }

    pub fn waiters(&self) -> usize {
        self.tickets.census().waiters
    }

    pub fn watches(&self) -> usize {
        self.cx.watches.count()
    }

    /// The longest queue in which a call of this sidecar is waiting.
    pub fn longest_queue(&self) -> usize {
        let blocked = self.cx.queues.iter().filter(|queue| queue.has_waiter());
        blocked.map(|queue| queue.view().length()).max().unwrap_or(0)
    }

    /// Seconds until the worst lease in use stops covering a whole `ttl`.
    pub fn lease_margin(&self) -> Option<f64> {
        self.cx.leases.margin(self.cx.now)
    }

    /// How long the oldest of the waiting calls has waited.
    pub fn oldest_wait(&self) -> Duration {
        self.tickets.oldest_wait().map_or(Duration::ZERO, |asked| self.cx.now - asked)
    }

    /// The longest wait that could be part of a deadlock.
    pub fn oldest_nested_wait(&self) -> Duration {
        self.tickets.oldest_nested_wait().map_or(Duration::ZERO, |asked| self.cx.now - asked)
    }

    /// Whether a shutdown would cut no hold, waiter or release short.
    pub fn is_idle(&self) -> bool {
        self.lookups.count() == 0 && self.tickets.iter().all(|it| it.needs_no_sidecar(self.cx.now))
    }

    /// Whether everything that [`Input::Stop`] removes is gone.
    pub fn has_stopped(&self) -> bool {
        self.cx.commits.is_empty() && self.cx.leases.has_stopped()
    }

    /// Whether nothing is left of any call, as it should be a while after the last.
    #[cfg(feature = "internals")]
    pub fn is_empty(&self) -> bool {
        let Context { directory, queues, commits, .. } = &self.cx;
        let left = self.tickets.count() + directory.aliases().count() + queues.iter().count();
        left + self.watches() == 0 && commits.is_empty() && self.next_wake().is_none()
    }

    /// Names the first invariant that does not hold. All hold after every flush.
    #[cfg(feature = "internals")]
    pub fn check_invariants(&self) -> Result<(), String> {
        invariants::check(&self.tickets, &self.cx)
    }

    fn receive(&mut self, call: CallId, request: Call) {
        let Self { tickets, lookups, cx, .. } = self;
        let (handle, intent) = match request {
            Call::Lock(request) => return reception::lock(call, *request, false, tickets, cx),
            Call::Hold(request) => return reception::lock(call, *request, true, tickets, cx),
            Call::Resume(handle) => (handle, Intent::Resume),
            Call::KeepAlive(handle) => (handle, Intent::KeepAlive),
            Call::Unlock(handle) => (handle, Intent::Unlock),
            Call::Proclaim(handle, value) => (handle, Intent::Proclaim(value)),
            Call::Extend(handle, extension) => (handle, Intent::Extend(extension)),
            Call::Query(query) => {
                let is_current = turns::answer(&query, tickets, cx);
                return cx.outbox.answer(call, Answer::IsCurrent(is_current));
            }
        };
        reception::present(Presentation { call, handle, intent }, tickets, lookups, cx);
    }

    /// Advances all that has been touched, and returns true if there was any. Queues go first, so
    /// that no ticket is told to wait for one that has left.
    fn settle(&mut self) -> bool {
        let mut has_advanced = false;
        loop {
            self.spread_lease_news();
            let Self { tickets, cx, .. } = self;
            iter::from_fn(|| cx.rotas.take_woken()).for_each(|id| tickets.touch(id));
            if let Some(name) = cx.queues.take_touched() {
                hand_off::hand_off(&name, tickets, cx);
                let now = Now { instant: cx.now, unix_millis: cx.unix_millis };
                let woken = cx.queues.advance(&name, &mut cx.checks, &mut cx.watches, now);
                woken.into_iter().for_each(|id| tickets.touch(id));
            } else if let Some(id) = tickets.take_touched() {
                self.advance_ticket(id);
            } else {
                return has_advanced;
            }
            has_advanced = true;
        }
    }

    fn advance_ticket(&mut self, id: TicketId) {
        let Self { tickets, cx, .. } = self;
        reception::redirect_reentry(id, tickets, cx);
        turns::pass_on(id, tickets, cx);
        let waiters = tickets.census().waiters;
        let step = tickets.advance(id, cx);
        if tickets.census().waiters < waiters {
            reception::wake_reentries(id, tickets, cx);
        }
        if let Some(notice) = step.notice {
            notices::deliver(&notice, tickets, cx);
        }
        if let Some(duplicate) = step.duplicate {
            tickets.insert(duplicate);
            tickets.touch(id);
        }
    }

    fn spread_lease_news(&mut self) {
        while let Some((id, news)) = self.cx.leases.take_news() {
            self.tickets.change(id, |ticket| ticket.hear(news, &mut self.cx));
        }
    }

    /// In the order of who must not wait: holders, then those who may have lost, then new calls.
    fn send_requests(&mut self) {
        let now = self.cx.now;
        for (request, step) in self.cx.leases.take_requests(now) {
            self.send(request, Pending::Lease(step));
        }
        while let Some((request, batch)) =
            transactions::next_request(&mut self.tickets, &mut self.cx)
        {
            self.send(request, Pending::Commit(batch));
        }
        while let Some((request, lookup)) = self.lookups.next_request(now) {
            self.send(request, Pending::Lookup(lookup));
        }
        let since = self.cx.contact.highest_revision();
        while let Some((request, check)) = self.cx.checks.next_request(since, now) {
            self.send(request, Pending::Check(check));
        }
        while let Some((request, page)) = self.cx.queues.next_page_request(now) {
            self.send(request, Pending::Page(Box::new(page)));
        }
        while let Some((request, sweep)) = self.cx.queues.next_sweep(now) {
            self.send(request, Pending::Sweep(sweep));
        }
        if let Some(request) = self.audits.next_request(&self.cx.leases, now) {
            self.send(request, Pending::Audit);
        }
    }

    fn send(&mut self, request: Request, pending: Pending) {
        let id = self.cx.ids.next_serial();
        self.pending.insert(id, (pending, self.cx.contact.departure(self.cx.now)));
        self.cx.outbox.push(Effect::Request(id, request));
    }

    fn route_reply(&mut self, id: RequestId, mut result: Result<Reply, StoreError>) {
        let Some((pending, sent)) = self.pending.remove(&id) else { return };
        if result.is_ok() && self.cx.contact.has_been_silent(self.cx.now) {
            self.cx.queues.forget_what_is_gone();
        }
        if !self.cx.contact.hear(&result, sent, self.cx.now) {
            result = Err(StoreError::Unknown(RESTORED.into()));
        }
        if let (Pending::Lease(LeaseStep::Confirm { .. }), Ok(reply)) = (&pending, &result)
            && self.cx.leases.enter_term(reply.header.term)
        {
            self.on_election();
        }
        let Self { tickets, lookups, cx, .. } = self;
        match pending {
            Pending::Lease(step) => {
                // A confirmation has to read some key, and this keeps the offset fresh for free.
                if let Ok(Reply { header, outcome: Outcome::Records(records) }) = &result {
                    cx.tokens.observe(records[0].as_ref(), header.revision);
                }
                cx.leases.finish(step, result, cx.now);
            }
            Pending::Audit => {
                if let Ok(Reply { outcome: Outcome::Keys(mut keys), .. }) = result {
                    keys.retain(|key| cx.queues.owner_of(key).is_none());
                    keys.into_iter().for_each(|key| cx.checks.check_soon(key));
                }
            }
            Pending::Commit(batch) => {
                let sightings = transactions::finish(batch, result, tickets, cx);
                sightings.iter().for_each(|sighting| tickets.observe(sighting, cx));
            }
            Pending::Page(page) => {
                let sightings = cx.queues.finish_page(*page, result, cx.now);
                sightings.iter().for_each(|sighting| tickets.observe(sighting, cx));
            }
            Pending::Lookup(lookup) => {
                let answers = lookups.finish(lookup, result, cx.now);
                answers.into_iter().for_each(|looked_up| reception::adopt(looked_up, tickets, cx));
            }
            Pending::Check(check) => {
                let matters = |key: &_| cx.queues.has_queue_of(key);
                let sightings = cx.checks.finish(check, result, matters, cx.now);
                sightings.iter().for_each(|sighting| self.observe(sighting));
                sightings.iter().for_each(|sighting| self.cx.queues.finish_check(&sighting.key));
            }
            Pending::Sweep(sweep) => match cx.queues.finish_sweep(sweep, result, cx.now) {
                Some(Swept::Deleted(sighting)) => {
                    let name = cx.name_of(&format::queue_of(&sighting.key));
                    cx.outbox.report(Report::Swept { name });
                    self.observe(&sighting);
                }
                Some(Swept::Spared(sighting)) => self.observe(&sighting),
                None => {}
            },
        }
        self.spread_lease_news();
    }

    /// etcd has another leader. The former one may be frozen, and then revokes the leases that it
    /// knew when it thaws. So all keys move to new leases, and wait for no write that it may have.
    fn on_election(&mut self) {
        self.cx.leases.distrust_all(self.cx.now);
        self.time_out("its leader was replaced", |pending| {
            matches!(pending, Pending::Commit(_) | Pending::Lease(LeaseStep::Grant { .. }))
        });
        self.cx.leases.resume();
        self.cx.commits.resume();
    }

    /// Stops waiting for the replies to some requests.
    fn time_out(&mut self, cause: &str, is_affected: fn(&Pending) -> bool) {
        let affected = self.pending.iter().filter(|(_, (pending, _))| is_affected(pending));
        for id in affected.map(|(id, _)| *id).collect::<BTreeSet<_>>() {
            self.route_reply(id, Err(StoreError::Unknown(cause.into())));
        }
    }

    fn route_event(&mut self, event: WatchEvent) {
        let Context { watches, contact, checks, .. } = &mut self.cx;
        let sighting = match event {
            // A watch that started in the past would wait for etcd's 100 ms catch-up loop. So it
            // starts from now, and a read closes the gap.
            WatchEvent::Started { target, revision } => {
                match target {
                    WatchTarget::Deletes(key) if watches.covers(&key) => checks.check_now(key),
                    WatchTarget::Changes(key) if watches.covers(&key) => checks.check_soon(key),
                    _ => return,
                }
                return contact.saw(revision);
            }
            WatchEvent::Deleted { key, revision } => Sighting { key, record: None, revision },
            WatchEvent::Written { key, revision, created, lease, value } => {
                let record = Record { key: key.clone(), value, created, modified: revision, lease };
                Sighting { key, record: Some(record), revision }
            }
        };
        if watches.covers(&sighting.key) {
            contact.saw(sighting.revision);
            self.observe(&sighting);
        }
    }

    /// Takes in what a key held, whoever's it is.
    fn observe(&mut self, sighting: &Sighting) {
        self.cx.queues.observe(sighting);
        self.tickets.observe(sighting, &mut self.cx);
    }

    fn stop(&mut self) {
        self.is_stopping = true;
        for presentation in self.lookups.take_all() {
            self.cx.outbox.fail(presentation.call, Error::ShuttingDown);
        }
        self.tickets.change_each(|ticket| ticket.stop(&mut self.cx));
        self.cx.leases.stop(self.cx.now);
    }

    /// etcd was restored or replaced, so nothing that we know of it holds. Every ticket that had a
    /// place ends, and its keys go as those of any lost hold do.
    fn start_over(&mut self) {
        self.cx.outbox.report(Report::Restored);
        self.time_out(RESTORED, |_| true);
        let Self { tickets, audits, cx, .. } = self;
        tickets.change_each(|ticket| ticket.start_over(cx));
        cx.queues.start_over();
        cx.leases.start_over(cx.now);
        cx.tokens.start_over();
        audits.hurry(cx.now);
    }
}
