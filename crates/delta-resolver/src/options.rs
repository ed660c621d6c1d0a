//! What a caller can vary about resolving a query.

use std::collections::HashMap;

use datafusion::common::ScalarValue;
use delta_spark::StructField;

/// How to resolve a query.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The values of the query's parameters.
    pub parameters: Parameters,
    /// How a select item without an alias is named.
    pub naming: Naming,
    /// Whether the query is that of a view in an older catalog format. It then keeps the meaning
    /// that DataFusion's planner gave it, and may have forms that Spark refuses.
    pub is_old_view: bool,
    /// Whether an error while the plan runs gets the span of its expression. That helps only if
    /// the user has the query's text before them.
    pub locates_failures: bool,
    /// The session's limit on the levels of a recursive CTE without MAX RECURSION LEVEL.
    pub max_recursion_level: Option<u32>,
    /// If the query is just VALUES, the table columns that its columns are written to, by
    /// position. Each cell is then cast straight to its column's type, since a common type could
    /// lose digits, and cells such as `'x'` and `1` have none.
    pub stored_as: Vec<Option<StructField>>,
}

/// The values that are bound to `:name` and `?`. Each has its own type, whatever stands beside it.
#[derive(Debug, Clone, Default)]
pub struct Parameters {
    /// The values for `:name`.
    pub named: HashMap<String, ScalarValue>,
    /// The values for `?`, in order.
    pub positional: Vec<ScalarValue>,
}

/// The rules for the names of a query's columns.
#[derive(Debug, Clone, Default)]
pub enum Naming {
    /// Spark's, under which `a + 1` is called `(a + 1)`.
    #[default]
    Spark,
    /// Those of views in older catalog formats: an expression is named after its text, and a
    /// reference to it may differ in spaces and case.
    Text {
        /// The text that the query was parsed from.
        source: String,
        /// Whether the view is in format 1. There a cast of a column and `explode` are named after
        /// their text too, a repeated name refers to its first column, and in `a.b` a table `a`
        /// comes before a lambda's parameter.
        is_format_1: bool,
    },
}

impl Naming {
    pub(crate) fn is_format_1(&self) -> bool {
        matches!(self, Self::Text { source: _, is_format_1: true })
    }
}
