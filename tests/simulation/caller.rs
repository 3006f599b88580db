//! Apps that lock, work, renew, unlock, retry, give up and crash.

use std::time::Duration;

use sidelock::internals::engine::{
    Answer, Call, CallId, Error, Extension, Grant, Input, LockRequest, Loss,
    format::{Handle, Mode, Terms},
};

use crate::{
    checker::roughly,
    sidecar::Process,
    tickets::Rank,
    world::{Event, Time, World, millis},
};

/// `a/b` nests under `a`, and must not block it.
const NAMES: [&str; 3] = ["a", "a/b", "c"];

/// Each run uses only some features, so that plain locks get their share of contention.
pub struct Workload {
    names: usize,
    longest_work: Duration,
    /// How likely a request is to use each of: a mode, more names, re-entry, timers, an election,
    /// a long `ttl` and `unfair`.
    features: [f64; 7],
    /// How likely a holder is to ask for new durations in place of a renewal.
    extensions: f64,
}

pub struct Caller {
    sidecar: usize,
    /// Only the latest of its scheduled turns counts.
    turn: u64,
    state: State,
    job: Option<Job>,
    spent: Vec<Spent>,
    /// The handle of a hold that ran out, which it unlocks all the same, as the clients do.
    lapsed: Option<(Handle, Terms)>,
    /// Calls with such a handle or to the wrong sidecar, and whether a grant would be a violation.
    stray_calls: Vec<(CallId, bool)>,
}

#[derive(Clone)]
pub struct Job {
    pub request: LockRequest,
    pub streaming: bool,
    pub began: Time,
    pub attempts: u32,
}

/// A handle that it has finished with.
#[derive(Clone)]
struct Spent {
    handle: Handle,
    /// The process that has confirmed its `Unlock`.
    freed_by: Option<Process>,
}

enum State {
    Idle,
    Asking(Option<CallId>),
    Holding(Work),
    Unlocking(CallId),
}

struct Work {
    handle: Handle,
    rank: Rank,
    token: i64,
    valid_until: Time,
    done_at: Time,
    /// Its `Hold` stream, or the `KeepAlive` under way.
    call: Option<CallId>,
    /// If that call is an `Extend`: when the `min_hold` that it asks for ends.
    new_min_hold: Option<Time>,
}

impl Workload {
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self {
            names: rng.usize(1..=NAMES.len()),
            longest_work: millis(rng.choice([300, 2000, 6000]).unwrap()),
            features: [0.7, 0.4, 0.5, 0.4, 0.5, 0.1, 0.75]
                .map(|often| if rng.u8(..3) == 0 { often } else { 0.0 }),
            extensions: rng.choice([0.0, 0.0, 0.4]).unwrap(),
        }
    }
}

