//! The DESCRIBE statements, whose results have the same columns as in Spark.

use arrow::array::RecordBatch;
use delta_catalog::View;
use delta_error::Result;
use delta_log::{Field, Snapshot};
use delta_syntax::TableName;
use serde_json::{Value, json};

use crate::bind::{BoundQuery, collated_type};
use crate::rows::table as rows;

const COLUMNS: &str = "col_name STRING, data_type STRING, comment STRING";

const HISTORY: &str = "version BIGINT, timestamp TIMESTAMP, userId STRING, userName STRING, operation STRING, \
    operationParameters MAP<STRING, STRING>, \
    job STRUCT<jobId STRING, jobName STRING, jobRunId STRING, runId STRING, jobOwnerId STRING, triggerType STRING>, \
    notebook STRUCT<notebookId STRING>, clusterId STRING, readVersion BIGINT, isolationLevel STRING, \
    isBlindAppend BOOLEAN, operationMetrics MAP<STRING, STRING>, userMetadata STRING, engineInfo STRING";

const DETAIL: &str = "format STRING, id STRING, name STRING, description STRING, location STRING, \
    createdAt TIMESTAMP, lastModified TIMESTAMP, partitionColumns ARRAY<STRING>, clusteringColumns ARRAY<STRING>, \
    numFiles BIGINT, sizeInBytes BIGINT, properties MAP<STRING, STRING>, minReaderVersion INT, \
    minWriterVersion INT, tableFeatures ARRAY<STRING>";

pub(super) fn declared_type(field: &Field) -> String {
    if let Some(collated) = collated_type(field) {
        return collated.to_string();
    }
    field.declared_type().map_or_else(|| field.data_type().to_string(), str::to_owned)
}

pub(super) async fn table(snapshot: &Snapshot, extended: bool) -> Result<RecordBatch> {
    let schema = snapshot.schema();
    let metadata = snapshot.metadata();
    let column = |field: &Field| json!([field.name(), declared_type(field), field.comment()]);
    let mut lines: Vec<_> = schema.fields().iter().map(column).collect();
    if !schema.partition_columns().is_empty() {
        lines.extend([
            json!(["# Partition Information", "", ""]),
            json!(["# col_name", "data_type", "comment"]),
        ]);
        lines.extend(schema.partition_fields().map(column));
    }
    let keys = snapshot.clustering_keys().await?;
    if !keys.is_empty() {
        lines.extend([
            json!(["# Clustering Information", "", ""]),
            json!(["# col_name", "data_type", "comment"]),
        ]);
        let data_type = |key: &[String]| schema.leaf(key).map(|leaf| leaf.data_type().to_string());
        lines.extend(keys.iter().map(|key| json!([key.join("."), data_type(key), null])));
    }
    if extended {
        let properties: Vec<_> =
            metadata.properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
        lines.extend([json!(["", "", ""]), json!(["# Detailed Table Information", "", ""])]);
        lines.extend(metadata.description.iter().map(|comment| json!(["Comment", comment, ""])));
        lines.push(json!(["Location", snapshot.table().to_string(), ""]));
        lines.push(json!(["Provider", "delta", ""]));
        lines.push(json!(["Table Properties", format!("[{}]", properties.join(",")), ""]));
    }
    rows(COLUMNS, lines, "UTC")
}

pub(super) fn query(query: &BoundQuery) -> Result<RecordBatch> {
    rows(
        COLUMNS,
        query.columns().iter().map(|column| json!([column.name, column.ty.to_string(), null])),
        "UTC",
    )
}

/// Describes a view. `query` must select all of the view's columns, and supplies their types.
pub(super) fn view(view: &View, query: &BoundQuery, extended: bool) -> Result<RecordBatch> {
    let columns = view.columns.iter().zip(query.columns());
    let mut lines: Vec<_> = columns
        .map(|(column, field)| json!([column.name, field.ty.to_string(), column.comment]))
        .collect();
    if extended {
        lines.extend([
            json!(["", "", ""]),
            json!(["# Detailed Table Information", "", ""]),
            json!(["Type", "VIEW", ""]),
        ]);
        lines.extend(view.comment.iter().map(|comment| json!(["Comment", comment, ""])));
        lines.push(json!(["View Text", view.query, ""]));
    }
    rows(COLUMNS, lines, "UTC")
}

pub(super) async fn history(
    snapshot: &Snapshot,
    limit: Option<usize>,
    time_zone: &str,
) -> Result<RecordBatch> {
    let commits = snapshot.history(limit).await?.into_iter().map(|commit| {
        let mut row = Value::Object(commit.info);
        (row["version"], row["timestamp"]) = (commit.version.into(), commit.timestamp.into());
        row
    });
    rows(HISTORY, commits, time_zone)
}

pub(super) async fn detail(
    snapshot: &Snapshot,
    table: &TableName,
    time_zone: &str,
) -> Result<RecordBatch> {
    let metadata = snapshot.metadata();
    let protocol = snapshot.protocol();
    let files = snapshot.files(None).await?;
    let name = match table {
        TableName::Named { .. } => Some(table.to_string()),
        TableName::Path { .. } => metadata.name.clone(),
    };
    let row = json!([
        "delta",
        metadata.id,
        name,
        metadata.description,
        snapshot.table().url().as_str().trim_end_matches('/'),
        metadata.created_time,
        snapshot.history(Some(1)).await?.first().map(|commit| commit.timestamp),
        snapshot.schema().partition_fields().map(Field::name).collect::<Vec<_>>(),
        snapshot.clustering_keys().await?.iter().map(|key| key.join(".")).collect::<Vec<_>>(),
        files.len(),
        files.bytes(),
        metadata.properties.iter().collect::<Value>(),
        protocol.min_reader_version,
        protocol.min_writer_version,
        protocol.features(),
    ]);
    rows(DETAIL, [row], time_zone)
}
