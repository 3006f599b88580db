//! Tickets, queues, leases and deadlines. Events and the time go in, and effects come out.
//!
//! An input only records what has happened and marks the tickets and queues that it touches.
//! [`Engine::flush`] then moves each of those towards where it should be. Every such step can be
//! repeated, so a failed request needs no recovery of its own: its ticket is looked at again.
//!
//! The modules are in layers, and each uses only those below it. `ARCHITECTURE.md` has a picture.

// What takes several tickets.
mod blocked_reply;
mod dispatch;
mod hand_off;
#[cfg(feature = "internals")]
mod invariants;
mod reentry;
mod tickets;
mod transactions;

// One ticket.
mod ticket;

// The parts that tickets share.
mod audits;
mod checks;
mod commits;
mod context;
mod directory;
mod etcd_health;
mod leases;
mod lookups;
mod queues;
mod rivals;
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
    time::{Duration, Instant},
};

pub use call::*;
pub use ids::RequestId;
pub use messages::{Config, Effect, HoldRecord, Input, Now, PAGE_SIZE, Report, Sizes};
pub use scan::Scan;

use crate::store::{
    Deletes, Key, Outcome, Record, Reply, Request, StoreError, WatchEvent, WatchTarget,
};
use audits::Audits;
use checks::{Check, KeyRead};
use commits::Batch;
use context::{Context, EtcdState};
use etcd_health::Sent;
use ids::TicketId;
use leases::LeaseStep;
use lookups::{Lookup, Lookups};
use queues::{PageRequest, Sweep, Swept};
use rivals::Look;
use tickets::Tickets;
use timers::earliest;

const RESTORED: &str = "it was restored or replaced";

pub struct Engine {
    tickets: Tickets,
    lookups: Lookups,
    audits: Audits,
    cx: Context,
    pending: HashMap<RequestId, (Pending, Sent)>,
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
    Look(Look),
    Audit,
}

impl Engine {
    /// Handles and lease ids derive from `seed`, which must be random and secret.
    pub fn new(config: Config, seed: u128, now: Now) -> Self {
        let mut cx = Context::new(config, seed, now);
        let lookups = Lookups::new(&mut cx.sidecar.ids);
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
        self.set_time(now);
        match input {
            Input::Call(id, _) if self.is_stopping => {
                self.cx.sidecar.outbox.fail(id, Error::ShuttingDown)
            }
            Input::Call(id, call) => self.receive(id, call),
            Input::Hangup { call, told } => {
                self.lookups.take(call);
                dispatch::hang_up(call, told, &mut self.tickets, &mut self.cx);
            }
            Input::Reply(request, result) => self.route_reply(request, result),
            Input::Watch(event) => self.route_event(event),
            Input::Stop => self.stop(),
        }
        if self.cx.etcd.health.take_restore() {
            self.start_over();
        }
    }

    /// Acts on the inputs so far and on the time. Calls handled since the last flush share a
    /// transaction.
    #[must_use]
    pub fn flush(&mut self, now: Now) -> Vec<Effect> {
        self.set_time(now);
        let Self { tickets, lookups, cx, .. } = self;
        tickets.touch_due(cx.sidecar.now);
        while let Some(request) = lookups.take_overdue(cx.sidecar.now) {
            cx.sidecar.outbox.fail(request.call, cx.etcd.health.unavailable());
        }

        self.settle();
        self.send_requests();
        // A ticket whose write is no longer possible has to wait for something else.
        while self.settle() {
            self.send_requests();
        }
        let (watches, outbox) = (&mut self.cx.etcd.watches, &mut self.cx.sidecar.outbox);
        watches.end_rows(now.instant);
        watches.take_commands().into_iter().for_each(|it| outbox.push(Effect::Watch(it)));
        outbox.take()
    }

