//! The stores: one contract for both, and how the etcd store connects and heals.

#[path = "../support/mod.rs"]
mod support;

mod harness;
