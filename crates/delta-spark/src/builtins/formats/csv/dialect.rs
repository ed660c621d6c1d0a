//! Splits and quotes the fields of a line as Spark does. The CSV crates are not used, because they
//! take no separator of several characters, and treat stray quotes differently.

use std::borrow::Cow;

use delta_error::Result;

use crate::builtins::formats::options::{Options, invalid_option};
use crate::builtins::formats::parsing::{trim_end, trim_start};

pub(super) struct Dialect {
    pub separator: String,
    quote: Option<char>,
    escape: Option<char>,
    /// What makes the escape character stand for itself.
    escape_escape: Option<char>,
    pub comment: Option<char>,
    trims_start: bool,
    trims_end: bool,
}

impl Dialect {
    /// `trims` says whether white space around values is dropped if the options do not.
    pub(super) fn new(options: &Options, trims: bool) -> Result<Self> {
        options.only("unescapedQuoteHandling", &["STOP_AT_DELIMITER"])?;
        let quote = options.character("quote", Some('"'))?;
        let escape = options.character("escape", Some('\\'))?;
        let doubled = escape.filter(|_| escape != quote);
        Ok(Self {
            separator: separator(options.text("sep", options.text("delimiter", ",")))?,
            quote,
            escape,
            escape_escape: options.character("charToEscapeQuoteEscaping", doubled)?,
            comment: options.character("comment", None)?,
            trims_start: options.flag("ignoreLeadingWhiteSpace", trims)?,
            trims_end: options.flag("ignoreTrailingWhiteSpace", trims)?,
        })
    }

    pub(super) fn trim<'a>(&self, text: &'a str) -> &'a str {
        let text = if self.trims_start { trim_start(text) } else { text };
        if self.trims_end { trim_end(text) } else { text }
    }

    /// Splits a line into `fields`. One that is empty and has no quotes is `None`. An empty line
    /// and a comment have no fields.
    pub(super) fn split<'a>(&self, line: &'a str, fields: &mut Vec<Option<Cow<'a, str>>>) {
        fields.clear();
        let is_comment = self.comment.is_some_and(|mark| line.starts_with(mark));
        let mut rest = Some(line).filter(|_| !line.is_empty() && !is_comment);
        while let Some(text) = rest {
            let text = if self.trims_start { self.skip_space(text) } else { text };
            let quoted = self.quote.and_then(|quote| Some((quote, text.strip_prefix(quote)?)));
            let field;
            (field, rest) = if let Some((quote, inside)) = quoted {
                let (value, rest) = self.unquote(inside, quote);
                (Some(value.into()), rest)
            } else {
                let (value, rest) = self.until_separator(text);
                (Some(self.trim(value)).filter(|value| !value.is_empty()).map(Cow::from), rest)
            };
            fields.push(field);
        }
    }

    fn skip_space<'a>(&self, text: &'a str) -> &'a str {
        text.trim_start_matches(|next| next <= ' ' && !self.separator.starts_with(next))
    }

    /// Returns the text before the first separator, and that after it if there is one.
    fn until_separator<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let parts = match self.separator.as_bytes() {
            [single] => text.split_once(char::from(*single)),
            _ => text.split_once(&self.separator),
        };
        parts.map_or((text, None), |(value, rest)| (value, Some(rest)))
    }

    /// Reads a value after its opening quote. Returns it, and the text after the next separator.
    fn unquote<'a>(&self, text: &'a str, quote: char) -> (String, Option<&'a str>) {
        let mut value = String::new();
        let mut rest = text.chars();
        while let Some(current) = rest.next() {
            let next = rest.clone().next();
            let is_escape = (Some(current) == self.escape && next == Some(quote))
                || (Some(current) == self.escape_escape && next.is_some() && next == self.escape);
            if is_escape {
                value.extend(rest.next());
            } else if current != quote || next == Some(quote) {
                value.push(current);
            } else {
                let (stray, after) = self.until_separator(rest.as_str());
                // A quote that does not end the value makes all quotes part of it.
                if !trim_start(stray).is_empty() {
                    let stray = if self.trims_end { trim_end(stray) } else { stray };
                    value = format!("{quote}{value}{quote}{stray}");
                }
                return (value, after);
            }
        }
        (value, None)
    }

    /// Returns whether a value must be quoted. `quotes_quotes` says if a quote in it is a reason.
    pub(super) fn needs_quotes(&self, value: &str, quotes_quotes: bool) -> bool {
        let has_quote =
            |quote| value.starts_with(quote) || (quotes_quotes && value.contains(quote));
        self.quote.is_some_and(has_quote)
            || value.contains(&self.separator)
            || value.contains(['\n', '\r'])
    }

    pub(super) fn write_quoted(&self, value: &str, out: &mut String) {
        // Spark has no way to turn quotes off, and writes NUL for them.
        let quote = self.quote.unwrap_or('\0');
        out.push(quote);
        for next in value.chars() {
            if next == quote {
                out.extend(self.escape);
            } else if Some(next) == self.escape {
                out.extend(self.escape_escape);
            }
            out.push(next);
        }
        out.push(quote);
    }
}

/// Decodes a separator, in which `\t` stands for a tab.
fn separator(text: &str) -> Result<String> {
    let invalid = || invalid_option("sep", "one or more characters, with `\\\\` for a backslash");
    let mut decoded = String::new();
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        decoded.push(match (next == '\\').then(|| rest.next()) {
            None => next,
            Some(Some('t')) => '\t',
            Some(Some('r')) => '\r',
            Some(Some('b')) => '\u{8}',
            Some(Some('f')) => '\u{c}',
            Some(Some(same @ ('"' | '\'' | '\\'))) => same,
            Some(_) => return Err(invalid()),
        });
    }
    if decoded.is_empty() { Err(invalid()) } else { Ok(decoded) }
}
