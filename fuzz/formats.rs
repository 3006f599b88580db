//! Feeds the handle and label parsers whatever libFuzzer comes up with. Run it with `scripts/fuzz`.

#![no_main]
// The parsers are compiled here alone, so that a run needs no instrumented build of the server.
#![allow(dead_code, unused_imports)]

#[path = "../src/engine/format/mod.rs"]
mod format;
#[path = "../src/store/protocol.rs"]
mod store;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use format::{Handle, Hasher, Label};
use store::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_handle(&String::from_utf8_lossy(bytes));
    // With a right checksum, as a forger would send it.
    let checksum = Hasher::new("handle").field(bytes).finish();
    let packed = URL_SAFE_NO_PAD.encode([bytes, &checksum.0[..4]].concat());
    check_handle(&format!("h1_{packed}"));
    check_handle(&format!("u1_{packed}"));

    check_label(b"p/a/1f-0", bytes);
    check_label(format!("p/a/1f-0.{}", URL_SAFE_NO_PAD.encode(bytes)).as_bytes(), b"");
    check_label(bytes, b"");
});

fn check_handle(text: &str) {
    let Ok(handle) = text.parse::<Handle>() else { return };
    assert_eq!(handle.to_text().parse(), Ok(handle.clone()));
    let secret = Hasher::new("known to the owner alone").finish();
    assert_ne!(handle.proof(), Handle { secret, ..handle }.proof(), "a forged handle fits");
}

fn check_label(key: &[u8], value: &[u8]) {
    let record = |key: &[u8], value: &[u8]| {
        let (key, value) = (key.to_vec().into(), value.to_vec().into());
        Record { key, value, created: i64::MAX, modified: 1, lease: 1 }
    };
    let Some(label) = Label::of(&record(key, value)) else { return };
    let again = Label::of(&record(b"p/a/1f-0", &label.to_value()));
    assert_eq!(again, Some(Label { candidate: false, ..label }));
}
