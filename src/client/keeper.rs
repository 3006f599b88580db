//! The task behind a guard: follows renewals, takes the hold over after a break, and releases it.

use std::time::Duration;

use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Error,
    sidecar::{RETRY_PAUSE, Sidecar},
    stream::{Event, Handle, Stream, valid_until},
};

/// A hold that looks lost from here may linger in the sidecar, so its release gets a short try.
const SHORTEST_RELEASE: Duration = Duration::from_secs(2);

pub enum Validity {
    Until(Instant),
    Lost(Error),
}

pub struct Keeper {
    pub sidecar: Sidecar,
    pub handle: Handle,
    pub validity: watch::Sender<Validity>,
}

impl Validity {
    /// Readers and the keeper call this under the channel's lock, so once one of them has seen the
    /// deadline pass, no late renewal can revive the hold.
    pub fn until(&self) -> Result<Instant, Error> {
        match self {
            Self::Until(until) if Instant::now() < *until => Ok(*until),
            Self::Until(_) => Err(Error::expired()),
            Self::Lost(loss) => Err(loss.clone()),
        }
    }

    fn extend(&mut self, renewed: Instant) {
        if let Ok(until) = self.until() {
            *self = Self::Until(until.max(renewed));
        }
    }
}

impl Keeper {
    pub async fn run(
        self,
        stream: Stream,
        mut guard_dropped: oneshot::Receiver<()>,
    ) -> Result<(), Error> {
        // The stream stays open during the release, or the sidecar would see a disconnect first.
        let mut stream = Some(stream);
        tokio::select! {
            biased;
            _ = &mut guard_dropped => {}
            loss = self.keep(&mut stream) => {
                self.validity.send_replace(Validity::Lost(loss));
                stream.take();
                // The work may not have stopped yet, so the release still waits for the guard.
                let _ = guard_dropped.await;
            }
        }
        self.release().await
    }

    /// Returns why the hold ended.
    async fn keep(&self, stream: &mut Option<Stream>) -> Error {
        loop {
            let until = match self.validity.borrow().until() {
                Ok(until) => until,
                Err(loss) => return loss,
            };
            match timeout_at(until, self.next_event(stream)).await {
                Ok(Ok(Event::Grant(grant))) => {
                    if let Some(renewed) = valid_until(&grant) {
                        self.validity.send_modify(|validity| validity.extend(renewed));
                    }
                }
                Ok(Err(loss @ Error::Lost { .. })) => return loss,
                Ok(Err(_)) => sleep(RETRY_PAUSE).await,
                Ok(Ok(Event::Queued(_))) | Err(_) => {}
            }
        }
    }

    async fn next_event(&self, stream: &mut Option<Stream>) -> Result<Event, Error> {
        let next = async {
            let open = match stream {
                Some(open) => open,
                None => stream.insert(self.handle.clone().take_over(self.sidecar.channel()).await?),
            };
            open.next().await
        };
        next.await.map_err(|status| {
            *stream = None;
            self.sidecar.error(&status)
        })
    }

    /// Tries no longer than the hold would last anyway.
    async fn release(&self) -> Result<(), Error> {
        let until = self.validity.borrow().until();
        let left = until.map_or(Duration::ZERO, |until| until - Instant::now());
        let mut attempts = 0;
        let release = self.sidecar.call(|channel| {
            attempts += 1;
            self.handle.clone().release(channel)
        });
        let outcome = timeout(left.max(SHORTEST_RELEASE), release).await;
        let was_held = outcome.map_err(|_| self.sidecar.silence())??;
        // An earlier attempt may have worked and lost only its answer.
        if was_held || attempts > 1 {
            Ok(())
        } else {
            Err(Error::lost("ended", "it was gone before the unlock"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_renewal_does_not_revive_a_hold() {
        let mut validity = Validity::Until(Instant::now());

        validity.extend(Instant::now() + Duration::from_secs(60));

        assert_eq!(validity.until(), Err(Error::expired()));
    }
}
