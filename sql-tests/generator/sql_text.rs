//! The basics for all code that writes SQL: the dialects, and lists.

use std::borrow::Borrow;

/// The engine that SQL is written for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Ours,
    /// Like `Ours`, but filters out the total row of a ROLLUP or CUBE of no rows, which Spark does
    /// not return.
    Spark,
    DuckDb,
}

/// Joins the items with commas.
pub(crate) fn list<T: Borrow<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