    /// When to flush again if there is no input.
    pub fn next_wake(&self) -> Option<Instant> {
        let EtcdState { leases, commits, queues, checks, rivals, watches, .. } = &self.cx.etcd;
        let now = self.cx.sidecar.now;
        earliest([
            self.tickets.next_wake(),
            self.lookups.next_wake(now),
            self.audits.next_wake(),
            leases.next_wake(now),
            commits.next_wake(now),
            queues.next_wake(now),
            checks.next_wake(now),
            rivals.next_wake(now),
            watches.next_wake(),
        ])
    }

    pub fn holds(&self) -> usize {
        self.tickets.counts().holds
    }

    pub fn stopping_holds(&self) -> usize {
        self.tickets.iter().filter(|ticket| ticket.is_stopping(self.cx.sidecar.now)).count()
    }

    pub fn waiters(&self) -> usize {
        self.tickets.counts().waiters
    }

    pub fn watches(&self) -> usize {
        self.cx.etcd.watches.count()
    }

    /// The longest queue in which a call of this sidecar is waiting.
    pub fn longest_queue(&self) -> usize {
        let blocked = self.cx.etcd.queues.iter().filter(|queue| queue.first_waiter().is_some());
        blocked.map(|queue| queue.view().length()).max().unwrap_or(0)
    }

    /// Seconds until the worst lease in use stops covering a whole `ttl`.
    pub fn lease_margin(&self) -> Option<f64> {
        self.cx.etcd.leases.margin(self.cx.sidecar.now)
    }

    /// How long the oldest of the waiting calls has waited.
    pub fn oldest_wait(&self) -> Duration {
        self.tickets.oldest_wait().map_or(Duration::ZERO, |asked| self.cx.sidecar.now - asked)
    }

    /// The longest wait that could be part of a deadlock.
    pub fn oldest_nested_wait(&self) -> Duration {
        self.tickets
            .oldest_nested_wait()
            .map_or(Duration::ZERO, |asked| self.cx.sidecar.now - asked)
    }

    /// Whether a shutdown would cut no hold, waiter or release short.
    pub fn is_idle(&self) -> bool {
        self.lookups.count() == 0
            && self.tickets.iter().all(|it| it.needs_no_sidecar(self.cx.sidecar.now))
    }

    /// Whether everything that [`Input::Stop`] removes is gone.
    pub fn has_stopped(&self) -> bool {
        self.cx.etcd.commits.is_empty() && self.cx.etcd.leases.has_stopped()
    }

    /// Whether nothing is left of any call, as it should be a while after the last.
    #[cfg(feature = "internals")]
    pub fn is_empty(&self) -> bool {
        let Context { sidecar, etcd } = &self.cx;
        self.tickets.count() + etcd.queues.iter().count() + self.watches() == 0
            && sidecar.directory.is_empty()
            && etcd.commits.is_empty()
            && self.next_wake().is_none()
    }

    /// Names the first invariant that does not hold. All hold after every flush.
    #[cfg(feature = "internals")]
    pub fn check_invariants(&self) -> Result<(), String> {
        invariants::check(&self.tickets, &self.cx)
    }

    fn set_time(&mut self, now: Now) {
        let Context { sidecar, etcd } = &mut self.cx;
        (sidecar.now, sidecar.unix_millis) = (now.instant, now.unix_millis);
        if etcd.tokens.read_clock(now) {
            sidecar.outbox.report(Report::ClockIgnored);
        }
        // A restore can go unnoticed, and it uses the numbers of terms a second time.
        if etcd.health.has_been_silent(now.instant) {
            etcd.leases.forget_term();
        }
    }

    fn receive(&mut self, call: CallId, request: Call) {
        let Self { tickets, lookups, cx, .. } = self;
        let (handle, intent) = match request {
            Call::Lock(request) => return dispatch::lock(call, *request, false, tickets, cx),
            Call::Hold(request) => return dispatch::lock(call, *request, true, tickets, cx),
            Call::Resume(handle) => (handle, Intent::Resume),
            Call::KeepAlive(handle) => (handle, Intent::KeepAlive),
            Call::Unlock(handle) => (handle, Intent::Unlock),
            Call::Proclaim(handle, value) => (handle, Intent::Proclaim(value)),
            Call::Extend(handle, extension) => (handle, Intent::Extend(extension)),
            Call::Query(query) => {
                let is_current = dispatch::query(&query, tickets, cx);
                return cx.sidecar.outbox.answer(call, Answer::IsCurrent(is_current));
            }
        };
        dispatch::with_handle(HandleCall { call, handle, intent }, tickets, lookups, cx);
    }

