//! How long a lease is, how far it can be trusted, and when it is renewed.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{format::Terms, ticket::TicketId};

/// Covers the renewal period, its confirmation and the margin.
const MIN_HEADROOM: Duration = Duration::from_millis(1400);
/// Time for a holder to hear of a loss and stop, before a successor can start.
pub const MARGIN: Duration = Duration::from_millis(200);
/// A ticket with a longer `ttl` waits on a short lease, so a dead waiter never blocks for hours.
const LONGEST_WAITING_TTL: Duration = Duration::from_secs(30);
const SHORT_WAITING_TTL: Duration = Duration::from_secs(10);

/// What kind of lease a ticket needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plan {
    /// Whole seconds.
    pub length: Duration,
    /// Renewals keep the safe deadline at least this far ahead.
    pub cover: Duration,
    /// For one ticket only, whose key has to outlast the pod by a set time and not much longer.
    pub private: bool,
}

pub struct Lease {
    pub plan: Plan,
    /// Unset until the grant is confirmed.
    pub safe_until: Option<Instant>,
    pub in_flight: bool,
    /// Off once the keys need no more time than the lease has left.
    pub renewing: bool,
    pub idle_since: Instant,
    pub users: BTreeSet<TicketId>,
    /// Users that cannot go on before the next confirmation.
    pub parked: BTreeSet<TicketId>,
    /// Enqueues with an unknown outcome, which may land for as long as the lease lives.
    pub doubtful: BTreeSet<TicketId>,
}

impl Plan {
    pub fn for_waiting(terms: Terms) -> Self {
        Self::shared(if terms.ttl > LONGEST_WAITING_TTL { SHORT_WAITING_TTL } else { terms.ttl })
    }

    /// `min_hold` is how much of it is left.
    pub fn for_holding(terms: Terms, min_hold: Duration) -> Self {
        if !terms.lingers() {
            return Self::shared(terms.ttl);
        }
        let cover = terms.ttl + terms.lock_delay;
        // Not the usual tenth more: a nightly job's name must be free again the next night.
        let for_min_hold = min_hold + min_hold / 400 + MIN_HEADROOM + MARGIN;
        let length = for_min_hold.max(cover + headroom(cover));
        Self {
            length: Duration::from_secs(length.as_nanos().div_ceil(1_000_000_000) as u64),
            cover,
            private: true,
        }
    }

    /// The shortest of about 90 lengths, each a tenth above the last, that serves `ttl`.
    fn shared(ttl: Duration) -> Self {
        let mut seconds = 2;
        while Duration::from_secs(seconds) < ttl + headroom(ttl) {
            seconds += (seconds / 10).max(1);
        }
        let length = Duration::from_secs(seconds);
        Self { length, cover: (length - MIN_HEADROOM).min(length * 10 / 11), private: false }
    }
}

impl Lease {
    pub fn new(plan: Plan, now: Instant) -> Self {
        Self {
            plan,
            safe_until: None,
            in_flight: false,
            renewing: true,
            idle_since: now,
            users: BTreeSet::new(),
            parked: BTreeSet::new(),
            doubtful: BTreeSet::new(),
        }
    }

    /// Counts from when the request was sent, because its reply may have been delayed. The margin
    /// grows with the lease, for clocks that differ in speed by up to 0.2%.
    pub fn confirm(&mut self, sent: Instant, ttl: Duration) {
        self.safe_until = self.safe_until.max(Some(sent + ttl.saturating_sub(MARGIN + ttl / 500)));
    }

    pub fn is_safe_at(&self, moment: Instant) -> bool {
        self.safe_until.is_some_and(|safe_until| moment < safe_until)
    }

    /// Early enough for the confirmation to arrive while the lease still covers a whole `ttl`.
    pub fn renew_at(&self) -> Option<Instant> {
        let ahead = self.plan.cover + headroom(self.plan.cover) / 3;
        self.safe_until?.checked_sub(ahead)
    }
}

fn headroom(ttl: Duration) -> Duration {
    MIN_HEADROOM.max(ttl / 10)
}

#[cfg(test)]
mod tests {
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
            assert!(Plan::shared(ttl).length + etcd_expiry_check <= stated, "{ttl:?}");
        }
    }

    #[test]
    fn a_renewal_leaves_time_to_confirm_it_before_a_grant_is_cut_short() {
        let sent = Instant::now();
        for ttl in every_ttl() {
            let mut lease = Lease::new(Plan::shared(ttl), sent);
            lease.confirm(sent, lease.plan.length);
            let renew_at = lease.renew_at().unwrap();
            assert!(renew_at > sent + Duration::from_millis(600), "{ttl:?}");
            assert!(lease.is_safe_at(renew_at + Duration::from_millis(400) + ttl), "{ttl:?}");
        }
    }

    #[test]
    fn few_leases_cover_every_ttl() {
        assert!(every_ttl().map(Plan::shared).collect::<BTreeSet<_>>().len() < 120);
    }

    #[test]
    fn a_nightly_jobs_lease_is_gone_before_the_next_night() {
        let (now, min_hold) = (Instant::now(), Duration::from_hours(23));
        let terms = Terms { min_hold, ..Terms::plain(Duration::from_secs(10)) };
        let mut lease = Lease::new(Plan::for_holding(terms, min_hold), now);
        lease.confirm(now, lease.plan.length);
        assert!(lease.is_safe_at(now + min_hold + Duration::from_secs(1)));
        assert!(lease.plan.length < min_hold + Duration::from_mins(5));
    }
}
