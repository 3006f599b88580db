//! The last release and this build, side by side on real etcd. Run it with `scripts/released`.
//!
//! What both versions can do is tried both ways, because a rollout can be rolled back.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, unused_imports)]
#[path = "../promises/kit/mod.rs"]
mod kit;

mod adoption;
mod election;
mod pod;
mod queues;
mod unfair;
