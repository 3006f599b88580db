//! Deadlines that hold whatever the sidecar's wall clock shows, and however this process is paused.

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use tokio::time::{Instant, timeout, timeout_at};

use super::moment::Moment;
use crate::proto::Grant;

/// After a pause, how long what arrived meanwhile may take to be read.
pub const LONGEST_CATCH_UP: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const MAX_DOUBT: Duration = Duration::from_millis(250);
const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Places grants on our own clock.
///
/// A grant was sent no earlier than the request that it answers. That bounds the offset between
/// the clocks, so the age of a later grant shows, as when it sat in a buffer during a pause.
#[derive(Clone, Copy)]
pub struct SidecarClock {
    asked_at: Moment,
    /// By the sidecar's clock.
    answered_at: SystemTime,
}

impl SidecarClock {
    pub fn new(asked_at: Moment, answer: &Grant) -> Self {
        Self { asked_at, answered_at: stamp(answer) }
    }

    /// Takes the bound of another answer, unless the one it has is closer and still fits.
    pub fn learn(&mut self, asked_at: Moment, answer: &Grant) {
        if self.sent_at(answer).is_none_or(|sent_at| sent_at < asked_at) {
            *self = Self::new(asked_at, answer);
        }
    }

    /// When the grant runs out, or earlier.
    pub fn deadline(&self, grant: &Grant) -> Moment {
        self.sent_at(grant).unwrap_or(self.asked_at) + valid_for(grant).min(FOREVER)
    }

    /// Whether that deadline gives away so much that it is worth asking anew.
    pub fn is_in_doubt(&self, grant: &Grant) -> bool {
        let tolerance = MAX_DOUBT.min(valid_for(grant) / 10);
        self.sent_at(grant).is_none_or(|sent_at| sent_at.elapsed() > tolerance)
    }

    /// `None` for a grant from the future, which means that the sidecar's clock has jumped.
    fn sent_at(&self, grant: &Grant) -> Option<Moment> {
        let sent_at = match stamp(grant).duration_since(self.answered_at) {
            Ok(later) => self.asked_at.checked_add(later),
            Err(earlier) => self.asked_at.checked_sub(earlier.duration()),
        };
        sent_at.filter(|&sent_at| sent_at <= Moment::now())
    }
}

/// `None` if `answer` has not come by the deadline.
///
/// A timer that fires late means that this process was paused or its runtime blocked. What arrived
/// meanwhile is still unread, so it gets a moment more.
pub async fn by<T>(deadline: Instant, answer: impl Future<Output = T>) -> Option<T> {
    let mut answer = pin!(answer);
    match timeout_at(deadline, &mut answer).await {
        Ok(answer) => Some(answer),
        Err(_) => timeout(deadline.elapsed().min(LONGEST_CATCH_UP), answer).await.ok(),
    }
}

pub fn was_paused_past(deadline: Moment) -> bool {
    deadline.elapsed() > SHORTEST_PAUSE
}

/// An addition that cannot overflow.
pub fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(FOREVER)
}

fn valid_for(grant: &Grant) -> Duration {
    grant.valid_for.and_then(|span| span.try_into().ok()).unwrap_or_default()
}

/// When the sidecar sent the grant, by its own clock.
fn stamp(grant: &Grant) -> SystemTime {
    let end = grant.expire_time.and_then(|end| SystemTime::try_from(end).ok());
    end.and_then(|end| end.checked_sub(valid_for(grant))).unwrap_or(SystemTime::UNIX_EPOCH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::request::to_proto;

    const SECOND: Duration = Duration::from_secs(1);

    fn ten_seconds_from(stamp: u32) -> Grant {
        let expire_time = Some((SystemTime::UNIX_EPOCH + (stamp + 10) * SECOND).into());
        Grant { expire_time, valid_for: Some(to_proto(10 * SECOND)), ..Grant::default() }
    }

    /// A minute ago, the sidecar's clock showed 1,000 s.
    fn clock() -> SidecarClock {
        SidecarClock::new(Moment::now() - 60 * SECOND, &ten_seconds_from(1000))
    }

    #[test]
    fn time_in_a_buffer_counts_against_a_grant() {
        let (clock, grant) = (clock(), ten_seconds_from(1030));

        assert_eq!(clock.deadline(&grant), clock.asked_at + 40 * SECOND);
        assert!(clock.is_in_doubt(&grant));
    }

    #[test]
    fn a_clock_that_jumps_stretches_no_grant_and_is_learnt_anew() {
        for grant in [ten_seconds_from(5000), ten_seconds_from(900)] {
            let mut clock = clock();
            assert!(clock.deadline(&grant) <= clock.asked_at + 10 * SECOND);
            assert!(clock.is_in_doubt(&grant));

            let asked_at = Moment::now();
            clock.learn(asked_at, &grant);

            assert_eq!(clock.deadline(&grant), asked_at + 10 * SECOND);
        }
    }

    #[test]
    fn a_slow_answer_does_not_loosen_the_bound() {
        let (mut clock, grant) = (clock(), ten_seconds_from(1059));
        let before = clock.deadline(&grant);

        clock.learn(Moment::now() - 5 * SECOND, &grant);

        assert_eq!(clock.deadline(&grant), before);
    }
}
