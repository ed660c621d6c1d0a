//! OPTIMIZE, REORG, VACUUM and FSCK REPAIR TABLE.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::DateTime;
use delta_error::{Result, counted};
use delta_log::{Changes, Operation, Snapshot, Transaction, Vacuum, VacuumOptions};
use delta_provider::DeltaOptimize;
use delta_syntax::{Maintenance, Rewrite, TableName};
use serde_json::json;

use crate::bind::{Binder, SparkCompiler};
use crate::output::{Output, Report, Rows, in_bytes};
use crate::rows::table as rows;
use crate::state::StatementContext;
use crate::state::settings::{self, RETENTION_CHECK, USER_METADATA};

pub(super) async fn run(
    binder: &mut Binder<'_>,
    table: &TableName,
    maintenance: Maintenance,
) -> Result<Output> {
    let snapshot = match maintenance {
        Maintenance::Vacuum { is_dry_run: true, .. } | Maintenance::Repair { is_dry_run: true } => {
            binder.snapshot(table).await?
        }
        _ => binder.writable(table).await?,
    };
    match maintenance {
        Maintenance::Rewrite { mut partitions, goal } => {
            if let Some(condition) = &mut partitions {
                *condition = binder.self_contained(condition, snapshot.schema()).await?;
            }
            rewrite(binder.context, table, &snapshot, partitions, goal).await.map(Output::Done)
        }
        Maintenance::Vacuum { retention, is_lite, is_dry_run } => {
            let mut options = VacuumOptions::default();
            (options.retention, options.is_lite) = (retention, is_lite);
            options.allows_short_retention =
                settings::is(&binder.context.session, RETENTION_CHECK, "false");
            vacuum(binder.context, table, &snapshot, &options, is_dry_run).await
        }
        Maintenance::Repair { is_dry_run } => repair(table, &snapshot, is_dry_run).await,
        Maintenance::UpgradeUniform => {
            Box::pin(super::features::upgrade_uniform(binder.context, table, &snapshot))
                .await
                .map(Output::Done)
        }
    }
}

async fn rewrite(
    context: &StatementContext,
    table: &TableName,
    snapshot: &Snapshot,
    partitions: Option<String>,
    goal: Rewrite,
) -> Result<Report> {
    let is_plain = matches!(&goal, Rewrite::Optimize { zorder, .. } if zorder.is_empty());
    let snapshot =
        &if is_plain { with_chosen_keys(context, snapshot).await? } else { snapshot.clone() };
    let mut optimize = DeltaOptimize::new(snapshot).await?;
    optimize = partitions.into_iter().fold(optimize, |optimize, sql| {
        optimize.in_partitions(sql, Arc::new(SparkCompiler::new(context.state().clone())))
    });
    optimize = context
        .session
        .settings
        .get(USER_METADATA)
        .into_iter()
        .fold(optimize, DeltaOptimize::with_user_metadata);
    let (verb, optimize) = match goal {
        Rewrite::Purge => ("Purged", optimize.purge()),
        Rewrite::Optimize { is_full, zorder } => {
            let optimize = if is_full { optimize.full()? } else { optimize };
            ("Optimized", if zorder.is_empty() { optimize } else { optimize.zorder_by(&zorder)? })
        }
    };
    let written = optimize.execute(context.state().task_ctx()).await?;
    let what = match written.version {
        Some(_) => format!(
            "{verb} {table}: {} became {}, of {}",
            counted(written.files_removed, "file"),
            written.files_added,
            in_bytes(written.bytes_added)
        ),
        None => format!("No file of {table} needs rewriting"),
    };
    Ok(Report::of_commit(&what, 0, written.version).noting_maintenance(written.maintenance_error))
}

/// Gives a table with CLUSTER BY AUTO its keys if they are due, and returns its newest version.
async fn with_chosen_keys(context: &StatementContext, snapshot: &Snapshot) -> Result<Snapshot> {
    let keys = super::auto_clustering::choose_keys(snapshot).await?;
    if keys.is_empty() {
        return Ok(snapshot.clone());
    }
    let operation = super::alter::clustering(&[], &keys);
    Transaction::new(snapshot)?.cluster_by(&keys)?.commit(&operation, &Changes::default()).await?;
    context.notices.add(format!(
        "CLUSTER BY AUTO chose ({}). Writers must now know the feature `clustering`.",
        keys.concat().join(", ")
    ));
    Ok(snapshot.refresh().await?)
}

