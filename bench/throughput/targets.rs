//! Which peers are compared, and the least ratio of their rates.

use super::{results::Case, shape::Shape};
use crate::peers::Peer::{
    self, Curator, EtcdLock, Recorded, Redis, Released, Sidelock, Stubs, Unfair,
};

pub const COMPARISONS: [(Peer, Peer); 7] = [
    (Sidelock, EtcdLock),
    (Sidelock, Curator),
    (Stubs, Released),
    (Recorded, Stubs),
    (Unfair, EtcdLock),
    (Unfair, Curator),
    (Unfair, Redis),
];

/// The least ratio to another sidelock that counts as level with it, given the noise of a run.
const LEVEL: f64 = 0.95;

pub fn target(peer: Peer, rival: Peer, case: &Case) -> Option<f64> {
    let Shape { callers, locks, sidecars } = case.shape;
    match (peer, rival, (callers, locks, sidecars), case.distance.wanted.as_micros()) {
        (_, Released | Stubs, ..) => Some(LEVEL),
        _ if !case.work.is_zero() => None,
        (Sidelock, EtcdLock, (3, 1, 3), 0) => Some(6.0),
        (Sidelock, EtcdLock, (10 | 64, 1, 1), 0) => Some(10.0),
        (Sidelock, EtcdLock, (512, 512, 1), _) => Some(2.0),
        (Sidelock, EtcdLock, (1, 1, 1), 1000) => Some(0.95),
        (Sidelock, Curator, (3, 1, 3), 1000) => Some(1.0),
        (Unfair, EtcdLock, (1, 1, 1), 0) => Some(6.0),
        (Unfair, EtcdLock, (64, 1, 1), 0) => Some(20.0),
        (Unfair, Curator, (_, 1, _), 0) => Some(4.0),
        (Unfair, Redis, _, 1000) => Some(2.0),
        _ => None,
    }
}
