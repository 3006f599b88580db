//! An owner: public text that names the thread, task or command behind a call.

pub const MAX_OWNER_BYTES: usize = 256;
/// The owner `a` keeps its locks until the owner `a > b` is done.
pub const CHILD_OF: &str = " > ";

/// An owner waits for those that it has started, so a whole family counts as its eldest.
pub fn eldest_of(owner: &str) -> &str {
    owner.split_once(CHILD_OF).map_or(owner, |(eldest, _)| eldest)
}
