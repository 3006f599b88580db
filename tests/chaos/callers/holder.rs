//! One call, from asking to leaving.

use std::time::SystemTime;

use etcd_client::{Compare, CompareOp, Txn, TxnOp};
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt};
use sidelock::internals::proto::Grant;
use tokio::time::timeout;

use super::{
    World,
    api::{Api, Failure, Messages},
    plan::{Ending, Plan},
};
use crate::history::{CallId, MILLISECOND, Micros, SECOND, Step, Way, duration, millis, sleep};

const ATTEMPTS: usize = 20;
const RETRY_GAP: Micros = 100 * MILLISECOND;
const PROBE_GAP: Micros = 20 * MILLISECOND;
/// Enough for an engine to have seen to its timers, and for what it then said to have arrived.
const ROUND_TRIPS: usize = 3;

struct Holder<'a> {
    world: &'a World,
    api: &'a Api,
    plan: &'a Plan,
    call: CallId,
    rng: Rng,
    grant: Grant,
    until: Micros,
    stream: Option<Messages>,
}

/// Says whether the lock was granted.
pub async fn carry_out(world: &World, api: &Api, plan: &Plan, rng: &mut Rng) -> bool {
    let Some(outer) = Holder::acquire(world, api, plan, rng.fork()).await else { return false };
    let reenter = async {
        let plan = plan.reentry(rng)?;
        Holder::acquire(world, api, &plan, rng.fork()).await?.hold().await;
        Some(())
    };
    tokio::join!(outer.hold(), reenter);
    true
}

impl<'a> Holder<'a> {
    async fn acquire(world: &'a World, api: &'a Api, plan: &'a Plan, rng: Rng) -> Option<Self> {
        let (call, grant) = (world.ask(&plan.ask), Grant::default());
        let mut holder = Self { world, api, plan, call, rng, grant, until: 0, stream: None };
        let id = if plan.has_request_id { uuid::Uuid::new_v4().to_string() } else { String::new() };
        for attempt in 1.. {
            let may_retry = plan.has_request_id && attempt < ATTEMPTS;
            let patience = plan.hang_up_after.filter(|_| attempt == 1).unwrap_or(Micros::MAX);
            match timeout(duration(patience), holder.wait_for_grant(&id)).await {
                Ok(Ok(())) => break,
                Err(_) if may_retry => {}
                Ok(Err(Failure::Unavailable(_))) if may_retry => sleep(RETRY_GAP).await,
                Ok(Err(failure)) => {
                    holder.note_failure(failure);
                    return None;
                }
                Err(_) => {
                    holder.note(Step::Cancelled);
                    return None;
                }
            }
            holder.note(Step::Retried);
        }
        Some(holder)
    }

    async fn wait_for_grant(&mut self, request_id: &str) -> Result<(), Failure> {
        let mut messages = self.api.ask(self.call, self.plan, request_id).await?;
        loop {
            match next(&mut messages).await? {
                None => self.note(Step::Queued),
                grant => {
                    self.accept(grant);
                    self.stream = (self.plan.ask.way != Way::Unary).then_some(messages);
                    return Ok(());
                }
            }
        }
    }

    async fn hold(mut self) {
        let outcome = self.work().await;
        self.write();
        if let Err(failure) = outcome {
            return self.note_failure(failure);
        }
        if self.plan.ending != Ending::Unlock {
            self.note(Step::Abandoned);
            self.stream = None;
        }
        match self.plan.ending {
            Ending::Unlock => self.unlock().await,
            Ending::Abandon => {}
            Ending::Oversleep => self.oversleep().await,
        }
    }

