//! A hold from its grant until its last handle is unlocked or runs out.

use std::{mem, time::Duration};

use bytes::Bytes;

use super::{
    Answer, CallId, Engine, Error, Limit, Loss, MAX_REENTRIES,
    ending::Closing,
    format::{Handle, Terms},
    lease::Plan,
    link::PATIENCE,
    queue::Entry,
    ticket::{Caller, Claim, Errand, Hold, Phase, Task, Ticket, TicketId},
};

/// What a caller wants with a handle.
pub enum Intent {
    KeepAlive,
    Resume,
    Unlock,
    Proclaim(Bytes),
}

impl Engine {
    /// Turns a ticket into a hold, and its waiter, if it has one, into the first claim.
    pub(super) fn begin_hold(&mut self, ticket: &mut Ticket, granted_at: u64) {
        let terms = ticket.terms();
        let age = Duration::from_millis(self.unix_millis.saturating_sub(granted_at));
        let caller = ticket.waiter().map(|waiter| waiter.caller);
        let hold = Hold {
            since: self.now,
            granted_at,
            min_hold_until: self.now + terms.min_hold.saturating_sub(age),
            max_hold_until: terms.max_hold.map(|max_hold| self.now + max_hold.saturating_sub(age)),
        };
        self.set_phase(ticket, Phase::Held(hold));
        if let Some(reentry) = ticket.reentry {
            self.by_reentry.insert(reentry, ticket.id);
        }
        if ticket.inherited.is_some() {
            ticket.keep_at_least_until(hold.min_hold_until);
            if ticket.reentry.is_some() {
                // Some of these may have been meant to re-enter it.
                let queued = self.queues[&ticket.queues[0]].entries();
                self.touched_tickets.extend(queued.iter().filter_map(Entry::ticket));
            }
        }
        if let Some(caller) = caller {
            self.attach(ticket, caller);
        }
    }

    pub(super) fn reenter(&mut self, ticket: &mut Ticket, caller: Caller, asked: Terms) {
        let held = ticket.terms();
        let unmet = [
            ("max_hold", asked.max_hold.is_some() && asked.max_hold != held.max_hold),
            ("min_hold", asked.min_hold > held.min_hold),
            ("lock_delay", asked.lock_delay > held.lock_delay),
            ("guard", asked.guard && !held.guard),
        ];
        if let Some((field, _)) = unmet.into_iter().find(|(_, is_unmet)| *is_unmet) {
            let problem =
                "asks for what the hold being re-entered does not have; set it on the outer call"
                    .into();
            self.fail(caller.call, Error::Invalid { field, problem });
        } else if ticket.claims.len() >= MAX_REENTRIES {
            self.fail(caller.call, Error::Exhausted(Limit::Reentries));
        } else {
            self.attach(ticket, caller);
        }
    }

    /// Gives a `Lock` or `Hold` call its claim, in place of any earlier call on that claim.
    pub(super) fn attach(&mut self, ticket: &mut Ticket, caller: Caller) {
        let is_new = ticket.claim_index(caller.claim).is_none();
        let index = self.open_claim(ticket, caller);
        let claim = &mut ticket.claims[index];
        claim.release_on_disconnect = caller.release_on_disconnect;
        claim.sole_call = (is_new && ticket.inherited.is_none()).then_some(caller.call);
        self.fail_calls_of_claim(ticket, index, &Error::Lost(Loss::Detached));
        self.by_call.insert(caller.call, ticket.id);
        self.add_errand(ticket, caller, Task::Grant { streaming: caller.streaming });
    }

    /// Serves a handle that has been shown to be this ticket's.
    pub(super) fn serve(
        &mut self,
        ticket: &mut Ticket,
        call: CallId,
        handle: &Handle,
        intent: Intent,
    ) {
        if ticket.is_waiting() && ticket.inherited.is_some() {
            // The handle shows that the earlier process had granted it.
            self.begin_hold(ticket, handle.granted_at);
        }
        self.expire_claims(ticket);
        let is_inherited = ticket.expects_claims(self.now)
            && ticket
                .inherited
                .as_ref()
                .is_some_and(|inherited| !inherited.ended_claims.contains(&handle.claim));
        let is_held = matches!(ticket.phase, Phase::Held(_))
            && (is_inherited || ticket.claim_index(handle.claim).is_some());
        let caller = Caller {
            call,
            claim: handle.claim,
            streaming: matches!(intent, Intent::Resume),
            release_on_disconnect: handle.release_on_disconnect,
        };
        if !is_held {
            if !matches!((&intent, &ticket.phase), (Intent::Unlock, Phase::Ended)) {
                return self.turn_away(
                    call,
                    &intent,
                    Error::Lost(self.recent_losses.cause(handle)),
                );
            }
            // The holder has stopped, so its remaining keys need not wait out its validity.
            if ticket.reentry.is_none() && !ticket.terms().lingers() {
                ticket.keep_until = self.now;
            }
            return self.add_errand(ticket, caller, Task::Unlock { was_held: false });
        }

        let index = self.open_claim(ticket, caller);
        ticket.claims[index].sole_call = None;
        match intent {
            Intent::KeepAlive => self.add_errand(ticket, caller, Task::Grant { streaming: false }),
            Intent::Resume => self.attach(ticket, caller),
            Intent::Unlock => {
                self.close_claim(ticket, index, Closing::Unlocked);
                self.add_errand(ticket, caller, Task::Unlock { was_held: true });
                self.offer_hand_off(ticket);
                self.end_if_unclaimed(ticket);
            }
            Intent::Proclaim(value) if ticket.label.candidate => {
                ticket.proposal = Some(value);
                ticket.version += 1;
                self.add_errand(ticket, caller, Task::Proclaim { version: ticket.version });
            }
            Intent::Proclaim(_) => {
                let problem = "belongs to a lock; pass the handle that Campaign granted".into();
                self.fail(call, Error::Invalid { field: "handle", problem });
            }
        }
    }

