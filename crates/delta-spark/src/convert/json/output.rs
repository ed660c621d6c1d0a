//! Writes JSON strings, and copies values from a reader.

use std::fmt::Write;

use super::{Malformed, Reader, Token};
use crate::convert::text::scalars::float;

/// Which characters beyond ASCII are written as `\u` escapes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escapes {
    None,
    /// Those above U+FFFF, which Jackson escapes when it writes bytes.
    Supplementary,
    All,
}

/// Appends `text` in quotes.
pub(crate) fn write_string(text: &str, escapes: Escapes, out: &mut String) {
    let first_escaped = match escapes {
        Escapes::None => u32::MAX,
        Escapes::Supplementary => 0x1_0000,
        Escapes::All => 0x80,
    };
    let is_special =
        |next: char| next < ' ' || next == '"' || next == '\\' || u32::from(next) >= first_escaped;
    out.push('"');
    let mut written = 0;
    for (at, special) in text.match_indices(is_special) {
        out.push_str(&text[written..at]);
        written = at + special.len();
        match special {
            "\"" | "\\" => out.extend(["\\", special]),
            "\u{8}" => out.push_str("\\b"),
            "\u{c}" => out.push_str("\\f"),
            "\n" => out.push_str("\\n"),
            "\r" => out.push_str("\\r"),
            "\t" => out.push_str("\\t"),
            _ => {
                for unit in special.encode_utf16() {
                    let _ = write!(out, "\\u{unit:04X}");
                }
            }
        }
    }
    out.extend([&text[written..], "\""]);
}

/// Appends the value that starts with `first`, without white space. As in Spark, a number with a
/// fraction passes through a double.
pub(crate) fn copy(
    reader: &mut Reader,
    first: Token,
    escapes: Escapes,
    out: &mut String,
) -> Result<(), Malformed> {
    let is_nested = matches!(first, Token::StartObject | Token::StartArray);
    let depth = reader.depth() - usize::from(is_nested);
    write_token(first, escapes, out)?;
    while reader.depth() > depth {
        let token = reader.token()?;
        if !matches!(token, Token::EndObject | Token::EndArray) && !out.ends_with(['{', '[', ':']) {
            out.push(',');
        }
        write_token(token, escapes, out)?;
    }
    Ok(())
}

fn write_token(token: Token, escapes: Escapes, out: &mut String) -> Result<(), Malformed> {
    match token {
        Token::StartObject => out.push('{'),
        Token::EndObject => out.push('}'),
        Token::StartArray => out.push('['),
        Token::EndArray => out.push(']'),
        Token::Key(key) => {
            write_string(&key.text(), escapes, out);
            out.push(':');
        }
        Token::String(text) => write_string(&text.text(), escapes, out),
        Token::Integer(text) => match text.trim_start_matches(['-', '0']) {
            "" => out.push('0'),
            digits => out.extend([if text.starts_with('-') { "-" } else { "" }, digits]),
        },
        Token::Float(text) => {
            let number = text.parse().unwrap_or(f64::NAN);
            let quote = if number.is_finite() { "" } else { "\"" };
            out.extend([quote, &float(number), quote]);
        }
        Token::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
        Token::Null => out.push_str("null"),
        Token::End => return Err(Malformed("it ends too early")),
    }
    Ok(())
}
