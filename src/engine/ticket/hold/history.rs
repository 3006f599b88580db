//! What a hold tells operators about itself. No promise depends on it.

use std::time::{Duration, Instant};

use super::{claim::Closing, limits::HoldIdentity};
use crate::engine::{
    call::Loss,
    context::Sidecar,
    messages::{HoldRecord, Report},
    ticket::{keys::Keys, linger::Linger},
    timers::Alarm,
};

/// A hold that ends sooner is not worth a write, or a second record.
const LASTING: Duration = Duration::from_secs(1);
/// After a wait of a second, the label would mislead by more than that until it is stamped.
const SOON: Duration = Duration::from_millis(100);
const RECORD_PERIOD: Duration = Duration::from_mins(1);

pub struct History {
    since: Instant,
    /// `None` if an earlier process granted it.
    waited: Option<Duration>,
    /// When to write the time of the grant into the label, which tells only that of the call.
    stamp_at: Option<Instant>,
    next_record: Option<Instant>,
}

impl History {
    pub fn new(
        waited: Option<Duration>,
        needs_stamp: bool,
        keys: &Keys,
        sidecar: &Sidecar,
    ) -> Self {
        // The earlier process may have recorded an end, which a renewal here has undone.
        let first_record = if waited.is_some() { sidecar.now + LASTING } else { sidecar.now };
        let next_record = sidecar.config.history.then_some(first_record);
        let label_age =
            Duration::from_millis(sidecar.unix_millis.saturating_sub(keys.label().asked_at));
        let stamp_at =
            needs_stamp.then(|| sidecar.now + if label_age > LASTING { SOON } else { LASTING });
        Self { since: sidecar.now, waited, stamp_at, next_record }
    }

    pub fn advance(
        &mut self,
        hold: HoldIdentity,
        keys: &mut Keys,
        sidecar: &mut Sidecar,
        alarm: &mut Alarm,
    ) {
        if self.stamp_at.take_if(|due| alarm.wait_for(*due)).is_some() {
            keys.edit(|label| label.granted_at = Some(hold.granted_at));
        }
        if self.next_record.is_some_and(|due| alarm.wait_for(due)) {
            self.record(hold, keys, sidecar);
            alarm.wait_for(*self.next_record.insert(sidecar.now + RECORD_PERIOD));
        }
    }

    pub fn finish(
        &self,
        hold: HoldIdentity,
        closing: Closing,
        linger: &Linger,
        keys: &Keys,
        sidecar: &mut Sidecar,
    ) {
        let (now, terms) = (sidecar.now, keys.terms());
        sidecar.outbox.report(Report::HoldEnded { held: now - self.since });
        let Some(mut record) = self.so_far(hold, keys, sidecar) else { return };
        let from_now = |until: Option<Instant>| until.map_or(Duration::ZERO, |it| it - now);
        record.end = Some(closing.cause());
        record.valid_for = match closing {
            // Its keys do not wait for that holder, who may not have noticed.
            Closing::Disconnected => terms.ttl,
            _ => from_now(linger.promised_until(terms.lock_delay)),
        };
        let keeps_keys = !matches!(
            closing,
            Closing::Lost(Loss::KeyRemoved | Loss::LeaseGone | Loss::Restored | Loss::TakenOver)
        );
        if keeps_keys && terms.lingers() {
            record.lingers_for = from_now(linger.until(keys.label().recalled));
        }
        sidecar.outbox.report(Report::History(record));
    }

    /// Records that it lasts.
    pub fn record(&self, hold: HoldIdentity, keys: &Keys, sidecar: &mut Sidecar) {
        if let Some(record) = self.so_far(hold, keys, sidecar) {
            sidecar.outbox.report(Report::History(record));
        }
    }

    fn so_far(
        &self,
        hold: HoldIdentity,
        keys: &Keys,
        sidecar: &Sidecar,
    ) -> Option<Box<HoldRecord>> {
        sidecar.config.history.then(|| {
            Box::new(HoldRecord {
                names: keys.queues().iter().map(|queue| sidecar.name_of(queue)).collect(),
                token: hold.token(keys),
                label: keys.label().clone(),
                waited: self.waited,
                granted_at: hold.granted_at,
                seen_at: sidecar.unix_millis,
                end: None,
                valid_for: Duration::ZERO,
                lingers_for: Duration::ZERO,
            })
        })
    }
}