/// Excludes from `vacuum` the files that the warehouse's shallow clones need. Returns a notice for
/// each clone for which files were kept.
pub(super) async fn keep_clone_files(
    context: &StatementContext,
    vacuum: &mut Vacuum,
) -> Result<Vec<String>> {
    if vacuum.expired.is_empty() {
        return Ok(Vec::new());
    }
    let source = vacuum.snapshot().table();
    let clones = context.catalogs().clones_of(source).await?;
    let mut notes = Vec::new();
    for clone in &clones {
        let kept: BTreeSet<_> =
            clone.files.iter().filter(|path| vacuum.expired.contains_key(*path)).collect();
        if !kept.is_empty() {
            let files = counted(kept.len() as u64, "file");
            notes.push(format!("Kept {files} for the shallow clone {}.", clone.name));
        }
    }
    for path in clones.iter().flat_map(|clone| clone.files.iter()) {
        vacuum.expired.remove(path);
    }
    Ok(notes)
}

async fn vacuum(
    context: &StatementContext,
    table: &TableName,
    snapshot: &Snapshot,
    options: &VacuumOptions,
    is_dry_run: bool,
) -> Result<Output> {
    let mut vacuum = snapshot.plan_vacuum(options).await?;
    vacuum.check()?;
    let mut notes = keep_clone_files(context, &mut vacuum).await?;
    notes.extend(vacuum.foreign.first().map(|first| {
        let files = counted(vacuum.foreign.len() as u64, "file");
        format!("Left {files} that the table did not write, such as `{first}`.")
    }));
    if is_dry_run {
        let files = vacuum
            .expired
            .iter()
            .map(|(path, size)| json!([format!("{}/{path}", snapshot.table()), size]));
        return Ok(Output::Rows(Rows::of(rows("path STRING, size BIGINT", files, "UTC")?)));
    }
    let version = vacuum.execute().await?;
    let freed = format!(
        "Vacuumed {table}: deleted {} and freed {}",
        counted(vacuum.expired.len() as u64, "file"),
        in_bytes(vacuum.expired.values().sum())
    );
    let report = Report::of_commit(&freed, 0, version);
    let mut report = notes.iter().fold(report, |report, note| report.noting(note));
    if vacuum.kept_files > 0 {
        let until = vacuum.kept_until.and_then(DateTime::from_timestamp_millis);
        report = report.noting(&format!(
            "Kept {} of {} that the newest version does not need, {}.",
            counted(vacuum.kept_files, "file"),
            in_bytes(vacuum.kept_bytes),
            until.map_or("for good".to_owned(), |time| format!(
                "the last until {} UTC",
                time.format("%F %R")
            ))
        ));
    }
    Ok(Output::Done(
        report.noting(&format!("Versions from {} on are readable.", vacuum.oldest_version)),
    ))
}

/// Runs FSCK REPAIR TABLE, which removes missing files from the log so that the table can be read.
async fn repair(table: &TableName, snapshot: &Snapshot, is_dry_run: bool) -> Result<Output> {
    let files = snapshot.files(None).await?.missing().await?;
    if is_dry_run {
        return Ok(Output::Rows(Rows::of(rows(
            "path STRING",
            files.iter().map(|file| json!([file.path()])),
            "UTC",
        )?)));
    }
    delta_log::Maintenance::Repair.check(snapshot.table())?;
    let mut changes = Changes::default();
    changes.actions = files.iter().map(|file| file.removal()).collect();
    let operation = Operation::new("FSCK").with_metric("numRemovedFiles", files.len() as u64);
    let committed = Transaction::new(snapshot)?.commit(&operation, &changes).await?;
    let what = format!(
        "Repaired {table}: gave up the rows of {}",
        counted(files.len() as u64, "unreadable file")
    );
    Ok(Output::Done(Report::of_committed(&what, committed)))
}
