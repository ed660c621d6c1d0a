//! Manifests, which describe data files, and the list of a snapshot's manifests.

use apache_avro::types::Value;
use arrow::array::{Array, ArrayRef};
use arrow::compute::sort_to_indices;
use delta_storage::TableStore;
use serde_json::{Value as Json, json};

use super::avro::{self, field, maybe, optional, record, record_type, required};
use super::metadata::{self, ManifestList, Metadata};
use super::schema::{self, FIRST_PARTITION_ID};
use super::values::{self, bound};
use crate::error::Result;
use crate::file_list::FileList;
use crate::snapshot::Snapshot;
use crate::stats::ColumnStats;

const ADDED: i32 = 1;

/// An entry of a manifest list.
#[derive(Clone)]
pub(super) struct Manifest(Value);

fn map_by_id(id: i64, name: &str, key_id: i64, value_type: &str) -> Json {
    let pair = vec![
        required(key_id, "key", json!("int")),
        required(key_id + 1, "value", json!(value_type)),
    ];
    optional(
        id,
        name,
        json!({"type": "array", "logicalType": "map", "items": record_type(&format!("k{key_id}_v{}", key_id + 1), pair)}),
    )
}

fn entry_schema(partition: Vec<Json>) -> Json {
    let file = vec![
        required(134, "content", json!("int")),
        required(100, "file_path", json!("string")),
        required(101, "file_format", json!("string")),
        required(102, "partition", record_type("r102", partition)),
        required(103, "record_count", json!("long")),
        required(104, "file_size_in_bytes", json!("long")),
        map_by_id(109, "value_counts", 119, "long"),
        map_by_id(110, "null_value_counts", 121, "long"),
        map_by_id(125, "lower_bounds", 126, "bytes"),
        map_by_id(128, "upper_bounds", 129, "bytes"),
    ];
    let entry = vec![
        required(0, "status", json!("int")),
        optional(1, "snapshot_id", json!("long")),
        optional(3, "sequence_number", json!("long")),
        optional(4, "file_sequence_number", json!("long")),
        required(2, "data_file", record_type("r2", file)),
    ];
    record_type("manifest_entry", entry)
}

fn list_schema() -> Json {
    let summary = vec![
        required(509, "contains_null", json!("boolean")),
        optional(518, "contains_nan", json!("boolean")),
        optional(510, "lower_bound", json!("bytes")),
        optional(511, "upper_bound", json!("bytes")),
    ];
    let plain = [
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (517, "content", "int"),
        (515, "sequence_number", "long"),
        (516, "min_sequence_number", "long"),
        (503, "added_snapshot_id", "long"),
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
    ];
    let partitions = optional(
        507,
        "partitions",
        json!({"type": "array", "element-id": 508, "items": record_type("r508", summary)}),
    );
    record_type(
        "manifest_file",
        plain
            .into_iter()
            .map(|(id, name, kind)| required(id, name, json!(kind)))
            .chain([partitions])
            .collect(),
    )
}

/// Returns the manifest list's summary of one partition column: its bounds, and whether it has
/// nulls or NaN.
fn summary(partitions: &ArrayRef) -> Value {
    let order = sort_to_indices(partitions, None, None)
        .map(|order| order.values().to_vec())
        .unwrap_or_default();
    let sorted = order.into_iter().filter_map(|row| values::at(partitions, row as usize));
    let (nans, numbers): (Vec<_>, Vec<_>) = sorted.partition(values::is_nan);
    record([
        ("contains_null", Value::Boolean(partitions.null_count() > 0)),
        ("contains_nan", maybe(Some(Value::Boolean(!nans.is_empty())))),
        ("lower_bound", maybe(numbers.first().and_then(|value| bound(value.clone(), false)))),
        ("upper_bound", maybe(numbers.last().and_then(|value| bound(value.clone(), true)))),
    ])
}