    /// Advances all that has been touched, and returns true if there was any. Queues go first, so
    /// that no ticket is told to wait for one that has left.
    fn settle(&mut self) -> bool {
        let mut has_advanced = false;
        loop {
            self.spread_lease_news();
            if let Some(name) = self.cx.etcd.queues.take_touched() {
                self.advance_queue(&name);
            } else if let Some(id) = self.tickets.take_touched() {
                self.advance_ticket(id);
            } else {
                return has_advanced;
            }
            has_advanced = true;
        }
    }

    fn advance_queue(&mut self, name: &Key) {
        let (tickets, Context { sidecar, etcd }) = (&mut self.tickets, &mut self.cx);
        if hand_off::hand_off(name, tickets, etcd, sidecar.now) {
            sidecar.outbox.report(Report::HandedOff);
        }
        let now = Now { instant: sidecar.now, unix_millis: sidecar.unix_millis };
        let woken = etcd.queues.advance(name, &mut etcd.checks, &mut etcd.watches, now);
        woken.into_iter().for_each(|id| tickets.touch(id));
    }

    fn advance_ticket(&mut self, id: TicketId) {
        let Self { tickets, cx, .. } = self;
        reentry::redirect(id, tickets, cx);
        let waiters = tickets.counts().waiters;
        let step = tickets.advance(id, cx);
        if tickets.counts().waiters < waiters {
            reentry::wake_calls_behind(id, tickets, &cx.etcd.queues);
        }
        for blocked in &step.blocked {
            let keys = tickets.get(id).expect("its keys block the call").keys();
            blocked_reply::send(blocked, keys, tickets, &cx.etcd.queues, &mut cx.sidecar);
        }
        if let Some(ticket) = step.new_ticket {
            tickets.insert(ticket);
            tickets.touch(id);
        }
    }

    fn spread_lease_news(&mut self) {
        while let Some((id, news)) = self.cx.etcd.leases.take_news() {
            self.tickets.change(id, |ticket| ticket.hear(news, &mut self.cx));
        }
    }

    /// In the order of who must not wait: holders, then those who may have lost, then new calls.
    fn send_requests(&mut self) {
        let now = self.cx.sidecar.now;
        for (request, step) in self.cx.etcd.leases.take_requests(now) {
            self.send(request, Pending::Lease(step));
        }
        while let Some((request, batch)) =
            transactions::next_request(&mut self.tickets, &mut self.cx.etcd, now)
        {
            self.send(request, Pending::Commit(batch));
        }
        while let Some((request, lookup)) = self.lookups.next_request(now) {
            self.send(request, Pending::Lookup(lookup));
        }
        let EtcdState { watches, checks, health, .. } = &mut self.cx.etcd;
        watches.take_reads(now).into_iter().for_each(|key| checks.check_soon(key));
        let since = health.highest_revision();
        while let Some((request, check)) = self.cx.etcd.checks.next_request(since, now) {
            self.send(request, Pending::Check(check));
        }
        while let Some((request, page)) = self.cx.etcd.queues.next_page_request(now) {
            self.send(request, Pending::Page(Box::new(page)));
        }
        while let Some((request, sweep)) = self.cx.etcd.queues.next_sweep(now) {
            self.send(request, Pending::Sweep(sweep));
        }
        while let Some((request, look)) = self.cx.etcd.rivals.next_request(now) {
            self.send(request, Pending::Look(look));
        }
        if let Some(request) = self.audits.next_request(&self.cx.etcd.leases, now) {
            self.send(request, Pending::Audit);
        }
    }

