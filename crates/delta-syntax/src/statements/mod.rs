//! Parses SQL text into a [`Statement`].

mod alter_table;
mod catalog;
mod change_rows;
mod create_table;
mod head;
mod insert;
mod inspection;
mod keys;
mod loading;
mod maintenance;
mod routines;
mod statistics;
mod transaction;
mod types;
mod variables;
mod views;
mod words;

use crate::ast::{Body, Expr, Query, RelationKind, Select, SelectItem, Version};
use crate::names::{SchemaName, TableName};
use crate::settings::SettingValue;
pub use alter_table::Alteration;
pub use catalog::{Attach, CatalogChange, Container, DescriptionChange};
pub use change_rows::{
    Action, Change, ChangeRows, MergeClauses, Predicate, Restore, SetClause, When, WhenClause,
};
pub use create_table::{CloneKind, CloneSource, CreateTable, IfExists};
pub use head::{
    Parsed, TIME_ZONE, parse, parse_in_session, parse_old_view, parse_query, parse_with,
    set_without_quotes,
};
pub use insert::{Insert, InsertColumns, InsertMode};
pub use loading::{Convert, CopyInto, CopyTo};
pub use maintenance::{Maintenance, Rewrite};
pub use routines::{
    CreateFunction, FunctionChange, RoutineField, RoutineResult, parse_function_body,
};
pub use statistics::{Analyze, Cache};
pub use transaction::TransactionControl;
pub use types::parse_columns;
pub use variables::{ExecuteImmediate, VariableAssignment, VariableChange};
pub use views::{AlterView, CreateView, GLOBAL_TEMP, ViewQuery};
pub(crate) use words::value as property_value;

/// A parsed SQL statement.
#[derive(Debug, Clone)]
pub enum Statement {
    /// A query.
    Query(QueryText),
    /// `EXPLAIN`.
    Explain {
        /// Whether `ANALYZE` was given, which runs the statement.
        analyze: bool,
        /// Whether `VERBOSE` or `EXTENDED` was given.
        verbose: bool,
        /// The statement to explain.
        statement: Box<Statement>,
    },
    /// A statement that writes rows to a table.
    Write(Write),
    /// `ALTER TABLE` or `COMMENT ON`, except for the forms that have their own variant.
    Alter(TableName, Alteration),
    /// `CHECKPOINT`, which writes a checkpoint of the table's log.
    Checkpoint(TableName),
    /// `ALTER TABLE .. CLUSTER BY`, with the path of each key. `NONE` gives an empty list, and `AUTO`
    /// gives no list.
    ClusterBy(TableName, Option<Vec<Vec<String>>>),
    /// `ALTER TABLE .. ALTER COLUMN .. SYNC IDENTITY`, with the column's name.
    SyncIdentity(TableName, String),
    /// `ALTER TABLE .. DROP FEATURE`.
    DropFeature {
        /// The table to alter.
        table: TableName,
        /// The name of the table feature to drop.
        feature: String,
        /// Whether `TRUNCATE HISTORY` was given.
        truncates: bool,
    },
    /// `OPTIMIZE`, `REORG`, `VACUUM` or `FSCK REPAIR TABLE`.
    Maintenance(TableName, Maintenance),
    /// `ERASE`, which deletes rows from a table and from its history.
    Erase {
        /// The rows to erase, expressed as a `DELETE` with a predicate.
        rows: Box<ChangeRows>,
        /// Whether `DRY RUN` was given.
        is_dry_run: bool,
    },
    /// `RESTORE`.
    Restore(Box<Restore>),
    /// `COPY INTO`.
    CopyInto(Box<CopyInto>),
    /// `COPY .. TO`.
    CopyTo(Box<CopyTo>),
    /// `CONVERT TO DELTA`.
    Convert(Convert),
    /// A statement on catalogs, schemas or views, `DROP`, `RENAME TO` or `USE`.
    Catalog(CatalogChange),
    /// `BEGIN`, `COMMIT`, `ROLLBACK`, or a statement on a savepoint.
    Transaction(TransactionControl),
    /// `CREATE FUNCTION`, `DROP FUNCTION` or `REFRESH FUNCTION`.
    Function(FunctionChange),
    /// `DECLARE`, `SET VARIABLE` or `DROP TEMPORARY VARIABLE`.
    Variable(VariableChange),
    /// `EXECUTE IMMEDIATE`.
    ExecuteImmediate(Box<ExecuteImmediate>),
    /// `ANALYZE`.
    Analyze(Analyze),
    /// `CACHE`, `UNCACHE`, `CLEAR CACHE` or `REFRESH TABLE`.
    Cache(Cache),
    /// `DESCRIBE`, `SHOW`, `SUMMARIZE`, or a `SET` that only shows settings.
    Inspect(Inspection),
    /// `SET key = value`, `SET TIME ZONE` or `RESET key`.
    Set {
        /// The setting's name.
        key: String,
        /// The new value, or `None` for `RESET`.
        value: Option<SettingValue>,
    },
}

/// A statement that changes a table's rows by running a query plan.
#[derive(Debug, Clone)]
pub enum Write {
    /// `CREATE TABLE` or `REPLACE TABLE`.
    Create(Box<CreateTable>),
    /// `INSERT`.
    Insert(Box<Insert>),
    /// `TRUNCATE TABLE`.
    Truncate(TableName),
    /// `DELETE`, `UPDATE` or `MERGE`.
    ChangeRows(Box<ChangeRows>),
}

