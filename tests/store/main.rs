//! The stores: one contract for both, and how the etcd store connects and heals.

#[path = "../support/mod.rs"]
mod support;

mod auth;
mod calls;
mod certificates;
mod clusters;
mod contract;
mod diagnose;
mod flags;
mod harness;
mod healing;
mod locks;
mod pki;
mod priority;
mod relay;
mod settings;
mod surroundings;
mod tls;
