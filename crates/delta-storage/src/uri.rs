//! Encodes, decodes and splits the percent-encoded paths in a Delta log, which are either relative
//! to the table's root or absolute URIs.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::{Cause, Result};

const NOT_IN_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b':')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Percent-encodes the characters of a path that a URI cannot hold.
pub fn encode(path: &str) -> String {
    utf8_percent_encode(path, NOT_IN_URI).to_string()
}

/// Undoes [`encode`].
///
/// # Errors
///
/// Fails if the decoded bytes are not UTF-8.
pub fn decode(encoded: &str) -> Result<Cow<'_, str>> {
    percent_decode_str(encoded)
        .decode_utf8()
        .map_err(|_| Cause::IllegalPath(format!("the path `{encoded}` is not UTF-8")).into())
}

/// Splits an absolute URI into `scheme://authority` and a path that is still encoded. Returns
/// `None` if the text is not an absolute URI.
pub fn split_absolute(encoded: &str) -> Option<(String, &str)> {
    let (scheme, rest) = encoded.split_once(':')?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if !is_scheme || !rest.starts_with('/') {
        return None;
    }
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    Some((format!("{scheme}://{authority}"), path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_uris_are_absolute() {
        assert_eq!(split_absolute("s3://b/k/f"), Some(("s3://b".to_owned(), "/k/f")));
        assert_eq!(split_absolute("file:/t/f"), Some(("file://".to_owned(), "/t/f")));
        assert_eq!(split_absolute("ts=10:/f"), None);
        assert_eq!(split_absolute("a:b/f"), None);
    }
}
