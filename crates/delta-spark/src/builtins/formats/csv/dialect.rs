//! Splits and quotes the fields of a line as Spark does. The CSV crates are not used, because they
//! take no separator of several characters, and treat stray quotes differently.

use std::borrow::Cow;

use delta_error::{Error, ErrorClass, Result};

use crate::builtins::formats::options::{Options, invalid_option};
use crate::builtins::formats::parsing::{trim_end, trim_start};

/// The values of `unescapedQuoteHandling`. With any but the first, a stray quote is an error.
const STRAY_QUOTE_RULES: [&str; 5] = [
    "STOP_AT_DELIMITER",
    "STOP_AT_CLOSING_QUOTE",
    "BACK_TO_DELIMITER",
    "SKIP_VALUE",
    "RAISE_ERROR",
];

pub(super) struct Dialect {
    pub separator: String,
    quote: Option<char>,
    escape: Option<char>,
    /// What makes the escape character stand for itself.
    escape_escape: Option<char>,
    pub comment: Option<char>,
    trims_start: bool,
    trims_end: bool,
    /// Whether a quote that neither ends a value nor is escaped is part of the value.
    takes_stray_quotes: bool,
    /// The most UTF-16 code units in a value.
    max_length: usize,
}

impl Dialect {
    /// `trims` says whether white space around values is dropped if the options do not.
    pub(super) fn new(options: &Options, trims: bool) -> Result<Self> {
        let handling = options.text("unescapedQuoteHandling", STRAY_QUOTE_RULES[0]).to_uppercase();
        if !STRAY_QUOTE_RULES.contains(&handling.as_str()) {
            let wanted = format!("one of {}", STRAY_QUOTE_RULES.join(", "));
            return Err(invalid_option("unescapedQuoteHandling", &wanted));
        }
        let limit = options.text("maxCharsPerColumn", "-1").parse::<i32>();
        let limit = limit.map_err(|_| invalid_option("maxCharsPerColumn", "an integer"))?;
        let quote = options.character("quote", Some('"'))?;
        let escape = options.character("escape", Some('\\'))?;
        let doubled = escape.filter(|_| escape != quote);
        Ok(Self {
            separator: separator(options.text("sep", options.text("delimiter", ",")))?,
            takes_stray_quotes: handling == STRAY_QUOTE_RULES[0],
            max_length: limit.try_into().unwrap_or(usize::MAX),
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
    pub(super) fn split<'a>(
        &self,
        line: &'a str,
        fields: &mut Vec<Option<Cow<'a, str>>>,
    ) -> Result<()> {
        fields.clear();
        let is_comment = self.comment.is_some_and(|mark| line.starts_with(mark));
        let mut rest = Some(line).filter(|_| !line.is_empty() && !is_comment);
        while let Some(text) = rest {
            let text = if self.trims_start { self.skip_space(text) } else { text };
            let quoted = self.quote.and_then(|quote| Some((quote, text.strip_prefix(quote)?)));
            let field;
            (field, rest) = if let Some((quote, inside)) = quoted {
                let (value, rest) = self.unquote(inside, quote)?;
                (Some(value.into()), rest)
            } else {
                let (value, rest) = self.until_separator(text);
                (Some(self.trim(value)).filter(|value| !value.is_empty()).map(Cow::from), rest)
            };
            let is_long = |value: &Cow<str>| {
                value.len() > self.max_length && value.encode_utf16().count() > self.max_length
            };
            if field.as_ref().is_some_and(is_long) {
                let message = format!("'{line:.100}' has a value longer than `maxCharsPerColumn`");
                return Err(Error::new(ErrorClass::MalformedRecordInParsing, message));
            }
            fields.push(field);
        }
        Ok(())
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
    fn unquote<'a>(&self, text: &'a str, quote: char) -> Result<(String, Option<&'a str>)> {
        let mut value = String::new();
        let mut rest = text.chars();
        while let Some(current) = rest.next() {
            let next = rest.clone().next();
            let is_escape = (Some(current) == self.escape && next == Some(quote))
                || (Some(current) == self.escape_escape && next.is_some() && next == self.escape);
            if is_escape {
                value.extend(rest.next());
            } else if current != quote {
                value.push(current);
            } else if next == Some(quote) {
                self.allow_stray_quote()?;
                value.push(current);
            } else {
                let (stray, after) = self.until_separator(rest.as_str());
                // A quote that does not end the value makes all quotes part of it.
                if !trim_start(stray).is_empty() {
                    self.allow_stray_quote()?;
                    let stray = if self.trims_end { trim_end(stray) } else { stray };
                    value = format!("{quote}{value}{quote}{stray}");
                }
                return Ok((value, after));
            }
        }
        Ok((value, None))
    }

    fn allow_stray_quote(&self) -> Result<()> {
        if self.takes_stray_quotes {
            return Ok(());
        }
        let message = "a quoted value has a quote that is not escaped. Such a value is read only \
                       if `unescapedQuoteHandling` is STOP_AT_DELIMITER";
        Err(Error::new(ErrorClass::MalformedRecordInParsing, message))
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
