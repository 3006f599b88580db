//! Public text that names the task, thread or command behind a call.

use std::{process, thread};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tonic::metadata::AsciiMetadataValue;

pub const HEADER: &str = "sidelock-owner";

const MAX_BYTES: usize = 256;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/').remove(b':');

pub fn current() -> String {
    let pid = process::id();
    if let Some(task) = tokio::task::try_id() {
        return format!("pid {pid}/task {task}");
    }
    // Names repeat, so the id must survive the cut.
    let thread = thread::current();
    format!("pid {pid}/{:.50} {:?}", thread.name().unwrap_or("unnamed"), thread.id())
}

pub fn encode(owner: &str) -> AsciiMetadataValue {
    let encoded = utf8_percent_encode(&owner[..owner.floor_char_boundary(MAX_BYTES)], ESCAPED);
    encoded.to_string().try_into().expect("only visible ASCII is left")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_escaped_and_cut_at_a_character() {
        assert_eq!(encode("pid 7/a:b~\n%é"), "pid%207/a:b~%0A%25%C3%A9");
        assert_eq!(encode(&("a".repeat(255) + "é")), "a".repeat(255));
    }
}
