//! How an unfair ticket goes from one call to the next.

use std::mem;

use super::{Hold, Phase, Ticket, Waiter, rest::Rest, turn::Turn};
use crate::engine::{
    call::{Intent, Loss, Presentation},
    context::Context,
    directory::Alias,
    format::Label,
    messages::Report,
};

/// A call that leaves its own ticket, for the first one of its rota.
pub struct Successor {
    waiter: Waiter,
    note: String,
    owner: String,
}

impl Ticket {
    pub fn turn_mut(&mut self) -> Option<&mut Turn> {
        self.turn.as_deref_mut()
    }

    pub fn can_pass_on(&self, cx: &mut Context) -> bool {
        match &self.phase {
            Phase::Waiting(waiter) => waiter.is_vacant(),
            Phase::Resting(rest) => rest.can_pass_on(&self.keys, cx),
            Phase::Held(_) | Phase::Ended(_) => false,
        }
    }

    /// Ends a ticket that stands by, without a word to its caller.
    pub fn step_aside(&mut self, cx: &mut Context) -> Successor {
        let Phase::Waiting(waiter) = self.end_phase(cx) else { unreachable!("waiters stand by") };
        let Label { note, owner, .. } = self.keys.label().clone();
        Successor { waiter, note, owner }
    }

    pub fn take_in(&mut self, Successor { waiter, note, owner }: Successor, cx: &mut Context) {
        waiter.arrival().caller.lead_to(self.id(), cx);
        self.keys.set_caller(note, owner);
        if let Phase::Resting(_) = mem::replace(&mut self.phase, Phase::Waiting(waiter)) {
            cx.outbox.report(Report::HandedOff);
            self.grant(None, cx);
        }
    }

    /// For a waiter whose call has ended. If its rota lost the place, impatient callers could keep
    /// a whole pod at the back of the queue.
    pub(super) fn leave(&mut self, cx: &mut Context) {
        let id = self.id();
        match &mut self.phase {
            Phase::Waiting(waiter) if cx.rotas.next(id).is_some() => {
                cx.directory.remove(Alias::Claim(waiter.arrival().caller.claim), id);
                waiter.vacate();
                cx.rotas.wake(id);
            }
            _ => self.end(cx),
        }
    }

    /// Keeps the key after an `Unlock`, in case another hold follows.
    pub(super) fn rest(&mut self, cx: &mut Context) {
        let (Some(turn), Phase::Held(hold)) = (&mut self.turn, &mut self.phase) else { return };
        turn.note_unlock();
        let until = turn.rests_until(self.keys.held_token(), cx.now);
        self.phase = Phase::Resting(Rest::new(until, hold.finish(&self.keys, cx)));
    }

    /// Returns false for a handle whose hold is over, although the ticket may go on.
    pub(super) fn follow_turn(&mut self, presentation: &Presentation, cx: &mut Context) -> bool {
        let Presentation { handle, intent, .. } = presentation;
        let (Some(turn), Some(token)) = (&mut self.turn, handle.inner_token) else { return true };
        let may_be_later = turn.is_current(token).is_none() && self.keys.label().handles.is_none();
        if may_be_later && !matches!(self.phase, Phase::Ended(_)) {
            // The earlier process granted this token, so the adopted one had been unlocked.
            if let Phase::Held(hold) = &mut self.phase {
                hold.lose(Loss::Ended, &self.keys, cx);
                hold.finish(&self.keys, cx);
            }
            **turn = Turn::adopted(handle.secret, token);
            self.phase = Phase::Held(Hold::adopt(handle, &self.keys, cx));
        }
        let is_current = turn.is_current(token) == Some(true);
        if is_current && matches!(intent, Intent::Extend(_)) {
            // The next caller has not asked for the new terms.
            turn.seal();
        }
        is_current
    }
}
