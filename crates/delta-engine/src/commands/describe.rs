//! The DESCRIBE statements, whose results have the same columns as in Spark.

use arrow::array::{Array, RecordBatch};
use delta_catalog::View;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{Field, FileList, Snapshot, same_name};
use delta_spark::Type;
use delta_spark::text::to_text;
use delta_syntax::TableName;
use delta_syntax::ast::{DataType, Expr, Literal, Query, Relation};
use serde_json::{Value, json};

use super::details::Details;
use crate::bind::{Binder, BoundQuery, declared_type};
use crate::rows::table as rows;
use crate::state::FullName;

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

/// Describes a table. With `details`, the description is the extended one.
pub(super) async fn table(snapshot: &Snapshot, details: Option<&Details>) -> Result<RecordBatch> {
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
    if let Some(details) = details {
        let properties: Vec<_> =
            metadata.properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
        lines.extend([json!(["", "", ""]), json!(["# Detailed Table Information", "", ""])]);
        lines.extend(details.full.iter().map(|full| json!(["Name", full.to_string(), ""])));
        lines.push(json!(["Type", details.kind(), ""]));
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
pub(super) fn view(
    full: Option<&FullName>,
    view: &View,
    query: &BoundQuery,
    extended: bool,
) -> Result<RecordBatch> {
    let columns = view.columns.iter().zip(query.columns());
    let mut lines: Vec<_> = columns
        .map(|(column, field)| json!([column.name, field.ty.to_string(), column.comment]))
        .collect();
    if extended {
        lines.extend([json!(["", "", ""]), json!(["# Detailed Table Information", "", ""])]);
        if let Some(FullName { catalog, name }) = full {
            let parts =
                [("Catalog", catalog.name()), ("Database", &name.schema), ("Table", &name.name)];
            lines.extend(parts.map(|(label, part)| json!([label, part, ""])));
        }
        lines.push(json!(["Type", "VIEW", ""]));
        lines.extend(view.comment.iter().map(|comment| json!(["Comment", comment, ""])));
        lines.push(json!(["View Text", view.query, ""]));
    }
    rows(COLUMNS, lines, "UTC")
}

/// Describes one column. With `extended`, its statistics are computed from its current rows.
pub(super) async fn column(
    binder: &mut Binder<'_>,
    table: &TableName,
    name: &str,
    extended: bool,
) -> Result<RecordBatch> {
    let found = binder.find(table).await?;
    let columns = binder.columns_of(table.default_alias(), &found).await?;
    let column = columns.iter().find(|own| same_name(&own.name, name)).ok_or_else(|| {
        Error::new(ErrorClass::UnresolvedColumn, format!("{table} has no column `{name}`"))
            .about(name)
    })?;
    let mut lines = vec![
        json!(["col_name", column.name]),
        json!(["data_type", column.declared_type()]),
        json!(["comment", column.comment.as_deref().unwrap_or("NULL")]),
    ];
    if extended {
        let statistics = statistics(&column.name, &column.ty);
        let labels = statistics.each_ref().map(|(label, _)| *label);
        let values = statistics.map(|(_, value)| value.unwrap_or_else(|| Literal::Null.into()));
        let query = Query::from(Relation::from(table.clone()).select(values));
        let query = binder.query(&query.into()).await?;
        for batch in super::start_query(binder.context, query).await?.collect().await? {
            for ((label, values), field) in
                labels.iter().zip(batch.columns()).zip(batch.schema_ref().fields())
            {
                let texts = to_text(values, field)?;
                lines.push(json!([label, if texts.is_null(0) { "NULL" } else { texts.value(0) }]));
            }
        }
    }
    rows("info_name STRING, info_value STRING", lines, "UTC")
}

/// Returns the aggregates that describe a column, with `None` for those that its type lacks.
fn statistics(name: &str, ty: &Type) -> [(&'static str, Option<Expr>); 6] {
    let of = |function| Expr::call(function, [Expr::column(name)]);
    let is_ordered = ty.is_atomic() && ty.is_orderable();
    let lengths = |function| {
        matches!(ty, Type::String | Type::Binary).then(|| Expr::call(function, [of("length")]))
    };
    [
        ("min", is_ordered.then(|| of("min"))),
        ("max", is_ordered.then(|| of("max"))),
        ("num_nulls", Some(Expr::call("count_if", [of("isnull")]))),
        ("distinct_count", is_ordered.then(|| of("approx_count_distinct"))),
        (
            "avg_col_len",
            lengths("avg").map(|mean| Expr::call("ceil", [mean]).cast(DataType::BigInt)),
        ),
        ("max_col_len", lengths("max")),
    ]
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
    files: &FileList,
    table: &TableName,
    time_zone: &str,
) -> Result<RecordBatch> {
    let metadata = snapshot.metadata();
    let protocol = snapshot.protocol();
    let last = if snapshot.is_preview() { Vec::new() } else { snapshot.history(Some(1)).await? };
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
        last.first().map(|commit| commit.timestamp),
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
