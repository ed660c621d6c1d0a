//! Looks up the tables of a session's warehouse.

use std::path::PathBuf;

use delta_engine::internal::{StatementContext, new_binder};
use delta_engine::{Output, Progress, Rows, Session};
use delta_error::{Error, Result};
use delta_log::{Snapshot, TableStore};
use delta_syntax::ast::Query;
use delta_syntax::{QueryText, Statement, TableName, quote_text};

/// Returns a statement context for a short lookup that reports no progress.
pub(crate) fn lookup(session: &Session) -> StatementContext {
    session.begin_statement(Progress::default())
}

/// Starts a query that reports no progress.
pub(crate) async fn start(session: &Session, query: Query) -> Result<Rows> {
    let mut session = session.fork();
    match session.execute_built(Statement::Query(query.into()), Progress::default()).await? {
        Output::Rows(rows) => Ok(rows),
        _ => Err(Error::internal("a query has returned no rows")),
    }
}

/// Returns the name by which a statement refers to the table in `folder`.
pub(crate) fn path_of(folder: &TableStore) -> TableName {
    TableName::Path { format: None, path: folder.url().to_string() }
}

/// Returns the newest version of `table`, if there is such a table.
pub(crate) async fn find_table(session: &Session, table: &TableName) -> Result<Option<Snapshot>> {
    new_binder(&lookup(session)).find_table(table).await
}

/// Returns the warehouse's folder, if it is on a local disk.
pub(crate) fn local_warehouse(session: &Session) -> Option<PathBuf> {
    let inside = lookup(session).warehouse().catalog.pipeline_folder().ok()?;
    inside.url().join("..").ok()?.to_file_path().ok()
}

/// Returns what a query reads: the key of each table, and each path in quotes. Fails if a table is
/// neither in the warehouse nor among the `known` keys.
pub(crate) async fn references(
    context: &StatementContext,
    query: QueryText,
    known: &[String],
) -> Result<Vec<String>> {
    let names = new_binder(context).names_in(query, known).await?;
    let keys = names.iter().map(|name| {
        name.key(context.default_schema()).unwrap_or_else(|| quote_text(name.default_alias()))
    });
    Ok(keys.collect())
}
