//! The ways in which calls, claims and tickets end, and how long their keys stay afterwards.

use std::{
    collections::{HashMap, VecDeque},
    mem,
};

use bytes::Bytes;

use super::{
    Answer, CallId, Engine, Error, Loss, Report,
    format::{Digest, Handle},
    lease::MARGIN,
    ticket::{Phase, Task, Ticket, WriteState},
    timers::Timer,
};
use crate::store::Revision;

const LOSSES_REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
pub enum Closing {
    Unlocked,
    /// Its stream broke, and it had asked for `release_on_disconnect`.
    Disconnected,
    /// No grant left the sidecar, so nobody can be working.
    NeverTold,
    Lost(Loss),
}

/// Lets a unary holder's next call say why its hold is gone.
#[derive(Default)]
pub struct RecentLosses {
    order: VecDeque<(Revision, Digest)>,
    causes: HashMap<(Revision, Digest), Loss>,
}

impl RecentLosses {
    pub fn find(&self, handle: &Handle) -> Option<Loss> {
        self.causes.get(&(handle.created, handle.claim)).copied()
    }

    pub fn cause(&self, handle: &Handle) -> Loss {
        self.find(handle).unwrap_or(Loss::Ended)
    }

    fn add(&mut self, claim: (Revision, Digest), loss: Loss) {
        self.causes.insert(claim, loss);
        self.order.push_back(claim);
        if self.order.len() > LOSSES_REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.causes.remove(&oldest);
        }
    }
}

impl Engine {
    pub(super) fn hang_up(&mut self, call: CallId, told: bool) {
        self.drop_lookup(call);
        let Some(id) = self.by_call.remove(&call) else { return };
        self.change_ticket(id, |engine, ticket| {
            if ticket.waiter().is_some_and(|waiter| waiter.caller.call == call) {
                return engine.end(ticket);
            }
            ticket.errands.retain(|errand| errand.call != call);
            for index in (0..ticket.claims.len()).rev() {
                let claim = &mut ticket.claims[index];
                let was_streaming = claim.stream.take_if(|stream| stream.call == call).is_some();
                if !told && claim.sole_call == Some(call) {
                    engine.close_claim(ticket, index, Closing::NeverTold);
                } else if told && was_streaming && claim.release_on_disconnect {
                    engine.close_claim(ticket, index, Closing::Disconnected);
                }
            }
            engine.end_if_unclaimed(ticket);
        });
    }

    pub(super) fn stop(&mut self) {
        self.stopping = true;
        self.refuse_lookups(&Error::ShuttingDown);
        for id in self.tickets.keys().copied().collect::<Vec<_>>() {
            self.change_ticket(id, |engine, ticket| {
                engine.fail_waiter(ticket, Error::ShuttingDown);
                for index in 0..ticket.claims.len() {
                    engine.fail_calls_of_claim(ticket, index, &Error::ShuttingDown);
                }
            });
        }
        self.revoke_unused_leases();
    }

    /// Ends a ticket whose keys can no longer be trusted, and tells whoever relies on them.
    pub(super) fn lose(&mut self, ticket: &mut Ticket, loss: Loss) {
        if ticket.is_waiting() {
            self.report_loss(ticket, loss);
            self.fail_waiter(ticket, Error::Lost(loss));
        }
        for index in (0..ticket.claims.len()).rev() {
            self.close_claim(ticket, index, Closing::Lost(loss));
        }
        self.end(ticket);
    }

    /// Fails the calls that wait for a write which etcd has refused for good.
    pub(super) fn refuse(&mut self, ticket: &mut Ticket, error: &Error) {
        self.fail_waiter(ticket, error.clone());
        ticket.stored_version = ticket.version;
        // A release does not depend on a put.
        for errand in
            ticket.errands.extract_if(.., |errand| !matches!(errand.task, Task::Unlock { .. }))
        {
            self.fail(errand.call, error.clone());
        }
    }

    pub(super) fn fail_calls_of_claim(&mut self, ticket: &mut Ticket, index: usize, error: &Error) {
        let claim = &mut ticket.claims[index];
        let errands = ticket.errands.extract_if(.., |errand| {
            // A renewal or a proclamation is not the call that a takeover replaces.
            let is_replaced =
                *error != Error::Lost(Loss::Detached) || self.by_call.contains_key(&errand.call);
            errand.claim == claim.id && is_replaced
        });
        let calls: Vec<CallId> = errands
            .map(|errand| errand.call)
            .chain(claim.stream.take().map(|stream| stream.call))
            .collect();
        for call in calls {
            self.fail(call, error.clone());
        }
    }

