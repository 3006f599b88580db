//! What a hold tells operators about itself. No promise depends on it.

use std::time::{Duration, Instant};

use super::tenure::Origin;
use crate::engine::{
    context::Context,
    messages::{HoldRecord, Report},
    ticket::keys::Keys,
    timers::Alarm,
};

/// A hold that ends sooner is not worth a write, or a second record.
const LASTING: Duration = Duration::from_secs(1);
/// After a wait of a second, the label would mislead by more than that until it is stamped.
const SOON: Duration = Duration::from_millis(100);
const RECORD_PERIOD: Duration = Duration::from_mins(1);

pub struct Journal {
    since: Instant,
    token: i64,
    granted_at: u64,
    /// `None` if an earlier process granted it.
    waited: Option<Duration>,
    /// When to write the time of the grant into the label, which tells only that of the call.
    stamp_at: Option<Instant>,
    next_record: Option<Instant>,
}

impl Journal {
    pub fn new(
        origin: Origin,
        waited: Option<Duration>,
        needs_stamp: bool,
        keys: &Keys,
        cx: &Context,
    ) -> Self {
        // The earlier process may have recorded an end, which a renewal here has undone.
        let first_record = if waited.is_some() { cx.now + LASTING } else { cx.now };
        let next_record = cx.config.history.then_some(first_record);
        let label_age = Duration::from_millis(cx.unix_millis.saturating_sub(keys.label().asked_at));
        let stamp_at =
            needs_stamp.then(|| cx.now + if label_age > LASTING { SOON } else { LASTING });
        let (token, granted_at) = (origin.token(keys), origin.granted_at);
        Self { since: cx.now, token, granted_at, waited, stamp_at, next_record }
    }

    pub fn advance(&mut self, keys: &mut Keys, cx: &mut Context, alarm: &mut Alarm) {
        if self.stamp_at.take_if(|due| alarm.wait_for(*due)).is_some() {
            keys.edit(|label| label.granted_at = Some(self.granted_at));
        }
        if self.next_record.is_some_and(|due| alarm.wait_for(due)) {
            self.record(None, keys, cx);
            alarm.wait_for(*self.next_record.insert(cx.now + RECORD_PERIOD));
        }
    }

    pub fn finish(&self, cause: &'static str, keys: &Keys, cx: &mut Context) {
        cx.outbox.report(Report::HoldEnded { held: cx.now - self.since });
        self.record(Some(cause), keys, cx);
    }

    pub fn record(&self, end: Option<&'static str>, keys: &Keys, cx: &mut Context) {
        if cx.config.history {
            cx.outbox.report(Report::History(Box::new(HoldRecord {
                names: keys.queues().iter().map(|queue| cx.name_of(queue)).collect(),
                token: self.token,
                label: keys.label().clone(),
                waited: self.waited,
                granted_at: self.granted_at,
                seen_at: cx.unix_millis,
                end,
            })));
        }
    }
}
