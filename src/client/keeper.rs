//! The task behind a guard, which follows renewals and takes the hold over after a break.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, oneshot},
    time::{sleep, timeout},
};
use tonic::Status;

use super::{
    Error,
    clock::SidecarClock,
    moment::Moment,
    sidecar::{GRACE, RETRY_PAUSE, Sidecar},
    stream::{Event, Handle, Stream},
    validity::Validity,
};
use crate::proto::Grant;

/// A hold, from its guard's side.
pub struct Kept {
    handle: Handle,
    validity: Validity,
    renewing: Arc<Mutex<()>>,
    /// Dropping this ends the keeper, and so the stream.
    _stream: oneshot::Sender<()>,
}

struct Keeper {
    sidecar: Sidecar,
    handle: Handle,
    validity: Validity,
    /// Held for each call that renews the handle, since none may follow its unlock.
    renewing: Arc<Mutex<()>>,
    stream: Stream,
    clock: SidecarClock,
}

impl Kept {
    pub fn start(
        sidecar: Sidecar,
        handle: Handle,
        validity: Validity,
        stream: Stream,
        clock: SidecarClock,
    ) -> Self {
        let (_stream, released) = oneshot::channel();
        let kept = Self { handle, validity, renewing: Arc::default(), _stream };
        let (handle, validity, renewing) =
            (kept.handle.clone(), kept.validity.clone(), kept.renewing.clone());
        tokio::spawn(Keeper { sidecar, handle, validity, renewing, stream, clock }.run(released));
        kept
    }

    pub async fn release(&self, sidecar: &Sidecar) -> Result<(), Error> {
        // A hold that looks lost from here may linger in the sidecar, so it gets one try.
        let mut sidecar = sidecar.clone();
        sidecar.patience =
            if self.validity.release() { sidecar.short_patience() } else { Duration::ZERO };
        let Ok(_no_renewal) = timeout(GRACE, self.renewing.lock()).await else {
            return Err(Error::Unavailable("the runtime that took the lock is not running".into()));
        };
        let mut attempts = 0;
        let release = sidecar.call(|channel| {
            attempts += 1;
            self.handle.clone().release(channel)
        });
        // An earlier attempt may have worked and lost only its answer.
        if release.await? || attempts > 1 {
            Ok(())
        } else {
            Err(Error::lost("ended", "it was gone before the unlock"))
        }
    }
}

impl Keeper {
    async fn run(mut self, released: oneshot::Receiver<()>) {
        let validity = self.validity.clone();
        tokio::select! {
            biased;
            _ = validity.ended() => {}
            loss = self.keep() => validity.lose(loss),
        }
        // The stream stays open during the release, or the sidecar would see a disconnect first.
        if validity.is_released() {
            let _ = released.await;
        }
    }

    /// Returns the loss that the sidecar reports.
    async fn keep(&mut self) -> Error {
        let mut next = self.stream.next().await;
        loop {
            match next {
                Ok(Event::Grant(renewal)) => self.accept(&renewal).await,
                Ok(Event::Queued(_)) => {}
                Err(status) => {
                    if let loss @ Error::Lost { .. } = self.sidecar.error(&status) {
                        return loss;
                    }
                    sleep(RETRY_PAUSE).await;
                    next = self.take_over().await;
                    continue;
                }
            }
            next = self.stream.next().await;
        }
    }

    async fn accept(&mut self, renewal: &Grant) {
        self.validity.extend(self.clock.deadline(renewal));
        if !self.clock.is_in_doubt(renewal) {
            return;
        }
        let asked_at = Moment::now();
        let question = self.handle.clone().keep_alive(self.sidecar.channel());
        // A failure can be ignored: the stream will tell of it too.
        if let Ok(answer) = renew(&self.renewing, &self.validity, question).await {
            self.clock.learn(asked_at, &answer);
            self.validity.extend(self.clock.deadline(&answer));
        }
    }

    async fn take_over(&mut self) -> Result<Event, Status> {
        let asked_at = Moment::now();
        let open = self.handle.clone().take_over(self.sidecar.channel());
        self.stream = renew(&self.renewing, &self.validity, open).await?;
        let first = self.stream.next().await?;
        if let Event::Grant(grant) = &first {
            self.clock = SidecarClock::new(asked_at, grant);
        }
        Ok(first)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if !self.validity.has_ended() {
            self.validity.lose(Error::lost("closed", "the runtime that renewed it has shut down"));
        }
    }
}

async fn renew<T>(
    renewing: &Mutex<()>,
    validity: &Validity,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let _turn = renewing.lock().await;
    if validity.has_ended() {
        return Err(Status::cancelled("the hold has ended"));
    }
    call.await
}