/// A read-only statement that reports on tables, the catalog or the session's settings.
#[derive(Debug, Clone)]
pub enum Inspection {
    /// `DESCRIBE TABLE`.
    Describe {
        /// The table to describe.
        table: TableName,
        /// The version or timestamp to describe, or `None` for the latest version.
        version: Option<Box<Version>>,
        /// Whether `EXTENDED` or `FORMATTED` was given.
        extended: bool,
    },
    /// `DESCRIBE EXTENDED .. AS JSON`.
    DescribeJson(TableName),
    /// `DESCRIBE TABLE` with a column's name after the table's.
    DescribeColumn {
        /// The table or view.
        table: TableName,
        /// The column's name.
        column: String,
        /// Whether `EXTENDED` or `FORMATTED` was given.
        extended: bool,
    },
    /// `DESCRIBE CATALOG` or `DESCRIBE SCHEMA`, and whether `EXTENDED` was given.
    DescribeContainer(Container, bool),
    /// `DESCRIBE QUERY`.
    DescribeQuery(QueryText),
    /// `SUMMARIZE`. A table name becomes `SELECT * FROM table`.
    Summarize(QueryText),
    /// `DESCRIBE HISTORY`.
    History {
        /// The table whose commits are listed.
        table: TableName,
        /// The maximum number of commits to list.
        limit: Option<usize>,
    },
    /// `DESCRIBE DETAIL`.
    Detail(TableName),
    /// `DESCRIBE HEALTH`.
    Health(TableName),
    /// `SHOW TABLES`.
    Tables {
        /// The schema to list, or `None` for the current schema.
        schema: Option<SchemaName>,
        /// The `LIKE` pattern that table names must match.
        pattern: Option<String>,
    },
    /// `SHOW TABLE EXTENDED`.
    TablesExtended {
        /// The schema to list, or `None` for the current schema.
        schema: Option<SchemaName>,
        /// The `LIKE` pattern that table names must match.
        pattern: String,
    },
    /// `SHOW CATALOGS`.
    Catalogs {
        /// The `LIKE` pattern that catalog names must match.
        pattern: Option<String>,
    },
    /// `SHOW CURRENT SCHEMA`.
    CurrentSchema,
    /// `SHOW VIEWS`.
    Views {
        /// The schema to list, or `None` for the current schema.
        schema: Option<SchemaName>,
        /// The `LIKE` pattern that view names must match.
        pattern: Option<String>,
    },
    /// `SHOW SCHEMAS`.
    Schemas {
        /// The catalog to list, or `None` for the current catalog.
        catalog: Option<String>,
        /// The `LIKE` pattern that schema names must match.
        pattern: Option<String>,
    },
    /// `SHOW FUNCTIONS`.
    Functions {
        /// The schema after `IN`. Every schema has the built-in functions.
        schema: Option<SchemaName>,
        /// The `LIKE` pattern that function names must match.
        pattern: Option<String>,
        /// Whether built-in functions are listed, which they are unless `USER` was given.
        has_built_ins: bool,
        /// Whether SQL functions are listed, which they are unless `SYSTEM` was given.
        has_own: bool,
    },
    /// `DESCRIBE FUNCTION`.
    Function {
        /// The function's name or the operator's symbol.
        name: String,
        /// Whether `EXTENDED` was given.
        extended: bool,
    },
    /// `SHOW COLUMNS`.
    Columns(TableName),
    /// `SHOW PARTITIONS`, with the columns and values of its `PARTITION` clause.
    Partitions(TableName, Vec<(String, crate::ast::Expr)>),
    /// `SHOW TBLPROPERTIES`.
    Properties {
        /// The table whose properties are shown.
        table: TableName,
        /// The property to show, or `None` for all properties.
        key: Option<String>,
    },
    /// `SHOW CREATE TABLE`.
    CreateStatement(TableName),
    /// `SET` without a value, which shows settings.
    Settings {
        /// The setting to show, or `None` to list the settings.
        key: Option<String>,
    },
}

/// A parsed query, together with the statements that it uses as tables, as in
/// `FROM (DESCRIBE HISTORY t)`.
#[derive(Debug, Clone)]
pub struct QueryText {
    /// The query's syntax tree.
    pub query: Box<Query>,
    /// The statements used as tables, which [`RelationKind::Embedded`] refers to by index.
    pub embedded: Vec<Statement>,
}

impl From<Query> for QueryText {
    fn from(query: Query) -> Self {
        Self { query: Box::new(query), embedded: Vec::new() }
    }
}

impl QueryText {
    /// Builds the query `SELECT * FROM table`.
    pub fn all_of(table: &TableName) -> Self {
        Self::of(Select::all_of(RelationKind::Table(table.clone(), None).into()), Vec::new())
    }

    /// Builds the query `SELECT expr`. `embedded` holds the statements that `expr` uses as tables.
    pub fn selecting(expr: Expr, embedded: Vec<Statement>) -> Self {
        let items = vec![SelectItem { expr, aliases: Vec::new() }];
        Self::of(Select { items, ..Select::default() }, embedded)
    }

    fn of(select: Select, embedded: Vec<Statement>) -> Self {
        Self { query: Box::new(Body::Select(Box::new(select)).into()), embedded }
    }
}
