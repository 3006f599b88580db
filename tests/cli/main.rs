//! The commands and the Rust client, against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod client_faults;
mod docs;
mod elections;
mod harness;
mod inspection;
mod nesting;
mod run;
mod run_faults;
mod terminal;
mod usage;
