//! The table functions `delta_files` and `delta_log`, which return a table's log as rows.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, MapBuilder, RecordBatch, StringBuilder, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::Field;
use delta_error::Result;
use delta_log::{ColumnStats, FileList, Snapshot};
use delta_spark::text::to_text;

/// Returns the fields and values of the partition columns, with one row for each file.
pub(crate) fn partition_values(
    snapshot: &Snapshot,
    files: &FileList,
    time_zone: &str,
) -> Result<(Vec<Field>, Vec<ArrayRef>)> {
    let schema = snapshot.schema();
    let fields: Vec<_> = schema.partition_fields().map(|field| field.to_arrow(time_zone)).collect();
    let leaves: Vec<_> =
        schema.partition_leaves().into_iter().map(|leaf| leaf.in_time_zone(time_zone)).collect();
    let stats = files.stats(&leaves)?;
    let columns = stats.columns().iter().zip(&fields).filter_map(|(column, field)| match column {
        ColumnStats::Value(values) => Some(cast(values, field.data_type())),
        _ => None,
    });
    let columns = columns.collect::<Result<_, _>>()?;
    Ok((fields, columns))
}

pub(crate) async fn data_files(snapshot: &Snapshot, time_zone: &str) -> Result<RecordBatch> {
    let files = snapshot.files(None).await?;
    let (fields, values) = partition_values(snapshot, &files, time_zone)?;
    let texts = values
        .iter()
        .zip(&fields)
        .map(|(values, field)| to_text(values, field))
        .collect::<Result<Vec<_>>>()?;
    let mut texts: Vec<_> = texts.iter().map(|texts| texts.iter()).collect();
    let mut partitions = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for _ in 0..files.len() {
        for (field, texts) in fields.iter().zip(&mut texts) {
            partitions.keys().append_value(field.name());
            partitions.values().append_option(texts.next().flatten());
        }
        partitions.append(true)?;
    }
    let times: TimestampMicrosecondArray =
        files.iter().map(|file| file.modification_time()?.checked_mul(1_000)).collect();
    let columns: [(_, ArrayRef); 7] = [
        (
            "path",
            Arc::new(
                files.iter().map(|file| Some(file.path().to_owned())).collect::<StringViewArray>(),
            ),
        ),
        (
            "size",
            Arc::new(
                files.iter().map(|file| i64::try_from(file.size()).ok()).collect::<Int64Array>(),
            ),
        ),
        ("num_records", Arc::new(files.stats(&[])?.num_records().clone())),
        (
            "num_deleted",
            Arc::new(files.iter().map(|file| file.deleted_rows()).collect::<Int64Array>()),
        ),
        (
            "stats",
            Arc::new(files.iter().map(|file| file.stats_json()).collect::<StringViewArray>()),
        ),
        ("partition_values", Arc::new(partitions.finish())),
        ("modification_time", Arc::new(times.with_timezone(time_zone))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

pub(crate) async fn log_actions(snapshot: &Snapshot) -> Result<RecordBatch> {
    let actions = snapshot.logged_actions().await?;
    let columns: [(_, ArrayRef); 3] = [
        (
            "version",
            Arc::new(
                actions.iter().map(|(version, ..)| version.cast_signed()).collect::<Int64Array>(),
            ),
        ),
        (
            "action",
            Arc::new(StringViewArray::from_iter_values(actions.iter().map(|(_, kind, _)| kind))),
        ),
        (
            "json",
            Arc::new(StringViewArray::from_iter_values(actions.iter().map(|(.., json)| json))),
        ),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
