//! The callers' side of the driver.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::Stream;

use super::{
    inbox::{InboxLane, Postbox},
    mailbox::Mailbox,
};
use crate::engine::{
    Answer, Blocker, Call, CallId, Error, Extension, Grant, Input, LockRequest, TokenQuery,
    format::Handle,
};

/// The engine, as async calls. Dropping a call cancels it.
#[derive(Clone)]
pub struct Locks {
    driver: Postbox,
    last_call: Arc<AtomicU64>,
}

/// Ends without an error after an unlock.
pub struct HoldStream(Option<OpenCall>);

#[derive(Debug)]
pub enum HoldEvent {
    Queued(Blocker),
    Granted(Grant),
    Renewed(Grant),
}

struct OpenCall {
    id: CallId,
    mailbox: Arc<Mailbox>,
    /// Set for the calls whose end the engine has to hear of.
    driver: Option<(Postbox, InboxLane)>,
    told: bool,
}

impl Locks {
    pub(super) fn new(driver: Postbox) -> Self {
        Self { driver, last_call: Arc::default() }
    }

    pub async fn lock(&self, request: LockRequest) -> Result<Grant, Error> {
        self.grant(Call::Lock(Box::new(request))).await
    }

    pub fn hold(&self, request: LockRequest) -> HoldStream {
        HoldStream(Some(self.open(Call::Hold(Box::new(request)))))
    }

    pub fn resume(&self, handle: Handle) -> HoldStream {
        HoldStream(Some(self.open(Call::Resume(handle))))
    }

    pub async fn keep_alive(&self, handle: Handle) -> Result<Grant, Error> {
        self.grant(Call::KeepAlive(handle)).await
    }

    pub async fn extend(&self, handle: Handle, extension: Extension) -> Result<Grant, Error> {
        self.grant(Call::Extend(handle, extension)).await
    }

    /// Says whether the hold was live.
    pub async fn unlock(&self, handle: Handle) -> Result<bool, Error> {
        Ok(self.ask(Call::Unlock(handle)).await? == Answer::Unlocked { was_held: true })
    }

    pub async fn proclaim(&self, handle: Handle, value: Bytes) -> Result<(), Error> {
        self.ask(Call::Proclaim(handle, value)).await.map(drop)
    }

    /// `None` unless a turn of this process has the token.
    pub async fn is_current(&self, query: TokenQuery) -> Result<Option<bool>, Error> {
        match self.ask(Call::Query(query)).await? {
            Answer::IsCurrent(is_current) => Ok(is_current),
            other => unreachable!("the engine answered a query with {other:?}"),
        }
    }

    async fn grant(&self, call: Call) -> Result<Grant, Error> {
        match self.ask(call).await? {
            Answer::Granted(grant) => Ok(grant),
            other => unreachable!("the engine answered a request for a grant with {other:?}"),
        }
    }

    async fn ask(&self, call: Call) -> Result<Answer, Error> {
        let mut call = self.open(call);
        match poll_fn(|context| call.poll_answer(context)).await {
            Answer::Failed(error) => Err(error),
            answer => Ok(answer),
        }
    }

    fn open(&self, call: Call) -> OpenCall {
        let id = self.last_call.fetch_add(1, Ordering::Relaxed);
        let streaming = matches!(call, Call::Hold(_) | Call::Resume(_));
        let is_new = matches!(call, Call::Lock(_) | Call::Hold(_));
        let lane = if is_new || matches!(call, Call::Query(_)) {
            InboxLane::NewCall
        } else {
            InboxLane::Urgent
        };
        let driver = (streaming || is_new).then(|| (self.driver.clone(), lane));
        let mailbox = Arc::new(Mailbox::new(streaming));
        self.driver.call(lane, id, call, &mailbox);
        OpenCall { id, mailbox, driver, told: false }
    }
}

impl Stream for HoldStream {
    type Item = Result<HoldEvent, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(call) = &mut self.0 else { return Poll::Ready(None) };
        let item = match ready!(call.poll_answer(context)) {
            Answer::Queued(blocker) => Some(Ok(HoldEvent::Queued(blocker))),
            Answer::Granted(grant) => Some(Ok(HoldEvent::Granted(grant))),
            Answer::Renewed(grant) => Some(Ok(HoldEvent::Renewed(grant))),
            Answer::Failed(error) => Some(Err(error)),
            Answer::Done | Answer::Unlocked { .. } | Answer::IsCurrent(_) => None,
        };
        if !matches!(item, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(item)
    }
}

impl OpenCall {
    fn poll_answer(&mut self, context: &Context<'_>) -> Poll<Answer> {
        let answer = ready!(self.mailbox.poll_answer(context));
        self.told |= matches!(answer, Answer::Granted(_));
        Poll::Ready(answer)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if let Some((driver, lane)) = &self.driver {
            // After a grant it may release the lock. Before one, it must not overtake its call.
            let lane = if self.told { InboxLane::Urgent } else { *lane };
            driver.post(lane, Input::Hangup { call: self.id, told: self.told });
        }
    }
}
