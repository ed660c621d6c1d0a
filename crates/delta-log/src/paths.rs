//! The two layers of escaping between a partition value and a path in the log.
//!
//! ```text
//! value  a/b  ── Hive escaping ──▶  p=a%2Fb  (on disk)  ── URI encoding ──▶  p=a%252Fb  (logged)
//! ```

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Result};

const NULL_DIRECTORY: &str = "__HIVE_DEFAULT_PARTITION__";

/// Most file systems allow 255 bytes in a name.
const MAX_DIRECTORY: usize = 240;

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

/// The directory for one partition column's value.
pub(crate) fn partition_directory(column: &str, value: Option<&str>) -> String {
    let mut name = hive_escape(column);
    name.push('=');
    name.push_str(&value.map_or_else(|| NULL_DIRECTORY.to_owned(), hive_escape));
    // Readers take values from the log, and file names are unique, so a cut name loses nothing.
    name.truncate(name.floor_char_boundary(MAX_DIRECTORY));
    name
}

fn hive_escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control()
            || "\"#%'*/:=?\\{[]^".contains(character)
            || (cfg!(windows) && " <>|".contains(character))
        {
            escaped.push_str(&format!("%{:02X}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub(crate) fn encode(path: &str) -> String {
    utf8_percent_encode(path, NOT_IN_URI).to_string()
}

pub(crate) fn decode(logged: &str) -> Result<Cow<'_, str>> {
    percent_decode_str(logged)
        .decode_utf8()
        .map_err(|_| Error::invalid_log(format!("the path `{logged}` is not UTF-8")))
}

/// Splits an absolute URI into `scheme://authority` and a path that is still encoded.
pub(crate) fn split_absolute(logged: &str) -> Option<(String, &str)> {
    let (scheme, rest) = logged.split_once(':')?;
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

/// What identifies a file in log replay: its logged text, except that, as in Spark, `/a`,
/// `file:/a` and `file:///a` are one file.
pub(crate) fn identity(logged: &str) -> &str {
    match logged.strip_prefix("file:") {
        Some(rest) if rest.starts_with("///") => &rest[2..],
        Some(rest) if rest.starts_with('/') => rest,
        _ => logged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(not(windows))]
    fn a_value_is_escaped_twice_and_decoded_once() {
        for (value, directory, logged) in [
            ("a/b", "p=a%2Fb", "p=a%252Fb"),
            ("a b", "p=a b", "p=a%20b"),
            ("a+b", "p=a+b", "p=a+b"),
            ("é:", "p=é%3A", "p=%C3%A9%253A"),
        ] {
            assert_eq!(partition_directory("p", Some(value)), directory);
            assert_eq!(encode(directory), logged);
            assert_eq!(decode(logged).unwrap(), directory);
        }
    }

    #[test]
    fn only_uris_are_absolute() {
        assert_eq!(split_absolute("s3://b/k/f"), Some(("s3://b".to_owned(), "/k/f")));
        assert_eq!(split_absolute("file:/t/f"), Some(("file://".to_owned(), "/t/f")));
        assert_eq!(split_absolute("ts=10:/f"), None);
        assert_eq!(split_absolute("a:b/f"), None);
    }
}
