//! One client's commands as calls of the engine, and their answers as events.
//!
//! Like the engine it has no I/O and no clock, so the simulation runs it. `api/call/session` gives it
//! a stream.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::engine::{
    Answer, Blocker, Call, CallId, CallIds, Error, Extension, Grant, Input, LockRequest, Loss,
    format::Handle,
};

/// Chosen by the client.
pub type Id = u64;

/// Of the events that concern no command.
pub const NO_ID: Id = 0;

pub enum Command {
    Lock(Box<LockRequest>),
    Resume(Handle),
    Extend(Handle, Extension),
    Release { target: Option<Target>, is_unused: bool },
}

/// What an earlier session had asked for.
pub enum Target {
    Handle(Handle),
    Request(Box<LockRequest>),
}

#[derive(Debug)]
pub enum Event<Failure> {
    Queued(Blocker),
    Granted(Grant),
    Valid(Instant),
    /// Says whether there was a live hold.
    Released(Result<bool, Failure>),
    Failed(Failure),
    Pong,
}

/// Follows one command, and is dropped when that has ended.
pub trait Observer {
    type Failure: From<Error>;

    fn hear(&mut self, answer: &Answer);
}

/// An input for the engine.
pub struct Order {
    pub input: Input,
    /// It may overtake new calls. Inputs that are alike in this must keep their order.
    pub is_urgent: bool,
}

pub struct Session<O: Observer> {
    call_ids: CallIds,
    /// Each id that is in use has one open call.
    by_id: HashMap<Id, CallId>,
    /// Holds are renewed in about their order, which suits a tree.
    calls: BTreeMap<CallId, OpenCall<O>>,
    orders: Vec<Order>,
    unsent: VecDeque<Unsent<O::Failure>>,
    owes_pong: bool,
}

struct OpenCall<O> {
    id: Id,
    purpose: Purpose,
    observer: O,
}

enum Purpose {
    Hold {
        /// Set once it is granted.
        handle: Option<Arc<str>>,
        /// Its grant has left the sidecar.
        is_told: bool,
        unsent_validity: Option<Instant>,
    },
    Extend,
    Unlock,
    /// A try, which finds the ticket of an earlier session by its `request_id`.
    Withdraw,
}

enum Unsent<Failure> {
    Event(Id, CallId, Event<Failure>),
    /// The call has the newest, so a slow reader costs no more memory.
    Validity(CallId),
}

impl<O: Observer> Session<O> {
    pub fn new(call_ids: CallIds) -> Self {
        let (by_id, calls, orders, unsent) = Default::default();
        Self { call_ids, by_id, calls, orders, unsent, owes_pong: false }
    }

    pub fn command(&mut self, id: Id, command: Command, mut observer: O) {
        let is_release = matches!(command, Command::Release { .. });
        if let Some(error) = self.check_id(id, is_release) {
            observer.hear(&Answer::Failed(error.clone()));
            return self.send(NO_ID, 0, Event::Failed(error.into()));
        }
        let hold = Purpose::Hold { handle: None, is_told: false, unsent_validity: None };
        match command {
            Command::Lock(request) => self.open(id, Call::Hold(request), hold, observer),
            Command::Resume(handle) => self.open(id, Call::Resume(handle), hold, observer),
            Command::Extend(handle, extension) => {
                self.open(id, Call::Extend(handle, extension), Purpose::Extend, observer);
            }
            Command::Release { target, is_unused } => self.release(id, target, is_unused, observer),
        }
    }

    /// Fails a command that could not be understood, and nothing else that has its id.
    pub fn refuse(&mut self, id: Id, is_release: bool, failure: O::Failure) {
        match self.check_id(id, false) {
            None if is_release => self.send(id, 0, Event::Released(Err(failure))),
            None => self.send(id, 0, Event::Failed(failure)),
            Some(_) => self.send(NO_ID, 0, Event::Failed(failure)),
        }
    }

    pub fn ping(&mut self) {
        self.owes_pong = true;
    }

    /// No more commands will come. Releases and extensions are still finished and answered.
    pub fn close(&mut self) {
        let holds = self.calls.iter().filter(|(_, open)| open.purpose.is_hold());
        let holds: Vec<CallId> = holds.map(|(call, _)| *call).collect();
        holds.into_iter().for_each(|call| _ = self.drop_hold(call));
    }

