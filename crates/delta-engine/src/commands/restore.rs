//! RESTORE, which returns a table to an earlier version, and RESTORE .. DRY RUN.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit, when};
use datafusion::physical_plan::collect;
use delta_error::{Result, counted};
use delta_log::Snapshot;
use delta_provider::{DeltaRestore, table_diff};
use delta_syntax::ast::Version;
use delta_syntax::{Restore, TableName};
use serde_json::json;

use crate::bind::Binder;
use crate::output::{Output, Report, Rows};
use crate::rows::table as rows;
use crate::state::settings;

pub(super) async fn run(binder: &mut Binder<'_>, statement: Restore) -> Result<Output> {
    let Restore { table, version, embedded, is_dry_run } = statement;
    let latest =
        if is_dry_run { binder.snapshot(&table).await? } else { binder.writable(&table).await? };
    let old = match &version {
        // RESTORE takes a timestamp after the last commit to mean that commit, which a query's
        // TIMESTAMP AS OF does not.
        Version::Time(time) => {
            let time = binder.constant(time, &embedded).await?;
            Snapshot::at_version(latest.table(), latest.version_at(binder.instant(&time)?).await?)
                .await?
        }
        version => binder.as_of(latest.table(), version, &embedded).await?,
    };
    Ok(if is_dry_run {
        Output::Rows(Rows::of(dry_run(binder, latest, old).await?))
    } else {
        Output::Done(restore(binder, &table, latest, old).await?)
    })
}

async fn restore(
    binder: &Binder<'_>,
    table: &TableName,
    latest: Snapshot,
    old: Snapshot,
) -> Result<Report> {
    let note = binder.context.session.settings.get(settings::USER_METADATA);
    let restore = note
        .into_iter()
        .fold(DeltaRestore::prepare(&latest, &old).await?, DeltaRestore::with_user_metadata);
    let (before, after) = restore.rows();
    let protocol = restore.state().protocol().clone();
    let written = restore.execute().await?;
    let what = format!(
        "Restored {table} to version {}, with {} in place of {before}",
        old.version(),
        counted(after, "row")
    );
    Ok(Report::of_commit(&what, 0, written.version)
        .undone_by_restoring(table)
        .noting_protocol(latest.protocol(), &protocol)
        .noting_maintenance(written.maintenance_error))
}

/// Counts the inserted and the deleted rows of `diff`. File row counts would not do, because most
/// rows of a rewritten file are unchanged.
async fn gained_and_lost(binder: &Binder<'_>, diff: Arc<dyn TableProvider>) -> Result<[u64; 2]> {
    let state = binder.context.state();
    let diff = LogicalPlanBuilder::scan("diff", provider_as_source(diff), None)?;
    let counts = ["insert", "delete"].map(|change| {
        when(ident("_change_type").eq(lit(change)), lit(1))
            .end()
            .map(|rows| count(rows).alias(change))
    });
    let counts = diff
        .aggregate(Vec::<Expr>::new(), counts.into_iter().collect::<Result<Vec<_>, _>>()?)?
        .build()?;
    let counts = collect(state.create_physical_plan(&counts).await?, state.task_ctx()).await?;
    let rows_of = |column: usize| {
        counts
            .iter()
            .flat_map(|batch| batch.column(column).as_primitive::<Int64Type>().values())
            .sum::<i64>()
            .cast_unsigned()
    };
    Ok([0, 1].map(rows_of))
}

async fn dry_run(binder: &Binder<'_>, latest: Snapshot, old: Snapshot) -> Result<RecordBatch> {
    let restore = DeltaRestore::prepare(&latest, &old).await?;
    let (restored, removed) = restore.files();
    let (before, after) = restore.rows();
    let [gained, lost] = match table_diff(&latest, &old, &[], "UTC").await {
        Err(delta_provider::Error::Incomparable { .. }) => [after, before],
        diff => gained_and_lost(binder, diff?).await?,
    };

    let mut undone = latest.history(usize::try_from(latest.version() - old.version()).ok()).await?;
    undone.retain(|commit| commit.version > old.version());
    let undone = undone.iter().map(|commit| {
        format!(
            "{} {}",
            commit.version,
            commit.info.get("operation").and_then(|name| name.as_str()).unwrap_or("?")
        )
    });
    rows(
        "version BIGINT, rows_gained BIGINT, rows_lost BIGINT, files_restored BIGINT, files_removed BIGINT, changes_schema BOOLEAN, commits_undone ARRAY<STRING>",
        [json!([
            old.version(),
            gained,
            lost,
            restored,
            removed,
            old.schema() != latest.schema(),
            undone.collect::<Vec<_>>()
        ])],
        "UTC",
    )
}
