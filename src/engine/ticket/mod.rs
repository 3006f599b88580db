//! One call's place in its queues, from the request until its keys are gone.
//!
//! A ticket has a *phase*, which faces the callers, and its [`Keys`], which face etcd. This file
//! has the ordinary changes of phase, `losses` those that bad news from etcd causes, `aside` those
//! of a call with several names, and `unfair` those of an unfair ticket.

mod aside;
mod caller;
mod earlier_ticket;
mod ending;
mod hold;
mod keys;
mod linger;
mod losses;
mod unfair;
mod waiter;

use std::time::Instant;

pub use caller::LockCall;
pub use hold::Hold;
pub use keys::{Contribution, Keys};
pub use waiter::{Blocked, Notice, Waiter};

use super::{
    call::{Answer, CallId, Error, HandleCall, Intent, LockRequest, Loss},
    context::{Context, Sidecar},
    directory::Alias,
    format::{Handle, Label, Position, Terms, proof, queue_of},
    ids::TicketId,
    leases::Leases,
    messages::Report,
    queues::Queues,
    timers::Alarm,
};
use crate::store::{Key, Record, Revision};
use caller::Caller;
use ending::Ending;
use hold::{History, HoldIdentity};
use keys::{Contents, Goal, InheritedKey};
use unfair::{Idle, LocalQueue, Turn};
use waiter::Verdict;

pub struct Ticket {
    phase: Phase,
    keys: Keys,
    /// Set for an unfair ticket.
    turn: Option<Box<Turn>>,
    /// The calls that wait for an unfair ticket. Unset if it was adopted or has ended.
    local: Option<Box<LocalQueue>>,
}

enum Phase {
    Waiting(Waiter),
    Held(Hold),
    /// Between two holds of an unfair ticket.
    Idle(Idle),
    Ended(Ending),
}

/// What is left to do after a ticket has advanced.
#[derive(Default)]
pub struct Step {
    /// When to look at it again if nothing touches it.
    pub wake: Option<Instant>,
    pub blocked: Vec<Blocked>,
    /// For keys or calls that it has let go of.
    pub new_ticket: Option<Box<Ticket>>,
}

/// How it moves on.
impl Ticket {
    /// Does all that can be done now. Doing it again does no harm.
    pub fn advance(&mut self, cx: &mut Context) -> Step {
        let (mut step, mut alarm) = (Step::default(), Alarm::new(cx.sidecar.now));
        step.new_ticket = self.take_over_earlier(cx);
        // Not a match: a ticket may pass through several phases at once.
        if step.new_ticket.is_none() {
            self.advance_waiter(cx, &mut alarm, &mut step);
            step.new_ticket = self.step_aside(cx, &mut alarm);
        }
        self.advance_idle(cx, &mut alarm);
        if let Phase::Held(hold) = &mut self.phase {
            hold.advance(&mut self.keys, &cx.etcd, &mut cx.sidecar, &mut alarm);
            self.end_if_unclaimed(cx);
        }
        if let Phase::Ended(ending) = &mut self.phase {
            ending.advance(&mut self.keys, &cx.etcd.health, &mut cx.sidecar, &mut alarm);
        }
        self.advance_local(cx, &mut alarm, &mut step);
        self.keep_turn(&mut cx.etcd, cx.sidecar.now);
        if step.blocked.iter().any(|blocked| blocked.is_last_look) {
            self.keys.queues_joined().iter().for_each(|name| cx.etcd.queues.doubt(name));
        }
        self.keys.pursue(self.goal(&cx.etcd.leases, alarm.now()), &mut cx.etcd, &mut alarm);
        Step { wake: alarm.next(), ..step }
    }

    pub fn goal(&self, leases: &Leases, now: Instant) -> Goal {
        match &self.phase {
            Phase::Waiting(waiter) => waiter.goal(&self.keys, leases, now),
            Phase::Held(hold) => hold.goal(&self.keys, now),
            Phase::Idle(idle) => idle.goal(&self.keys, now),
            Phase::Ended(ending) => ending.goal(&self.keys, now),
        }
    }

