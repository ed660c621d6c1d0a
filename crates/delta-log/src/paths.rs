//! The two layers of escaping between a partition value and a path in the log.
//!
//! ```text
//! value  a/b  ── Hive escaping ──▶  p=a%2Fb  (on disk)  ── URI encoding ──▶  p=a%252Fb  (logged)
//! ```

const NULL_DIRECTORY: &str = "__HIVE_DEFAULT_PARTITION__";

/// The maximum length in bytes of a partition directory's name. Most file systems allow 255.
const MAX_DIRECTORY: usize = 240;

/// Returns the Hive-style directory name, `column=value`, for one partition value.
pub(crate) fn partition_directory(column: &str, value: Option<&str>) -> String {
    let mut name = hive_escape(column);
    name.push('=');
    name.push_str(&value.map_or_else(|| NULL_DIRECTORY.to_owned(), hive_escape));
    // Truncation is safe, because readers take partition values from the log and file names are
    // unique.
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

/// Normalizes a logged path for comparison in log replay. The path is unchanged, except that, as in
/// Spark, `/a`, `file:/a` and `file:///a` are the same file.
pub(crate) fn identity(logged: &str) -> &str {
    match logged.strip_prefix("file:") {
        Some(rest) if rest.starts_with("///") => &rest[2..],
        Some(rest) if rest.starts_with('/') => rest,
        _ => logged,
    }
}

#[cfg(test)]
mod tests {
    use delta_storage::uri::{decode, encode};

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
}
