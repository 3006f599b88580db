//! A `Hold` call, read as it goes so that each message has the time of its arrival.

use std::time::{Duration, SystemTime};

use sidelock::internals::proto::{
    HoldRequest, Queued, hold_request::Target, hold_response::Event,
    lock_service_client::LockServiceClient,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, transport::Channel};

use super::{Grant, in_time, now, pause, verdict};

/// Long enough for a wrong grant to arrive.
const QUIET: Duration = Duration::from_millis(400);

/// Dropping it cancels the call.
pub struct Hold {
    history: watch::Receiver<History>,
    _reading: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug)]
pub struct End {
    /// `OK`, or the error's [`verdict`].
    pub verdict: String,
    pub message: String,
    pub heard: SystemTime,
}

#[derive(Debug, Default)]
struct History {
    queued: Option<Queued>,
    /// The grant, then each renewal.
    grants: Vec<Grant>,
    end: Option<End>,
}

impl Hold {
    pub(super) fn open(client: LockServiceClient<Channel>, target: Target) -> Self {
        let (recorder, history) = watch::channel(History::default());
        let reading = tokio::spawn(async move {
            let (message, verdict) = match record(client, target, &recorder).await {
                Ok(()) => (String::new(), "OK".into()),
                Err(status) => (status.message().into(), verdict(status)),
            };
            let end = End { verdict, message, heard: now() };
            recorder.send_modify(|history| history.end = Some(end));
        });
        Self { history, _reading: AbortOnDropHandle::new(reading) }
    }

    pub async fn queued(&self) -> Queued {
        let is_placed = |history: &History| history.queued.is_some() || !history.grants.is_empty();
        let queued = self.until("the call is placed", |history| is_placed(history).then_some(()));
        queued.await;
        self.history.borrow().queued.clone().expect("the call was granted without waiting")
    }

    pub async fn granted(&self) -> Grant {
        self.until("the call is granted", |history| history.grants.first().cloned()).await
    }

    /// Waits for a renewal that arrives after `moment`.
    pub async fn renewed_after(&self, moment: SystemTime) -> Grant {
        let fresh = |history: &History| history.grants.last().filter(|g| g.heard > moment).cloned();
        self.until("the hold is renewed", fresh).await
    }

    pub async fn end(&self) -> End {
        self.until("the call ends", |history| history.end.clone()).await
    }

    pub fn was_granted(&self) -> bool {
        !self.history.borrow().grants.is_empty()
    }

    /// The last validity received.
    pub fn expires(&self) -> SystemTime {
        self.history.borrow().grants.last().expect("the call was granted").expires
    }

    pub async fn assert_waiting(&self) {
        pause(QUIET).await;
        let history = self.history.borrow();
        assert!(history.grants.is_empty() && history.end.is_none(), "not waiting: {history:?}");
    }

    /// Asserts that the stream is open, and that no validity ran out before the next arrived.
    pub fn assert_unbroken(&self) {
        let history = self.history.borrow();
        assert!(history.end.is_none(), "the hold ended: {:?}", history.end);
        for [earlier, later] in history.grants.array_windows() {
            assert!(later.heard < earlier.expires, "a gap between {earlier:?} and {later:?}");
        }
    }

    async fn until<T>(&self, what: &str, find: impl Fn(&History) -> Option<T>) -> T {
        let mut history = self.history.clone();
        let is_decided = |history: &History| find(history).is_some() || history.end.is_some();
        let history = in_time(what, history.wait_for(is_decided)).await.unwrap();
        find(&history).unwrap_or_else(|| panic!("waited until {what}, but: {:?}", history.end))
    }
}

async fn record(
    mut client: LockServiceClient<Channel>,
    target: Target,
    recorder: &watch::Sender<History>,
) -> Result<(), Status> {
    let mut stream = client.hold(HoldRequest { target: Some(target) }).await?.into_inner();
    while let Some(message) = stream.message().await? {
        recorder.send_modify(|history| match message.event.unwrap() {
            Event::Queued(queued) => history.queued = Some(queued),
            Event::Granted(grant) | Event::Renewed(grant) => history.grants.push(grant.into()),
        });
    }
    Ok(())
}