impl Caller {
    pub fn new(sidecar: usize) -> Self {
        Self {
            sidecar,
            turn: 0,
            state: State::Idle,
            job: None,
            spent: Vec::new(),
            lapsed: None,
            stray_calls: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// A restore may bring back the keys of the spent handles that it has just sent.
    pub fn excuse_stray_calls(&mut self) {
        self.stray_calls.iter_mut().for_each(|(_, must_fail)| *must_fail = false);
    }

    /// Its open `Lock` or `Hold` call.
    pub fn listening_call(&self) -> Option<(CallId, &Job)> {
        let job = self.job.as_ref()?;
        match &self.state {
            State::Asking(call) => Some(((*call)?, job)),
            State::Holding(work) if job.streaming => Some((work.call?, job)),
            _ => None,
        }
    }
}

impl World {
    pub fn wake_caller(&mut self, caller: usize, delay: Duration) {
        self.callers[caller].turn += 1;
        self.after(delay, Event::Caller { caller, turn: self.callers[caller].turn });
    }

    pub fn step_caller(&mut self, caller: usize, turn: u64) {
        if self.callers[caller].turn != turn {
            return;
        }
        let retries = self.rng.bool();
        match self.callers[caller].state {
            State::Idle if self.now > self.busy_until => {}
            State::Idle => {
                self.unlock_lapsed(caller);
                self.replay_spent_handle(caller);
                self.callers[caller].job = Some(self.new_job());
                self.ask(caller);
            }
            State::Asking(None) => self.ask(caller),
            // It loses patience, and either retries over its open call or gives up.
            State::Asking(Some(_)) if retries && self.job(caller).request.request_id.is_some() => {
                self.ask(caller)
            }
            State::Asking(Some(call)) => {
                self.hang_up(call, false);
                self.rest(caller);
            }
            State::Holding(_) => self.work(caller),
            State::Unlocking(_) => {}
        }
    }

    pub fn on_answer(&mut self, call: CallId, answer: Answer) {
        let Some(&(caller, sidecar)) = self.calls.get(&call) else { return };
        if let Some(index) =
            self.callers[caller].stray_calls.iter().position(|(stray, _)| *stray == call)
        {
            let (_, must_fail) = self.callers[caller].stray_calls.remove(index);
            self.calls.remove(&call);
            let succeeds =
                matches!(answer, Answer::Granted(_) | Answer::Unlocked { was_held: true });
            assert!(
                !(must_fail && succeeds),
                "owner only: a spent or misdirected handle got {answer:?}"
            );
            if let Answer::Failed(Error::Invalid { .. }) = answer {
                self.count("schedule: a handle reaches a second live sidecar");
            }
            return;
        }
        let job = self.job(caller).clone();
        match (&mut self.callers[caller].state, answer) {
            (State::Asking(Some(open)), answer) if *open == call => {
                self.on_lock_answer(caller, call, answer)
            }
            (State::Holding(work), answer) if work.call == Some(call) => {
                let (rank, new_min_hold) = (work.rank, work.new_min_hold.take());
                // Its handle may not be the turn's last, or its grant may seem to be years ago.
                let may_refuse_extend = job.request.terms.unfair
                    && self.checker.was_adopted(work.token)
                    || !self.checker.trusts_wall_clocks;
                let is_open =
                    job.streaming && matches!(answer, Answer::Granted(_) | Answer::Renewed(_));
                if !is_open {
                    work.call = None;
                    self.hang_up(call, true);
                    self.checker.note_stream_end(rank, caller);
                }
                match answer {
                    Answer::Granted(grant) | Answer::Renewed(grant) => {
                        if new_min_hold.is_some() {
                            self.checker.note_extension(
                                rank,
                                job.request.terms,
                                new_min_hold,
                                true,
                            );
                        }
                        self.on_renewal(caller, sidecar, &grant)
                    }
                    Answer::Failed(Error::Lost(loss)) => {
                        self.check_loss(sidecar, &job, loss);
                        let is_asked_to = matches!(loss, Loss::Recalled | Loss::Restored);
                        let unlocks = is_asked_to && self.chance(0.7);
                        if unlocks && loss == Loss::Recalled {
                            self.count("schedule: a recalled holder unlocks");
                        }
                        self.stop_work(caller, unlocks);
                    }
                    Answer::Failed(Error::Invalid { .. }) if may_refuse_extend => {
                        self.wake_caller(caller, millis(20));
                    }
                    Answer::Failed(error @ Error::Invalid { .. }) => {
                        panic!("a good handle got: {error}")
                    }
                    _ => self.wake_caller(caller, millis(20)),
                }
            }
            (State::Unlocking(open), answer) if *open == call => {
                self.calls.remove(&call);
                let is_confirmed = matches!(answer, Answer::Unlocked { was_held: true });
                let freed_by = is_confirmed.then(|| self.process(sidecar));
                self.callers[caller].spent.last_mut().unwrap().freed_by = freed_by;
                let key_may_stay = !is_confirmed || job.request.terms.unfair;
                if key_may_stay && self.now < self.busy_until && self.chance(0.7) {
                    self.replay_spent_handle(caller);
                    // The same `request_id` and `reentry_key` again, while the key may still be there.
                    self.callers[caller].state = State::Asking(None);
                    self.callers[caller].job.as_mut().unwrap().request.note =
                        format!("again {call}");
                    return self.wake_caller(caller, millis(5));
                }
                self.rest(caller);
            }
            // A call that it has moved on from, such as a stream after `Unlock`.
            (_, Answer::Done | Answer::Failed(_)) => self.hang_up(call, true),
            // Its `Unlock` has failed, and an open stream would be renewed for ever.
            (State::Idle, Answer::Renewed(_)) => self.hang_up(call, true),
            (_, Answer::Granted(_)) if !job.streaming => self.hang_up(call, true),
            _ => {}
        }
    }

    fn new_job(&mut self) -> Job {
        let [fair_features @ .., long_ttl, unfair] =
            self.workload.features.map(|often| self.chance(often));
        let [mode, more_names, reentry, timers, election] = fair_features.map(|it| it && !unfair);
        let ttl = if long_ttl {
            31_000
        } else if unfair {
            // Only calls on the same terms share a turn.
            self.rng.choice([600, 1500, 1500, 1500]).unwrap()
        } else {
            self.rng.choice([100, 600, 600, 1500, 1500, 2600]).unwrap()
        };
        let mut names = NAMES[..self.workload.names].to_vec();
        self.rng.shuffle(&mut names);
        names.truncate(if more_names && !election { self.rng.usize(2..=3) } else { 1 });
        let mut terms = Terms::plain(millis(if reentry { 1500 } else { ttl }));
        if unfair {
            (terms.unfair, terms.max_hold) = (true, self.chance(0.1).then(|| millis(300)));
        }
        if mode && !election {
            let modes = [
                Mode::Shared,
                Mode::Shared,
                Mode::Semaphore { limit: 2 },
                Mode::Semaphore { limit: 2 },
                Mode::Semaphore { limit: 3 },
            ];
            terms.mode = self.rng.choice(modes).unwrap();
        }
        if timers && !election && !reentry {
            let mut maybe = |most| self.rng.bool().then(|| millis(self.rng.u64(100..most)));
            terms.max_hold = maybe(2000);
            terms.min_hold = maybe(3500).unwrap_or_default();
            terms.lock_delay = maybe(1500).unwrap_or_default();
            terms.guard = self.rng.bool();
        }
        let (streaming, serial) = (election || self.rng.bool(), self.next_serial());
        let request = LockRequest {
            names: names.iter().map(|name| name.parse().unwrap()).collect(),
            terms,
            wait: self
                .rng
                .choice([None, None, None, Some(0), Some(50), Some(1000)])
                .unwrap()
                .map(millis),
            request_id: self.chance(0.8).then(|| format!("request {serial}")),
            owner: String::new(),
            reentry_key: (reentry && !election).then(|| "owner".into()),
            release_on_disconnect: streaming && self.chance(0.3),
            note: format!("job {serial}"),
            value: election.then(|| format!("candidate {serial}").into()),
        };
        Job { request, streaming, began: self.now, attempts: 0 }
    }

    fn ask(&mut self, caller: usize) {
        let job = self.callers[caller].job.as_mut().unwrap();
        job.attempts += 1;
        let (request, streaming) = (Box::new(job.request.clone()), job.streaming);
        if let Some(Spent { handle, freed_by: None }) = self.callers[caller].spent.last().cloned() {
            self.note_possible_revival(caller, &handle, &request);
        }
        let call = self.call(
            caller,
            self.callers[caller].sidecar,
            if streaming { Call::Hold(request) } else { Call::Lock(request) },
        );
        self.callers[caller].state = State::Asking(call);
        if call.is_none() {
            self.wake_caller(caller, millis(30));
        } else if self.chance(0.15) {
            let patience = self.some_time(millis(500));
            self.wake_caller(caller, patience);
        } else {
            self.callers[caller].turn += 1;
        }
    }

    fn on_lock_answer(&mut self, caller: usize, call: CallId, answer: Answer) {
        let (job, sidecar) = (self.job(caller).clone(), self.callers[caller].sidecar);
        match answer {
            Answer::Queued(_) => {}
            // The grant never reaches the app. The sidecar may know that or not.
            Answer::Granted(grant) if self.chance(0.05) => {
                self.check_first_grant(sidecar, &job, &grant, false);
                let told = self.rng.bool();
                self.hang_up(call, told);
                self.callers[caller].state = State::Asking(None);
                let delay = self.some_time(millis(500));
                self.wake_caller(caller, delay);
            }
            Answer::Granted(grant) => {
                self.check_first_grant(sidecar, &job, &grant, true);
                let valid_until = self.true_time(sidecar, grant.valid_until);
                self.check_new_hold(caller, sidecar, &job, &grant);
                if !job.streaming {
                    self.hang_up(call, true);
                }
                let work = if self.chance(0.3) {
                    self.workload.longest_work.mul_f64(self.rng.f64())
                } else {
                    self.some_time(self.workload.longest_work)
                };
                let (handle, call) = (grant.handle.parse().unwrap(), job.streaming.then_some(call));
                self.callers[caller].state = State::Holding(Work {
                    rank: self.tickets.of_handle(&handle).rank,
                    handle,
                    token: grant.token,
                    valid_until,
                    done_at: self.now + work,
                    call,
                    new_min_hold: None,
                });
                self.plan_work(caller);
            }
            Answer::Failed(error) => {
                self.hang_up(call, false);
                self.check_refusal(sidecar, &job, &error);
                if matches!(error, Error::ShuttingDown | Error::StoreUnavailable(_)) {
                    self.callers[caller].state = State::Asking(None);
                    self.wake_caller(caller, millis(10));
                } else {
                    self.rest(caller);
                }
            }
            other => panic!("a waiter got {other:?}"),
        }
    }

    fn on_renewal(&mut self, caller: usize, sidecar: usize, grant: &Grant) {
        let (now, valid_until, streaming) =
            (self.now, self.true_time(sidecar, grant.valid_until), self.job(caller).streaming);
        let work = self.work_of(caller);
        let rank = work.rank;
        assert_eq!(grant.token, work.token, "a token changed");
        work.valid_until = work.valid_until.max(valid_until);
        // Even if the app has stopped by its own timer, it was told this validity.
        if valid_until > now {
            self.check_renewal(caller, rank, valid_until, streaming.then_some(sidecar));
        }
        self.plan_work(caller);
    }

    fn plan_work(&mut self, caller: usize) {
        let now = self.now;
        let work = self.work_of(caller);
        let (left, to_do) =
            (work.valid_until.saturating_sub(now), work.done_at.saturating_sub(now));
        let next = if work.call.is_some() { left } else { (left / 3).max(millis(10)) };
        self.wake_caller(caller, next.min(to_do));
    }

    fn work(&mut self, caller: usize) {
        let (now, job, own) = (self.now, self.job(caller).clone(), self.callers[caller].sidecar);
        let Work { valid_until, done_at, call, token, .. } = *self.work_of(caller);
        let handle = self.work_of(caller).handle.clone();
        if now >= valid_until {
            if call.is_none() || !job.streaming {
                self.check_loss(own, &job, Loss::Unconfirmed);
            }
            let unlocks = call.is_none() && self.rng.bool();
            self.callers[caller].lapsed = unlocks.then_some((handle, job.request.terms));
            return self.stop_work(caller, false);
        }
        if now >= done_at {
            let crashes = self.chance(0.1);
            return self.stop_work(caller, !crashes);
        }
        if self.sidecars.len() > 1 && self.chance(0.05) {
            let other = (own + 1) % self.sidecars.len();
            let stray = if self.rng.bool() {
                Call::KeepAlive(handle.clone())
            } else {
                Call::Unlock(handle.clone())
            };
            self.call_astray(caller, other, stray, true);
        }
        if job.request.value.is_some() && self.chance(0.3) {
            self.call_astray(
                caller,
                own,
                Call::Proclaim(handle.clone(), format!("{token} at {now:?}").into()),
                false,
            );
        }
        if call.is_none() {
            self.work_of(caller).new_min_hold = None;
            let call = match job.streaming {
                true => Call::Resume(handle),
                false if self.chance(self.workload.extensions) => {
                    Call::Extend(handle, self.new_extension(caller))
                }
                false => Call::KeepAlive(handle),
            };
            self.work_of(caller).call = self.call(caller, own, call);
        }
        self.plan_work(caller);
    }

    fn new_extension(&mut self, caller: usize) -> Extension {
        let request = self.job(caller).request.clone();
        let ttl = self.rng.choice([None, Some(100), Some(600), Some(2600), Some(5000)]).unwrap();
        // Several callers' `min_hold` would replace each other in an order that none of them knows.
        let min_hold = self.rng.choice([None, None, Some(0), Some(500), Some(3500)]).unwrap();
        let may_have_one = request.reentry_key.is_none() && !request.terms.unfair;
        let min_hold = min_hold.filter(|_| may_have_one).map(millis);
        let (end, rank) = (min_hold.map(|it| self.now + roughly(it)), self.work_of(caller).rank);
        self.work_of(caller).new_min_hold = end;
        self.checker.note_extension(rank, request.terms, end, false);
        Extension { ttl: ttl.map(millis), min_hold }
    }

    fn stop_work(&mut self, caller: usize, unlocks: bool) {
        let State::Holding(work) = std::mem::replace(&mut self.callers[caller].state, State::Idle)
        else {
            return;
        };
        let (job, sidecar) = (self.job(caller).clone(), self.callers[caller].sidecar);
        self.callers[caller].spent.push(Spent { handle: work.handle.clone(), freed_by: None });
        if unlocks {
            self.checker.note_unlock(work.rank, Some(caller));
            if let Some(call) = self.call(caller, sidecar, Call::Unlock(work.handle)) {
                self.callers[caller].state = State::Unlocking(call);
                return;
            }
        } else if let Some(call) = work.call {
            self.hang_up(call, true);
            self.checker.note_stream_end(work.rank, caller);
            if job.request.release_on_disconnect {
                self.checker.note_disconnect(work.rank, caller, self.now);
            }
        }
        self.rest(caller);
    }

    fn rest(&mut self, caller: usize) {
        self.callers[caller].state = State::Idle;
        let pause = self.some_time(millis(1500));
        self.wake_caller(caller, pause);
    }

    fn unlock_lapsed(&mut self, caller: usize) {
        let Some((handle, terms)) = self.callers[caller].lapsed.take() else { return };
        if terms.lock_delay.is_zero() {
            self.checker.note_unlock(self.tickets.of_handle(&handle).rank, Some(caller));
        } else {
            self.count("schedule: a hold with a lock_delay is unlocked after it ran out");
        }
        self.call_astray(caller, self.callers[caller].sidecar, Call::Unlock(handle), false);
    }

    fn replay_spent_handle(&mut self, caller: usize) {
        if !self.chance(0.3) {
            return;
        }
        let Caller { sidecar, ref spent, .. } = self.callers[caller];
        let choice = if self.rng.bool() { spent.last() } else { self.rng.choice(spent) };
        let Some(Spent { handle, freed_by: Some(process) }) = choice.cloned() else { return };
        let record = self.etcd.model.records().get(&handle.keys[0]);
        let key_stays = record.is_some_and(|record| record.created == handle.created);
        let is_upset = self.checker.is_upset(self.tickets.of_handle(&handle).rank);
        if key_stays
            && handle.inner_token.is_some()
            && process == self.process(sidecar)
            && !is_upset
        {
            self.count("schedule: an old handle meets a later hold of its turn");
        } else if key_stays || self.checker.was_removed(self.tickets.of_handle(&handle).rank) {
            // A restart may have forgotten that it was unlocked. To say so again must do no harm.
            if handle.inner_token.is_some() {
                self.count("schedule: an old unfair Unlock is replayed after a restart");
                self.call_astray(caller, sidecar, Call::Unlock(handle), false);
            }
            return;
        } else if record.is_some() {
            self.count("schedule: an old handle meets a slot's next user");
        }
        let call = if self.rng.bool() { Call::KeepAlive(handle) } else { Call::Unlock(handle) };
        self.call_astray(caller, sidecar, call, true);
    }

    fn call_astray(&mut self, caller: usize, sidecar: usize, call: Call, must_fail: bool) {
        let call = self.call(caller, sidecar, call);
        self.callers[caller].stray_calls.extend(call.map(|call| (call, must_fail)));
    }

    /// `None` if the sidecar is not listening.
    fn call(&mut self, caller: usize, sidecar: usize, call: Call) -> Option<CallId> {
        let id = self.next_serial();
        self.sidecars[sidecar].is_up().then(|| {
            self.trace(format_args!("caller {caller} calls {id}: {call:?}"));
            self.calls.insert(id, (caller, sidecar));
            self.deliver(self.process(sidecar), Input::Call(id, call));
            id
        })
    }

    fn hang_up(&mut self, call: CallId, told: bool) {
        if let Some((_, sidecar)) = self.calls.remove(&call) {
            self.trace(format_args!("call {call} hangs up, told: {told}"));
            self.deliver(self.process(sidecar), Input::Hangup { call, told });
        }
    }

    fn job(&self, caller: usize) -> &Job {
        self.callers[caller].job.as_ref().unwrap()
    }

    fn work_of(&mut self, caller: usize) -> &mut Work {
        match &mut self.callers[caller].state {
            State::Holding(work) => work,
            _ => unreachable!("caller {caller} holds nothing"),
        }
    }
}
