//! The commands and the Rust client, against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod client_fake;
mod client_faults;
mod client_runtimes;
mod deadlocks;
mod docs;
mod elections;
mod harness;
mod history;
mod inspection;
mod layers;
mod nesting;
mod owners;
mod recalls;
mod relayed;
mod run;
mod run_faults;
mod terminal;
mod top;
mod usage;
mod why;
