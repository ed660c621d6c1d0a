//! Implements Java's regular expressions, which Spark uses.
//!
//! The `regex` crate, whose time is linear, runs all patterns that it can. `fancy-regex` runs the
//! others by backtracking.

mod literal;
mod look_behind;
mod replacement;
mod syntax;

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use delta_error::{Error, ErrorClass, Result};
use regex::Regex;

pub(crate) use literal::Literal;
pub(crate) use replacement::Replacement;
use syntax::{Anchors, LINE_ENDS, Translation, translate};

/// How often the search for one match may backtrack.
const MAX_BACKTRACKS: usize = 5_000_000;

pub(crate) struct JavaRegex {
    source: String,
    translation: Translation,
    literal: Option<Literal>,
    /// The pattern with simple anchors, unless it needs backtracking.
    linear: Option<Regex>,
    /// The pattern with exact anchors, compiled when a text needs it.
    backtracking: OnceLock<fancy_regex::Regex>,
    /// The same for a pattern with `\G`, but it does not match where the search starts.
    further_on: OnceLock<fancy_regex::Regex>,
    /// Whether a look-behind of varying length has a capture group.
    captures_behind: bool,
}

pub(crate) struct Match {
    pub(crate) range: Range<usize>,
    /// The capture groups' ranges, with the whole match at index 0. Empty if the caller did not ask
    /// for groups.
    groups: Vec<Option<Range<usize>>>,
}

impl Match {
    fn whole(range: Range<usize>) -> Self {
        Self { range, groups: Vec::new() }
    }

    fn with_groups(groups: Vec<Option<Range<usize>>>) -> Option<Self> {
        Some(Self { range: groups.first()?.clone()?, groups })
    }

    /// Returns the text of a capture group, or `None` if the pattern has no such group. A group
    /// that did not participate in the match is the empty string.
    pub(crate) fn group<'a>(&self, text: &'a str, number: usize) -> Option<&'a str> {
        let range = if number == 0 { Some(&self.range) } else { self.groups.get(number)?.as_ref() };
        Some(range.and_then(|range| text.get(range.clone())).unwrap_or_default())
    }
}

fn invalid(pattern: &str, problem: impl fmt::Display) -> Error {
    // The other lines of a crate's message quote the translated pattern.
    let problem = problem.to_string();
    let problem = problem.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Error::new(
        ErrorClass::InvalidParameterValue,
        format!("the regular expression '{pattern}' is not valid: {problem}"),
    )
}

/// Translates a Java pattern to the syntax of the `regex` crate. Unlike Java's, the result's `$`
/// does not match before a final line terminator.
pub(crate) fn to_rust_syntax(pattern: &str) -> Result<String> {
    let translation = translate(pattern, Anchors::Simple).map_err(|why| invalid(pattern, why))?;
    if translation.needs_backtracking {
        return Err(Error::unsupported(format!(
            "the regular expression '{pattern}', which needs backtracking, in a form of a function \
             that Spark lacks"
        )));
    }
    Ok(translation.pattern)
}

