//! The leases that take records out of etcd. Nobody renews or revokes one, so records that end at
//! about the same time can share it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    inspect::Inspector,
    store::{LeaseId, Request, StoreError},
    time,
};

/// etcd deletes a lease's keys in one go, and with logins it checks them all at each put.
const RECORDS_PER_LEASE: u32 = 256;
/// To forget a lease costs only the room that was left on it.
const LEASES_KEPT: usize = 256;
const LEAST_SLACK: Duration = Duration::from_secs(5);

/// Those with room, by the earliest moment at which each may end.
#[derive(Default)]
pub struct Leases(BTreeMap<Instant, Lease>);

struct Lease {
    id: LeaseId,
    records: u32,
}

impl Leases {
    /// A lease for one more record, which outlasts `keep` by at most an eighth.
    pub async fn take(&mut self, etcd: &Inspector, keep: Duration) -> Result<LeaseId, StoreError> {
        let (now, slack) = (time::now(), LEAST_SLACK.max(keep / 8));
        // The first half of the slack is for a slow write, and for clocks that run apart.
        let fitting = self.0.range(now + keep + slack / 2..=now + keep + slack).next();
        let end = match fitting {
            Some((end, _)) => *end,
            None => {
                let id = fastrand::i64(1..);
                etcd.call(Request::GrantLease { id, ttl: keep + slack }).await?;
                if self.0.len() == LEASES_KEPT {
                    self.0.pop_first();
                }
                self.0.insert(now + keep + slack, Lease { id, records: 0 });
                now + keep + slack
            }
        };
        let lease = self.0.get_mut(&end).expect("it was just found or added");
        lease.records += 1;
        let id = lease.id;
        if lease.records == RECORDS_PER_LEASE {
            self.0.remove(&end);
        }
        Ok(id)
    }

    /// Forgets them all, since a restore that took one has taken others.
    pub fn forget(&mut self, gone: LeaseId) {
        if self.0.values().any(|lease| lease.id == gone) {
            self.0.clear();
        }
    }
}
