//! The commands and the Rust client, against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod client_fake;
mod client_faults;
mod client_runtimes;
mod docs;
mod elections;
mod harness;
mod inspection;
mod nesting;
mod relayed;
mod run;
mod run_faults;
mod terminal;
mod usage;