    fn send(&mut self, request: Request, pending: Pending) {
        let id = self.cx.sidecar.ids.next_serial();
        self.pending.insert(id, (pending, self.cx.etcd.health.sent_now(self.cx.sidecar.now)));
        self.cx.sidecar.outbox.push(Effect::Request(id, request));
    }

    fn route_reply(&mut self, id: RequestId, mut result: Result<Reply, StoreError>) {
        let Some((pending, sent)) = self.pending.remove(&id) else { return };
        if result.is_ok() && self.cx.etcd.health.has_been_silent(self.cx.sidecar.now) {
            self.cx.etcd.queues.forget_hints();
        }
        if !self.cx.etcd.health.hear(&result, sent, self.cx.sidecar.now) {
            result = Err(StoreError::Unknown(RESTORED.into()));
        }
        if let (Pending::Lease(LeaseStep::Confirm { .. }), Ok(reply)) = (&pending, &result)
            && self.cx.etcd.leases.enter_term(reply.header.term)
        {
            self.on_election();
        }
        let Self { tickets, lookups, cx, .. } = self;
        match pending {
            Pending::Lease(step) => {
                // A confirmation has to read some key, and this keeps the offset fresh for free.
                if let Ok(Reply { header, outcome: Outcome::Records(records) }) = &result {
                    cx.etcd.tokens.observe(records[0].as_ref(), header.revision);
                }
                cx.etcd.leases.finish(step, result, cx.sidecar.now);
            }
            Pending::Audit => {
                if let Ok(Reply { outcome: Outcome::Keys(mut keys), .. }) = result {
                    keys.retain(|key| cx.etcd.queues.owner_of(key).is_none());
                    keys.into_iter().for_each(|key| cx.etcd.checks.check_soon(key));
                }
            }
            Pending::Commit(batch) => {
                let reads = transactions::finish(batch, result, tickets, cx);
                reads.iter().for_each(|read| tickets.observe(read, cx));
            }
            Pending::Page(page) => {
                let reads = cx.etcd.queues.finish_page(*page, result, cx.sidecar.now);
                reads.iter().for_each(|read| tickets.observe(read, cx));
            }
            Pending::Lookup(lookup) => {
                let answers = lookups.finish(lookup, result, cx.sidecar.now);
                answers.into_iter().for_each(|looked_up| dispatch::adopt(looked_up, tickets, cx));
            }
            Pending::Check(check) => {
                let matters = |key: &_| cx.etcd.queues.has_queue_of(key);
                let reads = cx.etcd.checks.finish(check, result, matters, cx.sidecar.now);
                reads.iter().for_each(|read| self.observe(read));
                reads.iter().for_each(|read| self.cx.etcd.queues.finish_check(&read.key));
            }
            Pending::Look(look) => {
                let EtcdState { rivals, watches, .. } = &mut cx.etcd;
                let contested = rivals.finish(look, result, watches, cx.sidecar.now);
                contested.into_iter().for_each(|id| tickets.touch(id));
            }
            Pending::Sweep(sweep) => {
                match cx.etcd.queues.finish_sweep(sweep, result, cx.sidecar.now) {
                    Some(Swept::Deleted(read)) => {
                        let name = cx.sidecar.name_of(&format::queue_of(&read.key));
                        cx.sidecar.outbox.report(Report::Swept { name });
                        self.observe(&read);
                    }
                    Some(Swept::Spared(read)) => self.observe(&read),
                    None => {}
                }
            }
        }
        self.spread_lease_news();
    }

    /// etcd has another leader. The former one may be frozen, and then revokes the leases that it
    /// knew when it thaws. So all keys move to new leases, and wait for no write that it may have.
    fn on_election(&mut self) {
        self.cx.etcd.leases.distrust_all(self.cx.sidecar.now);
        self.time_out("it was silent, or its leader was replaced", |pending| {
            matches!(pending, Pending::Commit(_) | Pending::Lease(LeaseStep::Grant { .. }))
        });
        self.cx.etcd.leases.resume();
        self.cx.etcd.commits.resume();
    }

