//! History records of every kind, as a release logged them, and what it made of them itself.
//! Never change these fixtures.

use serde_json::{Map, Value};

use crate::support::{SIDELOCK, clean_command};

const LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/history_1.records");
const READING: &str = include_str!("history_1.reading");

/// Each line has one kind, with its fields.
fn entries(lines: &str) -> Vec<(String, Value)> {
    lines.lines().flat_map(|line| serde_json::from_str::<Map<_, _>>(line).unwrap()).collect()
}

#[test]
fn every_record_of_version_1_is_read_whole() {
    let output = clean_command(SIDELOCK).args(["history", "--json", "job", LOG]).output().unwrap();

    let (read, expected) = (entries(str::from_utf8(&output.stdout).unwrap()), entries(READING));
    assert_eq!(read.len(), expected.len(), "{output:?}");
    for ((kind, entry), (expected_kind, fields)) in read.iter().zip(&expected) {
        assert_eq!(kind, expected_kind);
        // A later release may add fields.
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(&entry[name], value, "{name} of {entry}");
        }
    }
}
