//! The app's end of an entry. Dropping it frees whatever the entry stands for.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use tokio::{runtime::Handle, sync::oneshot};

use super::{
    Session,
    entry::{Entry, Release, Reply, Sent, State, Wait},
    table::Id,
};
use crate::{
    client::{
        Error, Queued,
        moment::Moment,
        owner,
        request::{Goal, Waiting},
        validity::Validity,
    },
    proto::{self, Candidate, ExtendRequest, Grant, LockRequest, release::Target},
};

pub struct Call {
    pub session: Arc<Session>,
    /// Unset once it has let go.
    id: Option<Id>,
    patience: Duration,
    /// Set once the app has the grant. It outlasts the entry, as a lost hold is released too.
    handle: Option<String>,
}

enum News {
    Queued(proto::Queued),
    Granted(Grant, Validity),
}

impl Call {
    pub async fn acquire(
        session: Arc<Session>,
        patience: Duration,
        goal: Goal,
        mut waiting: Waiting,
    ) -> Result<(Self, Grant, Validity), Error> {
        let wait = Wait {
            goal: goal.with_request_id(),
            owner: owner::given_or_current(waiting.owner),
            ends_at: waiting.limit.map(|limit| Moment::now() + limit),
            sent: Sent::Never,
            queued: None,
            grant: None,
            deadline: Moment::default(),
            failure: None,
            caller: Waker::noop().clone(),
        };
        let mut call = Self::start(session, patience, State::Waiting(wait.into()));
        loop {
            match poll_fn(|context| call.poll_news(context.waker())).await? {
                News::Granted(grant, validity) => return Ok((call, grant, validity)),
                News::Queued(queued) => {
                    waiting.on_queued.take().inspect(|notify| notify(Queued::new(queued)));
                }
            }
        }
    }

    pub async fn extend(&self, request: ExtendRequest, validity: Validity) -> Result<(), Error> {
        let (reply, answer) = oneshot::channel();
        let state = State::Extending { request, validity, reply: Some(reply) };
        let _call = Self::start(self.session.clone(), self.patience, state);
        self.session.wait_for(answer).await
    }

    pub async fn release(mut self) -> Result<(), Error> {
        let (reply, answer) = oneshot::channel();
        self.let_go(reply).ok_or_else(Error::no_runtime)?.wait_for(answer).await
    }

    fn start(session: Arc<Session>, patience: Duration, state: State) -> Self {
        let mut table = session.table.lock();
        let id = table.new_id();
        table.put(id, Entry::new(state, patience));
        drop(table);
        Self { session, id: Some(id), patience, handle: None }
    }

    /// A grant's age is judged here, because the app may have left this future alone for long.
    fn poll_news(&mut self, caller: &Waker) -> Poll<Result<News, Error>> {
        let mut table = self.session.table.lock();
        let entry = self.id.and_then(|id| table.get(id)).expect("only its call removes a wait");
        let State::Waiting(wait) = &mut entry.state else { unreachable!("it has no grant yet") };
        if let Some(queued) = wait.queued.take() {
            return Poll::Ready(Ok(News::Queued(queued)));
        }
        if let Some(failure) = &wait.failure {
            return Poll::Ready(Err(failure.clone()));
        }
        let is_fresh = wait.has_fresh_grant();
        let Some(grant) = wait.grant.take_if(|_| is_fresh) else {
            wait.caller.clone_from(caller);
            return Poll::Pending;
        };
        let deadline = wait.deadline;
        let validity = Validity::new(deadline);
        let (Goal::Lock(LockRequest { name, .. }) | Goal::Lead(Candidate { name, .. })) =
            &wait.goal;
        entry.state = State::Held {
            name: name.clone(),
            handle: grant.handle.clone(),
            validity: validity.clone(),
        };
        table.wake_by(deadline);
        self.handle = Some(grant.handle.clone());
        Poll::Ready(Ok(News::Granted(grant, validity)))
    }

    /// Returns the session that sends the release, if one is needed.
    fn let_go(&mut self, reply: Reply) -> Option<Arc<Session>> {
        let id = self.id.take()?;
        let mut table = self.session.table.lock();
        let mut release = match (table.take(id).map(|entry| entry.state), self.handle.take()) {
            (_, Some(handle)) => {
                let target = Target::Handle(handle);
                Release { target, is_unused: false, is_open: true, attempts: 0, reply: None }
            }
            (Some(State::Waiting(wait)), None) => wait.withdraw()?,
            _ => return None,
        };
        release.reply = Some(reply);
        let entry = Entry::new(State::Releasing(release.into()), self.patience);
        if table.is_closed {
            drop(table);
            return self.session.janitor.as_ref()?.take_over(vec![entry]);
        }
        table.put(id, entry);
        Some(self.session.clone())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.id.is_none() {
            return;
        }
        let (reply, mut answer) = oneshot::channel();
        let Some(carrier) = self.let_go(reply) else { return };
        match (Handle::try_current(), &self.session.janitor) {
            // If that shuts down first, its driver sees to the release.
            (Ok(runtime), _) if carrier.runs_on(&runtime) => {}
            (Ok(runtime), _) if Arc::ptr_eq(&carrier, &self.session) => {
                runtime.spawn(async move { carrier.wait_for(answer).await });
            }
            // The program may be about to exit.
            (_, Some(janitor)) => {
                carrier.block_until(janitor.exit_at(), || answer.try_recv().is_ok())
            }
            (_, None) => {}
        }
    }
}
