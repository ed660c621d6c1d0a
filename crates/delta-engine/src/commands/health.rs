//! DESCRIBE HEALTH: checks a table using its log and a listing of its folder. Each warning comes
//! with a statement that resolves it.

use arrow::array::RecordBatch;
use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use delta_error::{Result, counted};
use delta_log::{ColumnStats, DataType, FileList, Snapshot, VacuumOptions};
use delta_provider::DeltaOptimize;
use delta_syntax::{TableName, quote_name};
use serde_json::json;

use super::show;
use crate::output::in_bytes;
use crate::rows::table as rows;
use crate::state::StatementContext;

const MAX_SMALL_FILES: u64 = 7;
const MAX_OVERLAPS: f64 = 1.0;
const MAX_DELETED: f64 = 0.05;
const MAX_COMMITS: u64 = 100;

/// A table with at least this many partitions gets a warning if their average size is below the
/// target file size divided by `PARTITIONS_PER_FILE`.
const MANY_PARTITIONS: u64 = 100;
const PARTITIONS_PER_FILE: u64 = 16;

/// The most files that are sampled to estimate how much clustering key ranges overlap.
const OVERLAP_SAMPLE: usize = 256;

pub(super) async fn describe(
    context: &StatementContext,
    snapshot: &Snapshot,
    table: &TableName,
) -> Result<RecordBatch> {
    let files = snapshot.files(None).await?;
    let properties = &snapshot.metadata().properties;
    let optimize = DeltaOptimize::new(snapshot).await?;
    let keys = snapshot.clustering_keys().await?;
    let estimate = optimize.estimate().await?;
    let target = properties.target_file_size();
    let redo = format!("OPTIMIZE {table}{}", if keys.is_empty() { "" } else { " FULL" });
    let mut checks = Vec::new();
    let mut check = |name: &str, warns: bool, detail: String, fix: String| {
        checks.push(json!([name, if warns { "warn" } else { "ok" }, detail, warns.then_some(fix)]));
    };

    check(
        "small_files",
        estimate.small_files > MAX_SMALL_FILES,
        format!(
            "{} of {} are under half of {} and can be packed",
            estimate.small_files,
            counted(files.len() as u64, "file"),
            in_bytes(target)
        ),
        format!("OPTIMIZE {table}"),
    );
    let (overlaps, detail) = if keys.is_empty() {
        (false, "the table is not clustered".to_owned())
    } else {
        let mean = mean_overlaps(snapshot, &files, &keys)?;
        let can_improve = optimize.full()?.estimate().await?.files > 0;
        (
            mean > MAX_OVERLAPS && can_improve,
            format!("on average a file overlaps {mean:.1} others on the clustering columns"),
        )
    };
    check("clustering_overlap", overlaps, detail, redo.clone());

    let counts = files.stats(&[])?.num_records().clone();
    let stored: f64 = counts.iter().flatten().map(|rows| rows as f64).sum();
    let deleted = files.iter().fold(0.0, |sum, file| sum + file.deleted_rows() as f64);
    let share = deleted / stored.max(deleted).max(1.0);
    check(
        "deleted_rows",
        share > MAX_DELETED,
        format!("deletion vectors hide {:.1}% of the stored rows", 100.0 * share),
        format!("REORG TABLE {table} APPLY (PURGE)"),
    );
    let unknown =
        files.lack_statistics(snapshot.state())?.into_iter().filter(|lacks| *lacks).count() as u64;
    check(
        "missing_statistics",
        unknown > 0,
        format!("{} without statistics", counted(unknown, "file")),
        redo,
    );

    let partitions =
        if snapshot.schema().partition_columns().is_empty() { 0 } else { estimate.partitions };
    let mean = files.bytes() / partitions.max(1);
    check(
        "partitions",
        partitions >= MANY_PARTITIONS && mean < target / PARTITIONS_PER_FILE,
        if partitions == 0 {
            "the table has no partitions".to_owned()
        } else {
            format!("{} of {} on average", counted(partitions, "partition"), in_bytes(mean))
        },
        without_partitions(snapshot, table),
    );
    let commits = snapshot
        .checkpoint_version()
        .map_or(snapshot.version() + 1, |version| snapshot.version() - version);
    check(
        "checkpoint",
        commits > MAX_COMMITS.min(properties.checkpoint_interval().saturating_mul(2)),
        format!("{} since the last checkpoint", counted(commits, "commit")),
        format!("CHECKPOINT {table}"),
    );

    let (has_expired, detail) = match snapshot.plan_vacuum(&VacuumOptions::default()).await {
        Err(error) if error.kind() == delta_log::ErrorKind::Unsupported => {
            (false, format!("not checked: {error}"))
        }
        vacuum => {
            let mut vacuum = vacuum?;
            super::maintenance::keep_clone_files(context, &mut vacuum).await?;
            let now = in_bytes(vacuum.expired.values().sum());
            let later = in_bytes(vacuum.kept_bytes);
            (
                !vacuum.expired.is_empty(),
                format!("{now} can be freed now, and {later} once the retention has passed"),
            )
        }
    };
    check("reclaimable_bytes", has_expired, detail, format!("VACUUM {table}"));
    let missing = files.missing().await?;
    let detail = match missing.get(0) {
        None => "every file is there".to_owned(),
        Some(file) => format!(
            "{} cannot be read, such as `{}`. Restore what is missing from a backup if you can: the fix gives up their rows",
            counted(missing.len() as u64, "file"),
            file.path()
        ),
    };
    check("missing_files", !missing.is_empty(), detail, format!("FSCK REPAIR TABLE {table}"));
    // Move `missing_files` to the front, because the other fixes fail while a file is missing.
    checks.rotate_right(1);
    rows("`check` STRING, status STRING, detail STRING, fix STRING", checks, "UTC")
}

