//! ERASE: deletes rows without logging the predicate, purges them from the files, removes the
//! table's history, and verifies the result.

mod clones;
mod pipelines;
mod unread;

use arrow::array::{AsArray, RecordBatch};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use delta_error::{Error, Result, counted};
use delta_log::{Erasure, Operation, Snapshot};
use delta_provider::DeltaOptimize;
use delta_sources::{Lineage, Unread};
use delta_syntax::{ChangeRows, TableName};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use serde_json::json;
use unread::keep_unread_rows;

use super::change_rows;
use crate::commands::new_binder;
use crate::output::{Report, in_bytes};
use crate::rows::table as rows;
use crate::state::StatementContext;
use crate::state::settings::{self, USER_METADATA};
use pipelines::{Condition, Copies};

const STOP_OTHERS: &str = "Stop the writers of other engines first: they could commit into the gap that ERASE leaves in the log.";

/// Runs a plan from [`change_rows::plan_matches`]. Returns the numbers of matching rows and of all
/// rows.
async fn count(context: &StatementContext, plan: &LogicalPlan) -> Result<(u64, u64)> {
    let state = context.state();
    let mut batches = execute_stream(state.create_physical_plan(plan).await?, state.task_ctx())?;
    let mut matches = 0;
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        matches += batch.column(0).as_boolean().true_count() as u64;
        rows += batch.num_rows() as u64;
    }
    Ok((matches, rows))
}

/// Decodes every column of every data file, and fails if a row matches. Returns the number of rows.
async fn verify(
    context: &StatementContext,
    statement: &ChangeRows,
    snapshot: &Snapshot,
) -> Result<u64> {
    let plan =
        change_rows::plan_matches(&mut new_binder(context), statement, snapshot, true).await?;
    match count(context, &plan).await? {
        (0, rows) => Ok(rows),
        (left, _) => Err(Error::invalid(format!(
            "the condition still holds for {}, which another writer may have added",
            counted(left, "row")
        ))),
    }
}

/// Everything that an ERASE would affect. Building it changes nothing, but runs the checks that
/// would make the ERASE fail.
struct Scope<'a> {
    snapshot: Snapshot,
    erasure: Erasure,
    /// The plan from [`change_rows::plan_matches`], which tests the predicate on every row.
    matches: LogicalPlan,
    condition: Condition<'a>,
    lineage: Lineage,
    copies: Copies,
}

impl<'a> Scope<'a> {
    async fn of(context: &'a StatementContext, statement: &ChangeRows) -> Result<Self> {
        let binder = &mut new_binder(context);
        let snapshot = binder.snapshot(&statement.table).await?;
        let erasure = snapshot.plan_erasure().await?;
        let matches = change_rows::plan_matches(binder, statement, &snapshot, false).await?;
        let condition = Condition::new(context, statement, &snapshot)?;
        clones::check_before(context, &condition, &snapshot, &erasure).await?;
        let lineage = Lineage::of_warehouse(context.warehouse()).await?;
        let copies = Copies::find(&condition, &lineage, &snapshot).await?;
        for copy in copies.tables() {
            copy.plan_erasure().await?;
            if condition.missing_in(copy).is_none() {
                let statement = condition.applied_to(copy.table());
                change_rows::plan_matches(&mut new_binder(context), &statement, copy, false)
                    .await?;
            }
        }
        Ok(Self { snapshot, erasure, matches, condition, lineage, copies })
    }

    /// Describes, for the user, where the erased rows may still exist afterwards.
    fn out_of_reach(&self, erasure: &Erasure) -> String {
        let tables = self.copies.tables().chain([&self.snapshot]);
        let ids: Vec<_> = tables.map(|table| table.metadata().id.as_str()).collect();
        let derived: Vec<_> = self.lineage.derived_from(&ids).into_iter().map(short).collect();
        let unreadable: Vec<_> = self.lineage.unreadable.iter().map(|key| short(key)).collect();
        let mut sentences = Vec::new();
        if !derived.is_empty() {
            sentences.push(format!(
                "Pipelines have made these tables from it, which may still hold the rows: {}. ERASE from each.",
                derived.join(", ")
            ));
        }
        if !unreadable.is_empty() {
            sentences.push(format!(
                "These cannot be read, and may have been made from it: {}.",
                unreadable.join(", ")
            ));
        }
        if self.copies.key.is_some() {
            sentences.push("The input of its pipeline is unchanged. A full refresh leaves the erased rows out.".to_owned());
        }
        sentences.push("ERASE cannot reach other copies, the source of a clone, old versions of objects in a bucket, or backups.".to_owned());
        if !erasure.out_of_reach.is_empty() {
            sentences.push(format!(
                "Nor does it look into what is not the table's in its folder ({} in all): {}.",
                erasure.out_of_reach.len(),
                first_paths(&erasure.out_of_reach)
            ));
        }
        sentences.join(" ")
    }
}

