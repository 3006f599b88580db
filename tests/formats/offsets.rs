//! What ties tokens to the clock, and what a restart relies on, byte for byte. Never change these
//! fixtures.

use sidelock::internals::{
    engine::format::{Handle, Label, offset::Block},
    store::Record,
};

const BLOCK: &str = "1892800000000 1892799999000";
const VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"MS-Nya0zDRx3T9X5MdnZ2w","at":1798200000000,"ttl":10000,"reentrant":true,"recallable":true,"offset":1892799999000,"handles":"BmVXESba","machine":7}"#;
const HANDLE: &str = "h1_ChJzaWRlbG9jay9qb2JzLzFmLTAQ6gcaEAABAgMEBQYHCAkKCwwNDg8ggPzJ6Ko0MhAQERITFBUWFxgZGhscHR4fOhAgISIjJCUmJygpKissLS4vShAN8ijPtmk8VT0V0SXxDrEgUAEesOxu";

#[test]
fn the_offset_key_is_read_whole_and_written_as_it_was() {
    let block = Block::parse(BLOCK.as_bytes()).unwrap();

    assert_eq!(block, Block { first: 1_892_800_000_000, offset: 1_892_799_999_000 });
    assert_eq!(block.to_value(), BLOCK);
}

#[test]
fn a_listed_handle_opens_its_key_and_both_are_written_as_they_were() {
    let handle: Handle = HANDLE.parse().unwrap();
    let key = handle.keys[0].clone();
    let record = Record { key, value: VALUE.into(), created: 1002, modified: 1003, lease: 0x1f };

    let label = Label::of(&record).unwrap();

    assert!(handle.opens(&label) && handle.was_handed_off && handle.reentry_key.is_some());
    assert_eq!(label.open_handles(handle.secret), Some(vec![handle.tag()]));
    assert_eq!((label.token(record.created), label.machine), (1_892_800_000_002_000, Some(7)));
    assert_eq!((handle.to_text(), label.to_value()), (HANDLE.into(), VALUE.into()));
}
