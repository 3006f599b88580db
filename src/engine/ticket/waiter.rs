//! A call from its arrival until it is granted or gives up.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{
    caller::Arrival,
    keys::{Goal, Keys},
    linger::{Inheritance, Linger},
    twin::Twin,
};
use crate::{
    engine::{
        call::{CallId, Error, Loss},
        commits::Lane,
        contact::PATIENCE,
        context::Context,
        format::{Mode, Position, Terms},
        leases::Plan,
        queues::Standing,
        rotas::Front,
        timers::{Alarm, earliest},
    },
    store::{Key, Revision},
};

/// However short its `wait`, a call gets this long to learn whether the lock is free.
const TIME_TO_TRY: Duration = Duration::from_secs(2);
/// How long before its `wait` ends a call reads who is ahead, to name the holder if it fails.
const LAST_LOOK: Duration = Duration::from_millis(200);
/// By this long after the start, the waiters of an earlier process have gone with their leases.
/// Its holders are at the front of their queues, which every call reads.
const TWIN_LIFE: Duration = Duration::from_mins(1);

pub struct Waiter {
    arrival: Arrival,
    stage: Stage,
    was_blocked: bool,
    /// Set if it has taken over a twin that may have been granted.
    inheritance: Option<Inheritance>,
    /// What the call asked for, while its keys have a twin's terms.
    own_terms: Option<Box<Terms>>,
}

#[derive(Clone, Copy)]
enum Stage {
    /// It does not know yet whether it has to wait.
    Placing {
        may_have_twin: bool,
    },
    Blocked {
        took_last_look: bool,
    },
    /// Nothing blocked it by the revision `clear_at`. Its keys must be seen at or after that.
    Confirming {
        clear_at: Revision,
        since: Instant,
    },
    /// The call has gone, and its place is kept for the next in its rota.
    Vacant,
}

pub enum Verdict {
    Wait,
    Blocked(Notice),
    TakeOver(Twin),
    Grant,
    GiveUp(Error),
}

/// Says where a call is blocked. Only the other tickets can say by whom.
pub struct Notice {
    pub queue: Key,
    pub position: Position,
    pub mode: Mode,
    /// The call has only now found that it is blocked.
    pub is_news: bool,
    pub reply: Option<Reply>,
}

#[derive(Clone, Copy)]
pub enum Reply {
    Queued(CallId),
    /// Its `wait` is over.
    Busy(CallId),
}

impl Waiter {
    pub fn new(arrival: Arrival, may_have_twin: bool) -> Self {
        let stage = Stage::Placing { may_have_twin };
        Self { arrival, stage, was_blocked: false, inheritance: None, own_terms: None }
    }

    pub fn arrival(&self) -> &Arrival {
        &self.arrival
    }

    pub fn was_blocked(&self) -> bool {
        self.was_blocked
    }

    pub fn is_inherited(&self) -> bool {
        self.inheritance.is_some()
    }

    /// Whether it may yet swap its keys for those of an earlier process.
    pub fn may_have_twin(&self) -> bool {
        matches!(self.stage, Stage::Placing { may_have_twin: true })
    }

    pub fn is_confirming(&self) -> bool {
        matches!(self.stage, Stage::Confirming { .. })
    }

    pub fn is_vacant(&self) -> bool {
        matches!(self.stage, Stage::Vacant)
    }

    pub fn vacate(&mut self) {
        self.stage = Stage::Vacant;
    }

    pub fn goal(&self, keys: &Keys, cx: &Context) -> Goal {
        if cx.rotas.stands_by(keys.ticket()) {
            return Goal::Stay;
        }
        let (terms, plan) = (keys.terms(), self.plan(keys));
        let promised = terms.min_hold.max(terms.ttl + terms.lock_delay);
        Goal::Live {
            plan,
            promised_until: if self.is_inherited() { cx.now + promised } else { cx.now },
            lane: Lane::Upkeep,
            is_pressing: self.needs_write(keys, cx),
        }
    }

    /// Whether it cannot go on without a write. It can wait on a former leader's lease, but not hold.
    pub fn needs_write(&self, keys: &Keys, cx: &Context) -> bool {
        !keys.are_on(self.plan(keys), &cx.leases)
            || self.is_confirming() && keys.have_to_leave(&cx.leases)
    }