/// Estimates how many other files a file overlaps on the clustering `keys`, on average. Unknown
/// bounds count as overlapping.
fn mean_overlaps(snapshot: &Snapshot, files: &FileList, keys: &[Vec<String>]) -> Result<f64> {
    let leaves: Vec<_> = keys.iter().filter_map(|key| snapshot.schema().leaf(key)).collect();
    let stats = files.stats(&leaves)?;
    let mut overlaps = 0;
    let mut compared = 0;
    for file in (0..files.len()).step_by(files.len().div_ceil(OVERLAP_SAMPLE).max(1)) {
        let mut meets = vec![true; files.len()];
        for column in stats.columns() {
            let ColumnStats::Bounds { lower, upper, .. } = column else { continue };
            let own =
                |bounds: &arrow::array::ArrayRef| arrow::array::Scalar::new(bounds.slice(file, 1));
            for reaches in [lt_eq(lower, &own(upper))?, gt_eq(upper, &own(lower))?] {
                meets
                    .iter_mut()
                    .zip(&reaches)
                    .for_each(|(meets, reaches)| *meets &= reaches != Some(false));
            }
        }
        overlaps += meets.iter().filter(|meets| **meets).count().saturating_sub(1);
        compared += 1;
    }
    Ok(overlaps as f64 / f64::from(compared).max(1.0))
}

/// Returns the SQL that recreates the table without partitions, clustered by those partition
/// columns that are certain to get statistics.
fn without_partitions(snapshot: &Snapshot, table: &TableName) -> String {
    let schema = snapshot.schema();
    let all_get_statistics = schema.fields().len() <= 32
        && !schema.fields().iter().any(|field| matches!(field.data_type(), DataType::Struct(_)))
        && !snapshot
            .metadata()
            .properties
            .iter()
            .any(|(key, _)| key.starts_with("delta.dataSkipping"));
    let keys = schema.partition_fields().filter(|field| {
        all_get_statistics && !matches!(field.data_type(), DataType::Boolean | DataType::Binary)
    });
    let keys: Vec<_> = keys.take(4).map(|field| quote_name(field.name())).collect();
    format!(
        "CREATE OR REPLACE {} AS SELECT * FROM {table}",
        show::definition(snapshot, table, &[], &keys)
    )
}
