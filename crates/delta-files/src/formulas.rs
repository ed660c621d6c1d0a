//! Escapes CSV cells with a leading apostrophe, so that a spreadsheet does not run them as
//! formulas.
//!
//! Text that already looks escaped gets another apostrophe, so that removing one always restores
//! the original text.

use crate::values::{Number, PHONE_DIGITS};

const MARK: char = '\'';

/// Whether an export puts an apostrophe before this text.
fn needs_mark(text: &str) -> bool {
    // Spreadsheets may trim a cell, and some treat full-width signs like the ASCII signs.
    let text = text.trim_start_matches(MARK).trim_start();
    let mut characters = text.chars();
    let sign = characters.next();
    let rest = characters.as_str();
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

/// Returns `text` with a leading apostrophe, or `None` if it needs no escaping.
pub(crate) fn marked(text: &str) -> Option<String> {
    needs_mark(text).then(|| format!("{MARK}{text}"))
}

/// Whether a cell starts with an apostrophe that an export would have added to escape a formula.
#[inline]
pub(crate) fn is_marked(cell: &str) -> bool {
    cell.starts_with(MARK) && needs_mark(cell)
}
