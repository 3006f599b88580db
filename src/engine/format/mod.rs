//! Everything that outlives a process: keys, their values and handles.
//!
//! `docs/formats.md` describes each. Every later release must read what this one writes.

mod handle;
mod key;
mod label;
mod name;
pub mod offset;
mod secret;

pub use handle::Handle;
pub use key::{Layout, is_child, queue_of};
pub use label::{Label, MAX_OWNER_BYTES, Position, Terms};
pub use name::{LockName, MAX_NAME_BYTES, MAX_NAMES};
pub use secret::{Digest, Hasher, Tag, proof};

pub use crate::queueing::{CHILD_OF, Mode, admits, eldest_of};
