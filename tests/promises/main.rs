//! What docs/guarantees.md promises, shown with the real binary, real etcd and plain gRPC stubs.

#[path = "../support/mod.rs"]
mod support;

mod kit;

mod adoption;
mod coexistence;
mod continuity;
mod cost;
mod exclusion;
mod extension;
mod fencing;
mod hand_off;
mod modes;
mod notice;
mod order;
mod orphans;
mod ownership;
mod reentry;
mod restarts;
mod restores;
mod retries;
mod several_names;
mod shutdown;
mod timed;
mod unfair;
mod wake_ups;

const GUARANTEES: &str = include_str!("../../docs/guarantees.md");

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let quoted = GUARANTEES.split('`').skip(1).step_by(2);
    let named: Vec<(&str, &str)> = quoted.filter_map(|text| text.split_once("::")).collect();
    assert!(!named.is_empty());
    for (module, test) in named {
        let path = format!("{}/tests/promises/{module}.rs", env!("CARGO_MANIFEST_DIR"));
        let source = std::fs::read_to_string(&path).expect(&path);
        assert!(test.is_empty() || source.contains(&format!("fn {test}(")), "{module}::{test}");
    }
}
