//! ANALYZE, and the statements about Spark's caches.
//!
//! The optimizer takes its statistics from each table's log, and every statement reads the newest
//! version. So apart from COMPUTE DELTA STATISTICS, these check their subject and change nothing.

use delta_catalog::Object;
use delta_error::{Error, ErrorClass, Result, counted};
use delta_log::{Operation, Snapshot, Transaction};
use delta_syntax::{Analyze, Cache, TableName};

use crate::bind::Binder;
use crate::output::{Report, in_bytes};

pub(super) async fn analyze(binder: &mut Binder<'_>, statement: Analyze) -> Result<Report> {
    match statement {
        Analyze::Table(table, columns) => {
            let snapshot = binder.snapshot(&table).await?;
            if let Some(name) =
                columns.iter().find(|name| snapshot.schema().index_of(name).is_none())
            {
                let message = format!("{table} has no column `{name}`");
                return Err(Error::new(ErrorClass::UnresolvedColumn, message).about(name));
            }
            summary(&table, &snapshot).await
        }
        Analyze::Schema(schema) => {
            let (catalog, schema) = binder.schema(schema.as_ref()).await?;
            let objects = catalog.list(&schema).await?;
            let tables = objects.iter().filter(|(_, object)| matches!(object, Object::Table(_)));
            let tables = counted(tables.count() as u64, "table");
            Ok(Report::new(format!(
                "The schema {schema} has {tables}, whose logs keep their statistics current."
            )))
        }
        Analyze::Files(table) => {
            let snapshot = binder.writable(&table).await?;
            let (transaction, changes) = Transaction::renew_statistics(&snapshot).await?;
            let files = changes.actions.len() as u64;
            let operation = Operation::new("COMPUTE STATS").with_metric("numUpdatedFiles", files);
            let committed = transaction.commit(&operation, &changes).await?;
            let what = format!("Renewed the statistics of {} of {table}", counted(files, "file"));
            Ok(Report::of_committed(&what, committed))
        }
    }
}

async fn summary(table: &TableName, snapshot: &Snapshot) -> Result<Report> {
    let files = snapshot.files(None).await?;
    let rows: Option<i64> = files.live_rows(&files.stats(&[])?).iter().sum();
    let lacking =
        files.lack_statistics(snapshot.state())?.into_iter().filter(|lacks| *lacks).count();
    let rows = rows.map(|rows| format!("{} in ", counted(rows.cast_unsigned(), "row")));
    let size = format!("{}{}", rows.unwrap_or_default(), in_bytes(files.bytes()));
    Ok(Report::new(match lacking {
        0 => format!("{table} has {size}. Its log keeps its statistics current."),
        _ => format!(
            "{table} has {size}, and {} without statistics. ANALYZE TABLE {table} COMPUTE DELTA STATISTICS adds them.",
            counted(lacking as u64, "file")
        ),
    }))
}

pub(super) async fn cache(
    binder: &mut Binder<'_>,
    Cache { subject, if_exists }: Cache,
) -> Result<Report> {
    if let Some(query) = subject
        && let Err(error) = binder.query(&query).await
        && !(if_exists && error.class() == ErrorClass::TableOrViewNotFound)
    {
        return Err(error);
    }
    Ok(Report::new(
        "Nothing changed: no rows are cached, and each statement finds the newest data.".to_owned(),
    ))
}
