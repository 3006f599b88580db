//! The fields of version 1 that a label gains during its life. Never change these fixtures.

use std::time::Duration;

use sidelock::internals::{engine::format::Label, store::Record};

const VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"GzWIr3PdYECIf9KToAdlPA","at":1798200000000,"ttl":10000,"mode":"shared","max_hold":60000,"min_hold":30000,"ended":true,"owner":"cron > job","granted":1798200002000,"until":1798200032000,"recallable":true,"recalled":true}"#;

#[test]
fn a_stamped_recalled_and_ended_label_is_read_whole_and_written_as_it_was() {
    let key = "sidelock/jobs/1f-0".into();
    let record = Record { key, value: VALUE.into(), created: 2, modified: 5, lease: 0x1f };

    let label = Label::of(&record).unwrap();

    assert_eq!((label.granted_at, label.until), (Some(1798200002000), Some(1798200032000)));
    assert_eq!(label.terms.max_hold, Some(Duration::from_secs(60)));
    assert_eq!((&*label.owner, label.terms.min_hold), ("cron > job", Duration::from_secs(30)));
    assert!(label.ended && label.recallable && label.recalled);
    assert_eq!(label.to_value(), VALUE);
}