impl JavaRegex {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        let translation =
            translate(pattern, Anchors::Simple).map_err(|problem| invalid(pattern, problem))?;
        let linear = (!translation.needs_backtracking).then(|| Regex::new(&translation.pattern));
        let tree = linear.is_none().then(|| fancy_regex::Expr::parse_tree(&translation.pattern));
        let tree = tree.and_then(|tree| Some(tree.ok()?.expr));
        if tree.as_ref().is_some_and(look_behind::is_unbounded) {
            return Err(invalid(pattern, "a look-behind needs a limit, as in {0,100} for *"));
        }
        let regex = Self {
            source: pattern.to_owned(),
            literal: Literal::of(pattern),
            linear: linear.transpose().map_err(|problem| invalid(pattern, problem))?,
            captures_behind: tree.is_some_and(|tree| look_behind::has_varying_capture(&tree)),
            translation,
            backtracking: OnceLock::new(),
            further_on: OnceLock::new(),
        };
        if regex.linear.is_none() {
            regex.backtracking()?;
        }
        if regex.translation.has_backreference {
            regex.check_groups()?;
        }
        Ok(regex)
    }

    /// Fails if the groups could capture another text than in Java, which tries the shortest text
    /// for a look-behind first.
    fn check_groups(&self) -> Result<()> {
        if !self.captures_behind {
            return Ok(());
        }
        let what = format!("a capture group in a look-behind of varying length, as in '{self}',");
        Err(Error::unsupported(what).with_advice("Write (?:..) for that group"))
    }

    /// Returns the linear regex if it gives Java's answer for `text`.
    fn linear_for(&self, text: &str) -> Option<&Regex> {
        let Translation { has_end_anchor, has_line_anchor, .. } = self.translation;
        let has_rare_terminator = || !text.is_ascii() && text.contains(&LINE_ENDS[2..]);
        let anchors_differ = ((has_end_anchor || has_line_anchor) && text.ends_with(LINE_ENDS))
            || (has_line_anchor && (text.is_empty() || has_rare_terminator()));
        self.linear.as_ref().filter(|_| !anchors_differ)
    }

    fn backtracking(&self) -> Result<&fancy_regex::Regex> {
        self.compiled(&self.backtracking, "")
    }

    /// Returns what `cell` holds, which is the pattern with exact anchors after `prefix`.
    fn compiled<'a>(
        &self,
        cell: &'a OnceLock<fancy_regex::Regex>,
        prefix: &str,
    ) -> Result<&'a fancy_regex::Regex> {
        if let Some(regex) = cell.get() {
            return Ok(regex);
        }
        let source = &self.source;
        let exact = translate(source, Anchors::Exact).map_err(|why| invalid(source, why))?;
        let ascii: fn(char) -> char = |letter| letter.to_ascii_lowercase();
        let regex = fancy_regex::RegexBuilder::new(&format!("{prefix}(?:{})", exact.pattern))
            .backtrack_limit(MAX_BACKTRACKS)
            .backref_fold((exact.folds_unicode == Some(false)).then_some(ascii))
            .build();
        let regex = regex.map_err(|problem| invalid(source, problem))?;
        Ok(cell.get_or_init(|| regex))
    }

    fn too_much_work(&self) -> Error {
        Error::new(
            ErrorClass::ExceedLimitLength,
            format!(
                "the regular expression '{self}' backtracks too much on a text (the limit is \
                 {MAX_BACKTRACKS} times). Avoid nested quantifiers, or shorten the text"
            ),
        )
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool> {
        match self.linear_for(text) {
            Some(regex) => Ok(regex.is_match(text)),
            None => self.backtracking()?.is_match(text).map_err(|_| self.too_much_work()),
        }
    }

    /// Returns the first match in `text`.
    pub(crate) fn first(&self, text: &str, with_groups: bool) -> Result<Option<Match>> {
        self.matches(text, with_groups).next().transpose()
    }

    /// Returns all matches in `text`. As in Java, and unlike in the `regex` crate, an empty match
    /// may directly follow another match.
    pub(crate) fn matches(
        &self,
        text: &str,
        with_groups: bool,
    ) -> impl Iterator<Item = Result<Match>> {
        let linear = self.linear_for(text);
        // Where the previous match ended, and whether it was empty.
        let mut previous = Some((0, false));
        std::iter::from_fn(move || {
            let (end, was_empty) = previous.take()?;
            let from = if was_empty { after_character(text, end)? } else { end };
            let found = match linear {
                _ if let Some(literal) = &self.literal => {
                    Ok(Match::whole(literal.find(text, from)?))
                }
                Some(regex) => Ok(find_linear(regex, text, from, with_groups)?),
                None if with_groups && let Err(error) = self.check_groups() => Err(error),
                // `fancy-regex` takes `\G` for the start of the search, so that must not move.
                None if was_empty && self.translation.has_continuation => {
                    let regex = self.compiled(&self.further_on, r"(?!\G)");
                    regex.and_then(|regex| self.find(regex, text, end)).transpose()?
                }
                None => {
                    self.backtracking().and_then(|own| self.find(own, text, from)).transpose()?
                }
            };
            if let Ok(Match { range, .. }) = &found {
                previous = Some((range.end, range.is_empty()));
            }
            Some(found)
        })
    }

    fn find(&self, regex: &fancy_regex::Regex, text: &str, from: usize) -> Result<Option<Match>> {
        let captures = regex.captures_from_pos(text, from);
        Ok(captures.map_err(|_| self.too_much_work())?.and_then(|captures| {
            Match::with_groups(captures.iter().map(|group| Some(group?.range())).collect())
        }))
    }

    /// Splits `text` at the matches, into at most `limit` parts. An empty match at the start
    /// produces no empty first part. As in Spark, the empty pattern produces no empty last part
    /// either.
    pub(crate) fn split<'a>(&self, text: &'a str, limit: usize) -> Result<Vec<&'a str>> {
        let mut parts = Vec::new();
        self.each_part(text, limit, |part| parts.push(part))?;
        Ok(parts)
    }

    /// Calls `visit` with each part that [`Self::split`] returns.
    pub(crate) fn each_part<'a>(
        &self,
        text: &'a str,
        limit: usize,
        mut visit: impl FnMut(&'a str),
    ) -> Result<()> {
        if let Some(literal) = self.literal.as_ref().filter(|_| limit > text.len()) {
            literal.split(text).for_each(visit);
            return Ok(());
        }
        let mut count = 1;
        let mut start = 0;
        let mut matches = self.matches(text, false);
        while count < limit
            && let Some(Match { range, .. }) = matches.next().transpose()?
        {
            if range.end > 0 && !(self.source.is_empty() && range.start == text.len()) {
                visit(&text[start..range.start]);
                count += 1;
                start = range.end;
            }
        }
        visit(&text[start..]);
        Ok(())
    }

    fn group_number(&self, name: &str) -> Option<usize> {
        let mut names = self.translation.groups.iter();
        names.position(|group| group.as_deref() == Some(name)).map(|index| index + 1)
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

fn find_linear(regex: &Regex, text: &str, from: usize, with_groups: bool) -> Option<Match> {
    if !with_groups {
        return Some(Match::whole(regex.find_at(text, from)?.range()));
    }
    let captures = regex.captures_at(text, from)?;
    Match::with_groups(captures.iter().map(|group| Some(group?.range())).collect())
}
