//! No healthy holder loses its lock, whatever its neighbours ask of the sidecar or of etcd.
//!
//! Each scenario strains one sidecar on a [`stage`], where [`bystanders`] hold locks through that
//! sidecar and through another. `cargo test` runs each at a small [`size`], and `scripts/strain` at
//! its full one.

#[allow(dead_code)]
#[path = "../api/calls.rs"]
mod calls;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code)]
#[path = "../api/web.rs"]
mod web;
#[allow(dead_code)]
#[path = "../api/wire.rs"]
mod wire;

mod bystanders;
mod crowd;
mod figures;
mod size;
mod stage;

mod bursts;
mod edge;
mod elections;
mod leases;
mod reads;
mod sessions;
mod views;
