//! Spark's date patterns, which are Java's: `yyyy-MM-dd['T'HH:mm]`.

mod format;
mod parse;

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
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// A part in square brackets. It is always written, and may be missing when parsing.
    Optional(Vec<Token>),
}

pub(crate) struct DatePattern {
    source: String,
    tokens: Vec<Token>,
}

impl DatePattern {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        Ok(Self { source: pattern.to_owned(), tokens: tokens(pattern, &mut pattern.chars(), 0)? })
    }
}

fn unsupported_field(pattern: &str, letter: char, count: usize) -> Error {
    let field = letter.to_string().repeat(count);
    Error::unsupported(format!("`{field}` in the date pattern '{pattern}'"))
}

fn is_field(letter: char, count: usize) -> bool {
    match letter {
        'a' | 'F' => count == 1,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'E' | 'G' | 'L' | 'M' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        _ => false,
    }
}

fn eat(rest: &mut Chars, expected: char) -> bool {
    rest.as_str().starts_with(expected) && rest.next().is_some()
}

/// Reads to the end of the pattern, or of the optional part that `depth` says is open.
fn tokens(pattern: &str, rest: &mut Chars, depth: usize) -> Result<Vec<Token>> {
    let invalid = |problem| {
        Error::new(
            ErrorClass::InvalidDatetimePattern,
            format!("the date pattern '{pattern}' has {problem}"),
        )
    };
    let (mut all, mut is_quoted) = (Vec::new(), false);
    while let Some(first) = rest.next() {
        all.push(match first {
            // Three quotes open a text that starts with a quote.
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
                return Err(Error::new(ErrorClass::InvalidDatetimePattern, format!(
                    "'{pattern}' is not one of Spark's date patterns. Write it like 'yyyy-MM-dd HH:mm:ss'"
                )));
            }
            letter if letter.is_ascii_alphabetic() => {
                let mut count = 1;
                while eat(rest, letter) {
                    count += 1;
                }
                if !is_field(letter, count) {
                    return Err(unsupported_field(pattern, letter, count));
                }
                Token::Field(letter, count)
            }
            other => Token::Character(other),
        });
    }
    if is_quoted { Err(invalid("an unclosed quote".to_owned())) } else { Ok(all) }
}

/// The pattern in the syntax of `strftime`, which has fewer fields and no optional parts.
pub fn to_strftime(pattern: &str) -> Result<String> {
    let mut format = String::new();
    for token in DatePattern::new(pattern)?.tokens {
        match token {
            Token::Character('%') => format.push_str("%%"),
            Token::Character(other) => format.push(other),
            Token::Field(letter, count) => {
                let mut known = STRFTIME_FIELDS.iter();
                let found = known.find(|(own, _)| own.starts_with(letter) && own.len() == count);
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

/// The English names that a text field chooses from, starting with the one for its lowest value.
fn names(letter: char) -> &'static [&'static str] {
    match letter {
        'a' => &["AM", "PM"],
        'E' => &["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
        _ => &[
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
        ],
    }
}

/// A name as a field of `count` letters spells it.
fn spelled(name: &str, count: usize) -> &str {
    if count < 4 { name.get(..3).unwrap_or(name) } else { name }
}
