//! The last release and this build, side by side on real etcd. Run it with `scripts/released`.
//!
//! What both versions can do is tried both ways, because a rollout can be rolled back. The
//! release's tokens are lower than this build's, so only the queue orders the two, and a hold of
//! this build need not keep its token on the release.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, unused_imports)]
#[path = "../promises/kit/mod.rs"]
mod kit;

mod adoption;
mod election;
mod inspection;
mod pod;
mod queues;
mod unfair;
