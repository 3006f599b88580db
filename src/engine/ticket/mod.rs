//! One call's place in its queues, from the request until its keys are gone.
//!
//! A ticket has a *phase*, which faces the callers, and its [`Keys`], which face etcd. This file
//! has the changes of phase that callers and time cause, `outcomes` those that etcd causes, and
//! `succession` those of an unfair ticket.

mod caller;
mod ending;
mod hold;
mod keys;
mod linger;
mod outcomes;
mod rest;
mod succession;
mod turn;
mod twin;
mod waiter;

use std::{mem, time::Instant};

pub use caller::{Arrival, Caller};
pub use hold::Hold;
pub use keys::{Contribution, Keys};
pub use waiter::{Notice, Reply, Waiter};

use super::{
    call::{Answer, CallId, Error, Intent, LockRequest, Loss, Presentation},
    context::Context,
    directory::Alias,
    format::{Handle, Label, Position, Terms, proof, queue_of},
    ids::TicketId,
    messages::Report,
    timers::Alarm,
};
use crate::store::{Key, Record, Revision};
use ending::Ending;
use hold::{Journal, Origin};
use keys::{Contents, Goal, Heirloom};
use rest::Rest;
use turn::Turn;
use twin::Twin;
use waiter::Verdict;

pub struct Ticket {
    phase: Phase,
    keys: Keys,
    /// Set for an unfair ticket.
    turn: Option<Box<Turn>>,
}

enum Phase {
    Waiting(Waiter),
    Held(Hold),
    /// Between two holds of a turn.
    Resting(Rest),
    Ended(Ending),
}

/// What is left to do after a ticket has advanced.
#[derive(Default)]
pub struct Step {
    /// When to look at it again if nothing touches it.
    pub wake: Option<Instant>,
    pub notice: Option<Notice>,
    /// Deletes the keys that it has swapped for those of its twin.
    pub duplicate: Option<Box<Ticket>>,
}

/// Where tickets come from.
impl Ticket {
    pub fn new(arrival: Arrival, request: LockRequest, cx: &mut Context) -> Self {
        let Arrival { caller, reentry, .. } = arrival;
        let queues: Vec<Key> =
            request.names.iter().map(|name| cx.config.layout.queue(name)).collect();
        let turn = request.terms.unfair.then(|| Box::new(Turn::new(cx.ids.next_secret())));
        let secret = turn.as_ref().map_or(caller.claim, |turn| turn.secret());
        let may_have_twin = request.request_id.is_some() && turn.is_none();
        let label = Label {
            sidecar: cx.config.id.clone(),
            machine: may_have_twin.then_some(cx.config.machine),
            place: 0,
            offset: None,
            proof: proof(secret, reentry, queues.iter().map(|queue| &queue[..])),
            asked_at: cx.unix_millis,
            terms: request.terms,
            note: request.note,
            owner: request.owner,
            other_names: (queues.len() - 1) as u8,
            reentrant: reentry.is_some(),
            handles: None,
            ended: false,
            candidate: request.value.is_some(),
            granted_at: None,
            until: None,
            // A candidate's label is part of its key, so nobody can mark it.
            recallable: request.value.is_none(),
            recalled: false,
        };
        let id = cx.ids.next_serial();
        caller.lead_to(id, cx);
        if turn.is_some() {
            cx.rotas.join(id, queues[0].clone(), request.terms, cx.now);
        }
        Self {
            phase: Phase::Waiting(Waiter::new(arrival, may_have_twin)),
            keys: Keys::new(id, queues, Contents::new(label, request.value)),
            turn,
        }
    }

    /// Takes on a hold of an earlier process. Keys ahead of it do not block it: the handle shows
    /// that it was granted, and after a hand-off its predecessor's key may still be there.
    pub fn adopt(
        handle: &Handle,
        label: Label,
        records: Vec<Record>,
        seen: Revision,
        cx: &mut Context,
    ) -> Self {
        let position = Position::of(&records[0], Some(&label));
        let queues: Vec<Key> = handle.keys.iter().map(queue_of).collect();
        let proposal = label.candidate.then(|| records[0].value.clone());
        let mut keys =
            Keys::new(cx.ids.next_serial(), queues, Contents::new(label.clone(), proposal));
        keys.stop_waiting(cx);
        let heirloom = |Record { key, lease, modified, .. }| Heirloom { key, lease, modified };
        let heirlooms = records.into_iter().map(heirloom).collect();
        let mishap = keys.inherit(heirlooms, position, &label, seen, cx);

        let turn = handle.inner_token.map(|token| Box::new(Turn::adopted(handle.secret, token)));
        let mut ticket = Self { phase: Phase::Held(Hold::adopt(handle, &keys, cx)), keys, turn };
        ticket.suffer(mishap, cx);
        if label.recalled {
            ticket.lose(Loss::Recalled, cx);
        }
        ticket
    }

    /// Only deletes the keys.
    fn discard(keys: Keys) -> Box<Self> {
        Box::new(Self { phase: Phase::Ended(Ending::default()), keys, turn: None })
    }
}

