//! Public text that names the task, thread or command behind a call.

use std::{process, thread};

const MAX_BYTES: usize = 256;

pub fn given_or_current(given: Option<String>) -> String {
    let mut owner = given.unwrap_or_else(current);
    owner.truncate(owner.floor_char_boundary(MAX_BYTES));
    owner
}

fn current() -> String {
    let pid = process::id();
    if let Some(task) = tokio::task::try_id() {
        return format!("pid {pid}/task {task}");
    }
    // Names repeat, so the id must survive the cut.
    let thread = thread::current();
    format!("pid {pid}/{:.50} {:?}", thread.name().unwrap_or("unnamed"), thread.id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_cut_at_a_character() {
        assert_eq!(given_or_current(Some("a".repeat(255) + "é")), "a".repeat(255));
    }
}
