//! An unfair ticket serves this sidecar's calls one after another, with no trip to etcd.
//!
//! It has one call at a time, as any ticket has. The others wait in its [`LocalQueue`], which it
//! passes to a new ticket when it ends.

mod idle;
mod local_queue;
mod turn;

use std::time::{Duration, Instant};

pub use idle::Idle;
pub use local_queue::LocalQueue;
pub use turn::Turn;

use super::{Hold, LockCall, Phase, Step, Ticket, waiter::least_validity};
use crate::engine::{
    call::{HandleCall, Intent, LockRequest, Loss, TokenQuery},
    context::{Context, EtcdState, Sidecar},
    directory::Alias,
    format::{Handle, offset::tokens_after},
    messages::Report,
    rivals::Kept,
    timers::Alarm,
};

/// A crash strands every name that is kept for about its `ttl`.
const LONGEST_KEPT_TTL: Duration = Duration::from_secs(10);

impl Ticket {
    pub fn queue_locally(&mut self, call: LockCall, request: LockRequest, sidecar: &mut Sidecar) {
        self.local.as_mut().expect("the directory leads here").push(call, request, sidecar);
    }

    /// Whether it only keeps the lock in case another call comes.
    pub fn is_spare(&self) -> bool {
        matches!(self.phase, Phase::Idle(_)) && self.local.is_some()
    }

    /// Whether the token is one that it gives its holds.
    pub fn has_inner_token(&self, token: i64) -> bool {
        self.keys.token().is_some_and(|own| tokens_after(own).contains(&token))
    }

    /// Whether the token is that of its current hold. `None` if it cannot tell.
    pub fn answer(&mut self, query: &TokenQuery) -> Option<bool> {
        let turn = self.turn.as_mut()?;
        let is_current = turn.is_current(query.token)?;
        if is_current && query.seals {
            turn.seal();
        }
        Some(is_current)
    }

    /// Whether an earlier process may have granted that hold after the one that was adopted.
    pub fn has_yet_to_adopt(&self, handle: &Handle) -> bool {
        let is_later = |(turn, token): (&Turn, i64)| turn.is_current(token).is_none();
        self.turn.as_deref().zip(handle.inner_token).is_some_and(is_later)
            && self.keys.label().handles.is_none()
            && !self.has_ended()
    }

    /// Keeps the key after an `Unlock`, in case another hold follows.
    pub(super) fn go_idle(&mut self, sidecar: &mut Sidecar) {
        let (Some(turn), Phase::Held(hold)) = (&mut self.turn, &mut self.phase) else { return };
        turn.note_unlock();
        self.phase = Phase::Idle(Idle::new(sidecar.now, hold.finish(&self.keys, sidecar)));
    }

    /// Grants the next call, or ends the turn.
    pub(super) fn advance_idle(&mut self, cx: &mut Context, alarm: &mut Alarm) {
        let (Phase::Idle(idle), Some(turn)) = (&self.phase, &self.turn) else { return };
        let (keys, now) = (&self.keys, alarm.now());
        let alone_until = cx.etcd.rivals.alone_until(&keys.queues()[0], self.id());
        let until = turn.idles_until(keys.known_token(), idle.since(), alone_until);
        let is_covered =
            keys.safe_until(&cx.etcd.leases) > Some(now + least_validity(keys.terms()));
        if self.local_calls() == 0 {
            if idle.is_over(until, alarm) {
                self.end(cx);
            }
        } else if Some(now) < until && is_covered {
            self.take_next_call(&mut cx.sidecar);
            cx.sidecar.outbox.report(Report::HandedOff);
            self.grant(None, cx);
        } else {
            self.end(cx);
        }
    }

    /// Has rivals looked out for, from the first hold for as long as another may follow.
    pub(super) fn keep_turn(&mut self, etcd: &mut EtcdState, now: Instant) {
        let (has_ended, keys) = (self.has_ended(), &self.keys);
        let Some(turn) = &mut self.turn else { return };
        let (ticket, queued_at) = (keys.ticket(), turn.take_beginning());
        // A label with the time of a grant names that hold as the last, for a later process.
        if has_ended || keys.label().granted_at.is_some() {
            turn.seal();
            etcd.rivals.end_turn(&keys.queues()[0], ticket, &mut etcd.watches);
        } else if let Some((alone_at, key)) = queued_at.zip(keys.iter().next().cloned())
            && keys.terms().ttl <= LONGEST_KEPT_TTL
        {
            // Nobody was behind it when it joined.
            let kept = Kept { ticket, key, created: keys.known_position().created, alone_at };
            etcd.rivals.begin_turn(kept, &mut etcd.watches, now);
        }
    }

    /// For a waiter whose call has ended. The next call keeps the place, or impatient callers could
    /// keep a whole pod at the back of the queue.
    pub(super) fn leave(&mut self, cx: &mut Context) {
        if self.local_calls() == 0 { self.end(cx) } else { self.take_next_call(&mut cx.sidecar) }
    }

    pub(super) fn advance_local(&mut self, cx: &mut Context, alarm: &mut Alarm, step: &mut Step) {
        let Context { sidecar, etcd } = cx;
        let Some(mut local) = self.local.take() else { return };
        if self.keys.position().is_some() {
            local.note_place();
        }
        if !self.has_ended() {
            step.blocked.extend(local.advance(&etcd.health, sidecar, alarm));
            self.local = Some(local);
            return;
        }
        local.lose_place(sidecar.now);
        match local.pop(&mut sidecar.directory) {
            Some((waiter, request)) => {
                step.new_ticket = Some(Self::for_waiter(waiter, request, Some(local), sidecar));
            }
            None => sidecar.directory.remove_local_queue(local.name()),
        }
    }

    /// Returns false for a handle whose hold is over, although the ticket may go on.
    pub(super) fn follow_turn(&mut self, request: &HandleCall, cx: &mut Context) -> bool {
        let HandleCall { handle, intent, .. } = request;
        let is_later = self.has_yet_to_adopt(handle);
        let (Some(turn), Some(token)) = (&mut self.turn, handle.inner_token) else { return true };
        if is_later {
            // The earlier process granted this token, so the adopted one had been unlocked.
            if let Phase::Held(hold) = &mut self.phase {
                hold.lose(Loss::Ended, &self.keys, &mut cx.sidecar);
                hold.finish(&self.keys, &mut cx.sidecar);
            }
            **turn = Turn::adopted(handle.secret, token);
            let hold = Hold::adopt(handle, &self.keys, &mut cx.sidecar);
            self.phase = Phase::held(hold, &self.keys, &mut cx.etcd.queues);
        }
        let is_current = turn.is_current(token) == Some(true);
        if is_current && matches!(intent, Intent::Extend(_)) {
            // The next caller has not asked for the new terms.
            turn.seal();
        }
        is_current
    }

    fn take_next_call(&mut self, Sidecar { directory, .. }: &mut Sidecar) {
        let next = self.local.as_mut().and_then(|local| local.pop(directory));
        let (waiter, request) = next.expect("a call waits locally");
        if let Some(former) = self.waiter() {
            directory.remove(Alias::Claim(former.call().caller.claim), self.id());
        }
        waiter.call().caller.lead_to(self.id(), directory);
        self.keys.set_caller(request.note, request.owner);
        self.phase = Phase::Waiting(waiter);
    }
}
