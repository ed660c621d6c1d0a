//! The apostrophe that keeps a spreadsheet from running a CSV cell as a formula.
//!
//! Text that looks marked already gets one more, so that taking one off always gives the text back.

use crate::values::{Number, PHONE_DIGITS};

const MARK: char = '\'';

/// Whether an export puts an apostrophe before this text.
fn needs_mark(text: &str) -> bool {
    // Spreadsheets may trim a cell, and some take the full-width signs for the usual ones.
    let text = text.trim_start_matches(MARK).trim_start();
    let mut characters = text.chars();
    let (sign, rest) = (characters.next(), characters.as_str());
    let has_only = |others: &str, test: fn(char) -> bool| {
        rest.chars().all(|character| test(character) || others.contains(character))
    };
    let is_number =
        || Number::readings(text.trim_end_matches(['%', ' '])).iter().any(Option::is_some);
    let is_phone = || {
        has_only(" ()-./", |character| character.is_ascii_digit())
            && rest.bytes().filter(u8::is_ascii_digit).count() >= PHONE_DIGITS.into()
    };
    match sign {
        Some('=' | '＝' | '＋' | '－' | '＠') => true,
        Some('+' | '-') if has_only("+-", char::is_whitespace) => false,
        Some('+') => !is_number() && !is_phone(),
        Some('-') => !is_number(),
        Some('@') => !has_only(" _.-@", char::is_alphanumeric),
        _ => false,
    }
}

/// The text with its mark, if it needs one.
pub(crate) fn marked(text: &str) -> Option<String> {
    needs_mark(text).then(|| format!("{MARK}{text}"))
}

/// Whether a cell's first byte is a mark that an export has added.
#[inline]
pub(crate) fn is_marked(cell: &str) -> bool {
    cell.starts_with(MARK) && needs_mark(cell)
}
