//! Spark's date patterns, which use Java's syntax, as in `yyyy-MM-dd['T'HH:mm]`.

mod format;
mod parse;
mod read_zone;
mod resolve;
mod zone_names;

use std::str::Chars;

use delta_error::{Error, ErrorClass, Result};

const MAX_OPTIONAL_DEPTH: usize = 16;

const STRFTIME_FIELDS: &[(&str, &str)] = &[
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

enum Token {
    Character(char),
    /// A pattern letter and its repeat count, such as `('y', 4)` for `yyyy`.
    Field(char, usize),
    /// A section in square brackets. Formatting always writes it, but parsed text may omit it.
    Optional(Vec<Token>),
}

/// A valid date pattern.
pub(crate) struct DatePattern {
    source: String,
    tokens: Vec<Token>,
    /// With an era, `y` counts years from 1 in both directions.
    has_era: bool,
}

impl DatePattern {
    /// Checks and tokenizes a pattern that values are written with.
    pub(crate) fn for_formatting(pattern: &str) -> Result<Self> {
        let tokens = tokens(pattern, &mut pattern.chars(), 0)?;
        let has_era = find_letter(&tokens, "G").is_some();
        Ok(Self { source: pattern.to_owned(), tokens, has_era })
    }

    /// Returns whether no field needs a time of day or a zone.
    pub(crate) fn has_only_date(&self) -> bool {
        find_letter(&self.tokens, "aHhKkmsSVzOXxZ").is_none()
    }

    /// Checks and tokenizes a pattern that values are read with.
    pub(crate) fn for_parsing(pattern: &str) -> Result<Self> {
        let checked = Self::for_formatting(pattern)?;
        match find_letter(&checked.tokens, "EFQq") {
            Some(letter) => Err(Error::new(
                ErrorClass::InconsistentBehaviorCrossVersion,
                format!(
                    "`{letter}` in the date pattern '{pattern}' can be written but not read. \
                     Remove that part from the text and the pattern"
                ),
            )),
            None => Ok(checked),
        }
    }
}

/// Returns the first of `letters` that is a field among `tokens`.
fn find_letter(tokens: &[Token], letters: &str) -> Option<char> {
    tokens.iter().find_map(|token| match token {
        Token::Character(_) => None,
        Token::Field(letter, _) => letters.contains(*letter).then_some(*letter),
        Token::Optional(inner) => find_letter(inner, letters),
    })
}

fn unsupported_field(pattern: &str, letter: char, count: usize) -> Error {
    let field = letter.to_string().repeat(count);
    Error::unsupported(format!("`{field}` in the date pattern '{pattern}'"))
}

/// Fails unless `letter`, repeated `count` times, is a field.
fn check_field(pattern: &str, letter: char, count: usize) -> Result<()> {
    let is_field = match letter {
        'a' | 'F' => count == 1,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'E' | 'G' | 'L' | 'M' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        // Spark does not document these two, which it passes on to Java.
        'g' | 'v' => return Err(unsupported_field(pattern, letter, count)),
        _ => false,
    };
    if is_field {
        return Ok(());
    }
    // Spark gives another class to the fields that its versions before 3.0 knew.
    let class = if "GyYMLwWDdFEuecaHkKhmsSzZ".contains(letter) {
        ErrorClass::InconsistentBehaviorCrossVersion
    } else {
        ErrorClass::InvalidDatetimePattern
    };
    let advice = if "YwWuec".contains(letter) {
        "Use yyyy for the year, or extract for weeks and their days"
    } else {
        "Put text in single quotes"
    };
    let field = letter.to_string().repeat(count);
    let message = format!("`{field}` in the date pattern '{pattern}' is not a field. {advice}");
    Err(Error::new(class, message))
}

fn eat(rest: &mut Chars, expected: char) -> bool {
    rest.as_str().starts_with(expected) && rest.next().is_some()
}

/// Tokenizes `rest` up to its end or, if `depth` is above 0, up to the `]` that closes the current
/// optional section.
fn tokens(pattern: &str, rest: &mut Chars, depth: usize) -> Result<Vec<Token>> {
    let invalid = |problem| {
        Error::new(
            ErrorClass::InvalidDatetimePattern,
            format!("the date pattern '{pattern}' has {problem}"),
        )
    };
    let mut all = Vec::new();
    let mut is_quoted = false;
    while let Some(first) = rest.next() {
        all.push(match first {
            // In `'''`, the first quote opens quoted text, and the other two are an escaped quote.
            '\'' if !is_quoted && rest.as_str().starts_with("''") => {
                is_quoted = true;
                continue;
            }
            '\'' if eat(rest, '\'') => Token::Character('\''),
            '\'' => {
                is_quoted = !is_quoted;
                continue;
            }
            other if is_quoted => Token::Character(other),
            '[' if depth < MAX_OPTIONAL_DEPTH => Token::Optional(tokens(pattern, rest, depth + 1)?),
            ']' if depth > 0 => break,
            '[' | ']' | '{' | '}' | '#' => {
                return Err(invalid(format!("a `{first}` that must be in quotes")));
            }
            '%' if rest.as_str().starts_with(|next: char| next.is_ascii_alphabetic()) => {
                return Err(Error::new(
                    ErrorClass::InvalidDatetimePattern,
                    format!(
                        "'{pattern}' is not one of Spark's date patterns. \
                         Write it like 'yyyy-MM-dd HH:mm:ss'"
                    ),
                ));
            }
            letter if letter.is_ascii_alphabetic() => {
                let mut count = 1;
                while eat(rest, letter) {
                    count += 1;
                }
                check_field(pattern, letter, count)?;
                Token::Field(letter, count)
            }
            other => Token::Character(other),
        });
    }
    if is_quoted { Err(invalid("an unclosed quote".to_owned())) } else { Ok(all) }
}

/// Translates a Spark date pattern to the syntax of `strftime`.
///
/// # Errors
///
/// Fails if the pattern is invalid, or has an optional section or a field with no `strftime`
/// equivalent.
pub fn to_strftime(pattern: &str) -> Result<String> {
    let mut format = String::new();
    for token in DatePattern::for_formatting(pattern)?.tokens {
        match token {
            Token::Character('%') => format.push_str("%%"),
            Token::Character(other) => format.push(other),
            Token::Field(letter, count) => {
                let mut known = STRFTIME_FIELDS.iter();
                let found =
                    known.find(|(field, _)| field.starts_with(letter) && field.len() == count);
                format.push_str(found.ok_or_else(|| unsupported_field(pattern, letter, count))?.1);
            }
            Token::Optional(_) => {
                return Err(Error::unsupported(format!(
                    "an optional part in the date pattern '{pattern}'"
                )));
            }
        }
    }
    Ok(format)
}

/// The English names of the weekdays, from Monday on.
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The English names of the months.
pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// Returns the name of a text field's value, which counts from 0, or `None` past the last.
fn name_of(letter: char, count: usize, index: usize) -> Option<&'static str> {
    let names: &[&str] = match letter {
        'a' => &["AM", "PM"],
        'E' => &WEEKDAYS,
        'G' if count == 4 => &["Before Christ", "Anno Domini"],
        'G' => &["BC", "AD"],
        'Q' | 'q' if count == 4 => &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"],
        'Q' | 'q' => &["Q1", "Q2", "Q3", "Q4"],
        _ => &MONTHS,
    };
    let name = *names.get(index)?;
    Some(if count < 4 { name.get(..3).unwrap_or(name) } else { name })
}
