//! The objects that a catalog holds, and their names.

use std::collections::BTreeMap;
use std::fmt;

use delta_log::BorrowedFiles;
use serde::{Deserialize, Serialize};

/// The catalog that is the warehouse itself, and in which a session starts.
pub const DEFAULT_CATALOG: &str = "spark_catalog";

/// The schema that every catalog in a warehouse has, and in which a session starts.
pub const DEFAULT_SCHEMA: &str = "default";

/// The name of an object within its catalog, as returned by [`Catalog::name`](crate::Catalog::name).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    /// The name of an existing schema, in the letter case in which the catalog stores it.
    pub schema: String,
    /// The unqualified name, in any letter case.
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// The comment and properties of a schema or a catalog.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// The text of its COMMENT.
    pub comment: Option<String>,
    /// The properties that users have set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

/// A table or view in a catalog.
#[derive(Debug, Clone)]
pub enum Object {
    /// A table. Access may need other credentials, so it is only [opened](crate::Catalog::open) on
    /// demand.
    Table(Table),
    /// A stored query.
    View(View),
}

/// What a catalog knows of a table without reading its log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    /// The URL of the table's folder.
    pub location: String,
    /// Whether the catalog owns the table's files, so that DROP gives them up. Otherwise the table
    /// is external: it was created with a LOCATION.
    pub is_managed: bool,
}

/// The stored definition of a view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    /// The SQL text of the view's query.
    pub query: String,
    /// The catalog in which the query's table names are resolved if they have none. `None` stands
    /// for the catalog that holds the view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_catalog: Option<String>,
    /// The schema in which the query's unqualified table names are resolved.
    pub default_schema: String,
    /// The view's columns. They are fixed at creation, so `*` does not pick up columns that are
    /// added to a table later.
    pub columns: Vec<ViewColumn>,
    /// The view's comment.
    pub comment: Option<String>,
    /// The properties that users have set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// The format version of the view's query. Before [`Self::FORMAT`], an expression without an
    /// alias was named after its SQL text. Format 1 also named casts so, and took a repeated name
    /// for the first such column.
    #[serde(skip)]
    pub format: u64,
}

impl View {
    /// The format version of new views, whose columns are named and resolved by Spark's rules.
    pub const FORMAT: u64 = 3;
}

impl View {
    /// Returns whether the columns keep the types that they had when the view was created.
    pub fn keeps_types(&self) -> bool {
        self.columns.iter().any(|column| column.data_type.is_some())
    }
}

/// A column of a [`View`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViewColumn {
    /// The name under which the view exposes the column.
    pub name: String,
    /// The column's name in the result of the view's query.
    pub source: String,
    /// The type as SQL, to which the column is cast. `None` leaves it the type that the query gives.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub data_type: Option<String>,
    /// The column's comment.
    pub comment: Option<String>,
}

/// The stored definition of a SQL function.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Function {
    /// The function's parameters, in order.
    pub parameters: Vec<Parameter>,
    /// What a call gives.
    pub returns: Returns,
    /// The SQL text after RETURN: an expression or a query.
    pub body: String,
    /// As [`View::default_catalog`].
    pub default_catalog: Option<String>,
    /// The schema in which the body's unqualified names are resolved.
    pub default_schema: String,
    /// The function's comment.
    pub comment: Option<String>,
    /// Whether equal arguments give equal results.
    pub is_deterministic: bool,
    /// Whether the body reads a table or view.
    pub reads_data: bool,
}

/// The result of a [`Function`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Returns {
    /// One value, of the type with this SQL text.
    Value(String),
    /// Rows with these columns.
    Table(Vec<Parameter>),
}

/// A parameter of a [`Function`], or a column of its result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameter {
    /// The name, in the case in which it was declared.
    pub name: String,
    /// The SQL text of its type.
    pub data_type: String,
    /// The SQL text of its DEFAULT.
    pub default: Option<String>,
    /// Its comment.
    pub comment: Option<String>,
}

/// A table that references data files in another table's folder.
#[derive(Debug, Clone)]
pub struct ShallowClone {
    /// The clone's name or path, as it would be written in SQL.
    pub name: String,
    /// The URL of the clone's folder.
    pub location: String,
    /// The source table's files that the clone uses.
    pub files: BorrowedFiles,
}
