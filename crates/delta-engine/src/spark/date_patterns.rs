//! Translates Spark's date patterns, which are Java's, to those of `strftime`.

use crate::error::{Error, Result};

const FIELDS: &[(&str, &str)] = &[
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("y", "%Y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("DDD", "%j"),
    ("D", "%-j"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("EE", "%a"),
    ("E", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("a", "%p"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%3f"),
    ("SSSSSS", "%6f"),
    ("SSSSSSSSS", "%9f"),
    ("Z", "%z"),
    ("xx", "%z"),
    ("xxx", "%:z"),
];

pub(crate) fn to_strftime(pattern: &str) -> Result<String> {
    let (mut format, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let (piece, after) = match first {
            '\'' => {
                let unclosed = || {
                    Error::invalid(format!("the date pattern '{pattern}' has an unclosed quote"))
                };
                let (text, after) = rest[1..].split_once('\'').ok_or_else(unclosed)?;
                (if text.is_empty() { "'".to_owned() } else { text.replace('%', "%%") }, after)
            }
            '%' => {
                return Err(Error::invalid(format!(
                    "'{pattern}' is not one of Spark's date patterns. Write it like 'yyyy-MM-dd HH:mm:ss'"
                )));
            }
            letter if letter.is_ascii_alphabetic() => {
                let (run, after) =
                    rest.split_at(rest.find(|next| next != letter).unwrap_or(rest.len()));
                let field = FIELDS.iter().find(|(known, _)| *known == run);
                (
                    field
                        .ok_or_else(|| {
                            Error::unsupported(format!("`{run}` in the date pattern '{pattern}'"))
                        })?
                        .1
                        .to_owned(),
                    after,
                )
            }
            other => (other.to_string(), &rest[other.len_utf8()..]),
        };
        format.push_str(&piece);
        rest = after;
    }
    Ok(format)
}
