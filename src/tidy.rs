//! Undoes what templates, env files and editors do to a setting.

pub const BYTE_ORDER_MARK: char = '\u{feff}';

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