/// Returns the context in which to erase from the statement's table. The pipelines that may have
/// copied its rows are those of the warehouse that holds it.
async fn in_its_warehouse(
    context: &StatementContext,
    statement: &ChangeRows,
) -> Result<StatementContext> {
    let binder = new_binder(context);
    let table = binder.find(&statement.table).await?.into_table(&statement.table)?;
    let named_in = match &statement.table {
        TableName::Named { catalog, .. } => Some(binder.catalog(catalog.as_deref()).await?),
        TableName::Path { .. } => None,
    };
    let mut own = context.clone();
    for (origin, warehouse, _) in context.catalogs().warehouses() {
        let is_its = match &named_in {
            Some(catalog) => catalog.id.origin.as_deref() == origin,
            None => warehouse.holds(&table)?,
        };
        if is_its {
            own.other_warehouse = origin.map(|_| warehouse.clone());
            break;
        }
    }
    Ok(own)
}

/// Shortens a dataset's key for display, by omitting the schema `default`.
fn short(key: &str) -> &str {
    key.strip_prefix("default.").unwrap_or(key)
}

fn first_paths(paths: &[String]) -> String {
    paths.iter().take(10).map(|path| format!("`{path}`")).collect::<Vec<_>>().join(", ")
}

pub(super) async fn dry_run(
    context: &StatementContext,
    statement: &ChangeRows,
) -> Result<RecordBatch> {
    let context = &in_its_warehouse(context, statement).await?;
    let scope = Box::pin(Scope::of(context, statement)).await?;
    let Scope { snapshot, erasure, matches, .. } = &scope;
    let row = json!([
        count(context, matches).await?.0,
        snapshot.version() + 1 - erasure.oldest_version,
        erasure.old_files,
        erasure.old_bytes,
        format!("{STOP_OTHERS} {}", scope.out_of_reach(erasure))
    ]);
    rows(
        "rows_erased BIGINT, versions_lost BIGINT, old_files BIGINT, old_bytes BIGINT, warning STRING",
        [row],
        "UTC",
    )
}

pub(crate) async fn warning(context: &StatementContext, statement: &ChangeRows) -> Result<String> {
    let context = &in_its_warehouse(context, statement).await?;
    let Scope { snapshot, erasure, matches, .. } = Box::pin(Scope::of(context, statement)).await?;
    Ok(format!(
        "This erases {} from {}, and with them all of its history: versions {} to {}. It cannot be undone.\n{STOP_OTHERS}",
        counted(count(context, &matches).await?.0, "row"),
        statement.table,
        erasure.oldest_version,
        snapshot.version()
    ))
}

/// The result of erasing rows from one table.
struct Erased {
    deleted: u64,
    erasure: Erasure,
    /// The snapshot that is now the table's oldest version.
    first: Snapshot,
    rows_left: u64,
    /// Messages about saved rows on which the predicate could not be tested, each with a remedy.
    gaps: Vec<String>,
    /// Whether the rows that are saved for a stream were changed after they were added, so that
    /// they may hold earlier values of an erased row.
    keeps_old_values: bool,
}

