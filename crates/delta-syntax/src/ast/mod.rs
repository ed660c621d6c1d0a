//! The syntax tree of queries and expressions.
//!
//! The tree follows Spark's grammar, and has a few forms that Spark lacks, which are marked as
//! extensions. Parentheses leave no node.

mod build;
mod expr;
mod query;
mod relation;
mod types;
mod visit;

use std::ops::Range;

use delta_error::Place;

pub use expr::*;
pub use query::*;
pub use relation::*;
pub use types::*;
pub use visit::*;

/// A byte range in the text that was parsed. A node that a program builds has the empty default.
///
/// All spans are equal, so that two trees are equal wherever their text stands.
#[derive(Clone, Copy, Default)]
pub struct Span {
    /// The offset of the first byte.
    pub start: usize,
    /// The offset after the last byte.
    pub end: usize,
}

impl Span {
    /// Returns the span from the start of this one to the end of `last`.
    #[must_use]
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    /// Returns the span as the place of an error.
    pub fn place(self) -> Place {
        if self.start < self.end { Place::Span(self.start..self.end) } else { Place::Unknown }
    }
}

impl PartialEq for Span {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Leaves out the offsets, so that equal trees print alike.
impl std::fmt::Debug for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

/// A name, without its quotes and in the case in which it was written.
#[derive(Debug, Clone, PartialEq)]
pub struct Ident {
    /// The name.
    pub value: String,
    /// Where it stands.
    pub span: Span,
}

impl Ident {
    /// Creates a name that stands in no text.
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: value.into(), span: Span::default() }
    }

    /// Returns whether the name is written in quotes, so that it is no keyword.
    pub fn is_quoted(&self) -> bool {
        self.span.end - self.span.start != self.value.len()
    }

    /// Returns whether this is `name`, ignoring case.
    pub fn is(&self, name: &str) -> bool {
        delta_log::same_name(&self.value, name)
    }
}
