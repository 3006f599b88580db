//! Waits for a grant, through broken connections and restarts of the sidecar.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use super::{
    Error, Guard, Queued,
    clean_up::{CleanUp, Leftover},
    clock::{SidecarClock, after, by},
    moment::Moment,
    owner,
    request::Waiting,
    sidecar::{GRACE, RETRY_PAUSE, Sidecar},
    stream::{Event, Goal, Handle, Stream, Target},
};
use crate::proto::{self, Grant};

pub async fn acquire(sidecar: &Sidecar, goal: Goal, mut waiting: Waiting) -> Result<Guard, Error> {
    let target = Target::new(goal, &waiting.owner.take().unwrap_or_else(owner::current));
    let withdrawal = CleanUp::new(sidecar.clone(), Leftover::Wait(target.clone().into()));
    let started = Instant::now();
    let mut call =
        Acquisition { sidecar, target, waiting, started, outage_began: started, outage: None };
    loop {
        let outcome = match call.attempt().await {
            Ok(guard) => Ok(guard),
            Err(Setback::Silence) => return Err(call.outage.unwrap_or_else(|| sidecar.silence())),
            Err(Setback::Error(outage @ Error::Unavailable(_)))
                if Instant::now() < call.limit() =>
            {
                call.outage = Some(outage);
                sleep(RETRY_PAUSE).await;
                continue;
            }
            Err(Setback::Error(error)) => Err(error),
        };
        // A verdict leaves no ticket, and what an outage leaves is out of reach.
        withdrawal.dismiss();
        return outcome;
    }
}

struct Acquisition<'a> {
    sidecar: &'a Sidecar,
    target: Target,
    waiting: Waiting,
    started: Instant,
    outage_began: Instant,
    /// What the present outage last looked like.
    outage: Option<Error>,
}

enum Setback {
    Error(Error),
    /// Time is up and the request is still open, so it may yet be granted.
    Silence,
}

impl Acquisition<'_> {
    async fn attempt(&mut self) -> Result<Guard, Setback> {
        let asked_at = Moment::now();
        let open = self.target.clone().open(self.sidecar.channel(), self.left());
        let mut stream = self.answer(open).await?;
        let mut event = self.answer(stream.next()).await?;
        loop {
            (self.outage_began, self.outage) = (Instant::now(), None);
            match event {
                Event::Grant(grant) => return self.accept(stream, grant, asked_at).await,
                Event::Queued(queued) => self.notify(queued),
            }
            let next = self.turn(&mut stream).await;
            self.outage_began = Instant::now();
            event = next?;
        }
    }

    async fn turn(&self, stream: &mut Stream) -> Result<Event, Setback> {
        if self.waiting.limit.is_some() {
            return self.answer(stream.next()).await;
        }
        tokio::select! {
            biased;
            event = stream.next() => self.sidecar.heard(event).map_err(Setback::Error),
            () = self.sidecar.frozen() => Err(Setback::Silence),
        }
    }

    async fn accept(
        &self,
        stream: Stream,
        mut grant: Grant,
        asked_at: Moment,
    ) -> Result<Guard, Setback> {
        let handle = self.target.handle(&grant);
        let mut clock = SidecarClock::new(asked_at, &grant);
        // After a long wait, nothing says how long ago the grant was sent.
        let mut should_ask = clock.is_in_doubt(&grant);
        while should_ask {
            let asked_at = Moment::now();
            grant = self.confirm(&handle).await?;
            clock.learn(asked_at, &grant);
            should_ask = clock.deadline(&grant) <= Moment::now();
            if should_ask && Instant::now() >= self.limit() {
                return Err(Setback::Silence);
            }
        }
        Ok(Guard::new(self.sidecar.clone(), stream, handle, grant, clock))
    }

    async fn confirm(&self, handle: &Handle) -> Result<Grant, Setback> {
        let answer = self.answer(handle.clone().keep_alive(self.sidecar.channel())).await;
        if let Err(Setback::Error(Error::Lost { .. })) = answer {
            // A recalled hold keeps its name until it is unlocked or its validity has passed.
            let _ = timeout(GRACE, handle.clone().release(self.sidecar.channel())).await;
        }
        answer
    }

    async fn answer<T>(
        &self,
        answer: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Setback> {
        let shortest = if self.outage.is_some() { RETRY_PAUSE } else { GRACE };
        let answer = by(self.limit().max(Instant::now() + shortest), answer).await;
        self.sidecar.heard(answer.ok_or(Setback::Silence)?).map_err(Setback::Error)
    }

    /// When to give up on a sidecar that has given no verdict.
    fn limit(&self) -> Instant {
        let Some(wait) = self.waiting.limit else {
            return after(self.outage_began, self.sidecar.patience);
        };
        // One that has never answered may be starting, as beside a cron job that tries once.
        let is_known = self.sidecar.has_answered();
        let least = if is_known { self.sidecar.short_patience() } else { self.sidecar.patience };
        after(self.started, wait.saturating_add(GRACE).max(least))
    }

    fn left(&self) -> Option<Duration> {
        Some(self.waiting.limit?.saturating_sub(self.started.elapsed()))
    }

    fn notify(&mut self, queued: proto::Queued) {
        let proto::Queued { name, ahead, holder, holder_note, holder_owner, other_limit } = queued;
        let other_limit = Some(other_limit).filter(|limit| *limit > 0);
        if let Some(notify) = self.waiting.on_queued.take() {
            notify(Queued { name, ahead, holder, holder_note, holder_owner, other_limit });
        }
    }
}
