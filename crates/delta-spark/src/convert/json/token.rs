//! The tokens of JSON text.

use std::borrow::Cow;
use std::str::Chars;

/// A token, which borrows from the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    StartObject,
    EndObject,
    StartArray,
    EndArray,
    Key(Quoted<'a>),
    String(Quoted<'a>),
    /// A number without a fraction or an exponent.
    Integer(&'a str),
    /// Any other number, in a form that Rust parses.
    Float(&'a str),
    Boolean(bool),
    Null,
    /// There is nothing more to read.
    End,
}

/// What stands between a string's quotes. Its escapes are valid, and decoded only on demand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Quoted<'a> {
    pub(super) raw: &'a str,
    pub(super) has_escapes: bool,
}

impl<'a> Quoted<'a> {
    #[inline]
    pub(crate) fn text(self) -> Cow<'a, str> {
        if self.has_escapes { unescape(self.raw).into() } else { self.raw.into() }
    }
}

fn unescape(raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut rest = raw.chars();
    while let Some(next) = rest.next() {
        text.push(match (next == '\\').then(|| rest.next()).flatten() {
            None => next,
            Some('b') => '\u{8}',
            Some('f') => '\u{c}',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            // Java encodes half of a surrogate pair as a question mark.
            Some('u') => code_point(&mut rest).unwrap_or('?'),
            Some(other) => other,
        });
    }
    text
}

/// Reads what follows `\u`, which for a surrogate pair includes a second escape.
fn code_point(rest: &mut Chars) -> Option<char> {
    fn unit(text: &str) -> Option<(u16, &str)> {
        let (digits, after) = text.split_at_checked(4)?;
        Some((u16::from_str_radix(digits, 16).ok()?, after))
    }
    let (first, after) = unit(rest.as_str())?;
    *rest = after.chars();
    char::from_u32(first.into()).or_else(|| {
        let (second, after) = unit(after.strip_prefix("\\u")?)?;
        let character = char::decode_utf16([first, second]).next()?.ok()?;
        *rest = after.chars();
        Some(character)
    })
}
