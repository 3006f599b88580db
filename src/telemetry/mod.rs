//! Logs, traces and metrics.

mod admin;
mod logs;
mod traces;

pub use admin::Admin;
pub use logs::LogFlags;
pub use traces::Traces;
