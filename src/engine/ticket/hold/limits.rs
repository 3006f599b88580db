//! How long a hold may last, and the grants that say so.

use std::time::{Duration, Instant};

use crate::engine::{
    call::{Error, Extension, Grant, Guard},
    context::Sidecar,
    format::{Digest, Handle, Terms},
    leases::{Leases, Plan},
    ticket::keys::Keys,
};

/// A label has 32 bits for its milliseconds.
const LONGEST_MIN_HOLD: Duration = Duration::from_millis(u32::MAX as u64);

/// What every handle of a hold says.
#[derive(Clone, Copy)]
pub struct HoldIdentity {
    pub secret: Digest,
    pub reentry: Option<Digest>,
    pub reentry_key: Option<Digest>,
    /// Set for a hold of an unfair ticket.
    pub inner_token: Option<i64>,
    /// The first grant, which may be older than this process, in Unix milliseconds.
    pub granted_at: u64,
    pub was_handed_off: bool,
}

pub struct HoldLimits {
    identity: HoldIdentity,
    /// May be shorter than the label's, which has to cover earlier promises.
    ttl: Duration,
    min_hold_until: Instant,
    max_hold_until: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct Promise {
    pub valid_until: Instant,
    /// The lease did not cover the whole `ttl`.
    pub cut_short: bool,
}

impl HoldIdentity {
    pub fn of(handle: &Handle) -> Self {
        let Handle {
            secret, reentry, reentry_key, inner_token, granted_at, was_handed_off, ..
        } = *handle;
        Self { secret, reentry, reentry_key, inner_token, granted_at, was_handed_off }
    }

    pub fn token(&self, keys: &Keys) -> i64 {
        self.inner_token.unwrap_or_else(|| keys.known_token())
    }

    fn age(&self, sidecar: &Sidecar) -> Duration {
        Duration::from_millis(sidecar.unix_millis.saturating_sub(self.granted_at))
    }
}

impl HoldLimits {
    pub fn new(identity: HoldIdentity, terms: Terms, sidecar: &Sidecar) -> Self {
        let end_of = |length: Duration| sidecar.now + length.saturating_sub(identity.age(sidecar));
        Self {
            identity,
            ttl: terms.ttl,
            min_hold_until: end_of(terms.min_hold),
            max_hold_until: terms.max_hold.map(end_of),
        }
    }

    pub fn identity(&self) -> HoldIdentity {
        self.identity
    }

    pub fn ttl(&self) -> Duration {
        self.ttl
    }

    pub fn min_hold_until(&self) -> Instant {
        self.min_hold_until
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.max_hold_until.is_some_and(|end| end <= now)
    }

    pub fn plan(&self, terms: Terms, now: Instant) -> Plan {
        Plan::for_holding(terms, self.min_hold_until - now)
    }

    /// As much of a `ttl` as is safe from now, if any.
    pub fn offer(&self, keys: &Keys, leases: &Leases, now: Instant) -> Option<Promise> {
        let whole = now + self.ttl.min(keys.contents().least_ttl());
        let wanted = self.max_hold_until.map_or(whole, |end| end.min(whole));
        let lock_delay = keys.terms().lock_delay;
        let safe_until = keys.safe_until(leases).filter(|until| now + lock_delay < *until)?;
        let valid_until = wanted.min(safe_until - lock_delay);
        Some(Promise { valid_until, cut_short: valid_until < wanted })
    }

    pub fn grant(
        &self,
        claim: Digest,
        release_on_disconnect: bool,
        valid_until: Instant,
        keys: &Keys,
    ) -> Grant {
        let created = keys.known_position().created;
        let HoldIdentity { secret, reentry, reentry_key, inner_token, granted_at, was_handed_off } =
            self.identity;
        let handle = Handle {
            keys: keys.iter().cloned().collect(),
            created,
            secret,
            claim,
            reentry,
            reentry_key,
            inner_token,
            granted_at,
            release_on_disconnect,
            was_handed_off,
        };
        Grant {
            handle: handle.to_text(),
            token: self.identity.token(keys),
            valid_until,
            guard: keys.terms().guard.then_some(Guard { keys: handle.keys, created }),
        }
    }

    /// Puts in the label what a later process has to know of the new durations.
    pub fn extend(
        &mut self,
        extension: Extension,
        keys: &mut Keys,
        sidecar: &Sidecar,
    ) -> Result<(), Error> {
        let before = keys.terms();
        let min_hold =
            extension.min_hold.filter(|new| !(new.is_zero() && before.min_hold.is_zero()));
        if let Some(min_hold) = min_hold {
            if before.unfair {
                let problem = "cannot be given to an unfair hold; take the lock fairly".into();
                return Err(Error::Invalid { field: "min_hold", problem });
            }
            // Never zero again: a later process rules out a hand-off by the request's terms.
            let from_grant = (self.identity.age(sidecar) + min_hold).max(Duration::from_millis(1));
            if from_grant > LONGEST_MIN_HOLD {
                let problem = "would end more than 49 days after the grant".into();
                return Err(Error::Invalid { field: "min_hold", problem });
            }
            self.min_hold_until = sidecar.now + min_hold;
            keys.edit(|label| label.terms.min_hold = from_grant);
            if self.plan(before, sidecar.now).is_timed() {
                keys.reconsider_lease();
            }
        }
        self.ttl = extension.ttl.unwrap_or(self.ttl);
        if self.ttl > before.ttl {
            keys.edit(|label| label.terms.ttl = self.ttl);
        }
        Ok(())
    }
}
