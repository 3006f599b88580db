//! Feeds the rewriter of HTTP/2 headers whatever libFuzzer comes up with. Run it with `scripts/fuzz`.

#![no_main]

#[path = "../src/api/authority.rs"]
mod authority;
mod authority_check;

use authority::AnyAuthority;
use authority_check::{OPENING, check, frame};

const HEADERS: u8 = 0x1;
const WHOLE_REQUEST: u8 = 0x5;
/// `GET`, `http` and `/`, from HPACK's static table.
const GET: &[u8] = b"\x82\x86\x84";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes, bytes.len() / 2);
    check(&[OPENING, bytes].concat(), OPENING.len() + bytes.len() / 2);

    // As the header blocks of well-framed requests, which the fuzzer would take long to find.
    let mut sent = OPENING.to_vec();
    for (block, stream) in bytes.split(|&byte| byte == b'\n').zip((1..).step_by(2)) {
        sent.extend(frame(HEADERS, WHOLE_REQUEST, stream, &[GET, block].concat()));
    }
    check(&sent, sent.len() - bytes.len() / 2);
});