    async fn work(&mut self) -> Result<(), Failure> {
        let end = self.now() + self.plan.work;
        self.write();
        self.write_under_guard().await;
        if self.plan.ask.way == Way::Campaign && self.rng.bool() {
            match self.api.proclaim(self.call, &self.grant.handle).await {
                Ok(()) | Err(Failure::Unavailable(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        let mut wants_takeover = self.plan.takes_over;
        while self.now() < end && !self.world.calm.is_cancelled() {
            let outcome = if self.plan.ask.way == Way::Unary {
                self.renew(end).await
            } else if self.stream.is_none() || std::mem::take(&mut wants_takeover) {
                self.resume().await
            } else {
                self.listen(end).await
            };
            match outcome {
                Err(Failure::Unavailable(_)) if self.now() < self.until => sleep(RETRY_GAP).await,
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn renew(&mut self, end: Micros) -> Result<(), Failure> {
        let due = self.now() + PROBE_GAP.max((self.until - self.now()) / 3);
        self.world.history.sleep_until(due.min(end)).await;
        if due < end {
            let grant = self.api.keep_alive(&self.grant.handle).await?;
            self.accept(grant);
        }
        Ok(())
    }

    async fn resume(&mut self) -> Result<(), Failure> {
        let mut messages = self.api.resume(self.plan.ask.way, &self.grant.handle).await?;
        let grant = next(&mut messages).await?;
        self.accept(grant);
        self.stream = Some(messages);
        Ok(())
    }

    /// Waits for the next message. Once the validity has run out, one is owed.
    async fn listen(&mut self, end: Micros) -> Result<(), Failure> {
        let mut stream = self.stream.take().expect("an open stream");
        let message = tokio::select! {
            biased;
            message = next(&mut stream) => Some(message?),
            () = self.world.history.sleep_until(end.min(self.until)) => None,
        };
        let message = match message {
            None if self.now() >= self.until => Some(self.await_notice(&mut stream).await?),
            message => message,
        };
        self.accept(message.flatten());
        self.stream = Some(stream);
        Ok(())
    }

    /// Notice binds only a sidecar that runs, so this gathers proof that it does.
    async fn await_notice(&mut self, stream: &mut Messages) -> Result<Option<Grant>, Failure> {
        loop {
            let since = self.now();
            let mut is_running = true;
            for _ in 0..ROUND_TRIPS {
                let refusal = self.api.keep_alive(&self.world.stray_handle).await;
                is_running &= matches!(refusal, Err(Failure::Unexpected(_)));
            }
            sleep(PROBE_GAP).await;
            if let Some(message) = next(stream).now_or_never() {
                return message;
            }
            // A session's validity can end before the sidecar's, by as long as a command took.
            if is_running && !self.api.has_session() {
                self.note(Step::Unwarned { since });
            }
        }
    }

    async fn oversleep(&mut self) {
        self.world.history.sleep_until(self.until + millis(&mut self.rng, 0..1200)).await;
        self.write();
        self.write_under_guard().await;
        match self.api.keep_alive(&self.grant.handle).await {
            Ok(grant) => self.accept(grant),
            Err(failure) => self.note_failure(failure),
        }
        self.unlock().await;
    }

    async fn unlock(&mut self) {
        self.note(Step::Unlocking);
        for attempt in 0..ATTEMPTS {
            match self.api.unlock(self.plan.ask.way, &self.grant.handle).await {
                Ok(was_held) if attempt == 0 => self.note(Step::Unlocked { was_held }),
                Ok(_) => {}
                Err(Failure::Unavailable(_)) => {
                    sleep(RETRY_GAP).await;
                    continue;
                }
                Err(failure) => self.note_failure(failure),
            }
            // A repeat must be harmless, though the next in line may have the same key by now.
            if self.rng.u8(..10) > 0 {
                return;
            } else if self.plan.ask.unfair {
                // Long enough to meet a later hold of the same turn, perhaps after a restart.
                sleep(millis(&mut self.rng, 0..600)).await;
            }
        }
    }

    fn write(&self) {
        let token = self.grant.fencing_token;
        self.world.resource.write(&self.world.history, self.call, &self.plan.ask, token);
    }

    async fn write_under_guard(&mut self) {
        let Some(guard) = &self.grant.guard else { return };
        let is_there = |key: &String| {
            Compare::create_revision(key.as_str(), CompareOp::Equal, guard.create_revision)
        };
        let txn = Txn::new()
            .when(guard.keys.iter().map(is_there).collect::<Vec<_>>())
            .and_then([TxnOp::put("app/guarded", self.call.to_string(), None)]);
        let (sent, mut etcd) = (self.now(), self.world.member(&mut self.rng));
        if let Ok(Ok(reply)) = timeout(duration(SECOND / 2), etcd.txn(txn)).await {
            self.note(Step::Guarded { sent, applied: reply.succeeded() });
        }
    }

    fn accept(&mut self, grant: Option<Grant>) {
        let Some(grant) = grant else { return };
        let expiry = SystemTime::try_from(grant.expire_time.expect("an expire_time")).unwrap();
        let until = self.world.history.time_of(expiry);
        self.note(Step::Told { token: grant.fencing_token, until });
        (self.grant, self.until) = (grant, until.max(self.until));
    }

    fn note_failure(&self, failure: Failure) {
        self.note(match failure {
            Failure::Busy => Step::Refused { reason: "LOCK_BUSY".into() },
            Failure::Unavailable(reason) => Step::Refused { reason },
            Failure::Lost(cause) => Step::Lost { cause },
            Failure::Unexpected(error) => Step::Surprised { error },
        });
    }

    fn note(&self, step: Step) {
        self.world.history.step(self.call, step);
    }

    fn now(&self) -> Micros {
        self.world.history.now()
    }
}

async fn next(messages: &mut Messages) -> Result<Option<Grant>, Failure> {
    let ended = || Err(Failure::Unexpected("the stream ended with OK before Unlock".into()));
    messages.next().await.unwrap_or_else(ended)
}
