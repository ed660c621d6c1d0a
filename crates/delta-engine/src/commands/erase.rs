//! ERASE: a DELETE that logs no predicate, a purge, the loss of all history, and a check.

use arrow::array::{AsArray, RecordBatch};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use delta_log::{Erasure, Operation, Snapshot};
use delta_provider::DeltaOptimize;
use futures::TryStreamExt;
use serde_json::json;

use super::change_rows;
use super::rows::table as rows;
use crate::bind::Binder;
use crate::error::{Error, Result};
use crate::output::{Report, counted, in_bytes};
use crate::session::Session;
use crate::settings::{self, USER_METADATA};
use crate::syntax::ChangeRows;

const STOP_OTHERS: &str = "Stop the writers of other engines first: they could commit into the gap that ERASE leaves in the log.";

/// Of a plan from [`change_rows::plan_matches`]: how many rows match, and how many there are.
async fn count(session: &Session, plan: &LogicalPlan) -> Result<(u64, u64)> {
    let state = &session.state;
    let mut batches = execute_stream(state.create_physical_plan(plan).await?, state.task_ctx())?;
    let (mut matches, mut rows) = (0, 0);
    while let Some(batch) = batches.try_next().await? {
        matches += batch.column(0).as_boolean().true_count() as u64;
        rows += batch.num_rows() as u64;
    }
    Ok((matches, rows))
}

/// Decodes every column of every data file, and fails if a row matches. Returns the number of rows.
async fn verify(session: &Session, statement: &ChangeRows, snapshot: &Snapshot) -> Result<u64> {
    let plan =
        change_rows::plan_matches(&mut Binder::new(session), statement, snapshot, true).await?;
    match count(session, &plan).await? {
        (0, rows) => Ok(rows),
        (left, _) => Err(Error::invalid(format!(
            "the condition still holds for {}, which another writer may have added",
            counted(left, "row")
        ))),
    }
}

/// The rows that match now, and what goes with the history.
async fn survey(session: &Session, statement: &ChangeRows) -> Result<(u64, Snapshot, Erasure)> {
    let binder = &mut Binder::new(session);
    let snapshot = binder.snapshot(&statement.table).await?;
    let erasure = snapshot.plan_erasure().await?;
    let plan = change_rows::plan_matches(binder, statement, &snapshot, false).await?;
    Ok((count(session, &plan).await?.0, snapshot, erasure))
}

fn out_of_reach(erasure: &Erasure) -> String {
    let shown: Vec<_> =
        erasure.out_of_reach.iter().take(10).map(|path| format!("`{path}`")).collect();
    let inside = match erasure.out_of_reach.len() {
        0 => String::new(),
        count => format!(
            " Nor does it look into what is not the table's in its folder ({count} in all): {}.",
            shown.join(", ")
        ),
    };
    format!(
        "ERASE cannot reach copies, clones and their sources, old versions of objects in a bucket, or backups.{inside}"
    )
}

pub(super) async fn dry_run(session: &Session, statement: &ChangeRows) -> Result<RecordBatch> {
    let (matches, snapshot, erasure) = survey(session, statement).await?;
    let row = json!([
        matches,
        snapshot.version() + 1 - erasure.oldest_version,
        erasure.old_files,
        erasure.old_bytes,
        format!("{STOP_OTHERS} {}", out_of_reach(&erasure))
    ]);
    rows(
        "rows_erased BIGINT, versions_lost BIGINT, old_files BIGINT, old_bytes BIGINT, warning STRING",
        [row],
        "UTC",
    )
}

pub(crate) async fn warning(session: &Session, statement: &ChangeRows) -> Result<String> {
    let (matches, snapshot, erasure) = survey(session, statement).await?;
    Ok(format!(
        "This erases {} from {}, and with them all of its history: versions {} to {}. It cannot be undone.\n{STOP_OTHERS}",
        counted(matches, "row"),
        statement.table,
        erasure.oldest_version,
        snapshot.version()
    ))
}

pub(super) async fn run(session: &Session, statement: ChangeRows) -> Result<Report> {
    if settings::app_version(session)?.is_some() {
        return Err(Error::invalid(
            "ERASE is safe to repeat, and takes no txnVersion. RESET txnAppId and txnVersion",
        ));
    }
    let (table, binder) = (statement.table.clone(), &mut Binder::new(session));
    let snapshot = binder.writable(&table).await?;
    // What would stop the last step should stop the first.
    snapshot.plan_erasure().await?;
    change_rows::plan_matches(&mut Binder::new(session), &statement, &snapshot, false).await?;
    let deleted = change_rows::prepare(binder, statement.clone()).await?.run(session).await?.rows;

    let finish = async {
        let purge = DeltaOptimize::new(&snapshot.refresh().await?).await?.purge();
        purge.execute(session.state.task_ctx()).await?;
        let erasure = snapshot.refresh().await?.plan_erasure().await?;
        let operation = Operation::new("ERASE").with_metric("numDeletedRows", deleted);
        let operation = session
            .settings
            .get(USER_METADATA)
            .into_iter()
            .fold(operation, Operation::with_user_metadata);
        let first = erasure.execute(&operation).await?;
        let (rows, latest) = (verify(session, &statement, &first).await?, first.refresh().await?);
        if latest.version() != first.version() {
            verify(session, &statement, &latest).await?;
        }
        // The old Iceberg metadata, with its bounds, has gone with the history.
        delta_iceberg::update(&latest).await?;
        Ok((erasure, first, rows))
    };
    let (erasure, first, rows) = finish.await.map_err(|error: Error| {
        error.with_advice("The table is valid, but the erasure is not complete. Run it again")
    })?;
    let what = format!(
        "Erased {} from {table}, and its history with {} of {}",
        counted(deleted, "row"),
        counted(erasure.old_files, "file"),
        in_bytes(erasure.old_bytes)
    );
    let verified = format!(
        "Verified by decoding the log and the {} left: none of their {} matches, and the table has no other file.",
        counted(first.files(None).await?.len() as u64, "data file"),
        counted(rows, "row")
    );
    Ok(Report::of_commit(&what, deleted, Some(first.version()))
        .noting(&verified)
        .noting(&out_of_reach(&erasure)))
}
