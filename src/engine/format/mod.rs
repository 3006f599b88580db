//! Everything that outlives a process: keys, their values and handles.
//!
//! `docs/formats.md` describes each. Every later release must read what this one writes.

mod handle;
mod key;
mod label;
mod name;
pub mod offset;
mod owner;
mod secret;

pub use handle::Handle;
pub use key::{Layout, is_child, queue_of};
pub use label::{Label, Mode, Position, Terms, admits};
pub use name::{LockName, MAX_NAME_BYTES, MAX_NAMES};
pub use owner::{CHILD_OF, MAX_OWNER_BYTES, eldest_of};
pub use secret::{Digest, Hasher, Tag, proof};
