//! Prefixes that look like a slip.
//!
//! Sidecars exclude each other only under the very same prefix. Correcting one would split the
//! locks during a rollout, so each is used as given, with a warning.

use crate::store::Finding;

const FIX: &str = "make sure that --prefix or SIDELOCK_PREFIX is meant, and the same on every \
    sidecar that shares these locks; to change it, stop all holders first";

pub fn check(prefix: &str) -> Finding {
    match oddity(prefix) {
        Some(oddity) => {
            let detail = format!(
                "the prefix {prefix:?} {oddity}; it is used as given, so these locks exclude \
                 nobody with another prefix"
            );
            Finding::warning("prefix", detail, FIX)
        }
        None => Finding::ok("prefix", format!("{prefix:?} shows no sign of a slip")),
    }
}

fn oddity(prefix: &str) -> Option<String> {
    let is_plain =
        |character: &char| character.is_alphanumeric() || "/-_.:@=+".contains(*character);
    if prefix.is_empty() {
        Some("is empty, which is not the default".to_owned())
    } else if let Some(odd) = prefix.chars().find(|character| !is_plain(character)) {
        Some(format!("has {odd:?} in it, as from quoting, padding or an unfilled template"))
    } else if prefix == "/" || prefix.contains("//") {
        Some("has an empty part, as from an unfilled template".to_owned())
    } else {
        (!prefix.ends_with('/')).then(|| "does not end in a slash".to_owned())
    }
}
