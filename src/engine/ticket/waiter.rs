//! A call from its arrival until it is granted or gives up. It only reads, and says what it needs.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    aside::Stall,
    caller::LockCall,
    earlier_ticket::EarlierTicket,
    keys::{Goal, Keys, Live},
    linger::{Inheritance, Linger},
};
use crate::{
    engine::{
        call::{CallId, Error, Loss},
        commits::Lane,
        context::{EtcdState, Sidecar},
        etcd_health::{EtcdHealth, PATIENCE},
        format::Terms,
        leases::{Leases, Plan},
        queues::Standing,
        timers::{Alarm, earliest},
    },
    store::{Key, Revision},
};

/// However short its `wait`, a call gets this long to learn whether the lock is free.
const TIME_TO_TRY: Duration = Duration::from_secs(2);
/// How long before its `wait` ends a call reads who is ahead, to name the holder if it fails.
const LAST_LOOK: Duration = Duration::from_millis(200);
/// And it gives another sidecar this long to let go of a name that it may only be keeping.
const TIME_TO_LET_GO: Duration = Duration::from_millis(250);

pub struct Waiter {
    call: LockCall,
    stage: Stage,
    /// From when its patience with etcd counts.
    trying_since: Instant,
    blocked_since: Option<Instant>,
    /// Its call has been told that it is queued.
    was_told: bool,
    /// Only for a call with several names.
    stall: Option<Box<Stall>>,
    /// It may yet swap its keys for those of an [`EarlierTicket`].
    may_have_earlier: bool,
    /// Set if it has taken over one that may have been granted.
    inheritance: Option<Inheritance>,
    /// What the call asked for, while its keys have that ticket's terms.
    own_terms: Option<Box<Terms>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It does not know yet whether it has to wait.
    Placing,
    Blocked {
        took_last_look: bool,
    },
    /// Nothing blocked it by the revision `clear_at`. Its keys must be seen at or after that.
    Confirming {
        clear_at: Revision,
    },
}

pub enum Verdict {
    Grant,
    Wait,
    /// It has to hear when that queue has been read far enough to tell whether it is blocked.
    AwaitStanding(Key),
    Blocked(Blocked),
    GiveUp(Error),
}

/// Says where a call is blocked. Only the other tickets can say by whom.
pub struct Blocked {
    pub queue: Key,
    /// The call is in its ticket's local queue, and so behind the ticket's key.
    pub waits_locally: bool,
    /// It has only now found that it is blocked.
    pub is_news: bool,
    /// Its `wait` is about to end, so the queue should be read again.
    pub is_last_look: bool,
    pub reply: Option<Notice>,
}

#[derive(Clone, Copy)]
pub enum Notice {
    Queued(CallId),
    /// Its `wait` is over.
    Busy(CallId),
}

/// How it moves on.
impl Waiter {
    pub fn new(call: LockCall, may_have_earlier: bool) -> Self {
        Self {
            call,
            stage: Stage::Placing,
            trying_since: call.asked,
            blocked_since: None,
            was_told: false,
            stall: None,
            may_have_earlier,
            inheritance: None,
            own_terms: None,
        }
    }

    pub fn advance(&mut self, keys: &Keys, etcd: &EtcdState, alarm: &mut Alarm) -> Verdict {
        if keys.position().is_none() {
            return self.wait_for_place(keys, etcd, alarm);
        }
        let blocked = keys.first_queue_that_is(Standing::Blocked, &etcd.queues);
        let unknown = keys.first_queue_that_is(Standing::Unknown, &etcd.queues);
        let verdict = match (blocked, unknown) {
            // It is about to queue again.
            (None, None) if keys.are_aside() => return Verdict::Wait,
            (None, None) if !self.may_have_earlier && self.may_grant(keys, etcd, alarm.now()) => {
                return Verdict::Grant;
            }
            (_, Some(queue)) if self.stage == Stage::Placing => {
                Verdict::AwaitStanding(queue.clone())
            }
            // A call that was blocked counts as blocked while its queue is being read again.
            (Some(queue), _) | (_, Some(queue)) if !self.may_have_earlier => {
                let is_kept = etcd.queues.get(queue).view().may_be_kept_from(keys.known_position());
                let blocked = self.stay_blocked(queue, is_kept, alarm);
                return blocked.map_or(Verdict::Wait, Verdict::Blocked);
            }
            _ => Verdict::Wait,
        };
        self.wait_for_etcd(None, &etcd.health, alarm).map_or(verdict, Verdict::GiveUp)
    }

