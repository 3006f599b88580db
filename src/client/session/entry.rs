//! One call of the app: what it sends, what each event means for it, and when it gives up.

use std::{mem, task::Waker, time::Duration};

use tokio::sync::oneshot;

use crate::{
    client::{
        Error,
        moment::Moment,
        request::{Goal, from_proto},
        sidecar::{GRACE, SHORT_PATIENCE},
        validity::Validity,
    },
    proto::{self, Command, ExtendRequest, Grant, command::Action, event::Event, release::Target},
};

pub type Reply = oneshot::Sender<Result<(), Error>>;

pub struct Entry {
    pub state: State,
    pub retry_at: Option<Moment>,
    /// Since when it has waited for the sidecar. For a call with a `wait`, that is its start.
    pub outage_began: Option<Moment>,
    /// What the outage last looked like, unless that was silence.
    pub outage: Option<Error>,
    patience: Duration,
    /// A limit that has passed, and until when to read on.
    catch_up: Option<(Moment, Moment)>,
}

pub enum State {
    Waiting(Box<Wait>),
    Held {
        name: String,
        handle: String,
        validity: Validity,
    },
    Extending {
        request: ExtendRequest,
        validity: Validity,
        reply: Option<Reply>,
    },
    Releasing(Box<Release>),
    /// A last command for the present stream, which would otherwise renew the hold for ever.
    Parting(Box<Action>),
}

pub struct Wait {
    pub goal: Goal,
    pub owner: String,
    pub ends_at: Option<Moment>,
    pub sent: Sent,
    pub queued: Option<proto::Queued>,
    pub grant: Option<Grant>,
    pub deadline: Moment,
    pub failure: Option<Error>,
    pub caller: Waker,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    /// Or it has had a verdict, so the sidecar keeps nothing of it.
    Never,
    OnThisStream,
    Earlier,
}

pub struct Release {
    pub target: Target,
    pub is_unused: bool,
    /// The sidecar still knows the call by its id, so its request must stay out.
    pub is_open: bool,
    pub attempts: u32,
    pub reply: Option<Reply>,
}

/// What the table has to do for an entry.
pub enum Next {
    Nothing,
    Ping,
    Retry,
    Remove,
}

impl Entry {
    pub fn new(state: State, patience: Duration) -> Self {
        let outage_began = Some(Moment::now());
        Self { state, retry_at: None, outage_began, outage: None, patience, catch_up: None }
    }

    /// Lower ones are sent first.
    pub fn rank(&self) -> u8 {
        match self.state {
            State::Releasing(_) | State::Parting(_) => 0,
            State::Held { .. } => 1,
            State::Extending { .. } => 2,
            State::Waiting(_) => 3,
        }
    }

    pub fn command(&mut self) -> Option<Command> {
        let mut owner = String::new();
        let action = match &mut self.state {
            State::Waiting(wait) if wait.failure.is_none() => {
                wait.sent = if wait.sent == Sent::Never { Sent::OnThisStream } else { wait.sent };
                // A retry may get another grant.
                wait.grant = None;
                owner.clone_from(&wait.owner);
                wait.goal.action(wait.ends_at.map(Moment::left))
            }
            State::Held { handle, validity, .. } if validity.is_live() => {
                Action::Resume(handle.clone())
            }
            State::Extending { request, validity, .. } if validity.is_live() => {
                Action::Extend(request.clone())
            }
            State::Releasing(release) => release.action(),
            State::Parting(action) => *action.clone(),
            _ => return None,
        };
        Some(Command { action: Some(action), owner, ..Command::default() })
    }

    pub fn hear(&mut self, event: Event) -> Next {
        let validity = match (&mut self.state, event) {
            (State::Releasing(release), Event::Released(released)) => {
                // An earlier attempt may have worked and lost only its answer.
                let outcome = match released.error {
                    Some(failure) => Err(Error::from_failure(failure)),
                    None if released.was_held || release.attempts > 1 => Ok(()),
                    None => Err(Error::lost("ended", "it was gone before the unlock")),
                };
                return self.end_or_retry(outcome);
            }
            (State::Releasing(_) | State::Parting(_), _) => return Next::Nothing,
            (_, Event::Lost(failure) | Event::Error(failure)) => {
                return self.end_or_retry(Err(Error::from_failure(failure)));
            }
            (State::Waiting(wait), Event::Queued(queued)) => {
                wait.queued = Some(queued);
                None
            }
            (State::Waiting(wait), Event::Granted(granted)) => {
                wait.grant = granted.grant;
                granted.validity
            }
            (_, Event::Granted(granted)) => granted.validity,
            (_, Event::Valid(validity)) => Some(validity),
            _ => return Next::Nothing,
        };
        self.outage = None;
        let deadline = validity.map(|it| Moment::from_seq(it.seq) + from_proto(it.valid_for));
        let deadline = deadline.unwrap_or_default();
        match &mut self.state {
            State::Waiting(wait) => {
                self.outage_began = self.outage_began.filter(|_| wait.ends_at.is_some());
                wait.deadline = wait.deadline.max(deadline);
                wait.caller.wake_by_ref();
                if wait.grant.is_some() && !wait.has_fresh_grant() {
                    return Next::Ping;
                }
            }
            State::Held { validity, .. } => validity.raise(deadline),
            State::Extending { validity, .. } => {
                validity.raise(deadline);
                return self.end(Ok(()));
            }
            State::Releasing(_) | State::Parting(_) => {}
        }
        Next::Nothing
    }