    /// Loops because the next call of an unfair ticket takes the place of one that leaves.
    fn advance_waiter(&mut self, cx: &mut Context, alarm: &mut Alarm, step: &mut Step) {
        while let Phase::Waiting(waiter) = &mut self.phase {
            match waiter.advance(&self.keys, &cx.etcd, alarm) {
                Verdict::Grant => self.grant(None, cx),
                Verdict::Wait => return,
                Verdict::AwaitStanding(name) => {
                    return self.keys.await_standing(&name, &mut cx.etcd.queues);
                }
                Verdict::Blocked(blocked) if !blocked.ends_the_call() => {
                    return step.blocked.push(blocked);
                }
                Verdict::Blocked(blocked) => {
                    step.blocked.push(blocked);
                    self.leave(cx);
                }
                Verdict::GiveUp(error) => {
                    cx.sidecar.outbox.fail(waiter.call().caller.call, error);
                    self.leave(cx);
                }
            }
        }
    }

    /// Makes a hold of a waiter, and its call the first claim. With a `handle`, an earlier process
    /// had granted it.
    fn grant(&mut self, handle: Option<&Handle>, Context { sidecar, etcd }: &mut Context) {
        let (Phase::Waiting(waiter), keys) = (&mut self.phase, &mut self.keys) else { return };
        let LockCall { caller, reentry, reentry_key, asked, .. } = *waiter.call();
        let waited = handle.is_none().then(|| sidecar.now - asked);
        if let Some(waited) = waited {
            sidecar.outbox.report(Report::Granted { waited, is_unfair: self.turn.is_some() });
        }
        let has_passed_keys = |name| etcd.queues.get(name).has_passed_keys();
        let identity = handle.map(HoldIdentity::of).unwrap_or_else(|| HoldIdentity {
            secret: self.turn.as_ref().map_or(caller.claim, |turn| turn.secret()),
            reentry,
            reentry_key,
            inner_token: self
                .turn
                .as_mut()
                .map(|it| it.begin_hold(keys.known_token(), sidecar.now)),
            granted_at: sidecar.unix_millis,
            was_handed_off: keys.queues().iter().any(has_passed_keys),
        });
        // An unfair ticket's label tells of the call that queued it. And one queue cannot show that
        // a call with several names holds them all.
        let needs_stamp = waiter.was_blocked() || self.turn.is_some() || keys.queues().len() > 1;
        let history = History::new(waited, needs_stamp && !keys.label().candidate, keys, sidecar);
        let mut hold = Hold::new(identity, waiter.take_inheritance(), history, keys, sidecar);
        hold.attach(caller, keys, sidecar);
        keys.stop_waiting(&mut etcd.queues);
        self.phase = Phase::held(hold, keys, &mut etcd.queues);
    }

    /// Ends it without a word to any caller.
    pub fn end(&mut self, Context { sidecar, etcd }: &mut Context) {
        let linger = match &mut self.phase {
            Phase::Waiting(waiter) => {
                let claim = Alias::Claim(waiter.call().caller.claim);
                sidecar.directory.remove(claim, self.keys.ticket());
                self.keys.stop_waiting(&mut etcd.queues);
                waiter.linger(self.keys.terms(), sidecar.now)
            }
            Phase::Held(hold) => hold.finish(&self.keys, sidecar),
            Phase::Idle(idle) => idle.take_linger(),
            Phase::Ended(_) => return,
        };
        self.phase = Phase::Ended(Ending::new(linger));
    }

    fn end_if_unclaimed(&mut self, cx: &mut Context) {
        if self.hold().is_some_and(|hold| !hold.is_claimed(cx.sidecar.now)) {
            self.end(cx);
        }
    }

    fn fail_waiter(&mut self, error: Error, cx: &mut Context) {
        if let Some(waiter) = self.waiter() {
            cx.sidecar.outbox.fail(waiter.call().caller.call, error);
            self.end(cx);
        }
    }
}

/// Where tickets come from.
impl Ticket {
    pub fn new(call: LockCall, request: LockRequest, sidecar: &mut Sidecar) -> Box<Self> {
        let terms = request.terms;
        let local = terms.unfair.then(|| {
            let name = (sidecar.config.layout.queue(&request.names[0]), terms);
            Box::new(LocalQueue::new(name, sidecar.now))
        });
        let waiter = Waiter::new(call, request.request_id.is_some() && !terms.unfair);
        Self::for_waiter(waiter, request, local, sidecar)
    }

