//! Finds the value at a path in one pass over a text's bytes, without making tokens.
//!
//! It answers only for standard JSON in which the path is unambiguous. Everything else is left to
//! the [`Reader`](super::Reader), so that leniencies and faults are dealt with in one place.

use delta_log::same_name;
use serde::{Deserialize, Serialize};

const MAX_DEPTH: usize = 64;
const MAX_NUMBER_LENGTH: usize = 100;

/// A step of a path.
#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    Key(String),
    /// A key that was written as an identifier. In JSON text, it also matches in another case.
    Name(String),
    Index(u32),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Found<'a> {
    Nothing,
    /// An integer other than `-0`, a boolean, or the inside of a string that has no escapes.
    Plain(&'a str),
    /// Any other value, as it is written.
    Json(&'a str),
}

/// Returns what is at `path`, which must have a step, in the first value of `text`. Returns `None`
/// if that takes a reader to tell.
#[inline]
pub(crate) fn find<'a>(text: &'a str, path: &[Step]) -> Option<Found<'a>> {
    let mut scan = Scan { text, bytes: text.as_bytes(), found: Found::Nothing };
    let (start, first) = scan.token(0)?;
    match first {
        b'{' => scan.object(start + 1, path, 0)?,
        b'[' => scan.array(start + 1, path, 0)?,
        _ => return None,
    };
    Some(scan.found)
}

/// Returns the position of the next `quote`, backslash or control character, or else the end.
#[inline]
pub(super) fn end_of_plain_text(bytes: &[u8], mut at: usize, quote: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        // Subtracting sets the high bit of an ASCII byte that is less than what is subtracted.
        let word = u64::from_le_bytes(*chunk);
        let equal_to = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        let controls = word.wrapping_sub(ONES * u64::from(b' '));
        let found = (equal_to(quote) | equal_to(b'\\') | controls) & !word & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte != quote && byte != b'\\' && byte >= b' ') {
        at += 1;
    }
    at
}

/// Each method takes the position at which a part of the text starts, and returns where it ends.
struct Scan<'a> {
    text: &'a str,
    bytes: &'a [u8],
    found: Found<'a>,
}

impl Scan<'_> {
    /// Skips white space, and also returns the byte after it.
    #[inline(always)]
    fn token(&self, mut at: usize) -> Option<(usize, u8)> {
        loop {
            match *self.bytes.get(at)? {
                byte @ b'!'.. => return Some((at, byte)),
                b' ' | b'\t' | b'\n' | b'\r' => at += 1,
                _ => return None,
            }
        }
    }

    /// `path` leads from this value to the wanted one, if this value is on the way.
    #[inline(always)]
    fn value(&mut self, at: usize, path: Option<&[Step]>, depth: usize) -> Option<usize> {
        let (start, first) = self.token(at)?;
        let word = |word: &[u8]| self.bytes[start..].starts_with(word).then(|| start + word.len());
        let (end, is_plain) = match first {
            b'"' => self.string(start + 1)?,
            b'-' | b'0'..=b'9' => self.number(start)?,
            b't' => (word(b"true")?, true),
            b'f' => (word(b"false")?, true),
            b'n' => (word(b"null")?, false),
            _ if depth == MAX_DEPTH => return None,
            b'{' => (self.object(start + 1, path.unwrap_or_default(), depth + 1)?, false),
            b'[' => (self.array(start + 1, path.unwrap_or_default(), depth + 1)?, false),
            _ => return None,
        };
        if let Some([]) = path {
            let quotes = usize::from(is_plain && first == b'"');
            let text = self.text.get(start + quotes..end - quotes)?;
            self.found = if is_plain { Found::Plain(text) } else { Found::Json(text) };
        }
        Some(end)
    }

    fn object(&mut self, at: usize, path: &[Step], depth: usize) -> Option<usize> {
        let (mut at, mut next) = self.token(at)?;
        if next == b'}' {
            return Some(at + 1);
        }
        let mut has_match = false;
        loop {
            let (end, is_plain) = if next == b'"' { self.string(at + 1)? } else { return None };
            let is_match = match path.first() {
                None | Some(Step::Index(_)) => false,
                _ if !is_plain => return None,
                Some(Step::Key(key)) => self.bytes.get(at + 1..end - 1)? == key.as_bytes(),
                Some(Step::Name(name)) => {
                    let key = self.text.get(at + 1..end - 1)?;
                    let may_match = || key.len() == name.len() || !key.is_ascii();
                    key == name || (may_match() && same_name(key, name))
                }
            };
            if is_match && std::mem::replace(&mut has_match, true) {
                return None;
            }
            let (colon, b':') = self.token(end)? else { return None };
            let end = self.value(colon + 1, is_match.then(|| &path[1..]), depth)?;
            match self.token(end)? {
                (comma, b',') => (at, next) = self.token(comma + 1)?,
                (close, b'}') => return Some(close + 1),
                _ => return None,
            }
        }
    }

    fn array(&mut self, mut at: usize, path: &[Step], depth: usize) -> Option<usize> {
        if let (close, b']') = self.token(at)? {
            return Some(close + 1);
        }
        let mut position = 0;
        loop {
            let is_match = matches!(path.first(), Some(Step::Index(index)) if *index == position);
            let end = self.value(at, is_match.then(|| &path[1..]), depth)?;
            match self.token(end)? {
                (comma, b',') => at = comma + 1,
                (close, b']') => return Some(close + 1),
                _ => return None,
            }
            position += 1;
        }
    }

    /// Starts after the opening quote. Also returns whether the string has no escapes.
    #[inline(always)]
    fn string(&self, mut at: usize) -> Option<(usize, bool)> {
        let mut is_plain = true;
        loop {
            at = end_of_plain_text(self.bytes, at, b'"');
            at += match self.bytes.get(at..)? {
                [b'"', ..] => return Some((at + 1, is_plain)),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
            is_plain = false;
        }
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        let count =
            self.bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    }

    /// Also returns whether the number is an integer other than `-0`.
    #[inline(always)]
    fn number(&self, start: usize) -> Option<(usize, bool)> {
        let first = start + usize::from(self.bytes[start] == b'-');
        let whole_end = self.digits(first)?;
        let is_zero = self.bytes[first] == b'0';
        let mut end = whole_end;
        if self.bytes.get(end) == Some(&b'.') {
            end = self.digits(end + 1)?;
        }
        if let Some(b'e' | b'E') = self.bytes.get(end) {
            let has_sign = matches!(self.bytes.get(end + 1), Some(b'+' | b'-'));
            end = self.digits(end + 1 + usize::from(has_sign))?;
        }
        let is_valid = !(is_zero && whole_end > first + 1) && end - start <= MAX_NUMBER_LENGTH;
        is_valid.then_some((end, end == whole_end && !(is_zero && first > start)))
    }
}