/// Returns the value counts, null counts, lower bounds and upper bounds of the file at index `row`,
/// each as a map by field id.
fn metrics(ids: &[i64], columns: &[ColumnStats], row: usize, rows: i64) -> [Value; 4] {
    let mut maps: [Vec<Value>; 4] = Default::default();
    for (id, column) in ids.iter().zip(columns) {
        let (nulls, lower, upper) = match column {
            ColumnStats::Value(own) => (
                Some(if own.is_null(row) { rows } else { 0 }),
                values::at(own, row),
                values::at(own, row),
            ),
            ColumnStats::Bounds { lower, upper, null_count } => (
                null_count.is_valid(row).then(|| null_count.value(row)),
                values::at(lower, row),
                values::at(upper, row).and_then(values::above_prefix),
            ),
        };
        let known = [
            nulls.map(|_| Value::Long(rows)),
            nulls.map(Value::Long),
            lower.and_then(|value| bound(value, false)),
            upper.and_then(|value| bound(value, true)),
        ];
        for (map, value) in maps.iter_mut().zip(known) {
            map.extend(
                value.map(|value| record([("key", Value::Int(*id as i32)), ("value", value)])),
            );
        }
    }
    maps.map(|pairs| maybe(Some(Value::Array(pairs))))
}

impl Manifest {
    /// Writes a manifest that lists `files` as added by the Iceberg snapshot in `metadata`.
    pub(super) async fn write(
        table: &Snapshot,
        files: &FileList,
        metadata: &Metadata,
    ) -> Result<Self> {
        let store = table.table();
        let schema = table.schema();
        let (ids, leaves): (Vec<_>, Vec<_>) = schema::leaves(schema).into_iter().unzip();
        let stats = files.stats(&leaves)?;
        let partition_stats = files.stats(&schema.partition_leaves())?;
        let partitions: Vec<_> = partition_stats
            .columns()
            .iter()
            .filter_map(
                |column| if let ColumnStats::Value(values) = column { Some(values) } else { None },
            )
            .collect();
        // Readers match partition fields by id. Generated names are used because a column's name
        // may not be valid in Avro.
        let names: Vec<_> = (FIRST_PARTITION_ID..)
            .take(partitions.len())
            .map(|id| format!("partition_{id}"))
            .collect();
        let snapshot_id = Value::Long(metadata.snapshot_id());
        let sequence = Value::Long(metadata.number().cast_signed());

        let mut entries = Vec::new();
        let mut total = 0_i64;
        for (row, (file, rows)) in files.iter().zip(stats.num_records()).enumerate() {
            let Some(rows) = rows.filter(|_| file.deletion_vector().is_none()) else {
                return Err(file.location()?.damaged("Iceberg needs its row count, and knows no deletion vectors. REORG TABLE .. APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2)) rewrites it").into());
            };
            total = total.saturating_add(rows);
            let [value_counts, null_counts, lower, upper] =
                metrics(&ids, stats.columns(), row, rows);
            let data_file = record([
                ("content", Value::Int(0)),
                ("file_path", Value::String(metadata::uri(store, file.path()))),
                ("file_format", Value::String("PARQUET".to_owned())),
                (
                    "partition",
                    record(
                        names
                            .iter()
                            .zip(&partitions)
                            .map(|(name, own)| (name.as_str(), maybe(values::at(own, row)))),
                    ),
                ),
                ("record_count", Value::Long(rows)),
                ("file_size_in_bytes", Value::Long(file.size().cast_signed())),
                ("value_counts", value_counts),
                ("null_value_counts", null_counts),
                ("lower_bounds", lower),
                ("upper_bounds", upper),
            ]);
            entries.push(record([
                ("status", Value::Int(ADDED)),
                ("snapshot_id", maybe(Some(snapshot_id.clone()))),
                ("sequence_number", maybe(Some(sequence.clone()))),
                ("file_sequence_number", maybe(Some(sequence.clone()))),
                ("data_file", data_file),
            ]));
        }

        let fields = schema.partition_fields().zip(&names).zip(FIRST_PARTITION_ID..);
        let fields = fields.map(|((field, name), id)| {
            optional(id, name, values::avro_type(field.data_type(), id))
        });
        let (name, random) = metadata::new_name(store, "manifest");
        let size = avro::write(
            &metadata::file(store, &name)?,
            &entry_schema(fields.collect()),
            &metadata.manifest_header(),
            entries,
            random,
        )
        .await?;
        Ok(Self(record([
            ("manifest_path", Value::String(metadata::uri_of(store, &name))),
            ("manifest_length", Value::Long(size as i64)),
            ("partition_spec_id", Value::Int(0)),
            ("content", Value::Int(0)),
            ("sequence_number", sequence.clone()),
            ("min_sequence_number", sequence),
            ("added_snapshot_id", snapshot_id),
            ("added_files_count", Value::Int(files.len() as i32)),
            ("existing_files_count", Value::Int(0)),
            ("deleted_files_count", Value::Int(0)),
            ("added_rows_count", Value::Long(total)),
            ("existing_rows_count", Value::Long(0)),
            ("deleted_rows_count", Value::Long(0)),
            (
                "partitions",
                maybe(Some(Value::Array(partitions.into_iter().map(summary).collect()))),
            ),
        ])))
    }

