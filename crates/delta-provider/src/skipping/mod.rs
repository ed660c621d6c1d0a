//! Proves from statistics that no row of a file, row group or page can match a predicate.
//!
//! DataFusion's `PruningPredicate` is not used. It trusts float maxima that leave NaN out, takes a
//! cut string for a true maximum, and does not see into structs.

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

/// A predicate, reduced to what statistics can say about it.
#[derive(Debug)]
pub(crate) struct Skipping {
    test: Test,
    /// The columns that the tests refer to by position.
    leaves: Vec<Leaf>,
    /// Their logical paths.
    paths: Vec<Vec<String>>,
    /// What generated partition columns say about the others.
    implications: Vec<generated::Implication>,
}

/// Whether some row may match. NOT has been pushed to the leaves: "may match" cannot be negated.
#[derive(Debug)]
enum Test {
    /// Holds if all parts do, so always if there are none.
    All(Vec<Test>),
    /// Holds if any part does, so never if there are none.
    Any(Vec<Test>),
    /// `values` is sorted and has no NULL. It has more than one value only for [`Op::Equal`].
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
    /// Any expression on partition columns alone, which is evaluated as it is.
    Partition {
        predicate: ExprRef,
        columns: Vec<usize>,
        schema: SchemaRef,
    },
}

/// A column under casts that keep the order of its values.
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
    /// Returns `None` if statistics cannot rule anything out. Dynamic filters count with their
    /// current value.
    pub(crate) fn new<'a>(
        conjuncts: impl IntoIterator<Item = &'a ExprRef>,
        table: &delta_log::Schema,
        schema: &SchemaRef,
    ) -> Option<Self> {
        compile::compile(conjuncts, table, schema)
    }

    /// The logical path of each of [`FileFilter::columns`].
    pub(crate) fn paths(&self) -> &[Vec<String>] {
        &self.paths
    }

    /// Like [`FileFilter::may_match`] for the parts of one file, whose partition has been judged.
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
