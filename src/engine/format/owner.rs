//! An owner: public text that names the thread, task or command behind a call.

pub const MAX_OWNER_BYTES: usize = 256;
/// The owner `a` keeps its locks until the owner `a > b` is done.
pub const CHILD_OF: &str = " > ";