    pub(super) fn name(&self) -> &str {
        metadata::last_name(avro::text(&self.0, "manifest_path").unwrap_or_default())
    }

    pub(super) fn file_count(&self) -> usize {
        if let Some(Value::Int(count)) = field(&self.0, "added_files_count") {
            *count as usize
        } else {
            0
        }
    }

    pub(super) fn row_count(&self) -> i64 {
        if let Some(Value::Long(count)) = field(&self.0, "added_rows_count") { *count } else { 0 }
    }

    /// Returns the URIs of the manifest's data files, or `None` if the manifest is missing or
    /// damaged.
    pub(super) async fn data_files(&self, table: &TableStore) -> Result<Option<Vec<String>>> {
        let path =
            |entry: &Value| Some(avro::text(field(entry, "data_file")?, "file_path")?.to_owned());
        Ok(avro::read(&metadata::file(table, self.name())?)
            .await?
            .and_then(|entries| entries.iter().map(path).collect()))
    }

    pub(super) async fn read_list(
        table: &TableStore,
        metadata: &Metadata,
    ) -> Result<Option<Vec<Self>>> {
        Ok(avro::read(&metadata::file(table, metadata.list_name())?)
            .await?
            .map(|entries| entries.into_iter().map(Self).collect()))
    }

    pub(super) async fn write_list(
        table: &TableStore,
        manifests: &[Self],
        metadata: &Metadata,
    ) -> Result<ManifestList> {
        let (name, random) = metadata::new_name(table, "list");
        let about = [
            ("snapshot-id", metadata.snapshot_id().to_string()),
            ("sequence-number", metadata.number().to_string()),
        ];
        let entries = manifests.iter().map(|manifest| manifest.0.clone()).collect();
        avro::write(&metadata::file(table, &name)?, &list_schema(), &about, entries, random)
            .await?;
        Ok(ManifestList {
            name,
            file_count: manifests.iter().map(Self::file_count).sum(),
            row_count: manifests.iter().map(Self::row_count).fold(0, i64::saturating_add),
        })
    }
}

/// Returns the names of a metadata file, its manifest list and its manifests.
pub(super) async fn file_names(table: &TableStore, metadata: &Metadata) -> Result<Vec<String>> {
    let manifests = Manifest::read_list(table, metadata).await?.unwrap_or_default();
    let names = manifests.iter().map(Manifest::name).chain([metadata.list_name()]);
    Ok(names.map(str::to_owned).chain([metadata::name_of(metadata.number())]).collect())
}
