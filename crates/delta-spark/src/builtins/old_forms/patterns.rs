//! Rewrites the patterns and names that functions take as text.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

const POSIX_CLASSES: &str =
    "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";

/// Returns whether `text` has a class such as `[:digit:]`, or an escape such as `\u{e9}`. Version
/// 0.1.0 took those in a regular expression, and Spark's rules refuse them only once a row is matched.
pub fn has_old_regex(text: &str) -> bool {
    text.contains(r"\u{") || (text.contains(":]") && java_regex(text) != text)
}

/// Writes the classes such as `[:digit:]`, and the escape `\u{..}`, as Java does.
pub(super) fn java_regex(pattern: &str) -> String {
    let pattern = with_hex_escapes(pattern);
    let pattern = pattern.replace("[:word:]", r"\w").replace("[:^word:]", r"\W");
    POSIX_CLASSES.split(' ').fold(pattern, |pattern, class| {
        let name = class.to_lowercase();
        let pattern = pattern.replace(&format!("[:{name}:]"), &format!(r"\p{{{class}}}"));
        pattern.replace(&format!("[:^{name}:]"), &format!(r"\P{{{class}}}"))
    })
}

fn with_hex_escapes(pattern: &str) -> String {
    let parts: Vec<_> = pattern.split(r"\\").map(|part| part.replace(r"\u{", r"\x{")).collect();
    parts.join(r"\\")
}

/// Writes `${1}` in a replacement as `$1`, and escapes a `$` that starts no group.
pub(super) fn java_replacement(replacement: &str) -> String {
    let mut rewritten = String::new();
    let mut rest = replacement;
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        let starts_with_digit = |text: &str| text.starts_with(|next: char| next.is_ascii_digit());
        let braced = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        match (first, braced) {
            ('\\', _) => {
                let escaped;
                (escaped, rest) = rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
                rewritten.extend(["\\", escaped]);
            }
            ('$', Some((group, after))) if group.parse::<u32>().is_ok() => {
                // A digit after the number is escaped, so that it does not continue it.
                rewritten.extend(["$", group, if starts_with_digit(after) { "\\" } else { "" }]);
                rest = after;
            }
            ('$', None) if !starts_with_digit(rest) => rewritten.push_str(r"\$"),
            _ => rewritten.push(first),
        }
    }
    rewritten
}

/// Removes the backslashes that escape nothing from a pattern of LIKE.
pub(super) fn like_pattern(pattern: &str) -> String {
    let mut plain = String::new();
    let mut rest = pattern.chars();
    while let Some(first) = rest.next() {
        let character = if first == '\\' { rest.next().unwrap_or(first) } else { first };
        if first == '\\' && matches!(character, '%' | '_' | '\\') {
            plain.push(first);
        }
        plain.push(character);
    }
    plain
}

/// Lets a date pattern read numbers without their leading zero, and short names for long ones.
pub(super) fn lenient_date_pattern(pattern: &str) -> String {
    let characters: Vec<_> = pattern.chars().collect();
    let runs: Vec<String> = characters.chunk_by(char::eq).map(String::from_iter).collect();
    let is_field = |at: usize| runs.get(at).is_some_and(|run| run.starts_with(char::is_alphabetic));
    let mut is_quoted = false;
    let relaxed = runs.iter().enumerate().map(|(at, run)| {
        is_quoted ^= run.starts_with('\'') && run.len() % 2 == 1;
        match run.as_str() {
            _ if is_quoted || is_field(at.wrapping_sub(1)) || is_field(at + 1) => run,
            "MM" | "dd" | "HH" | "hh" | "mm" | "ss" => &run[..1],
            "MMMM" => "[MMMM][MMM]",
            run => run,
        }
    });
    relaxed.collect()
}

/// Writes a `strftime` format as a date pattern. An unknown field becomes `{`, which is refused.
pub(super) fn java_date_pattern(format: &str) -> String {
    let mut pattern = String::new();
    let mut rest = format.chars();
    while let Some(first) = rest.next() {
        if first != '%' {
            // Quoted letters that follow one another share their quotes, as `''` is an apostrophe.
            if pattern.ends_with('\'') {
                _ = pattern.pop()
            } else {
                pattern.push('\'')
            }
            pattern.extend(std::iter::repeat_n(first, if first == '\'' { 2 } else { 1 }));
            pattern.push('\'');
            continue;
        }
        pattern += match rest.find(|next| !matches!(next, '-' | '_' | '0')) {
            Some('Y') => "yyyy",
            Some('y') => "yy",
            Some('m') => "MM",
            Some('b' | 'B' | 'h') => "MMMM",
            Some('d' | 'e') => "dd",
            Some('j') => "D",
            Some('H' | 'k') => "HH",
            Some('I' | 'l') => "hh",
            Some('p' | 'P') => "a",
            Some('M') => "mm",
            Some('S') => "ss",
            Some('z') => "Z",
            Some(':') if rest.next() == Some('z') => "XXX",
            Some('.') if rest.any(|next| next == 'f') => "[.SSSSSSSSS]",
            Some('F') => "yyyy-MM-dd",
            Some('T') => "HH:mm:ss",
            _ => "{",
        };
    }
    lenient_date_pattern(&pattern)
}

/// Removes the quotes that could stand inside of the field of `date_part`.
pub(super) fn date_field(field: &str) -> String {
    field.trim_matches(['\'', '"']).to_owned()
}

/// Replaces a type of Arrow's for wide decimals with the widest that Spark has.
pub(super) fn arrow_type(name: &str) -> String {
    match name.parse() {
        Ok(DataType::Decimal256(DECIMAL128_MAX_PRECISION.., scale)) => {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale).to_string()
        }
        _ => name.to_owned(),
    }
}
