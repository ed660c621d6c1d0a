//! Looks up the tables of a session's warehouse.

use std::path::PathBuf;

use delta_engine::internal::{StatementContext, new_binder};
use delta_engine::{Progress, Session};
use delta_error::Result;
use delta_log::Snapshot;
use delta_syntax::{QueryText, parse_table_name, quote_text};

/// Returns a statement context for a short lookup that reports no progress.
pub(crate) fn lookup(session: &Session) -> StatementContext {
    session.begin_statement(Progress::default())
}

/// Returns the normalized name of `table`, which is `schema.name` in lower case, or `None` if
/// `table` is a path.
pub(crate) fn key_of(session: &Session, table: &str) -> Option<String> {
    parse_table_name(table).key(lookup(session).default_schema())
}

/// Returns the newest version of the table that `table` names in SQL, if there is such a table.
pub(crate) async fn find_table(session: &Session, table: &str) -> Result<Option<Snapshot>> {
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
