//! The syntax tree of a pipeline's declarations.

use delta_log::same_name;
use serde::{Deserialize, Serialize};

use crate::names::TableName;

/// The kind of a dataset, which is a table that a pipeline maintains.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A streaming table, which processes only new input.
    Streaming,
    /// A materialized view, which is recomputed in full.
    Materialized,
}

/// The clauses that define a dataset's table. The fragments are SQL text without the enclosing
/// parentheses.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    /// The comma-separated column definitions, or an empty string if there are none.
    pub columns: String,
    /// The `CONSTRAINT .. EXPECT` clauses.
    pub expectations: Vec<Expectation>,
    /// The column list of `PARTITIONED BY`.
    pub partitions: Option<String>,
    /// The column list of `CLUSTER BY`.
    pub clustering: Option<String>,
    /// The `LOCATION` literal, including its quotes.
    pub location: Option<String>,
    /// The `COMMENT` literal, including its quotes.
    pub comment: Option<String>,
    /// The `TBLPROPERTIES`, each as (key, unquoted value, value as written).
    pub properties: Vec<(String, String, String)>,
}

/// What happens to a row that violates an [`Expectation`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// The row is counted and kept. This is the default.
    Warn,
    /// `ON VIOLATION DROP ROW`: the row is counted and dropped.
    Drop,
    /// `ON VIOLATION FAIL UPDATE`: the update fails and commits nothing.
    Fail,
}

/// A data quality check: `CONSTRAINT name EXPECT (condition) [ON VIOLATION ..]`.
#[derive(Debug, Clone)]
pub struct Expectation {
    /// The constraint's name.
    pub name: String,
    /// The SQL predicate that each row should satisfy.
    pub condition: String,
    /// What happens to a row for which the condition is false or null.
    pub action: Action,
}

/// A selection of columns in an AUTO CDC clause. The default selects all columns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    /// Only the listed columns.
    Only(Vec<String>),
    /// `* EXCEPT (..)`: all but the listed columns.
    Except(Vec<String>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Except(Vec::new())
    }
}

impl Columns {
    /// Returns the listed names, whether they are included or excluded.
    pub fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    /// Returns whether the column `name` is selected, ignoring case.
    pub fn has(&self, name: &str) -> bool {
        self.names().iter().any(|listed| same_name(listed, name)) == matches!(self, Self::Only(_))
    }
}

/// The clauses of an AUTO CDC flow, which applies change events to a target table.
#[derive(Debug, Clone, Default)]
pub struct CdcClauses {
    /// `KEYS`: the columns that identify a row.
    pub keys: Vec<String>,
    /// Whether `IGNORE NULL UPDATES` was given.
    pub ignores_nulls: bool,
    /// `APPLY AS DELETE WHEN`: the SQL predicate that marks an event as a delete.
    pub delete_when: Option<String>,
    /// `SEQUENCE BY`: the SQL expressions that order the events of a key.
    pub sequence: Vec<String>,
    /// `COLUMNS`: the source columns that the target gets.
    pub columns: Columns,
    /// Whether the target keeps every version of a row (SCD type 2), not only the newest (type 1).
    pub keeps_history: bool,
    /// `TRACK HISTORY ON`: the columns whose changes start a new version of a row.
    pub tracked: Columns,
}

/// One statement of a pipeline file.
pub enum Declaration {
    /// `CREATE STREAMING TABLE` or `CREATE MATERIALIZED VIEW`.
    Table {
        /// The table's name.
        name: TableName,
        /// Whether this is a streaming table or a materialized view.
        kind: Kind,
        /// The columns, expectations and table clauses.
        definition: Definition,
        /// The query after `AS`. Only a streaming table may omit it.
        query: Option<String>,
    },
    /// `CREATE TEMPORARY VIEW`.
    View {
        /// The view's name, without quotes.
        name: String,
        /// The query after `AS`.
        query: String,
    },
    /// A query that feeds a streaming table: `CREATE FLOW`, or a bare `AUTO CDC INTO`.
    Flow {
        /// The flow's name. If `None`, the flow is named after its target table.
        name: Option<String>,
        /// The target table's name.
        table: TableName,
        /// The query that produces the rows or change events.
        query: String,
        /// The AUTO CDC clauses, or `None` if the flow appends rows.
        cdc: Option<CdcClauses>,
    },
    /// `SET pipelines.* = ..`, with the key and the unquoted value.
    Setting(String, String),
    /// Any other `SET`, which the caller runs as an ordinary statement.
    Statement,
}