    /// A retry with the same `request_id` takes the place of the earlier call.
    pub fn replace(&mut self, retry: Arrival, cx: &mut Context) {
        let earlier = mem::replace(&mut self.arrival, retry);
        cx.outbox.fail(earlier.caller.call, Error::Lost(Loss::Detached));
        match &mut self.stage {
            Stage::Placing { .. } | Stage::Vacant => {}
            Stage::Blocked { .. } => self.stage = Stage::Placing { may_have_twin: false },
            Stage::Confirming { since, .. } => *since = cx.now,
        }
    }

    pub fn inherit(&mut self, twin: &Twin, own_terms: Terms, now: Instant) {
        self.own_terms = Some(Box::new(own_terms));
        let inheritance = Inheritance::new(&twin.label, self.arrival.caller.claim, now);
        self.inheritance = twin.may_have_been_granted.then_some(inheritance);
    }

    pub fn take_inheritance(&mut self) -> Option<Inheritance> {
        self.inheritance.take()
    }

    /// The twin that it took over is gone, so it is a new call.
    pub fn start_over(&mut self, keys: &mut Keys) {
        if let Some(terms) = self.own_terms.take() {
            keys.edit(|label| label.terms = *terms);
        }
        *self = Self::new(self.arrival, false);
    }

    /// What its keys have to stay for if it ends now.
    pub fn linger(&self, keys: &Keys, now: Instant) -> Linger {
        let (mut linger, terms) = (Linger::default(), keys.terms());
        if let Some(inheritance) = &self.inheritance {
            linger.keep_for_heirs(inheritance, terms.lock_delay);
            linger.set_min_hold(now + terms.min_hold);
        }
        linger
    }

    pub fn advance(&mut self, keys: &Keys, cx: &mut Context, alarm: &mut Alarm) -> Verdict {
        let Some(position) = keys.position() else { return self.wait_for_place(keys, cx, alarm) };
        cx.rotas.note_place(keys.ticket(), position);
        let is_try = self.arrival.wait == Some(Duration::ZERO);
        if self.may_have_twin() && !is_try && cx.now < cx.started + TWIN_LIFE {
            keys.queues().iter().for_each(|name| cx.queues.seek_twin(name));
        }
        let mode = keys.terms().mode;
        let first_that_is = |standing: Standing| {
            keys.queues()
                .iter()
                .find(|name| cx.queues.get(name).standing(position, mode) == standing)
        };
        let (unknown, blocked) =
            (first_that_is(Standing::Unknown), first_that_is(Standing::Blocked));

        if let Stage::Placing { may_have_twin } = &mut self.stage {
            if let Some(name) = unknown {
                cx.queues.await_standing(name, keys.ticket(), position, mode);
            }
            // Keys cannot be swapped while a write of theirs is in flight.
            if unknown.is_some() || *may_have_twin && keys.are_in_flight() {
                return self.wait_for_etcd(keys, cx, alarm);
            }
            if let Some(twin) = mem::take(may_have_twin).then(|| Twin::find(keys, cx)).flatten() {
                return Verdict::TakeOver(twin);
            }
        }
        // A call that was blocked counts as blocked while its queue is being read again.
        if let Some(name) = blocked.or(unknown) {
            self.stay_blocked(name, position, keys, cx, alarm)
        } else if self.confirm(keys, cx) {
            Verdict::Grant
        } else {
            self.wait_for_etcd(keys, cx, alarm)
        }
    }

    fn plan(&self, keys: &Keys) -> Plan {
        let terms = keys.terms();
        if self.is_confirming() || self.is_inherited() {
            Plan::for_holding(terms, terms.min_hold)
        } else {
            Plan::for_waiting(terms)
        }
    }

    fn wait_for_place(&mut self, keys: &Keys, cx: &mut Context, alarm: &mut Alarm) -> Verdict {
        if let Some(Front::Placed(ahead)) = cx.rotas.front(keys.ticket()) {
            let behind = Position { place: ahead.place + 1, ..ahead };
            return self.stay_blocked(&keys.queues()[0], behind, keys, cx, alarm);
        }
        if let Some(obstacle) = cx.token_obstacle() {
            return Verdict::GiveUp(Error::NoToken(obstacle));
        }
        cx.rotas.await_front(keys.ticket());
        self.wait_for_etcd(keys, cx, alarm)
    }

