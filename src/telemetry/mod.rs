//! Where logs and traces go. Neither ever makes the sidecar wait.

mod history;
mod log_queue;
mod logs;
mod traces;

pub use history::History;
pub use logs::LogFlags;
pub use traces::Traces;