    /// Its command has failed in a way that is worth another attempt.
    pub fn suffer(&mut self, outage: Error, since: Moment) {
        self.outage = Some(outage);
        self.outage_began.get_or_insert(since);
        if let State::Waiting(wait) = &mut self.state {
            wait.deadline = Moment::default();
        }
    }

    /// Tells the app. A waiting call stays until its caller has let go of it.
    pub fn end(&mut self, outcome: Result<(), Error>) -> Next {
        let reply = match (&mut self.state, &outcome) {
            (State::Waiting(wait), Err(error)) => {
                wait.failure.get_or_insert_with(|| error.clone());
                wait.caller.wake_by_ref();
                return Next::Nothing;
            }
            (State::Held { name, validity, .. }, Err(error)) => {
                if matches!(error, Error::Lost { cause, .. } if cause == "recalled") {
                    tracing::warn!("an operator has recalled {name:?}: stop the work and unlock");
                }
                validity.lose(error.clone().into_loss());
                None
            }
            (State::Extending { reply, .. }, _) => reply.take(),
            (State::Releasing(release), _) => release.reply.take(),
            _ => None,
        };
        let _ = reply.map(|reply| reply.send(outcome));
        Next::Remove
    }

    /// When it expires or gives up. `silent_since` is that of the oldest unanswered ping.
    pub fn limit(
        &self,
        now: Moment,
        silent_since: Option<Moment>,
        has_answered: bool,
    ) -> Option<Moment> {
        let short = self.patience.min(SHORT_PATIENCE);
        let (patience, earliest) = match &self.state {
            State::Held { validity, .. } => return Some(validity.deadline().unwrap_or(now)),
            State::Parting(_) => return None,
            State::Waiting(wait) if wait.failure.is_some() || wait.has_fresh_grant() => {
                return None;
            }
            State::Waiting(wait) => match wait.ends_at {
                // A sidecar that has never answered may be starting, as beside a cron job.
                Some(end) => (if has_answered { short } else { self.patience }, end + GRACE),
                None => (self.patience, Moment::default()),
            },
            State::Extending { .. } => (self.patience, Moment::default()),
            State::Releasing(_) => (short, Moment::default()),
        };
        let patience = if self.outage.is_some() { patience } else { patience.max(GRACE) };
        Some(earliest.max(self.outage_began.or(silent_since)? + patience))
    }

    /// The limit, or later if that was noticed late: what arrived meanwhile is still unread.
    pub fn after_catching_up(&mut self, limit: Moment, now: Moment) -> Moment {
        self.catch_up.take_if(|(passed, _)| *passed != limit);
        if now < limit {
            limit
        } else {
            self.catch_up.get_or_insert((limit, limit.caught_up(now))).1
        }
    }

    /// The sidecar has forgotten its id.
    pub fn leave_stream(&mut self) {
        match &mut self.state {
            State::Waiting(wait) if wait.sent != Sent::Never => wait.sent = Sent::Earlier,
            State::Releasing(release) => release.is_open = false,
            _ => {}
        }
    }

    fn end_or_retry(&mut self, outcome: Result<(), Error>) -> Next {
        if let Err(outage @ Error::Unavailable(_)) = outcome {
            self.suffer(outage, Moment::now());
            return Next::Retry;
        }
        if let State::Waiting(wait) = &mut self.state {
            wait.sent = Sent::Never;
        }
        self.end(outcome)
    }
}

impl Wait {
    pub fn has_fresh_grant(&self) -> bool {
        self.grant.as_ref().is_some_and(|it| self.deadline.left() > from_proto(it.valid_for) / 2)
    }

    /// `None` if the sidecar has nothing to free.
    pub fn withdraw(self) -> Option<Release> {
        let target = match self.grant {
            Some(grant) => Target::Handle(grant.handle),
            None if self.sent == Sent::Never => return None,
            None => self.goal.into(),
        };
        let is_open = self.sent == Sent::OnThisStream;
        Some(Release { target, is_unused: true, is_open, attempts: 0, reply: None })
    }
}

impl Release {
    pub fn action(&mut self) -> Action {
        self.attempts += 1;
        let is_needed = !mem::take(&mut self.is_open) || matches!(self.target, Target::Handle(_));
        let target = is_needed.then(|| self.target.clone());
        Action::Release(proto::Release { unused: self.is_unused, target })
    }
}
