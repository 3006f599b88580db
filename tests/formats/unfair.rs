//! An unfair ticket and one of its handles, byte for byte. Never change these fixtures.

use sidelock::internals::{
    engine::format::{Handle, Label},
    store::Record,
};

use crate::version_1::{inherit, renew};

const VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"GzWIr3PdYECIf9KToAdlPA","at":1798200000000,"ttl":10000,"place":2,"unfair":true}"#;
const HANDLE: &str = "u1_ChJzaWRlbG9jay9qb2JzLzFmLTAQAhoQAAECAwQFBgcICQoLDA0ODyCA_MnoqjQ6ECAhIiMkJSYnKCkqKywtLi9A1Q9ZqapN";
const STAMPED_VALUE: &str = r#"{"sidelock":1,"id":"pod-a","proof":"GzWIr3PdYECIf9KToAdlPA","at":1798200000000,"ttl":10000,"place":2,"granted":1798200000000,"recallable":true,"unfair":true}"#;

#[test]
fn an_unfair_handle_opens_its_key_and_both_are_written_as_they_were() {
    let handle: Handle = HANDLE.parse().unwrap();
    let key = handle.keys[0].clone();
    let label =
        Label::of(&Record { key, value: VALUE.into(), created: 2, modified: 2, lease: 0x1f })
            .unwrap();

    assert!(handle.opens(&label));
    assert_eq!(handle.inner_token, Some(2005));
    assert_eq!((handle.to_text(), label.to_value()), (HANDLE.into(), VALUE.into()));
    assert!(HANDLE.replacen('u', "h", 1).parse::<Handle>().is_err());
}

#[tokio::test]
async fn an_unfair_hold_is_adopted_with_its_token() {
    for value in [VALUE, STAMPED_VALUE] {
        let (_etcd, sidecar) = inherit(&[("sidelock/jobs/1f-0", value)]).await;
        assert_eq!(renew(&sidecar, HANDLE).await.unwrap().fencing_token, 2005, "{value}");
    }
}
