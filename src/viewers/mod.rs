//! The commands that look at many locks together: `why`, `top`, `ui` and `history`.
//!
//! They know the sidecar only as any program can, by its API and its logs. So they use the client,
//! the protos, `queueing` and what all commands share, and none of the server.
//! `scripts/test.d/ui` checks that.

pub mod history;
pub mod live;
pub mod top;
pub mod ui;
pub mod why;
