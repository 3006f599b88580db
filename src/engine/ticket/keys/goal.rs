//! What a ticket wants of its keys.

use std::time::Instant;

use crate::{
    engine::{commits::Lane, leases::Plan},
    store::Revision,
};

#[derive(Clone, Copy)]
pub enum Goal {
    /// The keys exist.
    Live(Live),
    /// The keys stay on the leases that they have.
    Stay,
    Delete,
}

#[derive(Clone, Copy)]
pub struct Live {
    /// The kind of lease that they are on.
    pub plan: Plan,
    /// For a move to another lease.
    pub lane: Lane,
    /// Whatever may have been promised on one lease has to hold on the next.
    pub promised_until: Instant,
    /// A call is waiting for the write, so an earlier refusal does not put it off.
    pub is_pressing: bool,
    /// A call is waiting for their leases to be safe past this moment.
    pub safe_past: Option<Instant>,
    /// A call is waiting for them to be seen at this revision or a later one.
    pub seen_at: Revision,
}

impl Live {
    /// With no call waiting.
    pub fn new(plan: Plan, lane: Lane, promised_until: Instant) -> Self {
        Self { plan, lane, promised_until, is_pressing: false, safe_past: None, seen_at: 0 }
    }
}