    fn for_waiter(
        waiter: Waiter,
        request: LockRequest,
        local: Option<Box<LocalQueue>>,
        sidecar: &mut Sidecar,
    ) -> Box<Self> {
        let Sidecar { config, ids, directory, now, unix_millis, .. } = sidecar;
        let LockCall { caller, reentry, asked, .. } = *waiter.call();
        let queues: Vec<Key> = request.names.iter().map(|name| config.layout.queue(name)).collect();
        let turn = request.terms.unfair.then(|| Box::new(Turn::new(ids.next_secret(), *now)));
        let secret = turn.as_ref().map_or(caller.claim, |turn| turn.secret());
        let label = Label {
            sidecar: config.id.clone(),
            machine: waiter.may_have_earlier().then_some(config.machine),
            place: 0,
            offset: None,
            proof: proof(secret, reentry, queues.iter().map(|queue| &queue[..])),
            asked_at: unix_millis.saturating_sub((*now - asked).as_millis() as u64),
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
            recallable: true,
            recalled: false,
            stop_by: None,
            stopped: false,
        };
        let id = ids.next_serial();
        caller.lead_to(id, directory);
        local.iter().for_each(|local| directory.add_local_queue(local.name().clone(), id));
        let keys = Keys::new(id, queues, Contents::new(label, request.value));
        Box::new(Self { phase: Phase::Waiting(waiter), keys, turn, local })
    }

    /// Takes on a hold of an earlier process. Keys ahead of it do not block it: the handle shows
    /// that it was granted, and after a hand-off its predecessor's key may still be there.
    pub fn adopt(
        handle: &Handle,
        label: Label,
        records: Vec<Record>,
        seen: Revision,
        cx: &mut Context,
    ) -> Box<Self> {
        let Context { sidecar, etcd } = cx;
        let position = Position::of(&records[0], Some(&label));
        let queues: Vec<Key> = handle.keys.iter().map(queue_of).collect();
        let proposal = label.candidate.then(|| records[0].value.clone());
        let mut keys =
            Keys::new(sidecar.ids.next_serial(), queues, Contents::new(label.clone(), proposal));
        keys.stop_waiting(&mut etcd.queues);
        let inherited = |Record { key, lease, modified, .. }| InheritedKey { key, lease, modified };
        let inherited = records.into_iter().map(inherited).collect();
        let loss = keys.inherit(inherited, position, &label, seen, etcd, sidecar.now);

        let phase = Phase::held(Hold::adopt(handle, &keys, sidecar), &keys, &mut etcd.queues);
        let turn = handle.inner_token.map(|token| Box::new(Turn::adopted(handle.secret, token)));
        let mut ticket = Box::new(Self { phase, keys, turn, local: None });
        ticket.on_key_loss(loss, cx);
        if label.recalled {
            ticket.lose(Loss::Recalled, cx);
        }
        ticket
    }

    /// Only deletes the keys.
    pub fn for_cleanup(keys: Keys) -> Box<Self> {
        Box::new(Self { phase: Phase::Ended(Ending::default()), keys, turn: None, local: None })
    }
}

/// What callers do.
impl Ticket {
    /// Serves a handle that has been shown to be this ticket's.
    pub fn serve(&mut self, request: HandleCall, cx: &mut Context) {
        if self.waiter().is_some_and(Waiter::is_inherited) {
            // The handle shows that the earlier process had granted it.
            self.grant(Some(&request.handle), cx);
        }
        self.expire(cx);
        let (call, tag) = (request.call, request.handle.tag());
        let is_unlock = matches!(request.intent, Intent::Unlock);
        let is_current = self.follow_turn(&request, cx);
        let sidecar = &mut cx.sidecar;
        match &mut self.phase {
            Phase::Held(hold) if is_current && hold.accepts(tag, sidecar.now) => {
                hold.serve(request, &mut self.keys, sidecar);
                if is_unlock {
                    self.finish_unlock(call, cx);
                }
            }
            Phase::Ended(ending) if is_current && is_unlock => {
                ending.unlock_late(call, tag, &self.keys, sidecar.now);
                self.turn.iter_mut().for_each(|turn| turn.note_unlock());
            }
            _ => {
                let recall = self.keys.label().recalled.then_some(Loss::Recalled);
                let loss = sidecar.directory.loss_of(&request.handle).or(recall);
                let error = Error::Lost(loss.unwrap_or(Loss::Ended));
                sidecar.outbox.answer(call, request.refusal(error));
            }
        }
    }

