//! SQL text to statements.
//!
//! No sqlparser dialect covers Delta's statements, so their heads are parsed here. Queries and
//! expressions are left to sqlparser.

mod alter_table;
mod catalog;
mod change_rows;
mod create_table;
mod head;
mod insert;
mod inspection;
mod loading;
mod maintenance;
mod source;
mod types;
mod words;

use sqlparser::ast::{Expr, Query, TableVersion};

use crate::names::TableName;
pub use alter_table::Alteration;
pub use catalog::{CatalogChange, CreateView};
pub use change_rows::{
    Action, Change, ChangeRows, MergeClauses, Predicate, Restore, SetClause, When, WhenClause,
};
pub use create_table::{CloneSource, CreateTable, IfExists};
pub use head::{
    Parsed, TIME_ZONE, parse, parse_expr, parse_query, parse_stored_expr, parse_table_name,
    parse_with,
};
pub use insert::{Insert, InsertColumns, InsertMode};
pub use loading::{COPIED_FILES, Convert, CopyInto, CopyTo};
pub use maintenance::{Maintenance, Rewrite};
pub(crate) use source::offset;
pub use types::{parse_columns, parse_type};

#[derive(Debug, Clone)]
pub enum Statement {
    Query(QueryText),
    Explain {
        analyze: bool,
        verbose: bool,
        statement: Box<Statement>,
    },
    Write(Write),
    Alter(TableName, Alteration),
    Checkpoint(TableName),
    ClusterBy(TableName, Vec<Vec<String>>),
    SyncIdentity(TableName, String),
    DropFeature {
        table: TableName,
        feature: String,
        truncates: bool,
    },
    Maintenance(TableName, Maintenance),
    Erase {
        rows: Box<ChangeRows>,
        is_dry_run: bool,
    },
    Restore(Box<Restore>),
    CopyInto(Box<CopyInto>),
    CopyTo(Box<CopyTo>),
    Convert(Convert),
    Catalog(CatalogChange),
    Inspect(Inspection),
    /// Without a value, it is RESET.
    Set {
        key: String,
        value: Option<String>,
    },
}

/// A statement that changes a table's rows, and has a plan.
#[derive(Debug, Clone)]
pub enum Write {
    Create(Box<CreateTable>),
    Insert(Box<Insert>),
    Truncate(TableName),
    ChangeRows(Box<ChangeRows>),
}

/// A statement that reports on the warehouse or the session.
#[derive(Debug, Clone)]
pub enum Inspection {
    Describe { table: TableName, version: Option<Box<TableVersion>>, extended: bool },
    DescribeQuery(QueryText),
    Summarize(QueryText),
    History { table: TableName, limit: Option<usize> },
    Detail(TableName),
    Health(TableName),
    Tables { schema: Option<String>, pattern: Option<String> },
    Views { schema: Option<String>, pattern: Option<String> },
    Schemas { pattern: Option<String> },
    Columns(TableName),
    Partitions(TableName),
    Properties { table: TableName, key: Option<String> },
    CreateStatement(TableName),
    Settings { key: Option<String> },
}

/// A query, with the statements that stand in it as tables: `FROM (DESCRIBE HISTORY t)`.
#[derive(Debug, Clone)]
pub struct QueryText {
    pub query: Box<Query>,
    /// In the query, each is a table whose name is its position, in [`EMBEDDED_QUOTE`]s.
    pub embedded: Vec<Statement>,
}

impl QueryText {
    /// `SELECT * FROM table`
    pub fn all_of(table: &TableName) -> delta_error::Result<Self> {
        Ok(Self { query: parse_query(&format!("SELECT * FROM {table}"))?, embedded: Vec::new() })
    }

    /// `SELECT expr`
    pub fn selecting(expr: Expr, embedded: Vec<Statement>) -> delta_error::Result<Self> {
        use sqlparser::ast::{SelectItem, SetExpr};
        let mut query = parse_query("SELECT 0")?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            select.projection = vec![SelectItem::UnnamedExpr(expr)];
        }
        Ok(Self { query, embedded })
    }
}
