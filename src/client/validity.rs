//! Whether a hold is live. A renewal counts until a loss is declared, and a loss is final.

use std::time::Duration;

use tokio::sync::watch;

use super::{Error, moment::Moment};

/// The hold's deadline, or its loss.
type Standing = Result<Moment, Error>;

#[derive(Clone)]
pub struct Validity(watch::Sender<Standing>);

impl Validity {
    pub fn new(deadline: Moment) -> Self {
        Self(watch::Sender::new(Ok(deadline)))
    }

    /// It may have passed.
    pub fn deadline(&self) -> Standing {
        self.0.borrow().clone()
    }

    pub fn is_live(&self) -> bool {
        self.deadline().is_ok_and(|deadline| Moment::now() < deadline)
    }

    /// Declares a loss that is due, without waiting for unread renewals.
    pub fn left(&self) -> Result<Duration, Error> {
        let now = Moment::now();
        self.replace(|deadline| {
            let was_paused = now.since(deadline) > Moment::SHORTEST_PAUSE;
            (deadline <= now).then(|| Err(Error::expired(was_paused)))
        });
        Ok(self.deadline()?.since(now))
    }

    /// Skips a renewal that ran out in a buffer, so that nobody looks before a later one is read.
    pub fn raise(&self, renewed: Moment) {
        self.replace(|deadline| (renewed > deadline.max(Moment::now())).then_some(Ok(renewed)));
    }

    pub fn lose(&self, loss: Error) {
        self.replace(|_| Some(Err(loss)));
    }

    pub fn subscribe(&self) -> watch::Receiver<Standing> {
        self.0.subscribe()
    }

    fn replace(&self, change: impl FnOnce(Moment) -> Option<Standing>) {
        self.0.send_if_modified(|standing| {
            let next = standing.as_ref().ok().copied().and_then(change);
            next.map(|next| *standing = next).is_some()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_late_renewal_counts_until_the_app_has_been_told() {
        let [untold, told] = [(); 2].map(|()| Validity::new(Moment::now()));
        assert!(told.left().is_err());

        untold.raise(Moment::now() + MINUTE);
        told.raise(Moment::now() + MINUTE);

        assert!(untold.left().is_ok());
        assert!(matches!(told.left(), Err(Error::Lost { cause, .. }) if cause == "expired"));
    }
}