    pub(super) fn close_claim(&mut self, ticket: &mut Ticket, index: usize, closing: Closing) {
        let Phase::Held(hold) = ticket.phase else { return };
        if let Closing::Unlocked = closing
            && let Some(stream) = ticket.claims[index].stream.take()
        {
            self.answer(stream.call, Answer::Done);
        }
        let loss = if let Closing::Lost(loss) = closing { loss } else { Loss::Ended };
        self.fail_calls_of_claim(ticket, index, &Error::Lost(loss));
        let claim = ticket.claims.remove(index);
        self.by_claim.remove(&claim.id);

        let lock_delay = ticket.terms().lock_delay;
        let free_at = match closing {
            Closing::NeverTold => return,
            Closing::Unlocked => self.now,
            Closing::Disconnected => self.now + lock_delay,
            Closing::Lost(loss) => {
                self.report_loss(ticket, loss);
                self.recent_losses
                    .add((ticket.position.map_or(0, |position| position.created), claim.id), loss);
                // From now at the earliest, so that the holder hears before a successor starts.
                claim.promise.map_or(self.now, |promise| promise.valid_until.max(self.now))
                    + MARGIN
                    + lock_delay
            }
        };
        ticket.keep_at_least_until(free_at.max(hold.min_hold_until));
        // The only handle has spoken for the earlier process's promises too.
        if ticket.reentry.is_none() && !matches!(closing, Closing::Lost(_)) {
            ticket.inherited = None;
        }
        if let Some(inherited) =
            ticket.inherited.as_mut().filter(|inherited| self.now < inherited.until)
        {
            inherited.ended_claims.push(claim.id);
        }
    }

    pub(super) fn end_if_unclaimed(&mut self, ticket: &mut Ticket) {
        if matches!(ticket.phase, Phase::Held(_))
            && ticket.claims.is_empty()
            && !ticket.expects_claims(self.now)
        {
            self.end(ticket);
        }
    }

    pub(super) fn end(&mut self, ticket: &mut Ticket) {
        match self.set_phase(ticket, Phase::Ended) {
            Phase::Waiting(waiter) => {
                self.by_claim.remove(&waiter.caller.claim);
                self.touched_queues.extend(ticket.queues.iter().cloned());
                if ticket.inherited.is_some() {
                    ticket.keep_at_least_until(self.now + ticket.terms().min_hold);
                }
            }
            Phase::Held(hold) => {
                self.report(Report::HoldEnded { held: self.now - hold.since });
                if self.config.history {
                    let name = |queue: &Bytes| self.config.layout.name(queue).into_owned();
                    self.report(Report::History(Box::new(super::HoldRecord {
                        names: ticket.queues.iter().map(name).collect(),
                        token: ticket.position.map_or(0, |position| position.token()),
                        label: ticket.label.clone(),
                        waited: Some(std::time::Duration::from_millis(
                            hold.granted_at.saturating_sub(ticket.label.asked_at),
                        )),
                        granted_at: hold.granted_at,
                        seen_at: self.unix_millis,
                        end: Some("unlocked"),
                    })));
                }
                if let Some(reentry) = ticket
                    .reentry
                    .filter(|reentry| self.by_reentry.get(reentry) == Some(&ticket.id))
                {
                    self.by_reentry.remove(&reentry);
                }
            }
            Phase::Ended | Phase::Doubtful => return,
        }
        if let Some(inherited) = ticket.inherited.take() {
            ticket.keep_at_least_until(inherited.until + ticket.terms().lock_delay);
        }
        if ticket.terms().lingers() && ticket.keep_until > self.now {
            // The key outlasts this process, so it has to say that it cannot be adopted.
            ticket.label.ended = true;
            ticket.version += 1;
            self.stop_renewing(ticket);
        }
    }

    pub(super) fn advance_ended(&mut self, ticket: &mut Ticket) {
        let is_due = ticket.reached(ticket.keep_until, self.now);
        let is_marked = ticket.stored_version == ticket.version && ticket.write == WriteState::Idle;
        let is_released = ticket.is_cleared() || !is_due && is_marked;
        for errand in mem::take(&mut ticket.errands) {
            match errand.task {
                Task::Unlock { was_held } if is_released => {
                    self.answer(errand.call, Answer::Unlocked { was_held })
                }
                _ => self.await_etcd(ticket, errand),
            }
        }
    }

    pub(super) fn forget(&mut self, ticket: &Ticket) {
        self.timers.set(Timer::Ticket(ticket.id), None);
        for lease in ticket.lease.iter().chain(&ticket.leaving) {
            self.leave_lease(*lease, ticket.id);
        }
    }

    pub(super) fn set_phase(&mut self, ticket: &mut Ticket, phase: Phase) -> Phase {
        let previous = mem::replace(&mut ticket.phase, phase);
        for (phase, change) in [(&previous, -1), (&ticket.phase, 1)] {
            match phase {
                Phase::Waiting(_) => self.waiters = self.waiters.strict_add_signed(change),
                Phase::Held(_) => self.holds = self.holds.strict_add_signed(change),
                Phase::Ended | Phase::Doubtful => {}
            }
        }
        previous
    }

    fn report_loss(&mut self, ticket: &Ticket, loss: Loss) {
        let name = self.config.layout.name(&ticket.queues[0]).into_owned();
        self.report(Report::Lost {
            name,
            token: ticket.position.map(|position| position.token()),
            loss,
        });
    }
}
