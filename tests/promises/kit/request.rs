//! Requests, to be varied with `LockRequest { guard: true, ..named("x") }`.

use std::time::Duration;

use sidelock::internals::proto::{LockRequest, Mode};

use super::BRIEF;

/// Exclusive, with the default `ttl`.
pub fn named(name: &str) -> LockRequest {
    LockRequest { name: name.into(), ..LockRequest::default() }
}

pub fn lasting(name: &str, ttl: Duration) -> LockRequest {
    LockRequest { ttl: span(ttl), ..named(name) }
}

pub fn brief(name: &str) -> LockRequest {
    lasting(name, BRIEF)
}

pub fn shared(name: &str) -> LockRequest {
    LockRequest { mode: Mode::Shared.into(), ..named(name) }
}

pub fn permit(name: &str, limit: u32) -> LockRequest {
    LockRequest { mode: Mode::Semaphore.into(), limit, ..named(name) }
}

pub fn unfair(name: &str) -> LockRequest {
    LockRequest { unfair: true, ..named(name) }
}

pub fn both(name: &str, other: &str) -> LockRequest {
    LockRequest { extra_names: vec![other.into()], ..named(name) }
}

pub fn reentrant(request: LockRequest) -> LockRequest {
    LockRequest { reentry_key: "worker-1".into(), ..request }
}

/// Does not wait.
pub fn once(request: LockRequest) -> LockRequest {
    LockRequest { wait: span(Duration::ZERO), ..request }
}

/// With a fresh `request_id`.
pub fn retriable(request: LockRequest) -> LockRequest {
    LockRequest { request_id: uuid::Uuid::new_v4().to_string(), ..request }
}

pub fn span(duration: Duration) -> Option<prost_types::Duration> {
    Some(duration.try_into().unwrap())
}