    /// Stops waiting for the replies to some requests.
    fn time_out(&mut self, cause: &str, is_affected: fn(&Pending) -> bool) {
        let affected = self.pending.iter().filter(|(_, (pending, _))| is_affected(pending));
        for id in affected.map(|(id, _)| *id).collect::<BTreeSet<_>>() {
            self.route_reply(id, Err(StoreError::Unknown(cause.into())));
        }
    }

    fn route_event(&mut self, event: WatchEvent) {
        let EtcdState { watches, health, checks, rivals, .. } = &mut self.cx.etcd;
        let read = match event {
            // A watch that started in the past would wait for etcd's 100 ms catch-up loop. So it
            // starts from now, and a read closes the gap.
            WatchEvent::Started { target, revision } => {
                match target {
                    WatchTarget::Deletes(key) if watches.covers(&key) => checks.check_now(key),
                    WatchTarget::Changes(key) if watches.covers(&key) => checks.check_soon(key),
                    WatchTarget::DeletesUnder(queue) if watches.hear(&queue, revision) => {
                        watches
                            .blockers_in(&queue)
                            .into_iter()
                            .for_each(|key| checks.check_now(key));
                    }
                    WatchTarget::Prefix(prefix) if watches.is_on_all(&prefix) => watches.read_own(),
                    WatchTarget::Prefix(queue) => return rivals.read_soon(queue),
                    _ => return,
                }
                return health.saw(revision);
            }
            WatchEvent::DeletedUnder(deletes) => return self.observe_deletes(&deletes),
            WatchEvent::Deleted { key, revision } => KeyRead { key, record: None, revision },
            WatchEvent::Written { key, revision, created, lease, value } => {
                let contested = rivals.observe(&key, created, watches, self.cx.sidecar.now);
                contested.into_iter().for_each(|id| self.tickets.touch(id));
                let record = Record { key: key.clone(), value, created, modified: revision, lease };
                KeyRead { key, record: Some(record), revision }
            }
        };
        if watches.covers(&read.key) {
            health.saw(read.revision);
            self.observe(&read);
        }
    }

    /// Takes in what a key held, whoever's it is.
    fn observe(&mut self, read: &KeyRead) {
        self.cx.etcd.queues.observe(read);
        self.tickets.observe(read, &mut self.cx);
    }

    /// Takes in which keys have left a busy queue, and so that the others have not.
    fn observe_deletes(&mut self, deletes: &Deletes) {
        let (Self { tickets, cx, .. }, revision) = (self, deletes.revision);
        if !cx.etcd.watches.hear(&deletes.prefix, revision) {
            return;
        }
        cx.etcd.health.saw(revision);
        for key in deletes.keys.iter().cloned() {
            tickets.observe(&KeyRead { key, record: None, revision }, cx);
        }
        for id in cx.etcd.queues.observe_deletes(deletes) {
            tickets.change_quietly(id, |ticket| ticket.keys_mut().note_spared(deletes));
        }
    }

    fn stop(&mut self) {
        self.is_stopping = true;
        for request in self.lookups.take_all() {
            self.cx.sidecar.outbox.fail(request.call, Error::ShuttingDown);
        }
        self.tickets.change_each(|ticket| ticket.stop(&mut self.cx));
        self.cx.etcd.leases.stop(self.cx.sidecar.now);
    }

    /// etcd was restored or replaced, so nothing that we know of it holds. Every ticket that had a
    /// place ends, and its keys go as those of any lost hold do.
    fn start_over(&mut self) {
        self.cx.sidecar.outbox.report(Report::Restored);
        self.time_out(RESTORED, |_| true);
        let Self { tickets, audits, cx, .. } = self;
        tickets.change_each(|ticket| ticket.start_over(cx));
        cx.etcd.queues.start_over();
        cx.etcd.leases.start_over(cx.sidecar.now);
        cx.etcd.tokens.start_over();
        audits.hurry(cx.sidecar.now);
    }
}
