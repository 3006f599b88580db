//! What a ticket wants of its keys, and what can happen to them instead.

use std::time::Instant;

use crate::engine::{call::Loss, commits::Lane, leases::Plan};

#[derive(Clone, Copy)]
pub enum Goal {
    /// The keys exist, on a lease of this plan.
    Live {
        plan: Plan,
        /// Whatever may have been promised on one lease has to hold on the next.
        promised_until: Instant,
        /// For a move to another lease.
        lane: Lane,
        /// A call is waiting for the write, so an earlier refusal does not put it off.
        is_pressing: bool,
    },
    /// The keys stay on the leases that they have.
    Stay,
    Delete,
}

#[derive(Clone, Copy)]
pub enum Mishap {
    /// One key is gone. It `was_ours` if this process had put it on a lease of its own.
    Removed {
        was_ours: bool,
    },
    /// The keys are no longer ours to delete.
    Left(Loss),
    Recalled,
}