/// What is known.
impl Ticket {
    pub fn id(&self) -> TicketId {
        self.keys.ticket()
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn waiter(&self) -> Option<&Waiter> {
        if let Phase::Waiting(waiter) = &self.phase { Some(waiter) } else { None }
    }

    pub fn hold(&self) -> Option<&Hold> {
        if let Phase::Held(hold) = &self.phase { Some(hold) } else { None }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    pub fn offers_hand_off(&self) -> bool {
        matches!(&self.phase, Phase::Ended(ending) if ending.offers_hand_off())
    }

    /// Whether etcd alone will do what is left to do.
    pub fn needs_no_sidecar(&self, now: Instant) -> bool {
        let keys = &self.keys;
        self.has_ended() && (keys.are_doubtful() || keys.label().ended && keys.are_at_rest(now))
    }

    fn goal(&self, cx: &Context) -> Goal {
        match &self.phase {
            Phase::Waiting(waiter) => waiter.goal(&self.keys, cx),
            Phase::Held(hold) => hold.goal(&self.keys, cx.now),
            Phase::Resting(rest) => rest.goal(&self.keys, cx.now),
            Phase::Ended(ending) => ending.goal(&self.keys, cx.now),
        }
    }
}

/// What callers do.
impl Ticket {
    /// A call with the same `request_id`.
    pub fn retry(&mut self, arrival: Arrival, cx: &mut Context) {
        match &mut self.phase {
            Phase::Waiting(waiter) => {
                arrival.caller.lead_to(self.keys.ticket(), cx);
                waiter.replace(arrival, cx);
            }
            Phase::Held(hold) => hold.attach(arrival.caller, &self.keys, cx),
            Phase::Resting(_) | Phase::Ended(_) => unreachable!("a claim leads to its call"),
        }
    }

    pub fn reenter(&mut self, caller: Caller, terms: Terms, cx: &mut Context) {
        let Phase::Held(hold) = &mut self.phase else { unreachable!("only holds are re-entered") };
        hold.reenter(caller, terms, &self.keys, cx);
    }

    /// Serves a handle that has been shown to be this ticket's.
    pub fn serve(&mut self, presentation: Presentation, cx: &mut Context) {
        if self.waiter().is_some_and(Waiter::is_inherited) {
            // The handle shows that the earlier process had granted it.
            self.grant(Some(&presentation.handle), cx);
        }
        self.expire(cx);
        let (call, tag) = (presentation.call, presentation.handle.tag());
        let is_unlock = matches!(presentation.intent, Intent::Unlock);
        let is_current = self.follow_turn(&presentation, cx);
        match &mut self.phase {
            Phase::Held(hold) if is_current && hold.admits(tag, cx.now) => {
                hold.serve(presentation, &mut self.keys, cx);
                if is_unlock {
                    self.finish_unlock(call, cx);
                }
            }
            Phase::Ended(ending) if is_current && is_unlock => {
                ending.unlock_late(call, tag, &self.keys, cx.now);
                self.turn.iter_mut().for_each(|turn| turn.note_unlock());
            }
            _ => {
                let recall = self.keys.label().recalled.then_some(Loss::Recalled);
                let loss =
                    cx.directory.loss_of(&presentation.handle).or(recall).unwrap_or(Loss::Ended);
                cx.outbox.answer(call, presentation.refusal(Error::Lost(loss)));
            }
        }
    }

    pub fn hang_up(&mut self, call: CallId, told: bool, cx: &mut Context) {
        match &mut self.phase {
            Phase::Waiting(waiter) if waiter.arrival().caller.call == call => self.leave(cx),
            Phase::Held(hold) => hold.hang_up(call, told, &self.keys, cx),
            Phase::Waiting(_) | Phase::Resting(_) | Phase::Ended(_) => {}
        }
        self.end_if_unclaimed(cx);
    }

    /// Ends a waiter. Holds are left to run out.
    pub fn stop(&mut self, cx: &mut Context) {
        match &mut self.phase {
            Phase::Held(hold) => hold.stop(&self.keys, cx),
            Phase::Resting(_) => self.end(cx),
            _ => self.fail_waiter(Error::ShuttingDown, cx),
        }
    }

    /// Ends what has run out before a call can find it, since its alarm may not have gone off yet.
    pub fn expire(&mut self, cx: &mut Context) {
        if let Phase::Held(hold) = &mut self.phase {
            hold.expire(&self.keys, cx);
        }
        self.end_if_unclaimed(cx);
    }

    /// Ends it without a word to any caller.
    pub fn end(&mut self, cx: &mut Context) {
        if !self.has_ended() {
            self.end_phase(cx);
        }
    }

    fn end_phase(&mut self, cx: &mut Context) -> Phase {
        let linger = match &mut self.phase {
            Phase::Waiting(waiter) => {
                cx.directory
                    .remove(Alias::Claim(waiter.arrival().caller.claim), self.keys.ticket());
                self.keys.stop_waiting(cx);
                waiter.linger(&self.keys, cx.now)
            }
            Phase::Held(hold) => hold.finish(&self.keys, cx),
            Phase::Resting(rest) => rest.take_linger(),
            Phase::Ended(_) => unreachable!("a ticket ends once"),
        };
        cx.rotas.leave(self.keys.ticket(), cx.now);
        mem::replace(&mut self.phase, Phase::Ended(Ending::new(linger)))
    }

    fn finish_unlock(&mut self, call: CallId, cx: &mut Context) {
        self.rest(cx);
        self.end_if_unclaimed(cx);
        match &mut self.phase {
            Phase::Ended(ending) => ending.finish_unlock(call, &self.keys, cx),
            // The hold goes on for its other handles, or its caller chose not to wait for etcd.
            _ => cx.outbox.answer(call, Answer::Unlocked { was_held: true }),
        }
    }

    fn end_if_unclaimed(&mut self, cx: &mut Context) {
        if self.hold().is_some_and(|hold| !hold.is_claimed(cx.now)) {
            self.end(cx);
        }
    }

    fn fail_waiter(&mut self, error: Error, cx: &mut Context) {
        if let Some(waiter) = self.waiter() {
            cx.outbox.fail(waiter.arrival().caller.call, error);
            self.end(cx);
        }
    }
}

/// How it moves on.
impl Ticket {
    /// Does all that can be done now. Doing it again does no harm.
    pub fn advance(&mut self, cx: &mut Context) -> Step {
        let (mut step, mut alarm) = (Step::default(), Alarm::new(cx.now));
        if self.waiter().is_some_and(Waiter::is_vacant) {
            self.end(cx);
        }
        // Not a match: a ticket may pass through several phases at once.
        if let Phase::Waiting(waiter) = &mut self.phase {
            match waiter.advance(&self.keys, cx, &mut alarm) {
                Verdict::Wait => {}
                Verdict::Blocked(notice) => {
                    if let Some(Reply::Busy(_)) = notice.reply {
                        self.leave(cx);
                    }
                    step.notice = Some(notice);
                }
                Verdict::TakeOver(twin) => {
                    waiter.inherit(&twin, self.keys.terms(), cx.now);
                    step.duplicate = Some(self.swap_keys(twin, cx));
                }
                Verdict::Grant => self.grant(None, cx),
                Verdict::GiveUp(error) => {
                    cx.outbox.fail(waiter.arrival().caller.call, error);
                    self.leave(cx);
                }
            }
        }
        if let Phase::Held(hold) = &mut self.phase {
            hold.advance(&mut self.keys, cx, &mut alarm);
            self.end_if_unclaimed(cx);
        }
        if matches!(&self.phase, Phase::Resting(rest) if rest.is_over(&self.keys, cx, &mut alarm)) {
            self.end(cx);
        }
        if let Phase::Ended(ending) = &mut self.phase {
            ending.advance(&mut self.keys, cx, &mut alarm);
        }
        self.keys.pursue(self.goal(cx), cx, &mut alarm);
        Step { wake: alarm.next(), ..step }
    }

    /// Takes the word of the ticket that hands off to it for its keys being there at `revision`.
    pub fn vouch(&mut self, revision: Revision) {
        self.keys.vouch(revision);
    }

    /// Makes a hold of a waiter, and its call the first claim. With a `handle`, an earlier process
    /// had granted it.
    fn grant(&mut self, handle: Option<&Handle>, cx: &mut Context) {
        let Phase::Waiting(waiter) = &mut self.phase else { return };
        let Arrival { caller, reentry, reentry_key, asked, .. } = *waiter.arrival();
        let waited = handle.is_none().then(|| cx.now - asked);
        if let Some(waited) = waited {
            cx.outbox.report(Report::Granted { waited, is_unfair: self.turn.is_some() });
        }
        let has_passed_keys = |name| cx.queues.get(name).has_passed_keys();
        let origin = handle.map(Origin::of).unwrap_or_else(|| Origin {
            secret: self.turn.as_ref().map_or(caller.claim, |turn| turn.secret()),
            reentry,
            reentry_key,
            inner_token: self.turn.as_mut().map(|it| it.begin_hold(self.keys.held_token(), cx.now)),
            granted_at: cx.unix_millis,
            was_handed_off: self.keys.queues().iter().any(has_passed_keys),
        });
        // An unfair ticket's label tells of the call that queued it.
        let is_misdated = waiter.was_blocked() || self.turn.is_some();
        let needs_stamp = is_misdated && !self.keys.label().candidate;
        let journal = Journal::new(origin, waited, needs_stamp, &self.keys, cx);
        let mut hold = Hold::new(origin, waiter.take_inheritance(), journal, &self.keys, cx);
        hold.attach(caller, &self.keys, cx);
        self.keys.stop_waiting(cx);
        self.phase = Phase::Held(hold);
    }

    fn swap_keys(&mut self, twin: Twin, cx: &mut Context) -> Box<Self> {
        let duplicate = Self::discard(self.keys.split_off(cx));
        let mishap = self.keys.inherit(twin.keys, twin.position, &twin.label, 0, cx);
        self.suffer(mishap, cx);
        duplicate
    }
}
