//! Undoes or spots what templates, env files and editors do to a setting.

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// What template languages print for a value that is missing.
const MISSING_VALUES: [&str; 4] = ["nil", "none", "null", "undefined"];

/// Without the padding, byte order mark and pairs of quotes around it.
pub fn tidy(text: &str) -> &str {
    let text = text.trim_matches(|it: char| it.is_whitespace() || it == BYTE_ORDER_MARK);
    let unquote = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    // In `"a","b"` the outer quotes are no pair.
    let inner =
        ['"', '\''].into_iter().find_map(|it| unquote(it).filter(|inner| !inner.contains(it)));
    inner.map_or(text, tidy)
}

pub fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

/// Why a prefix looks like a slip, if it does.
pub fn oddity_of_prefix(prefix: &str) -> Option<String> {
    let is_plain = |it: &char| it.is_alphanumeric() || "/-_.:@=+".contains(*it);
    let is_filled = |part: &&str| {
        part.starts_with(char::is_alphanumeric)
            && part.ends_with(char::is_alphanumeric)
            && !MISSING_VALUES.iter().any(|it| part.eq_ignore_ascii_case(it))
    };
    let parts = prefix.strip_prefix('/').unwrap_or(prefix);
    let mut parts = parts.strip_suffix('/').unwrap_or(parts).split('/');
    if prefix.is_empty() {
        Some("is empty, which is not the default".to_owned())
    } else if let Some(odd) = prefix.chars().find(|it| !is_plain(it)) {
        Some(format!("has {odd:?} in it, as from quoting, padding or an unfilled template"))
    } else if let Some(odd) = parts.find(|it| !is_filled(it)) {
        Some(format!("has the part {odd:?}, as from an unfilled template"))
    } else {
        (!prefix.ends_with('/')).then(|| "does not end in a slash".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_surrounds_a_value_is_removed() {
        for (given, meant) in [
            ("\u{feff} \"a b\"\r\n", "a b"),
            ("'\" a\"'", "a"),
            ("\"\"", ""),
            ("\"", "\""),
            ("\"a'", "\"a'"),
            ("\"a\",\"b\"", "\"a\",\"b\""),
        ] {
            assert_eq!(tidy(given), meant);
        }
    }
}