    /// For a call in a local queue. `blocked_in` is set once the queue's ticket has its place.
    pub fn advance_locally(
        &mut self,
        blocked_in: Option<&Key>,
        health: &EtcdHealth,
        alarm: &mut Alarm,
    ) -> Result<Option<Blocked>, Error> {
        match blocked_in {
            Some(queue) => {
                let blocked = self.stay_blocked(queue, false, alarm);
                Ok(blocked.map(|blocked| Blocked { waits_locally: true, ..blocked }))
            }
            None => self.wait_for_etcd(None, health, alarm).map_or(Ok(None), Err),
        }
    }

    pub fn goal(&self, keys: &Keys, leases: &Leases, now: Instant) -> Goal {
        let (terms, needs_write) = (keys.terms(), self.needs_write(keys, leases));
        let promised = terms.min_hold.max(terms.ttl + terms.lock_delay);
        let mut live = Live {
            is_pressing: needs_write,
            promised_until: if self.is_inherited() { now + promised } else { now },
            ..Live::new(self.plan(terms), Lane::Upkeep, now)
        };
        if let (Stage::Confirming { clear_at }, false) = (self.stage, needs_write) {
            (live.seen_at, live.safe_past) = (clear_at, Some(now + least_validity(terms)));
        }
        Goal::Live(live)
    }

    /// Whether it cannot go on without a write. It can wait on a former leader's lease, but not hold.
    pub fn needs_write(&self, keys: &Keys, leases: &Leases) -> bool {
        !keys.are_on(self.plan(keys.terms()), leases)
            || self.is_confirming() && keys.have_to_leave(leases)
    }

    /// For a call that nothing blocks. Returns true if its keys and its lease allow the grant.
    fn may_grant(&mut self, keys: &Keys, etcd: &EtcdState, now: Instant) -> bool {
        let clear_at = if let Stage::Confirming { clear_at } = self.stage {
            clear_at
        } else {
            let views = keys.queues().iter().map(|name| etcd.queues.get(name).view());
            let clear_at = views.map(|view| view.revision()).max().unwrap_or(0);
            (self.stage, self.trying_since) = (Stage::Confirming { clear_at }, now);
            clear_at
        };
        // A waiter whose key was removed must not be granted when its predecessor goes.
        keys.seen() >= clear_at
            && !self.needs_write(keys, &etcd.leases)
            && keys.safe_until(&etcd.leases) > Some(now + least_validity(keys.terms()))
    }

    /// `None` if there is nothing to say or to read.
    fn stay_blocked(&mut self, queue: &Key, is_kept: bool, alarm: &mut Alarm) -> Option<Blocked> {
        let is_news = !matches!(self.stage, Stage::Blocked { .. });
        let took_last_look = self.stage == Stage::Blocked { took_last_look: true };
        let deadline = self.call.deadline();
        let last_look = deadline.filter(|_| self.call.wait > Some(LAST_LOOK) && !took_last_look);
        let is_last_look = last_look.is_some_and(|deadline| alarm.wait_for(deadline - LAST_LOOK));
        self.stage = Stage::Blocked { took_last_look: took_last_look || is_last_look };
        let blocked_since = *self.blocked_since.get_or_insert(alarm.now());

        let caller = self.call.caller;
        let is_over = deadline.is_some_and(|deadline| alarm.wait_for(deadline));
        let reply = if is_over && (!is_kept || alarm.wait_for(blocked_since + TIME_TO_LET_GO)) {
            Some(Notice::Busy(caller.call))
        } else if is_news || is_last_look {
            let tells = caller.streaming && !is_over && !mem::replace(&mut self.was_told, true);
            tells.then_some(Notice::Queued(caller.call))
        } else {
            return None;
        };
        Some(Blocked { queue: queue.clone(), waits_locally: false, is_news, is_last_look, reply })
    }

    /// Without a place, a call waits for etcd while its lease is safe, and at least [`PATIENCE`].
    fn wait_for_place(&self, keys: &Keys, etcd: &EtcdState, alarm: &mut Alarm) -> Verdict {
        if let Some(obstacle) = etcd.token_obstacle(alarm.now()) {
            return Verdict::GiveUp(Error::NoToken(obstacle));
        }
        let silent_since = self.trying_since.max(etcd.health.last_commit());
        let lease = keys.chosen_lease().and_then(|id| etcd.leases.get(id));
        let lease_ends = lease
            .and_then(|lease| Some(lease.safe_until()?.min(silent_since + lease.plan().length())));
        let limit = lease_ends.max(Some(silent_since + PATIENCE));
        self.wait_for_etcd(limit, &etcd.health, alarm).map_or(Verdict::Wait, Verdict::GiveUp)
    }

