//! Patterns that match one fixed text, which is found faster without a regex.

use std::ops::Range;

use memchr::memmem::Finder;

/// A text that is not empty.
pub(crate) struct Literal(Finder<'static>);

impl Literal {
    /// Returns the text that `pattern` matches if it is written like `, `, `\.` or `[|]`.
    pub(crate) fn of(pattern: &str) -> Option<Self> {
        let mut text = String::new();
        let mut rest = pattern.chars();
        while let Some(next) = rest.next() {
            text.push(match next {
                '\\' => match rest.next()? {
                    't' => '\t',
                    'n' => '\n',
                    other => Some(other).filter(char::is_ascii_punctuation)?,
                },
                '[' => {
                    let only = rest.next().filter(|only| !r"^\[]&".contains(*only));
                    rest.next().filter(|close| *close == ']').and(only)?
                }
                _ if "^$.|?*+()]{}".contains(next) => return None,
                _ => next,
            });
        }
        (!text.is_empty()).then(|| Self(Finder::new(&text).into_owned()))
    }

    #[inline]
    pub(super) fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let rest = text.as_bytes().get(from..)?;
        let start = match self.0.needle() {
            [byte] => memchr::memchr(*byte, rest)?,
            _ => self.0.find(rest)?,
        };
        Some(from + start..from + start + self.0.needle().len())
    }

    /// Returns the parts of `text` between the occurrences.
    #[inline]
    pub(crate) fn split<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let start = next?;
            let found = self.find(text, start);
            next = found.as_ref().map(|found| found.end);
            text.get(start..found.map_or(text.len(), |found| found.start))
        })
    }
}
