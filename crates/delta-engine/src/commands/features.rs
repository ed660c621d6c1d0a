//! The statements that change a table's features in several commits: DROP FEATURE and UPGRADE
//! UNIFORM.

use delta_error::{Result, counted};
use delta_log::{Changes, ColumnMapping, Downgrade, Operation, Snapshot, TableChange, Transaction};
use delta_provider::DeltaOptimize;
use delta_syntax::TableName;

use super::write::MAPPING_MODE;
use crate::bind::Binder;
use crate::output::Report;
use crate::state::StatementContext;

const VECTORS: &str = "delta.enableDeletionVectors";

/// Rewrites the files that hold deleted rows or dropped columns. Returns the new snapshot and the
/// number of rewritten files.
async fn purge(context: &StatementContext, snapshot: &Snapshot) -> Result<(Snapshot, u64)> {
    let written =
        DeltaOptimize::new(snapshot).await?.purge().execute(context.state().task_ctx()).await?;
    Ok((snapshot.refresh().await?, written.files_removed))
}

pub(super) async fn drop_feature(
    binder: &mut Binder<'_>,
    table: &TableName,
    feature: &str,
    truncates: bool,
) -> Result<Report> {
    let first = binder.writable(table).await?;
    let downgrade = Downgrade::new(&first, feature, truncates)?;
    let mut snapshot = downgrade.turn_off(&first).await?;
    let mut files = 0;
    if downgrade.needs_purge() {
        (snapshot, files) = purge(binder.context, &snapshot).await?;
    }
    let committed = downgrade.finish(&snapshot).await?;
    let last = snapshot.refresh().await?;
    let protocol = last.protocol();
    let mut report = Report::of_commit(
        &format!("Dropped the feature {feature} of {table}, rewriting {}", counted(files, "file")),
        0,
        Some(committed.version),
    )
    .noting(&format!(
        "It now needs reader version {} and writer version {}.",
        protocol.min_reader_version, protocol.min_writer_version
    ));
    if protocol.features().contains(&"checkpointProtection") {
        report = report.noting(&format!(
            "Writers must know checkpointProtection, which guards the older versions. To give those up: ALTER TABLE {table} DROP FEATURE checkpointProtection TRUNCATE HISTORY"
        ));
    }
    Ok(report.noting_maintenance(committed.maintenance_error.map(|error| error.to_string())))
}

fn setting(snapshot: &Snapshot, properties: &[(&str, &str)]) -> Result<Transaction> {
    let changes = properties
        .iter()
        .map(|(key, value)| TableChange::SetProperty((*key).to_owned(), (*value).to_owned()));
    Ok(Transaction::new(snapshot)?.alter(changes)?)
}

/// Turns on UniForm in several commits. Each commit leaves a valid table, and running the statement
/// again completes an interrupted run.
pub(super) async fn upgrade_uniform(
    context: &StatementContext,
    table: &TableName,
    first: &Snapshot,
) -> Result<Report> {
    let operation = Operation::new("UPGRADE UNIFORM").with_parameter("icebergCompatVersion", "2");
    let none = Changes::default();
    let mut properties = vec![("delta.enableIcebergCompatV2", "true")];
    properties.extend(
        (first.schema().mapping() == ColumnMapping::None).then_some((MAPPING_MODE, "name")),
    );
    let without_vectors =
        Vec::from_iter(first.metadata().properties.get(VECTORS).map(|_| (VECTORS, "false")));
    // Validate the property changes of later steps before committing the first.
    setting(first, &[&properties[..], &without_vectors].concat())?;

    setting(first, &without_vectors)?.commit(&operation, &none).await?;
    let (snapshot, _) = purge(context, &first.refresh().await?).await?;
    setting(&snapshot, &properties)?.commit(&operation, &none).await?;
    let (snapshot, files) = purge(context, &snapshot.refresh().await?).await?;
    let last = setting(&snapshot, &[("delta.universalFormat.enabledFormats", "iceberg")])?;
    let committed = last.commit(&operation, &none).await?;
    // The statement must fail unless the Iceberg metadata is there. A commit only warns if its hook
    // fails, and if UniForm was on already, no hook has run.
    snapshot.refresh().await?.catch_up_hooks().await?;
    let what = format!("Turned on UniForm for {table}, rewriting {}", counted(files, "file"));
    Ok(Report::of_committed(&what, committed)
        .noting_protocol(first.protocol(), last.state().protocol()))
}