    /// Returns an error once its `wait` is over, or at `limit`.
    fn wait_for_etcd(
        &self,
        limit: Option<Instant>,
        health: &EtcdHealth,
        alarm: &mut Alarm,
    ) -> Option<Error> {
        let by_wait = self.call.deadline().map(|end| end.max(self.trying_since + TIME_TO_TRY));
        let deadline = earliest([by_wait.map(|deadline| health.give_up_at(deadline)), limit])?;
        alarm.wait_for(deadline).then(|| health.unavailable())
    }

    fn plan(&self, terms: Terms) -> Plan {
        if self.is_confirming() || self.is_inherited() {
            Plan::for_holding(terms, terms.min_hold)
        } else {
            Plan::for_waiting(terms)
        }
    }
}

/// Its call.
impl Waiter {
    pub fn call(&self) -> &LockCall {
        &self.call
    }

    pub fn was_blocked(&self) -> bool {
        self.blocked_since.is_some()
    }

    pub fn stall(&mut self) -> &mut Stall {
        self.stall.get_or_insert_default()
    }

    /// Its turn has come in the queue in which it stood aside.
    pub fn queue_again(&mut self, keys: &mut Keys, now: Instant) {
        let Self { blocked_since, was_told, .. } = *self;
        self.start_over(keys);
        (self.blocked_since, self.was_told, self.trying_since) = (blocked_since, was_told, now);
        *self.stall() = Stall::after(now - blocked_since.unwrap_or(now));
    }

    pub fn is_confirming(&self) -> bool {
        matches!(self.stage, Stage::Confirming { .. })
    }

    /// The time before `moment` was not spent on waiting for etcd.
    pub fn start_trying(&mut self, moment: Instant) {
        self.trying_since = self.trying_since.max(moment);
    }

    /// A retry with the same `request_id` takes the place of the earlier call.
    pub fn replace(&mut self, retry: LockCall, sidecar: &mut Sidecar) {
        let earlier = mem::replace(&mut self.call, retry);
        sidecar.outbox.fail(earlier.caller.call, Error::Lost(Loss::Detached));
        (self.trying_since, self.was_told) = (sidecar.now, false);
        if !self.is_confirming() {
            self.stage = Stage::Placing;
        }
    }
}

/// What it takes over from an earlier process.
impl Waiter {
    pub fn may_have_earlier(&self) -> bool {
        self.may_have_earlier
    }

    pub fn is_inherited(&self) -> bool {
        self.inheritance.is_some()
    }

    /// The search is over.
    pub fn inherit(&mut self, found: Option<&EarlierTicket>, own_terms: Terms, now: Instant) {
        self.may_have_earlier = false;
        self.own_terms = found.map(|_| Box::new(own_terms));
        self.inheritance = found
            .filter(|earlier| earlier.may_have_been_granted)
            .map(|earlier| Inheritance::new(&earlier.label, self.call.caller.claim, now));
    }

    pub fn take_inheritance(&mut self) -> Option<Inheritance> {
        self.inheritance.take()
    }

    /// The ticket that it took over is gone, so it is a new call.
    pub fn start_over(&mut self, keys: &mut Keys) {
        if let Some(terms) = self.own_terms.take() {
            keys.edit(|label| label.terms = *terms);
        }
        *self = Self::new(self.call, false);
    }

    /// What its keys have to stay for if it ends now.
    pub fn linger(&self, terms: Terms, now: Instant) -> Linger {
        let mut linger = Linger::default();
        if let Some(inheritance) = &self.inheritance {
            linger.keep_for_unseen_handles(inheritance, terms.lock_delay);
            linger.set_min_hold(now + terms.min_hold);
        }
        linger
    }
}

impl Blocked {
    pub fn ends_the_call(&self) -> bool {
        matches!(self.reply, Some(Notice::Busy(_)))
    }
}

/// A grant with hardly any validity would only be lost again.
pub fn least_validity(terms: Terms) -> Duration {
    terms.min_hold.max(terms.ttl / 2 + terms.lock_delay)
}