/// Erases the matching rows from one table, and from the copies of its rows that are kept for
/// streams which have not read them yet.
fn erase_table<'a>(
    context: &'a StatementContext,
    lineage: &'a Lineage,
    statement: &'a ChangeRows,
) -> BoxFuture<'a, Result<Erased>> {
    async move {
        let binder = &mut new_binder(context);
        let snapshot = binder.writable(&statement.table).await?;
        let deleted =
            change_rows::prepare(binder, statement).await?.run(context).await?.rows;
        let purge = DeltaOptimize::new(&snapshot.refresh().await?).await?.purge();
        purge.execute(context.state().task_ctx()).await?;

        let purged = snapshot.refresh().await?;
        let erasure = purged.plan_erasure().await?;
        clones::check(context, &purged, &erasure).await?;
        let condition = Condition::new(context, statement, &purged)?;
        let mut gaps = Vec::new();
        let mut keeps_old_values = false;
        for unread in Box::pin(keep_unread_rows(context, lineage, &purged)).await? {
            let saved = context.latest(&unread).await?;
            if let Some(column) = condition.missing_in(&saved) {
                gaps.push(format!(
                    "the rows that are kept for a stream have no column `{column}`. Run its pipeline"
                ));
                continue;
            }
            erase_table(context, lineage, &condition.applied_to(&unread)).await?;
            let saved = Unread::open(context.warehouse(), &unread).await?;
            keeps_old_values |= saved.is_some_and(|saved| saved.change().is_some());
        }
        let operation = Operation::new("ERASE").with_metric("numDeletedRows", deleted);
        let operation = context
            .session
            .settings
            .get(USER_METADATA)
            .into_iter()
            .fold(operation, Operation::with_user_metadata);
        let first = erasure.execute(&operation).await?;
        let rows_left = verify(context, statement, &first).await?;
        let latest = first.refresh().await?;
        if latest.version() != first.version() {
            verify(context, statement, &latest).await?;
        }
        Ok(Erased { deleted, erasure, first, rows_left, gaps, keeps_old_values })
    }
    .boxed()
}

pub(super) async fn run(context: &StatementContext, statement: ChangeRows) -> Result<Report> {
    if settings::app_version(&context.session)?.is_some() {
        return Err(Error::invalid(
            "ERASE is safe to repeat, and takes no txnVersion. RESET txnAppId and txnVersion",
        ));
    }
    new_binder(context).writable(&statement.table).await?;
    let context = &in_its_warehouse(context, &statement).await?;
    let scope = Box::pin(Scope::of(context, &statement)).await?;
    let Scope { snapshot, condition, lineage, copies, .. } = &scope;
    let all = async {
        let in_copies = Box::pin(copies.erase(condition, lineage, snapshot)).await?;
        let own = erase_table(context, lineage, &statement).await?;
        Ok((own, in_copies, Box::pin(pipelines::clear_event_log(context, lineage)).await?))
    };
    let (own, in_copies, has_cleared_log) = all.await.map_err(|error: Error| {
        error.with_advice("The table is valid, but the erasure is not complete. Run it again")
    })?;

    let what = format!(
        "Erased {} from {}, and its history with {} of {}",
        counted(own.deleted, "row"),
        statement.table,
        counted(own.erasure.old_files, "file"),
        in_bytes(own.erasure.old_bytes)
    );
    let mut report = Report::of_commit(&what, own.deleted, Some(own.first.version()));
    for (name, erased) in &in_copies {
        report = report.noting(&format!("Erased {} from {name}.", counted(erased.deleted, "row")));
    }
    if has_cleared_log {
        report = report.noting(
            "Removed old errors and notices from the event log, since they may quote values.",
        );
    }
    if own.keeps_old_values {
        report = report.noting(
            "A stream has yet to read rows that were updated or deleted later. They are kept for it as they were first written, unless those values match the condition.",
        );
    }
    let mut gaps = [&copies.gaps[..], &own.gaps].concat();
    if !own.erasure.kept_partitions.is_empty() {
        gaps.push(format!(
            "files that are not the table's keep folders that are named after values: {}. Remove those folders",
            first_paths(&own.erasure.kept_partitions)
        ));
    }
    let verdict = if gaps.is_empty() {
        format!(
            "Verified by decoding the log and the {} left: none of their {} matches, and the table has no other file.",
            counted(own.first.files(None).await?.len() as u64, "data file"),
            counted(own.rows_left, "row")
        )
    } else {
        format!("Warning: the erasure is not complete, since {}.", gaps.join(". Also, "))
    };
    Ok(report.noting(&verdict).noting(&scope.out_of_reach(&own.erasure)))
}