    /// Stops renewing a hold, and leaves it to run out.
    pub fn abandon(&mut self, id: Id) {
        if let Some(&call) = self.by_id.get(&id).filter(|it| self.calls[it].purpose.is_hold()) {
            self.drop_hold(call);
        }
    }

    /// Returns true if it expects no further answer to that call.
    pub fn answer(&mut self, call: CallId, answer: Answer) -> bool {
        // An answer can cross a release.
        let Some(open) = self.calls.get_mut(&call) else { return true };
        let (id, Purpose::Hold { handle, unsent_validity, .. }) = (open.id, &mut open.purpose)
        else {
            self.finish(call, answer);
            return true;
        };
        open.observer.hear(&answer);
        let is_last =
            !matches!(answer, Answer::Queued(_) | Answer::Granted(_) | Answer::Renewed(_));
        match answer {
            Answer::Queued(blocker) => self.send(id, call, Event::Queued(blocker)),
            Answer::Granted(grant) => {
                *handle = Some(grant.handle.clone());
                self.send(id, call, Event::Granted(grant));
            }
            Answer::Renewed(grant) => {
                if unsent_validity.replace(grant.valid_until).is_none() {
                    self.unsent.push_back(Unsent::Validity(call));
                }
            }
            Answer::Failed(error) => self.end_hold(call, error),
            // Somebody has unlocked its handle in another way.
            _ => self.end_hold(call, Error::Lost(Loss::Ended)),
        }
        is_last
    }

    /// What the engine has to be given, in this order.
    pub fn take_orders(&mut self) -> Vec<Order> {
        mem::take(&mut self.orders)
    }

    /// Take one only when it can be sent: the client counts as told of a grant from then on.
    pub fn take_event(&mut self) -> Option<(Id, Event<O::Failure>)> {
        while let Some(unsent) = self.unsent.pop_front() {
            let (Unsent::Event(_, call, _) | Unsent::Validity(call)) = unsent;
            let open = self.calls.get_mut(&call).map(|open| (open.id, &mut open.purpose));
            match (unsent, open) {
                (Unsent::Validity(_), Some((id, Purpose::Hold { unsent_validity, .. }))) => {
                    return unsent_validity.take().map(|until| (id, Event::Valid(until)));
                }
                (Unsent::Event(id, _, event @ Event::Granted(_)), Some((_, purpose))) => {
                    if let Purpose::Hold { is_told, .. } = purpose {
                        *is_told = true;
                    }
                    return Some((id, event));
                }
                // Its hold has ended meanwhile, and the engine may believe that nobody was told.
                (Unsent::Validity(_) | Unsent::Event(_, _, Event::Granted(_)), _) => {}
                (Unsent::Event(id, _, event), _) => return Some((id, event)),
            }
        }
        mem::take(&mut self.owes_pong).then_some((NO_ID, Event::Pong))
    }

    pub fn has_events(&self) -> bool {
        !self.unsent.is_empty() || self.owes_pong
    }

    /// Its open commands and unsent events.
    pub fn backlog(&self) -> usize {
        self.calls.len() + self.unsent.len()
    }

    fn check_id(&self, id: Id, is_release: bool) -> Option<Error> {
        let problem = match self.by_id.get(&id).map(|call| &self.calls[call].purpose) {
            _ if id == NO_ID => "is missing; give each command a number above zero".into(),
            Some(purpose) if !(is_release && purpose.is_hold()) => {
                format!("{id} is still in use; give each command its own")
            }
            _ => return None,
        };
        Some(Error::Invalid { field: "id", problem })
    }

