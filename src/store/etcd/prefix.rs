//! What `doctor` says of the prefix. A sidecar runs with an odd one only if that was confirmed.

use crate::{store::Finding, tidy::oddity_of_prefix};

const FIX: &str = "keep --prefix or SIDELOCK_PREFIX the same on every sidecar that shares these \
    locks; to change it, stop all holders first";

pub fn check(prefix: &str) -> Finding {
    match oddity_of_prefix(prefix) {
        Some(oddity) => {
            let detail = format!("the prefix {prefix:?} {oddity}; it was confirmed, and is in use");
            Finding::warning("prefix", detail, FIX)
        }
        None => Finding::ok("prefix", format!("{prefix:?} shows no sign of a slip")),
    }
}
