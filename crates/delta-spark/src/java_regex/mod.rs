//! Implements Java's regular expressions, which Spark uses, on top of the `regex` crate.

mod replacement;
mod syntax;

use std::fmt;
use std::ops::Range;

use datafusion::error::{DataFusionError, Result};
use delta_error::{Error, ErrorClass};
use regex::Regex;

use syntax::{END_MARK, LINE_ENDS, START_MARK, translate};

pub(crate) use replacement::Replacement;

pub(crate) struct JavaRegex {
    source: String,
    /// The pattern translated to the syntax of the `regex` crate.
    plain: Regex,
    /// A second translation, for texts that are empty or end in a line terminator, if the pattern
    /// needs one.
    ///
    /// Java's `$` also matches before a final line terminator, and its `(?m)^` never matches at the
    /// end of the text. The `regex` crate has no look-ahead, so this translation records where
    /// these anchors matched in empty marker groups, and [`find_marked`] corrects the match.
    marked: Option<Regex>,
}

pub(crate) struct Match {
    pub(crate) range: Range<usize>,
    /// The capture groups' ranges, with the whole match at index 0. May be empty if the caller did
    /// not ask for groups.
    groups: Vec<Option<Range<usize>>>,
}

impl Match {
    /// Returns the text of a capture group, or `None` if the pattern has no such group. A group
    /// that did not participate in the match is the empty string.
    pub(crate) fn group<'a>(&self, text: &'a str, number: usize) -> Option<&'a str> {
        Some(self.groups.get(number)?.clone().map_or("", |range| &text[range]))
    }
}

fn invalid(pattern: &str, problem: impl fmt::Display) -> DataFusionError {
    DataFusionError::from(Error::new(
        ErrorClass::InvalidParameterValue,
        format!("the regular expression '{pattern}' is not valid: {problem}"),
    ))
}

/// Translates a Java pattern to the syntax of the `regex` crate. Unlike Java's, the result's `$`
/// does not match before a final line terminator.
pub(crate) fn to_rust_syntax(pattern: &str) -> Result<String> {
    translate(pattern, false).map_err(|problem| invalid(pattern, problem))
}

impl JavaRegex {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        let compile = |translated: &str| {
            Regex::new(translated).map_err(|error| {
                // Keep only the last line of the message, since the others quote the translated
                // pattern.
                let message = error.to_string();
                let problem = message.lines().last().unwrap_or_default();
                invalid(pattern, problem.trim_start_matches("error: "))
            })
        };
        let plain = to_rust_syntax(pattern)?;
        let marked = translate(pattern, true).ok().filter(|marked| *marked != plain);
        Ok(Self {
            source: pattern.to_owned(),
            plain: compile(&plain)?,
            marked: marked.as_deref().map(compile).transpose()?,
        })
    }

    fn marked_for(&self, text: &str) -> Option<&Regex> {
        self.marked.as_ref().filter(|_| text.is_empty() || text.ends_with(LINE_ENDS))
    }

    pub(crate) fn is_match(&self, text: &str) -> bool {
        match self.marked_for(text) {
            Some(marked) => find_marked(marked, text, 0).is_some(),
            None => self.plain.is_match(text),
        }
    }

    /// Returns all matches in `text`. As in Java, and unlike in the `regex` crate, an empty match
    /// may directly follow another match.
    pub(crate) fn matches(&self, text: &str, with_groups: bool) -> impl Iterator<Item = Match> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = self.find(text, next.take()?, with_groups)?;
            let end = found.range.end;
            next = if found.range.is_empty() { after_character(text, end) } else { Some(end) };
            Some(found)
        })
    }

    fn find(&self, text: &str, from: usize, with_groups: bool) -> Option<Match> {
        if let Some(marked) = self.marked_for(text) {
            return find_marked(marked, text, from);
        }
        if !with_groups {
            let range = self.plain.find_at(text, from)?.range();
            return Some(Match { range, groups: Vec::new() });
        }
        let captures = self.plain.captures_at(text, from)?;
        let groups = captures.iter().map(|group| Some(group?.range())).collect();
        Some(Match { range: captures.get(0)?.range(), groups })
    }

    /// Splits `text` at the matches, into at most `limit` parts. An empty match at the start
    /// produces no empty first part. As in Spark, the empty pattern produces no empty last part
    /// either.
    pub(crate) fn split<'a>(&self, text: &'a str, limit: usize) -> impl Iterator<Item = &'a str> {
        let is_cut = move |cut: &Range<usize>| {
            cut.end > 0 && !(self.source.is_empty() && cut.start == text.len())
        };
        let cuts = self.matches(text, false).map(|found| found.range).filter(is_cut);
        let cuts = cuts.take(limit - 1).chain(std::iter::once(text.len()..text.len()));
        cuts.scan(0, move |start, cut| Some(&text[std::mem::replace(start, cut.end)..cut.start]))
    }

    fn group_number(&self, name: &str) -> Option<usize> {
        self.plain.capture_names().position(|group| group == Some(name))
    }
}

impl fmt::Display for JavaRegex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn after_character(text: &str, at: usize) -> Option<usize> {
    Some(at + text[at..].chars().next()?.len_utf8())
}

/// Finds the next match of a regex with marker groups. The match is cut off where `$` matched, and
/// skipped if `(?m)^` matched at the end of the text.
fn find_marked(regex: &Regex, text: &str, mut from: usize) -> Option<Match> {
    loop {
        let captures = regex.captures_at(text, from)?;
        let whole = captures.get(0)?.range();
        let mut groups = Vec::new();
        let mut end = whole.end;
        let mut starts_at_end = false;
        for (name, group) in regex.capture_names().zip(captures.iter()) {
            let name = name.unwrap_or_default();
            if name.starts_with(END_MARK) {
                end = group.map_or(end, |mark| end.min(mark.start()));
            } else if name.starts_with(START_MARK) {
                starts_at_end |= group.is_some_and(|mark| mark.start() == text.len());
            } else {
                groups.push(group.map(|group| group.range()));
            }
        }
        if !starts_at_end {
            for range in groups.iter_mut().flatten() {
                *range = range.start.min(end)..range.end.min(end);
            }
            return Some(Match { range: whole.start..end, groups });
        }
        from = after_character(text, whole.start)?;
    }
}
