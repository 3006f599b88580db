//! Finds out why a command has to be stopped.

use std::time::{Duration, Instant};

use super::Job;
use crate::{
    cli::{asking::inspector, output},
    client::Guard,
    proto::CheckTokenRequest,
};

/// The warden does not wait for this, only the message does.
const QUESTION_LIMIT: Duration = Duration::from_secs(1);

impl Job {
    pub(super) async fn danger(&self, guard: &Guard, granted_at: Instant) -> String {
        let left = match guard.valid_for() {
            Ok(left) => left,
            Err(loss) => return loss.to_string(),
        };
        // The sidecar began to count a little before the grant got here.
        let lasts = granted_at.elapsed() + left + self.timing.margin;
        let cause = match self.max_hold {
            Some(limit) if lasts >= limit => max_hold(limit),
            _ => self.why_no_renewal(guard).await,
        };
        format!("the hold ends in {}: {cause}", output::elapsed(left))
    }

    /// Asks the sidecar a question that needs etcd. A ping beside it needs none.
    async fn why_no_renewal(&self, guard: &Guard) -> String {
        let sidecar = &self.client.sidecar;
        let mut inspector = inspector(sidecar.channel());
        let check = CheckTokenRequest { name: self.name.clone(), fencing_token: guard.token() };
        let question = sidecar.answer_within(QUESTION_LIMIT, inspector.check_token(check));
        match (sidecar.session().outage_during(QUESTION_LIMIT / 2, question).await, self.max_hold) {
            (Err(error), _) => format!("no renewal came; {error}"),
            (Ok(Err(_)), _) => "the sidecar cannot renew it, because etcd is out of its reach or \
                has no quorum; see `sidelock doctor`"
                .to_owned(),
            // An enclosing run took the hold, so its count began earlier.
            (_, Some(limit)) if guard.valid_for().is_ok_and(|it| it <= self.timing.warning()) => {
                max_hold(limit)
            }
            _ => "a renewal came too late, though the sidecar and etcd answer now".to_owned(),
        }
    }
}

fn max_hold(limit: Duration) -> String {
    format!("--max-hold {} is near", output::exact(limit))
}
