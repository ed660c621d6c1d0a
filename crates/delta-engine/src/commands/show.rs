//! The SHOW statements, whose results have the same columns as in Spark.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::kernels::comparison::like;
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use arrow::row::{RowConverter, SortField};
use delta_catalog::View;
use delta_error::{Error, Result};
use delta_log::{Field, FileList, Identity, Snapshot};
use delta_syntax::ast::{Expr, Query};
use delta_syntax::{TableName, quote_name, quote_text};
use serde_json::json;

use crate::bind::log_tables::partition_values;
use crate::bind::{Binder, declared_type, in_memory};
use crate::rows::table as rows;
use crate::state::{StatementContext, settings};

/// The prefixes of properties that are maintained automatically and that CREATE TABLE cannot set.
const INTERNAL_PROPERTIES: [&str; 6] = [
    "io.unitycatalog.tableId",
    "delta.requireCheckpointProtection",
    "delta.rowTracking",
    "delta-sql.erasedBefore",
    "delta.columnMapping.maxColumnId",
    "delta.inCommitTimestampEnablement",
];

/// Returns whether `name` matches a SHOW pattern. As in Spark, case is ignored, `*` matches
/// anything, and `|` separates alternatives.
pub(super) fn matches(name: &str, pattern: Option<&str>) -> bool {
    use arrow::array::StringArray;
    let is_match = |alternative: &str| {
        let pattern = alternative
            .trim()
            .to_lowercase()
            .replace('\\', "\\\\")
            .replace('_', "\\_")
            .replace('*', "%");
        like(&StringArray::new_scalar(name.to_lowercase()), &StringArray::new_scalar(pattern))
            .is_ok_and(|found| found.value(0))
    };
    pattern.is_none_or(|pattern| pattern.split('|').any(is_match))
}

pub(super) fn columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<RecordBatch> {
    rows("col_name STRING", names.map(|name| json!([name])), "UTC")
}

/// Runs SHOW PARTITIONS: returns one row for each partition that has a file, sorted by value.
pub(super) fn partitions(
    snapshot: &Snapshot,
    files: &FileList,
    table: &TableName,
    time_zone: &str,
) -> Result<RecordBatch> {
    if snapshot.schema().partition_columns().is_empty() {
        return Err(Error::invalid(format!("{table} is not partitioned")));
    }
    let (fields, columns) = partition_values(snapshot, files, time_zone)?;
    let converter = RowConverter::new(
        fields.iter().map(|field| SortField::new(field.data_type().clone())).collect(),
    )?;
    let keys = converter.convert_columns(&columns)?;
    let distinct: BTreeMap<_, _> = keys.iter().zip(0_u32..).collect();
    let all = RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), columns)?;
    Ok(take_record_batch(&all, &distinct.into_values().collect::<UInt32Array>())?)
}

/// Returns those of `partitions` that have these values, in the same order.
pub(super) async fn having(
    binder: &mut Binder<'_>,
    partitions: RecordBatch,
    values: Vec<(String, Expr)>,
) -> Result<RecordBatch> {
    let tests = values.into_iter().map(|(column, value)| Expr::column(&column).same_as(value));
    let rows = binder.give(in_memory(partitions.clone())?);
    let query = binder.query(&Query::from(rows.select([Expr::all(tests)])).into()).await?;
    let rows = super::start_query(binder.context, query).await?;
    let schema = Arc::clone(rows.schema());
    let matches = concat_batches(&schema, &rows.collect().await?)?;
    Ok(filter_record_batch(&partitions, matches.column(0).as_boolean())?)
}

/// Returns the table's properties, including those that represent its protocol and features.
pub(super) fn all_properties(snapshot: &Snapshot) -> BTreeMap<String, String> {
    let protocol = snapshot.protocol();
    let mut all: BTreeMap<_, _> = snapshot
        .metadata()
        .properties
        .iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect();
    all.insert("delta.minReaderVersion".to_owned(), protocol.min_reader_version.to_string());
    all.insert("delta.minWriterVersion".to_owned(), protocol.min_writer_version.to_string());
    if protocol.min_writer_version >= 7 {
        all.extend(
            protocol
                .features()
                .iter()
                .map(|feature| (format!("delta.feature.{feature}"), "supported".to_owned())),
        );
    }
    all
}

pub(super) fn properties(all: BTreeMap<String, String>, key: Option<&str>) -> Result<RecordBatch> {
    pairs(
        all.into_iter().filter(|(known, _)| key.is_none_or(|key| key.eq_ignore_ascii_case(known))),
    )
}

