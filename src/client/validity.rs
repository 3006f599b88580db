//! Whether a hold is live. A renewal counts until a loss is declared, and a loss is final.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

use super::{
    Error,
    clock::{by, was_paused_past},
    moment::Moment,
};

/// Timers stand still while the machine is suspended, so none runs longer than this.
const LONGEST_TIMER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Validity(watch::Sender<Standing>);

pub enum Standing {
    Until(Moment),
    Lost(Error),
    Released,
}

impl Validity {
    pub fn new(until: Moment) -> Self {
        Self(watch::Sender::new(Standing::Until(until)))
    }

    /// Declares a loss that is due, without waiting for unread renewals.
    pub fn left(&self) -> Result<Duration, Error> {
        let mut left = Ok(Duration::ZERO);
        self.0.send_if_modified(|standing| {
            let now = Moment::now();
            let has_expired = matches!(standing, Standing::Until(until) if *until <= now);
            left = standing.until().and_then(|until| {
                if has_expired {
                    Err(Error::expired(was_paused_past(until)))
                } else {
                    Ok(until.since(now))
                }
            });
            if let (true, Err(loss)) = (has_expired, &left) {
                *standing = Standing::Lost(loss.clone());
            }
            has_expired
        });
        left
    }

    /// As [`Self::left`], once renewals that arrived during a pause have been read.
    pub async fn settled(&self) -> Result<Duration, Error> {
        if !self.is_current() {
            self.outlast_deadline().await;
        }
        self.left()
    }

    /// Resolves on a loss or a release.
    pub async fn ended(&self) -> Error {
        loop {
            if !self.outlast_deadline().await
                && let Err(end) = self.left()
            {
                return end;
            }
        }
    }

    /// Whether work may go on this instant. Declares nothing.
    pub fn is_current(&self) -> bool {
        matches!(*self.0.borrow(), Standing::Until(until) if Moment::now() < until)
    }

    /// How long ago the deadline passed, if no loss has been declared yet.
    pub fn overdue(&self) -> Option<Duration> {
        let until = self.0.borrow().until().ok()?;
        (until <= Moment::now()).then(|| until.elapsed())
    }

    pub fn has_ended(&self) -> bool {
        !matches!(*self.0.borrow(), Standing::Until(_))
    }

    pub fn is_released(&self) -> bool {
        matches!(*self.0.borrow(), Standing::Released)
    }

    pub fn extend(&self, renewed: Moment) {
        self.replace_if(Standing::Until(renewed), |until| renewed > until.max(Moment::now()));
    }

    pub fn lose(&self, loss: Error) {
        self.replace_if(Standing::Lost(loss), |_| true);
    }

    /// False if the hold was lost before.
    pub fn release(&self) -> bool {
        self.replace_if(Standing::Released, |_| true);
        self.is_released()
    }

    #[cfg(feature = "server")]
    pub fn subscribe(&self) -> watch::Receiver<Standing> {
        self.0.subscribe()
    }

    /// True on a renewal. False once the deadline has passed without one, or the hold has ended.
    async fn outlast_deadline(&self) -> bool {
        let mut changes = self.0.subscribe();
        let Ok(until) = changes.borrow_and_update().until() else { return false };
        while until.left() > LONGEST_TIMER {
            if timeout(LONGEST_TIMER, changes.changed()).await.is_ok() {
                return true;
            }
        }
        by(until.instant(), changes.changed()).await.is_some()
    }

    fn replace_if(&self, next: Standing, condition: impl FnOnce(Moment) -> bool) {
        self.0.send_if_modified(|standing| {
            let applies = matches!(standing, Standing::Until(until) if condition(*until));
            if applies {
                *standing = next;
            }
            applies
        });
    }
}

impl Standing {
    fn until(&self) -> Result<Moment, Error> {
        match self {
            Self::Until(until) => Ok(*until),
            Self::Lost(loss) => Err(loss.clone()),
            Self::Released => Err(Error::lost("ended", "it was released")),
        }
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

        untold.extend(Moment::now() + MINUTE);
        told.extend(Moment::now() + MINUTE);

        assert!(untold.left().is_ok());
        assert!(matches!(told.left(), Err(Error::Lost { cause, .. }) if cause == "expired"));
    }
}