    /// Answers a call whose handle has no hold. For `Unlock`, a loss is no error.
    pub(super) fn turn_away(&mut self, call: CallId, intent: &Intent, error: Error) {
        match (intent, error) {
            (Intent::Unlock, Error::Lost(_)) => {
                self.answer(call, Answer::Unlocked { was_held: false })
            }
            (_, error) => self.fail(call, error),
        }
    }

    pub(super) fn advance_hold(&mut self, ticket: &mut Ticket) {
        self.expire_claims(ticket);
        let Phase::Held(hold) = ticket.phase else { return };
        if !ticket.claims.is_empty() {
            self.choose_lease(
                ticket,
                Plan::for_holding(ticket.terms(), hold.min_hold_until - self.now),
            );
        }
        for errand in mem::take(&mut ticket.errands) {
            if !self.run_errand(ticket, hold, errand) {
                self.await_etcd(ticket, errand);
            }
        }
        // Backwards, because a claim may be removed.
        for index in (0..ticket.claims.len()).rev() {
            self.renew_stream(ticket, hold, index);
            let claim = &ticket.claims[index];
            if let Some(promise) = &claim.promise {
                ticket.wake_at(promise.valid_until);
            } else if !ticket.errands.iter().any(|errand| errand.claim == claim.id) {
                self.close_claim(ticket, index, Closing::NeverTold);
            }
        }
        if let Some(inherited) =
            ticket.inherited.as_ref().filter(|inherited| inherited.until > self.now)
        {
            ticket.wake_at(inherited.until);
        }
        self.end_if_unclaimed(ticket);
    }

    /// Keeps an errand for later, or fails it if it has waited long enough.
    pub(super) fn await_etcd(&mut self, ticket: &mut Ticket, errand: Errand) {
        if ticket.reached(self.link.give_up_at(errand.deadline), self.now) {
            self.fail(errand.call, self.link.unavailable());
        } else {
            ticket.errands.push(errand);
        }
    }

    /// Ends what has run out before a call can find it, since the timer may not have fired yet.
    pub(super) fn expire_now(&mut self, ticket: Option<TicketId>) {
        if let Some(id) = ticket {
            self.change_ticket(id, Self::expire_claims);
        }
    }

    fn expire_claims(&mut self, ticket: &mut Ticket) {
        let Phase::Held(hold) = ticket.phase else { return };
        let is_over = hold.max_hold_until.is_some_and(|end| end <= self.now);
        for index in (0..ticket.claims.len()).rev() {
            let loss = match &ticket.claims[index].promise {
                _ if is_over => Loss::MaxHold,
                Some(promise) if promise.valid_until <= self.now && promise.cut_short => {
                    Loss::Unconfirmed
                }
                Some(promise) if promise.valid_until <= self.now => Loss::Expired,
                _ => continue,
            };
            self.close_claim(ticket, index, Closing::Lost(loss));
        }
        self.end_if_unclaimed(ticket);
    }

    fn open_claim(&mut self, ticket: &mut Ticket, caller: Caller) -> usize {
        ticket.claim_index(caller.claim).unwrap_or_else(|| {
            self.by_claim.insert(caller.claim, ticket.id);
            ticket.claims.reserve_exact(1);
            ticket.claims.push(Claim {
                id: caller.claim,
                release_on_disconnect: caller.release_on_disconnect,
                promise: None,
                stream: None,
                sole_call: None,
            });
            ticket.claims.len() - 1
        })
    }

    fn add_errand(&mut self, ticket: &mut Ticket, caller: Caller, task: Task) {
        ticket.errands.push(Errand {
            call: caller.call,
            claim: caller.claim,
            task,
            deadline: self.now + PATIENCE,
        });
    }

    /// False if it has to wait for etcd.
    fn run_errand(&mut self, ticket: &mut Ticket, hold: Hold, errand: Errand) -> bool {
        let answer = match errand.task {
            // The hold goes on for its other handles.
            Task::Unlock { was_held } => Answer::Unlocked { was_held },
            Task::Proclaim { version } if ticket.stored_version >= version => Answer::Done,
            Task::Proclaim { .. } => return false,
            Task::Grant { streaming } => {
                let index =
                    ticket.claim_index(errand.claim).expect("a claim's errands end with it");
                let stream = streaming.then_some(errand.call);
                let Some(grant) = self.promise(ticket, hold, index, stream) else { return false };
                Answer::Granted(grant)
            }
        };
        self.answer(errand.call, answer);
        true
    }
}