pub(super) fn settings(context: &StatementContext, key: Option<&str>) -> Result<RecordBatch> {
    let Some(key) = key.map(settings::resolve).transpose()? else {
        return pairs(settings::all(&context.session).into_iter());
    };
    let undefined = settings::is_own(&key).then(|| "<undefined>".to_owned());
    pairs(
        settings::shown(&context.session, &key).or(undefined).map(|value| (key, value)).into_iter(),
    )
}

fn pairs(entries: impl Iterator<Item = (String, String)>) -> Result<RecordBatch> {
    rows("key STRING, value STRING", entries.map(|(key, value)| json!([key, value])), "UTC")
}

pub(super) async fn create_statement(
    snapshot: &Snapshot,
    table: &TableName,
) -> Result<RecordBatch> {
    let partitions: Vec<_> =
        snapshot.schema().partition_fields().map(|field| quote_name(field.name())).collect();
    let quoted =
        |key: &Vec<String>| key.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(".");
    let keys: Vec<_> = snapshot.clustering_keys().await?.iter().map(quoted).collect();
    let sql = format!("CREATE {}", definition(snapshot, table, &partitions, &keys));
    rows("createtab_stmt STRING", [json!([sql])], "UTC")
}

/// Returns the table's CREATE statement without the word CREATE. `partitions` and the clustering
/// `keys` must already be quoted as SQL.
pub(super) fn definition(
    snapshot: &Snapshot,
    table: &TableName,
    partitions: &[String],
    keys: &[String],
) -> String {
    let schema = snapshot.schema();
    let metadata = snapshot.metadata();
    let columns: Vec<_> = schema.fields().iter().map(column_definition).collect();
    let mut lines =
        vec![format!("TABLE {table} (\n  {})", columns.join(",\n  ")), "USING DELTA".to_owned()];
    for (clause, columns) in [("PARTITIONED", partitions), ("CLUSTER", keys)] {
        lines
            .extend((!columns.is_empty()).then(|| format!("{clause} BY ({})", columns.join(", "))));
    }
    lines.extend(
        metadata.description.iter().map(|comment| format!("COMMENT {}", quote_text(comment))),
    );
    let properties = metadata
        .properties
        .iter()
        .filter(|(key, _)| !INTERNAL_PROPERTIES.iter().any(|kept| key.starts_with(kept)));
    lines.join("\n") + &properties_clause(properties)
}

/// Returns a line break and TBLPROPERTIES, or nothing if there are no properties.
fn properties_clause<'a>(properties: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let pairs: Vec<_> = properties
        .map(|(key, value)| format!("{} = {}", quote_text(key), quote_text(value)))
        .collect();
    if pairs.is_empty() {
        String::new()
    } else {
        format!("\nTBLPROPERTIES (\n  {})", pairs.join(",\n  "))
    }
}

pub(super) fn create_view_statement(
    view: &View,
    name: &TableName,
    is_temporary: bool,
) -> Result<RecordBatch> {
    let comment = |comment: &Option<String>| {
        comment
            .iter()
            .map(|comment| format!(" COMMENT {}", quote_text(comment)))
            .collect::<String>()
    };
    let columns: Vec<_> = view
        .columns
        .iter()
        .map(|column| quote_name(&column.name) + &comment(&column.comment))
        .collect();
    let kind = if is_temporary { "TEMPORARY VIEW" } else { "VIEW" };
    let statement = format!(
        "CREATE {kind} {name} (\n  {}){}{}{}\nAS {}",
        columns.join(",\n  "),
        comment(&view.comment),
        properties_clause(
            view.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()))
        ),
        if view.keeps_types() { "\nWITH SCHEMA COMPENSATION" } else { "" },
        view.query
    );
    rows("createtab_stmt STRING", [json!([statement])], "UTC")
}

fn column_definition(field: &Field) -> String {
    let mut parts = vec![quote_name(field.name()), declared_type(field)];

    parts.extend((!field.is_nullable()).then(|| "NOT NULL".to_owned()));
    parts.extend(field.default_expression().map(|sql| format!("DEFAULT {sql}")));
    parts.extend(field.generation_expression().map(|sql| format!("GENERATED ALWAYS AS ({sql})")));
    if let Some(Identity { start, step, allows_values, .. }) = field.identity() {
        let when = if allows_values { "BY DEFAULT" } else { "ALWAYS" };
        parts
            .push(format!("GENERATED {when} AS IDENTITY (START WITH {start} INCREMENT BY {step})"));
    }
    parts.extend(field.comment().map(|comment| format!("COMMENT {}", quote_text(comment))));
    parts.join(" ")
}
