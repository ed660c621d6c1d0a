//! The objects that a catalog holds, and their names.

use delta_log::{BorrowedFiles, TableStore};
use serde::{Deserialize, Serialize};

/// The schema that every catalog has, and in which a session starts.
pub const DEFAULT_SCHEMA: &str = "default";

/// The qualified name of a table or view, as returned by [`Catalog::name`](crate::Catalog::name).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// The name of an existing schema, in the letter case in which the catalog stores it.
    pub schema: String,
    /// The unqualified name, in any letter case.
    pub name: String,
}

/// A table or view in a catalog.
#[derive(Debug, Clone)]
pub enum Object {
    /// A table whose files the catalog owns, and deletes on DROP.
    Managed {
        /// The name of the table's folder.
        folder: String,
        /// The store that holds the table's files.
        table: TableStore,
    },
    /// The URL of a table that was created with a LOCATION. Access may need other credentials, so
    /// the table is only [opened](crate::Catalog::open) on demand.
    External(String),
    /// A stored query.
    View(View),
}

/// The stored definition of a view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    /// The SQL text of the view's query.
    pub query: String,
    /// The schema in which the query's unqualified table names are resolved.
    pub default_schema: String,
    /// The view's columns. They are fixed at creation, so `*` does not pick up columns that are
    /// added to a table later.
    pub columns: Vec<ViewColumn>,
    /// The view's comment.
    pub comment: Option<String>,
    /// The format version in which the view is stored. Before [`Self::FORMAT`], an expression
    /// without an alias was named after its SQL text. Format 1 also named casts so, and took a
    /// repeated name for the first such column.
    #[serde(skip)]
    pub format: u64,
}

impl View {
    /// The format version of new views, whose columns are named and resolved by Spark's rules.
    pub const FORMAT: u64 = 3;
}

/// A column of a [`View`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewColumn {
    /// The name under which the view exposes the column.
    pub name: String,
    /// The column's name in the result of the view's query.
    pub source: String,
    /// The column's comment.
    pub comment: Option<String>,
}

/// A table that references data files in another table's folder.
#[derive(Debug, Clone)]
pub struct ShallowClone {
    /// The clone's name or path, as it would be written in SQL.
    pub name: String,
    /// The source table's files that the clone uses.
    pub files: BorrowedFiles,
}