    /// A call with the same `request_id`.
    pub fn retry(&mut self, call: LockCall, sidecar: &mut Sidecar) {
        if self.local.as_mut().is_some_and(|local| local.retry(call, sidecar)) {
            return;
        }
        match &mut self.phase {
            Phase::Waiting(waiter) => {
                call.caller.lead_to(self.keys.ticket(), &mut sidecar.directory);
                waiter.replace(call, sidecar);
            }
            Phase::Held(hold) => hold.attach(call.caller, &self.keys, sidecar),
            Phase::Idle(_) | Phase::Ended(_) => unreachable!("a claim leads to its call"),
        }
    }

    pub fn reenter(&mut self, caller: Caller, terms: Terms, sidecar: &mut Sidecar) {
        let Phase::Held(hold) = &mut self.phase else { unreachable!("only holds are re-entered") };
        hold.reenter(caller, terms, &self.keys, sidecar);
    }

    pub fn hang_up(&mut self, call: CallId, told: bool, cx: &mut Context) {
        let directory = &mut cx.sidecar.directory;
        if self.local.as_mut().is_some_and(|local| local.cancel(call, directory)) {
            return;
        }
        match &mut self.phase {
            Phase::Waiting(waiter) if waiter.call().caller.call == call => self.leave(cx),
            Phase::Held(hold) => hold.hang_up(call, told, &self.keys, &mut cx.sidecar),
            Phase::Waiting(_) | Phase::Idle(_) | Phase::Ended(_) => {}
        }
        self.end_if_unclaimed(cx);
    }

    /// Ends the calls that wait. Holds are left to run out.
    pub fn stop(&mut self, cx: &mut Context) {
        match &mut self.phase {
            Phase::Held(hold) => hold.stop(&self.keys, &mut cx.sidecar),
            Phase::Idle(_) => self.end(cx),
            _ => self.fail_waiter(Error::ShuttingDown, cx),
        }
        let Sidecar { directory, outbox, .. } = &mut cx.sidecar;
        while let Some((waiter, _)) = self.local.as_mut().and_then(|local| local.pop(directory)) {
            outbox.fail(waiter.call().caller.call, Error::ShuttingDown);
        }
    }

    /// Ends what has run out before a call can find it, since its alarm may not have gone off yet.
    pub fn expire(&mut self, cx: &mut Context) {
        if let Phase::Held(hold) = &mut self.phase {
            hold.expire(&self.keys, &mut cx.sidecar);
        }
        self.end_if_unclaimed(cx);
    }

    fn finish_unlock(&mut self, call: CallId, cx: &mut Context) {
        self.go_idle(&mut cx.sidecar);
        self.end_if_unclaimed(cx);
        match &mut self.phase {
            Phase::Ended(ending) => ending.finish_unlock(call, &self.keys, cx.sidecar.now),
            // The hold goes on for its other handles, or its caller chose not to wait for etcd.
            _ => cx.sidecar.outbox.answer(call, Answer::Unlocked { was_held: true }),
        }
        if self.offers_hand_off() {
            cx.etcd.queues.touch_queue(&self.keys.queues()[0]);
        }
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

    pub fn keys_mut(&mut self) -> &mut Keys {
        &mut self.keys
    }

    pub fn waiter(&self) -> Option<&Waiter> {
        if let Phase::Waiting(waiter) = &self.phase { Some(waiter) } else { None }
    }

    /// With those in its local queue.
    pub fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.waiter().into_iter().chain(self.local.iter().flat_map(|local| local.waiters()))
    }

    pub fn local_calls(&self) -> usize {
        self.local.as_ref().map_or(0, |local| local.waiters().len())
    }

    pub fn hold(&self) -> Option<&Hold> {
        if let Phase::Held(hold) = &self.phase { Some(hold) } else { None }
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
}

impl Phase {
    /// If an earlier process had handed off to the hold, the keys that it passed have to go first.
    fn held(hold: Hold, keys: &Keys, queues: &mut Queues) -> Self {
        if hold.is_inherited() && hold.identity().was_handed_off {
            keys.clear_passed_keys(queues);
        }
        Self::Held(hold)
    }
}
