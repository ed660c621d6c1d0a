//! What a catalog holds, and how it is named.

use delta_log::{BorrowedFiles, TableStore};
use serde::{Deserialize, Serialize};

/// The schema that every catalog has, and in which a session starts.
pub const DEFAULT_SCHEMA: &str = "default";

/// The name of a table or view within a catalog. [`Catalog::name`](crate::Catalog::name) makes one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// A schema that exists, spelled as the catalog stores it.
    pub schema: String,
    /// The object's own name, in any letter case.
    pub name: String,
}

/// What a name stands for.
#[derive(Debug, Clone)]
pub enum Object {
    /// A table whose files the catalog owns, and deletes on DROP.
    Managed {
        /// The name of the table's folder.
        folder: String,
        /// The table's files.
        table: TableStore,
    },
    /// The URL of a table that was given a LOCATION. Reaching it may need other credentials, so it is not
    /// [opened](crate::Catalog::open) before it is needed.
    External(String),
    /// A stored query.
    View(View),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub query: String,
    /// Where the query's names without a schema are looked up.
    pub default_schema: String,
    /// Fixed at creation, so that `*` does not grow with its tables.
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    /// Whether its query names and finds columns as Spark does. Format 1 had rules of its own.
    #[serde(default)]
    pub has_spark_names: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewColumn {
    pub name: String,
    /// Its name in the query's result.
    pub source: String,
    pub comment: Option<String>,
}

/// A table that uses files in the folder of another.
#[derive(Debug, Clone)]
pub struct ShallowClone {
    /// As a statement would name it.
    pub name: String,
    pub files: BorrowedFiles,
}
