//! Accepts unquoted NaN and infinity, which JSON forbids but Python writes and Spark reads.

use std::borrow::Cow;

const WORDS: [(&str, &str); 6] = [
    ("NaN", "\"NaN\""),
    ("Infinity", "\"Infinity\""),
    ("+Infinity", "\"Infinity\""),
    ("-Infinity", "\"-Infinity\""),
    ("+INF", "\"Infinity\""),
    ("-INF", "\"-Infinity\""),
];

/// Puts quotes around bare `NaN` and infinity tokens to make `text` valid JSON. Line numbers do not
/// change.
pub(super) fn quote(text: &str) -> Cow<'_, str> {
    if !["NaN", "Infinity", "INF"].iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let bytes = text.as_bytes();
    let mut valid = String::with_capacity(text.len());
    let mut at = 0;
    let mut copied = 0;
    let mut is_in_string = false;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => at += 1,
            b'N' | b'I' | b'+' | b'-' if !is_in_string => {
                let found = WORDS.iter().find(|(word, _)| bytes[at..].starts_with(word.as_bytes()));
                if let Some((word, quoted)) = found {
                    valid.extend([&text[copied..at], quoted]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    (valid + &text[copied..]).into()
}
