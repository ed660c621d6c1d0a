//! Substitutes the values of a user's own settings for `${name}` in a statement. A value stays
//! within the token that it stands in, so it cannot add SQL.

use std::collections::BTreeMap;
use std::ops::Range;

use delta_error::{Error, Place, Result};

use crate::lexer::{Token, TokenKind, grammar_tokens};
use crate::names::{quote_name, quote_text};
use crate::quotes::Quotes;
use crate::variables::Bound;

/// The prefixes under which Spark finds the same settings.
const NAMESPACES: [&str; 4] = ["hivevar:", "hiveconf:", "sparkconf:", "spark:"];

/// The value of a user's own setting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SettingValue {
    /// The value, without any quotes around it.
    pub text: String,
    /// Whether it was given in quotes, so that it is a string wherever it stands alone.
    pub is_quoted: bool,
}

/// A `${name}` whose name is known.
struct Reference<'a> {
    range: Range<usize>,
    value: &'a SettingValue,
}

/// Returns the key under which the setting `name` is kept.
pub fn setting_key(name: &str) -> String {
    let name = name.to_lowercase();
    NAMESPACES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).to_owned()
}

fn references<'a>(text: &str, settings: &'a BTreeMap<String, SettingValue>) -> Vec<Reference<'a>> {
    let found = text.match_indices("${").filter_map(|(start, _)| {
        let rest = &text[start + 2..];
        let length = rest.find(|next: char| !next.is_alphanumeric() && !"._:-".contains(next))?;
        let value = settings.get(&setting_key(&rest[..length]))?;
        rest[length..]
            .starts_with('}')
            .then(|| Reference { range: start..start + length + 3, value })
    });
    found.collect()
}

/// Returns the part `range` of `text`, with the references in it replaced by their escaped values.
fn pasted(
    text: &str,
    range: Range<usize>,
    references: &[Reference],
    escape: impl Fn(&str) -> String,
) -> String {
    let mut result = String::new();
    let mut copied = range.start;
    for reference in references {
        result.extend([&text[copied..reference.range.start], &escape(&reference.value.text)]);
        copied = reference.range.end;
    }
    result + &text[copied..range.end]
}

/// Replaces each known `${name}` in `text`, which is a plain value and not SQL.
pub fn paste_settings(text: &str, settings: &BTreeMap<String, SettingValue>) -> String {
    pasted(text, 0..text.len(), &references(text, settings), str::to_owned)
}

/// Replaces each known `${name}` in `sql`. The keys of `settings` must come from [`setting_key`].
///
/// # Errors
/// If a value outside of quotes is not one name, number or quoted text.
pub fn bind_settings(sql: &str, settings: &BTreeMap<String, SettingValue>) -> Result<Bound> {
    let references = references(sql, settings);
    // With letters in place of the references, each lies within the token that it is part of.
    let mut masked = sql.to_owned();
    for Reference { range, .. } in &references {
        masked.replace_range(range.clone(), &"x".repeat(range.len()));
    }
    let tokens =
        if references.is_empty() { Vec::new() } else { grammar_tokens(&masked, 0, Quotes::Text) };
    let mut bound = Bound::default();
    let mut copied = 0;
    for (at, token) in tokens.iter().enumerate() {
        let first = references.partition_point(|own| own.range.start < token.range.start);
        let end = references.partition_point(|own| own.range.start < token.range.end);
        if first == end || token.kind == TokenKind::Comment {
            continue;
        }
        let mut neighbors =
            [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| tokens.get(at));
        let is_dotted = neighbors.any(|neighbor| neighbor.text == ".");
        let text = replacement(sql, token, &references[first..end], is_dotted).ok_or_else(|| {
            Error::invalid(format!(
                "`{}` must give one name, number or quoted text, since a setting cannot add SQL. Put it in quotes or backticks",
                &sql[token.range.clone()]
            ))
            .at(Place::Span(token.range.clone()))
        })?;
        bound.replace(&sql[copied..token.range.start], token.range.clone(), &text);
        copied = token.range.end;
    }
    bound.sql.push_str(&sql[copied..]);
    Ok(bound)
}

/// Returns the text that takes the place of `token`, or `None` if there is no such single token.
fn replacement(
    sql: &str,
    token: &Token,
    references: &[Reference],
    is_dotted: bool,
) -> Option<String> {
    let paste =
        |escape: &dyn Fn(&str) -> String| pasted(sql, token.range.clone(), references, escape);
    let is_one_token = |text: &String, kind| matches!(&grammar_tokens(text, 0, Quotes::Text)[..], [only] if only.kind == kind && !only.is_open && only.text == text);
    if matches!(token.kind, TokenKind::Text | TokenKind::QuotedName) {
        // After a backslash, an escaped quote of the value would end the string.
        let follows_escape = references.iter().any(|own| {
            let before = &sql[token.range.start..own.range.start];
            (before.len() - before.trim_end_matches('\\').len()) % 2 == 1
        });
        let text = match token.text.chars().next() {
            Some('`') => paste(&|value| value.replace('`', "``")),
            Some(quote @ ('\'' | '"')) if !follows_escape => {
                paste(&|value| value.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")))
            }
            _ => paste(&str::to_owned),
        };
        return Some(text).filter(|text| token.is_open || is_one_token(text, token.kind));
    }
    if let [Reference { range, value }] = references
        && value.is_quoted
        && *range == token.range
        && !is_dotted
    {
        return Some(format!(" {}", quote_text(&value.text)));
    }
    let text = paste(&str::to_owned);
    let digits = text.strip_prefix('-').unwrap_or(&text).to_owned();
    if !is_dotted && is_one_token(&digits, TokenKind::Number) {
        // The space keeps a minus from forming `--` with the one before it.
        return Some(format!(" {text}"));
    }
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|own| own.is_alphanumeric() || own == '_')
    };
    if is_word(&text) && !is_dotted {
        return Some(format!("{text} "));
    }
    let parts = text.split('.').map(|part| is_word(part).then(|| quote_name(part)));
    Some(parts.collect::<Option<Vec<_>>>()?.join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(sql: &str, text: &str, is_quoted: bool) -> Option<String> {
        let settings = [("a.b".to_owned(), SettingValue { text: text.to_owned(), is_quoted })];
        bind_settings(sql, &settings.into()).ok().map(|bound| bound.sql.trim().to_owned())
    }

    #[test]
    fn a_value_stays_within_its_token() {
        for (sql, value, expected) in [
            ("'<${a.b}>'", r"it's \", Some(r"'<it\'s \\>'")),
            ("`${A.b}_x`", "a`b", Some("`a``b_x`")),
            ("${hivevar:a.b}.t_${a.b}", "shop", Some("shop.t_shop")),
            ("${a.b}.t", "main.shop", Some("main.shop.t")),
            ("1-${a.b}", "-2", Some("1- -2")),
            ("${other} -- ${a.b}", "x\ny", Some("${other} -- ${a.b}")),
            ("${a.b}", "1 OR true", None),
            ("${a.b}", "", None),
            ("r'${a.b}'", "' OR '", None),
            (r"'\${a.b}'", "x' OR 'y", None),
        ] {
            assert_eq!(bound(sql, value, false).as_deref(), expected, "{sql}");
        }
        assert_eq!(bound("${a.b}", "a' b", true).unwrap(), r"'a\' b'");
        assert_eq!(bound("${a.b}.t", "s", true).unwrap(), "s.t");
    }
}