    fn release(&mut self, id: Id, target: Option<Target>, is_unused: bool, mut observer: O) {
        let hold = self.by_id.get(&id).copied().map(|call| (call, self.forget(call)));
        let granted = match &hold {
            Some((_, OpenCall { purpose: Purpose::Hold { handle, .. }, .. })) => handle.as_deref(),
            _ => None,
        };
        let has_handle = matches!(target, Some(Target::Handle(_)));
        match (target, granted) {
            (_, Some(own)) => self.unlock(id, parse(own), is_unused || !has_handle, observer),
            (Some(Target::Handle(handle)), _) => self.unlock(id, handle, is_unused, observer),
            (Some(Target::Request(mut request)), _) if request.request_id.is_some() => {
                (request.wait, request.release_on_disconnect) = (Some(Duration::ZERO), false);
                self.open(id, Call::Lock(request), Purpose::Withdraw, observer);
            }
            // The engine frees a grant that crosses the hang-up below.
            _ => {
                observer.hear(&Answer::Unlocked { was_held: false });
                self.send(id, 0, Event::Released(Ok(false)));
            }
        }
        // Last, or it would count as a disconnect.
        if let Some((call, mut open)) = hold {
            if matches!(open.purpose, Purpose::Hold { handle: Some(_), .. }) {
                open.observer.hear(&Answer::Done);
            }
            self.hang_up(call, &open.purpose);
        }
    }

    fn unlock(&mut self, id: Id, handle: Handle, is_unused: bool, observer: O) {
        // A re-entered hold shares its `min_hold` with callers who may be at work.
        if is_unused && handle.reentry.is_none() && handle.inner_token.is_none() {
            let extension = Extension { ttl: None, min_hold: Some(Duration::ZERO) };
            // The engine acts on it at once, so its answer is of no interest.
            self.order(Call::Extend(handle.clone(), extension));
        }
        self.open(id, Call::Unlock(handle), Purpose::Unlock, observer);
    }

    /// For a call that has one answer.
    fn finish(&mut self, call: CallId, answer: Answer) {
        let OpenCall { id, purpose, mut observer } = self.forget(call);
        if let Purpose::Withdraw = purpose {
            let told = matches!(answer, Answer::Granted(_));
            self.orders.push(Order { input: Input::Hangup { call, told }, is_urgent: true });
        }
        let answer = match (&purpose, answer) {
            (Purpose::Withdraw, Answer::Granted(grant)) => {
                return self.unlock(id, parse(&grant.handle), true, observer);
            }
            (Purpose::Withdraw, Answer::Failed(Error::Busy(_) | Error::Lost(_))) => {
                Answer::Unlocked { was_held: false }
            }
            (_, answer) => answer,
        };
        observer.hear(&answer);
        let event = match (purpose, answer) {
            (Purpose::Extend, Answer::Granted(grant)) => Event::Valid(grant.valid_until),
            (Purpose::Extend, Answer::Failed(error)) => Event::Failed(error.into()),
            (_, Answer::Unlocked { was_held }) => Event::Released(Ok(was_held)),
            (_, Answer::Failed(error)) => Event::Released(Err(error.into())),
            (_, other) => unreachable!("the engine answered {other:?}"),
        };
        self.send(id, call, event);
    }

    fn end_hold(&mut self, call: CallId, error: Error) {
        let id = self.drop_hold(call);
        self.send(id, call, Event::Failed(error.into()));
    }

    fn drop_hold(&mut self, call: CallId) -> Id {
        let open = self.forget(call);
        self.hang_up(call, &open.purpose);
        open.id
    }

    fn open(&mut self, id: Id, call: Call, purpose: Purpose, observer: O) {
        let call = self.order(call);
        self.by_id.insert(id, call);
        self.calls.insert(call, OpenCall { id, purpose, observer });
    }

    fn order(&mut self, call: Call) -> CallId {
        let (id, is_urgent) = (self.call_ids.next(), call.has_handle());
        self.orders.push(Order { input: Input::Call(id, call), is_urgent });
        id
    }

    fn hang_up(&mut self, call: CallId, purpose: &Purpose) {
        let told = matches!(purpose, Purpose::Hold { is_told: true, .. });
        // One that is not told must not overtake its own call, or the try that replaces it.
        self.orders.push(Order { input: Input::Hangup { call, told }, is_urgent: told });
    }

    fn forget(&mut self, call: CallId) -> OpenCall<O> {
        let open = self.calls.remove(&call).expect("the call is open");
        self.by_id.remove(&open.id);
        open
    }

    fn send(&mut self, id: Id, call: CallId, event: Event<O::Failure>) {
        self.unsent.push_back(Unsent::Event(id, call, event));
    }
}

impl Purpose {
    fn is_hold(&self) -> bool {
        matches!(self, Self::Hold { .. })
    }
}

fn parse(handle: &str) -> Handle {
    handle.parse().expect("the engine issued it")
}
