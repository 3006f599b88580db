//! Waits for a grant, through broken connections and restarts of the sidecar.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    Error, Guard, Queued,
    request::Waiting,
    sidecar::{ANSWER_LIMIT, RETRY_PAUSE, Sidecar},
    stream::{Event, Target, valid_until},
};
use crate::proto;

/// The sidecar gives etcd this long, however short the `wait`.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);
/// For the sidecar to say that `wait` ran out. Only a frozen one uses it up.
const VERDICT_LIMIT: Duration = Duration::from_secs(2);

pub async fn acquire(sidecar: &Sidecar, target: Target, waiting: Waiting) -> Result<Guard, Error> {
    let mut call = Call {
        sidecar,
        target,
        waiting,
        request_id: Uuid::new_v4().to_string(),
        started: Instant::now(),
        last_served: Instant::now(),
        is_over: false,
    };
    loop {
        match call.attempt().await {
            Err(Error::Unavailable(_)) if call.may_retry() => sleep(RETRY_PAUSE).await,
            outcome => {
                call.is_over = true;
                return outcome;
            }
        }
    }
}

struct Call<'a> {
    sidecar: &'a Sidecar,
    target: Target,
    waiting: Waiting,
    /// The same for every attempt, so that a retry finds the ticket of the one before.
    request_id: String,
    started: Instant,
    /// When the present outage began.
    last_served: Instant,
    is_over: bool,
}

impl Drop for Call<'_> {
    /// A grant may be on its way to a cancelled call, and would block others for its whole `ttl`.
    fn drop(&mut self) {
        if !self.is_over {
            let (target, request_id) = (self.target.clone(), self.request_id.clone());
            self.sidecar.clean_up(target.withdraw(self.sidecar.channel(), request_id));
        }
    }
}

impl Call<'_> {
    async fn attempt(&mut self) -> Result<Guard, Error> {
        let open = async {
            let (target, request_id) = (self.target.clone(), self.request_id.clone());
            let mut stream = target.open(self.sidecar.channel(), request_id, self.left()).await?;
            Ok((stream.next().await?, stream))
        };
        let limit = self.silence_limit().min(ANSWER_LIMIT);
        let (mut event, mut stream) = self.sidecar.answer_within(limit, open).await?;
        loop {
            match event {
                Event::Queued(queued) => self.notify(queued),
                // After a stale grant comes either a fresh one or word of the loss.
                Event::Grant(grant) => {
                    if let Some(until) = valid_until(&grant) {
                        let handle = self.target.handle(&grant);
                        return Ok(Guard::new(self.sidecar.clone(), stream, handle, grant, until));
                    }
                }
            }
            let next = self.sidecar.answer_within(self.silence_limit(), stream.next()).await;
            self.last_served = Instant::now();
            event = next?;
        }
    }

    fn may_retry(&self) -> bool {
        let patient = self.last_served.elapsed() < self.sidecar.patience;
        match self.left() {
            Some(left) => !left.is_zero() || (patient && !self.sidecar.has_answered()),
            None => patient,
        }
    }

    fn left(&self) -> Option<Duration> {
        Some(self.waiting.limit?.saturating_sub(self.started.elapsed()))
    }

    fn silence_limit(&self) -> Duration {
        self.left().unwrap_or(Duration::MAX).max(SHORTEST_ATTEMPT).saturating_add(VERDICT_LIMIT)
    }

    fn notify(&self, proto::Queued { name, ahead, holder, holder_note }: proto::Queued) {
        if let Some(notify) = &self.waiting.on_queued {
            notify(Queued { name, ahead, holder, holder_note });
        }
    }
}