    fn stay_blocked(
        &mut self,
        queue: &Key,
        position: Position,
        keys: &Keys,
        cx: &mut Context,
        alarm: &mut Alarm,
    ) -> Verdict {
        let is_news = !matches!(self.stage, Stage::Blocked { .. });
        let mut took_last_look = matches!(self.stage, Stage::Blocked { took_last_look: true });
        let deadline = self.arrival.deadline();
        if let Some(deadline) = deadline.filter(|_| self.arrival.wait > Some(LAST_LOOK))
            && alarm.wait_for(deadline - LAST_LOOK)
            && !mem::replace(&mut took_last_look, true)
        {
            keys.queues().iter().for_each(|name| cx.queues.doubt(name));
        }
        (self.stage, self.was_blocked) = (Stage::Blocked { took_last_look }, true);

        let caller = self.arrival.caller;
        let reply = if deadline.is_some_and(|deadline| alarm.wait_for(deadline)) {
            Some(Reply::Busy(caller.call))
        } else if is_news {
            caller.streaming.then_some(Reply::Queued(caller.call))
        } else {
            return Verdict::Wait;
        };
        let mode = keys.terms().mode;
        Verdict::Blocked(Notice { queue: queue.clone(), position, mode, is_news, reply })
    }

    /// Asks for what a ticket that nothing blocks still needs, and returns true if that is nothing.
    fn confirm(&mut self, keys: &Keys, cx: &mut Context) -> bool {
        let clear_at = if let Stage::Confirming { clear_at, .. } = self.stage {
            clear_at
        } else {
            let revisions = keys.queues().iter().map(|name| cx.queues.get(name).view().revision());
            let clear_at = revisions.max().unwrap_or(0);
            self.stage = Stage::Confirming { clear_at, since: cx.now };
            clear_at
        };
        if self.needs_write(keys, cx) {
            return false;
        }
        // A waiter whose key was removed must not be granted when its predecessor goes.
        let is_seen = keys.seen() >= clear_at;
        if !is_seen {
            keys.iter().for_each(|key| cx.checks.check_now(key.clone()));
        }
        // A grant with hardly any validity would only be lost again.
        let terms = keys.terms();
        let needed = terms.min_hold.max(terms.ttl / 2 + terms.lock_delay);
        keys.demand(cx.now + needed, cx).is_some() && is_seen
    }

    /// A call keeps a place that it has for as long as it may wait.
    fn wait_for_etcd(&self, keys: &Keys, cx: &Context, alarm: &mut Alarm) -> Verdict {
        let trying_since = match (self.stage, cx.rotas.front(keys.ticket())) {
            (Stage::Confirming { since, .. }, _) => since,
            (_, Some(Front::Placing { since })) => since.max(self.arrival.asked),
            _ => self.arrival.asked,
        };
        let by_wait = self.arrival.deadline().map(|end| end.max(trying_since + TIME_TO_TRY));
        let by_wait = by_wait.map(|deadline| cx.contact.give_up_at(deadline));
        let needs_place = keys.position().is_none() && !cx.rotas.stands_by(keys.ticket());
        let by_silence = needs_place.then(|| patience_ends(trying_since, keys, cx));
        match earliest([by_wait, by_silence]) {
            Some(deadline) if alarm.wait_for(deadline) => Verdict::GiveUp(cx.contact.unavailable()),
            _ => Verdict::Wait,
        }
    }
}

/// A call without a place outlasts a pause of etcd that its lease outlasts.
fn patience_ends(trying_since: Instant, keys: &Keys, cx: &Context) -> Instant {
    let silent_since = trying_since.max(cx.contact.last_commit());
    let lease = keys.chosen_lease().and_then(|id| cx.leases.get(id));
    let lease_ends =
        lease.and_then(|lease| Some(lease.safe_until()?.min(silent_since + lease.plan().length())));
    lease_ends.into_iter().fold(silent_since + PATIENCE, Instant::max)
}
