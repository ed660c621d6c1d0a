//! Proves from statistics that no row of a file, row group or page can match a predicate.
//!
//! DataFusion's `PruningPredicate` is not used, because it trusts float maxima that leave out NaN,
//! treats a truncated string as a true maximum, and does not support struct fields.

mod compile;
mod evaluate;
mod generated;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use delta_log::{FileFilter, FileStats, Leaf};

pub(crate) use compile::in_zone_of;
pub(crate) use evaluate::true_rows;

use crate::column_path::ExprRef;

/// A predicate, compiled for evaluation on statistics.
#[derive(Debug)]
pub(crate) struct Skipping {
    test: Test,
    /// The columns that the tests refer to by position.
    leaves: Vec<Leaf>,
    /// The logical path of each column in `leaves`.
    paths: Vec<Vec<String>>,
    /// The generated partition columns that imply bounds for columns in `leaves`.
    implications: Vec<generated::Implication>,
}

/// A test on statistics of whether some row may match. There is no NOT, since "may match" cannot be
/// negated: the compiler pushes negations down to the comparisons.
#[derive(Debug)]
enum Test {
    /// True if all parts are true, and so always true if empty.
    All(Vec<Test>),
    /// True if any part is true, and so always false if empty.
    Any(Vec<Test>),
    /// Compares `term` to constants. `values` is sorted, has no NULL, and has more than one value
    /// only for [`Op::Equal`].
    Compare {
        term: Term,
        op: Op,
        values: ArrayRef,
    },
    StartsWith {
        column: usize,
        prefix: String,
    },
    IsNull {
        column: usize,
        negated: bool,
    },
    /// An expression on partition columns only, which is evaluated directly on the partition
    /// values.
    Partition {
        predicate: ExprRef,
        columns: Vec<usize>,
        schema: SchemaRef,
    },
}

/// A column, and the order-preserving casts to apply to its bounds.
#[derive(Debug)]
struct Term {
    column: usize,
    casts: Vec<DataType>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Op {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Skipping {
    /// Compiles `conjuncts`, using the current value of each dynamic filter. Returns `None` if
    /// statistics cannot rule anything out.
    pub(crate) fn new<'a>(
        conjuncts: impl IntoIterator<Item = &'a ExprRef>,
        table: &delta_log::Schema,
        schema: &SchemaRef,
    ) -> Option<Self> {
        compile::compile(conjuncts, table, schema)
    }

    /// Returns the logical path of each of [`FileFilter::columns`].
    pub(crate) fn paths(&self) -> &[Vec<String>] {
        &self.paths
    }

    /// Like [`FileFilter::may_match`], but for the row groups or pages of one file. Bounds from
    /// generated partition columns are not used, since they apply to the file as a whole.
    pub(crate) fn may_match_parts(&self, stats: &FileStats) -> BooleanBuffer {
        evaluate::may_match(&self.test, stats)
    }
}

impl FileFilter for Skipping {
    fn columns(&self) -> &[Leaf] {
        &self.leaves
    }

    fn may_match(&self, stats: &FileStats) -> BooleanBuffer {
        let implied = self.implications.iter().filter_map(|implication| implication.apply(stats));
        implied.fold(evaluate::may_match(&self.test, stats), |files, implied| {
            &files & &evaluate::may_match(&self.test, &implied)
        })
    }
}
