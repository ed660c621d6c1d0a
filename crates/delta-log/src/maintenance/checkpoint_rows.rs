//! Converts actions to the rows of a checkpoint, in exactly the types that the protocol prescribes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, RecordBatch, StringArray,
    StructArray, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use serde_json::Value;

use crate::file_batch::{FileBatch, number_at, vector_fields};
use crate::properties::{STATS_AS_JSON, STATS_AS_STRUCT};
use crate::stats::{self, ColumnStats};
use crate::table_state::TableState;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The Arrow schema of a checkpoint file, with methods that convert actions to batches of that
/// schema.
pub(super) struct Layout<'a> {
    table: &'a TableState,
    schema: SchemaRef,
}

fn record<const N: usize>(name: &str, members: [(&str, DataType); N]) -> Field {
    let members = members.map(|(name, data_type)| Field::new(name, data_type, true));
    Field::new_struct(name, Vec::from(members), true)
}

fn text_map() -> DataType {
    let key = Field::new("key", Utf8, false);
    let value = Field::new("value", Utf8, true);
    Field::new_map("", "key_value", key, value, false, true).data_type().clone()
}

fn other_actions() -> [Field; 4] {
    let texts = || DataType::List(Arc::new(Field::new("element", Utf8, true)));
    let format = record("", [("provider", Utf8), ("options", text_map())]).data_type().clone();
    [
        record(
            "protocol",
            [
                ("minReaderVersion", Int32),
                ("minWriterVersion", Int32),
                ("readerFeatures", texts()),
                ("writerFeatures", texts()),
            ],
        ),
        record(
            "metaData",
            [
                ("id", Utf8),
                ("name", Utf8),
                ("description", Utf8),
                ("format", format),
                ("schemaString", Utf8),
                ("partitionColumns", texts()),
                ("configuration", text_map()),
                ("createdTime", Int64),
            ],
        ),
        record("txn", [("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]),
        record("domainMetadata", [("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)]),
    ]
}

impl<'a> Layout<'a> {
    /// Builds the schema. `with_others` adds the columns for non-file actions, which a sidecar does
    /// not have.
    pub(super) fn new(table: &'a TableState, with_others: bool) -> Result<Self> {
        let none = FileBatch::default();
        let mut fields = vec![
            Field::new("add", add_struct(&none, table)?.data_type().clone(), true),
            Field::new("remove", remove_struct(&none)?.data_type().clone(), true),
        ];
        fields.extend(other_actions().into_iter().filter(|_| with_others));
        Ok(Self { table, schema: Arc::new(Schema::new(fields)) })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub(super) fn others(&self, actions: &[Value]) -> Result<Option<RecordBatch>> {
        let schema = Arc::new(Schema::new(Vec::from(other_actions())));
        let mut decoder =
            ReaderBuilder::new(schema).with_batch_size(actions.len() + 1).build_decoder()?;
        decoder.serialize(actions)?;
        let Some(batch) = decoder.flush()? else { return Ok(None) };
        self.rows(batch.num_rows(), |name| batch.column_by_name(name).cloned()).map(Some)
    }

    pub(super) fn adds(&self, files: &FileBatch) -> Result<RecordBatch> {
        let adds = add_struct(files, self.table)?;
        self.rows(files.len, |name| (name == "add").then(|| Arc::clone(&adds)))
    }

    pub(super) fn removes(&self, files: &FileBatch) -> Result<RecordBatch> {
        let removes = remove_struct(files)?;
        self.rows(files.len, |name| (name == "remove").then(|| Arc::clone(&removes)))
    }

    fn rows(&self, len: usize, column: impl Fn(&str) -> Option<ArrayRef>) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter();
        let columns = columns.map(|field| {
            column(field.name()).unwrap_or_else(|| new_null_array(field.data_type(), len))
        });
        Ok(RecordBatch::try_new(self.schema(), columns.collect())?)
    }
}

type Members<'a> = Vec<(&'a str, ArrayRef)>;

fn add_struct(files: &FileBatch, table: &TableState) -> Result<ArrayRef> {
    let properties = &table.metadata.properties;
    // If JSON statistics are disabled, `stats_parsed` is written instead, as in Spark. If both
    // forms are disabled, JSON is written anyway to keep the row counts.
    let as_json = !properties.is(STATS_AS_JSON, "false") || properties.is(STATS_AS_STRUCT, "false");
    let times = (0..files.len).map(|row| number_at(&files.modification_time, row).unwrap_or(0));
    let mut members = shared_members(files)?;
    members.extend([
        ("partitionValues", without_nulls(&column(files, &files.partition_values, &text_map())?)?),
        ("modificationTime", Arc::new(Int64Array::from_iter_values(times))),
        ("tags", column(files, &files.tags, &text_map())?),
        ("clusteringProvider", column(files, &files.clustering_provider, &Utf8)?),
    ]);
    if as_json {
        members.push((
            "stats",
            match files.stats_parsed {
                Some(_) => Arc::new(
                    (0..files.len).map(|row| files.stats_as_json(row)).collect::<StringArray>(),
                ),
                None => column(files, &files.stats, &Utf8)?,
            },
        ));
    }
    if !as_json || properties.is_on(STATS_AS_STRUCT) {
        members.push(("stats_parsed", stats::as_struct(files, table)?));
        let leaves = table.schema.partition_leaves();
        let values = stats::read(files, &leaves)?;
        let values =
            leaves.iter().zip(values.columns()).filter_map(|(leaf, values)| match values {
                ColumnStats::Value(values) => {
                    Some((leaf.physical_path[0].as_str(), Arc::clone(values)))
                }
                ColumnStats::Bounds { .. } => None,
            });
        members.extend(
            (!leaves.is_empty()).then(|| ("partitionValues_parsed", struct_of(values.collect()))),
        );
    }
    Ok(struct_of(members))
}

fn remove_struct(files: &FileBatch) -> Result<ArrayRef> {
    let partitions = column(files, &files.partition_values, &text_map())?;
    let is_extended = |row| Some(partitions.is_valid(row) && number_at(&files.size, row).is_some());
    let mut members = shared_members(files)?;
    members.extend([
        ("deletionTimestamp", column(files, &files.modification_time, &Int64)?),
        (
            "extendedFileMetadata",
            Arc::new((0..files.len).map(is_extended).collect::<BooleanArray>()),
        ),
        ("partitionValues", partitions),
    ]);
    Ok(struct_of(members))
}

fn shared_members(files: &FileBatch) -> Result<Members<'static>> {
    // A missing deletion vector must be written as a NULL struct, however the previous checkpoint
    // represented it.
    let vectors = column(files, &files.deletion_vector, &DataType::Struct(vector_fields()))?;
    let has_vector: NullBuffer =
        (0..files.len).map(|row| files.deletion_vector(row).is_some()).collect();
    let vectors = StructArray::try_new(
        vector_fields(),
        vectors.as_struct().columns().to_vec(),
        Some(has_vector),
    )?;
    Ok(vec![
        ("path", column(files, &files.path, &Utf8)?),
        ("size", column(files, &files.size, &Int64)?),
        ("dataChange", Arc::new(BooleanArray::from(vec![false; files.len]))),
        ("deletionVector", Arc::new(vectors)),
        ("baseRowId", column(files, &files.base_row_id, &Int64)?),
        ("defaultRowCommitVersion", column(files, &files.default_row_commit_version, &Int64)?),
    ])
}

fn column(
    files: &FileBatch,
    values: &Option<impl Array>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    Ok(match values {
        Some(values) => cast(values, data_type)?,
        None => new_null_array(data_type, files.len),
    })
}

/// Turns NULL maps into empty ones.
fn without_nulls(maps: &ArrayRef) -> Result<ArrayRef> {
    let (field, offsets, entries, _, sorted) = maps.as_map().clone().into_parts();
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, None, sorted)?))
}

fn struct_of(members: Members) -> ArrayRef {
    let members = members.into_iter().map(|(name, values)| {
        (Arc::new(Field::new(name, values.data_type().clone(), true)), values)
    });
    Arc::new(StructArray::from(members.collect::<Vec<_>>()))
}
