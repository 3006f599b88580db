//! What docs/guarantees.md promises, shown with the real binary, real etcd and plain gRPC stubs.

#[path = "../support/mod.rs"]
mod support;

mod kit;

mod adoption;
mod coexistence;
mod continuity;
mod cost;
mod exclusion;
mod extension;
mod fencing;
mod hand_off;
mod modes;
mod notice;
mod once;
mod order;
mod orphans;
mod ownership;
mod partitions;
mod reentry;
mod restarts;
mod restores;
mod retries;
mod several_names;
mod shutdown;
mod timed;
mod unfair;
mod wake_ups;
