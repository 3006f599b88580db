//! Where logs and traces go. Neither ever makes the sidecar wait.

mod log_queue;
mod logs;
mod traces;

pub use logs::LogFlags;
pub use traces::Traces;
