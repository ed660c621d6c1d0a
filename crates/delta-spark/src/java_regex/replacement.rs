//! Parses and expands the replacement string of `regexp_replace`, in which `$1` and `${name}` refer
//! to groups, and a backslash escapes the next character.

use delta_error::{Error, ErrorClass, Result};

use super::{JavaRegex, Match};

enum Part {
    Character(char),
    /// The digits after a `$`. The longest prefix that is an existing group's number refers to that
    /// group, and the remaining digits are literal.
    Numbered(String),
    Named(String),
}

pub(crate) struct Replacement(Vec<Part>);

impl Replacement {
    pub(crate) fn new(text: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut rest = text.chars();
        while let Some(first) = rest.next() {
            let part = match first {
                '\\' => rest.next().map(Part::Character),
                '$' => group(rest.as_str()).map(|(part, after)| {
                    rest = after.chars();
                    part
                }),
                other => Some(Part::Character(other)),
            };
            parts.push(part.ok_or_else(|| {
                let message = format!(
                    "the replacement '{text}' has a `{first}` that starts neither a group nor an \
                     escape. Put a backslash before it"
                );
                Error::new(ErrorClass::InvalidRegexpReplace, message)
            })?);
        }
        Ok(Self(parts))
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.0.iter().any(|part| !matches!(part, Part::Character(_)))
    }

    pub(crate) fn write(
        &self,
        regex: &JavaRegex,
        found: &Match,
        text: &str,
        out: &mut String,
    ) -> Result<()> {
        for part in &self.0 {
            let (group, name) = match part {
                Part::Character(character) => {
                    out.push(*character);
                    continue;
                }
                Part::Numbered(digits) => {
                    let longest = (1..=digits.len()).rev().find_map(|length| {
                        let (number, rest) = digits.split_at(length);
                        Some([found.group(text, number.parse().ok()?)?, rest])
                    });
                    (longest, digits)
                }
                Part::Named(name) => {
                    let group =
                        regex.group_number(name).and_then(|number| found.group(text, number));
                    (group.map(|group| [group, ""]), name)
                }
            };
            match group {
                Some(texts) => out.extend(texts),
                None => {
                    return Err(Error::new(
                        ErrorClass::InvalidRegexpReplace,
                        format!("the pattern '{regex}' has no group {name}"),
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Parses the group reference that follows a `$`, and returns it with the remaining text.
fn group(text: &str) -> Option<(Part, &str)> {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}')?;
        return Some((Part::Named(name.to_owned()), rest));
    }
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let digits = &text[..text.len() - rest.len()];
    (!digits.is_empty()).then(|| (Part::Numbered(digits.to_owned()), rest))
}
