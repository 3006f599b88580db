//! How long a ticket's lease has to be.

use std::time::Duration;

use crate::engine::format::Terms;

/// Covers the renewal period, its confirmation and the margin.
const MIN_HEADROOM: Duration = Duration::from_millis(1400);
/// Time for a holder to hear of a loss and stop, before a successor can start.
pub const MARGIN: Duration = Duration::from_millis(200);
/// A ticket with a longer `ttl` waits on a short lease, so a dead waiter never blocks for hours.
const LONGEST_WAITING_TTL: Duration = Duration::from_secs(30);
const SHORT_WAITING_TTL: Duration = Duration::from_secs(10);
/// Up to this length, a lease that covered all that it can would be renewed more than once a second.
const LONGEST_TIGHT_LEASE: Duration = Duration::from_secs(20);

/// A kind of lease. Tickets with the same plan share leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plan {
    /// Whole seconds.
    length: Duration,
    /// Renewals keep the safe deadline at least this far ahead.
    cover: Duration,
    /// For keys that have to outlast the pod until `min_hold` ends, and not much longer. Such a
    /// lease is as long as that, and is left to run out.
    is_timed: bool,
}

impl Plan {
    pub fn for_waiting(terms: Terms) -> Self {
        // The first that fits spares the ticket a move before its grant.
        let covers = [terms.ttl + terms.lock_delay, terms.ttl];
        let cover = covers.into_iter().find(|cover| *cover <= LONGEST_WAITING_TTL);
        Self::renewed(cover.unwrap_or(SHORT_WAITING_TTL))
    }

    /// `min_hold` is how much of it is left.
    pub fn for_holding(terms: Terms, min_hold: Duration) -> Self {
        let cover = terms.ttl + terms.lock_delay;
        if min_hold <= cover {
            return Self::renewed(cover);
        }
        // Not the usual tenth more: a nightly job's name must be free again the next night.
        let length = min_hold + min_hold / 400 + MIN_HEADROOM + MARGIN;
        let seconds = length.as_nanos().div_ceil(1_000_000_000) as u64;
        Self { length: Duration::from_secs(seconds), cover, is_timed: true }
    }

    /// The shortest of about 90 lengths, each a tenth above the last, that covers `needed`.
    fn renewed(needed: Duration) -> Self {
        let mut seconds = 2;
        while Duration::from_secs(seconds) < needed + headroom(needed) {
            seconds += (seconds / 10).max(1);
        }
        let length = Duration::from_secs(seconds);
        let most = (length - MIN_HEADROOM).min(length * 10 / 11);
        // Most short ttls are whole seconds, and covering no more than that halves the renewals.
        let whole = Duration::from_secs(most.as_secs());
        let cover = if needed <= whole && length <= LONGEST_TIGHT_LEASE { whole } else { most };
        Self { length, cover, is_timed: false }
    }

    /// Whether a lease of this plan will do for a ticket that has asked for `wanted`. A timed plan
    /// gets shorter as `min_hold` passes, and so does the rest of a timed lease.
    pub fn fits(self, wanted: Self) -> bool {
        self == wanted || self.is_timed && wanted.is_timed && self.cover == wanted.cover
    }

    pub fn length(self) -> Duration {
        self.length
    }

    pub fn cover(self) -> Duration {
        self.cover
    }

    pub fn is_timed(self) -> bool {
        self.is_timed
    }

    /// How long before the safe deadline to renew, so that the confirmation arrives while the
    /// lease still covers a whole `ttl`.
    pub fn renewal_lead(self) -> Duration {
        let headroom = if self.is_timed { MIN_HEADROOM } else { headroom(self.cover) };
        self.cover + headroom / 3
    }
}

/// How long after a grant or renewal was sent the lease is sure to last. The margin grows with the
/// lease, for clocks that differ in speed by up to 0.2%.
pub fn safe_part_of(length: Duration) -> Duration {
    length.saturating_sub(MARGIN + length / 500)
}

fn headroom(ttl: Duration) -> Duration {
    MIN_HEADROOM.max(ttl / 10)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn every_ttl() -> impl Iterator<Item = Duration> {
        let millis = std::iter::successors(Some(100), |millis| Some(millis + 1 + millis / 500));
        millis.take_while(|millis| *millis <= 86_400_000).map(Duration::from_millis)
    }

    #[test]
    fn a_dead_pods_hold_goes_within_the_stated_time() {
        let etcd_expiry_check = Duration::from_millis(500);
        for ttl in every_ttl() {
            let stated = ttl + Duration::from_secs(3).max(ttl / 4);
            assert!(Plan::renewed(ttl).length + etcd_expiry_check <= stated, "{ttl:?}");
        }
    }

    #[test]
    fn a_renewal_leaves_time_to_confirm_it_before_a_grant_is_cut_short() {
        for ttl in every_ttl() {
            let plan = Plan::renewed(ttl);
            let period = safe_part_of(plan.length) - plan.renewal_lead();
            assert!(period > Duration::from_millis(600), "{ttl:?}");
            assert!(plan.renewal_lead() > ttl + Duration::from_millis(400), "{ttl:?}");
        }
    }

    #[test]
    fn a_ttl_of_whole_seconds_is_renewed_less_than_once_a_second() {
        for ttl in (1..=100).map(Duration::from_secs) {
            let plan = Plan::renewed(ttl);
            let period = safe_part_of(plan.length) - plan.renewal_lead();
            assert!(period > Duration::from_secs(1), "{ttl:?}");
        }
    }

    #[test]
    fn few_leases_cover_every_ttl() {
        assert!(every_ttl().map(Plan::renewed).collect::<BTreeSet<_>>().len() < 130);
    }

    #[test]
    fn a_nightly_jobs_lease_is_gone_before_the_next_night() {
        let min_hold = Duration::from_hours(23);
        let terms = Terms { min_hold, ..Terms::plain(Duration::from_secs(10)) };
        let length = Plan::for_holding(terms, min_hold).length;
        assert!(safe_part_of(length) > min_hold + Duration::from_secs(1));
        assert!(length < min_hold + Duration::from_mins(5));
    }
}
