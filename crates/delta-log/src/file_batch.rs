//! `add` or `remove` actions as Arrow columns, laid out as in a checkpoint.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, StringArray, StructArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, cast};
use arrow::datatypes::{DataType, Field, Fields, Int32Type, Int64Type};
use arrow::error::ArrowError;

use crate::actions::{DeletionVector, FileEntry};
use crate::error::{Error, Result};
use crate::paths::identity;
use crate::schema::same_name;

/// A batch of `add` or `remove` actions, one per row. A column is `None` if the log lacks it or it
/// was not read.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileBatch {
    pub len: usize,
    pub path: Option<StringArray>,
    pub size: Option<Int64Array>,
    /// The modification time of an `add`, or the deletion timestamp of a `remove`.
    pub modification_time: Option<Int64Array>,
    pub partition_values: Option<MapArray>,
    pub stats: Option<StringArray>,
    pub stats_parsed: Option<StructArray>,
    pub deletion_vector: Option<StructArray>,
    pub tags: Option<MapArray>,
    pub base_row_id: Option<Int64Array>,
    pub default_row_commit_version: Option<Int64Array>,
    pub clustering_provider: Option<StringArray>,
}

fn map_of_strings() -> DataType {
    let entry =
        [Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Utf8, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", Vec::from(entry), false)), false)
}

pub(crate) fn vector_fields() -> Fields {
    [
        ("storageType", DataType::Utf8),
        ("pathOrInlineDv", DataType::Utf8),
        ("offset", DataType::Int32),
        ("sizeInBytes", DataType::Int32),
        ("cardinality", DataType::Int64),
    ]
    .into_iter()
    .map(|(name, data_type)| Field::new(name, data_type, true))
    .collect()
}

fn typed(
    parent: &StructArray,
    name: &str,
    data_type: &DataType,
) -> Result<Option<ArrayRef>, ArrowError> {
    parent.column_by_name(name).map(|column| cast(column, data_type)).transpose()
}

pub(crate) fn number_at(column: &Option<Int64Array>, row: usize) -> Option<i64> {
    column.as_ref().filter(|numbers| numbers.is_valid(row)).map(|numbers| numbers.value(row))
}

impl FileBatch {
    /// Creates a batch from a checkpoint's `add` or `remove` struct, casting the columns to the
    /// expected types.
    pub(crate) fn from_checkpoint(add: &StructArray) -> Result<Self, ArrowError> {
        let text = |name| {
            Ok::<_, ArrowError>(
                typed(add, name, &DataType::Utf8)?.map(|column| column.as_string().clone()),
            )
        };
        let number = |name| {
            Ok::<_, ArrowError>(
                typed(add, name, &DataType::Int64)?.map(|column| column.as_primitive().clone()),
            )
        };
        let map = |name| {
            Ok::<_, ArrowError>(
                typed(add, name, &map_of_strings())?.map(|map| map.as_map().clone()),
            )
        };
        let nested = |name| add.column_by_name(name).and_then(|column| column.as_struct_opt());
        let deletion_vector = nested("deletionVector").map(|vectors| {
            let fields = vector_fields();
            let columns = fields.iter().map(|field| {
                let column = typed(vectors, field.name(), field.data_type())?;
                Ok(column
                    .unwrap_or_else(|| arrow::array::new_null_array(field.data_type(), add.len())))
            });
            let columns = columns.collect::<Result<_, ArrowError>>()?;
            StructArray::try_new(fields, columns, vectors.nulls().cloned())
        });
        Ok(Self {
            len: add.len(),
            path: text("path")?,
            size: number("size")?,
            modification_time: number("modificationTime")?.or(number("deletionTimestamp")?),
            partition_values: map("partitionValues")?,
            stats: text("stats")?,
            stats_parsed: nested("stats_parsed").cloned(),
            deletion_vector: deletion_vector.transpose()?,
            tags: map("tags")?,
            base_row_id: number("baseRowId")?,
            default_row_commit_version: number("defaultRowCommitVersion")?,
            clustering_provider: text("clusteringProvider")?,
        })
    }

    pub(crate) fn filter(&self, keep: &BooleanBuffer) -> Result<Self> {
        let len = keep.count_set_bits();
        if len == self.len {
            return Ok(self.clone());
        }
        let filter = FilterBuilder::new(&BooleanArray::new(keep.clone(), None)).optimize().build();
        macro_rules! kept {
            ($column:ident) => {
                match &self.$column {
                    Some(column) => {
                        Some(filter.filter(column).map_err(Error::invalid_log)?.to_data().into())
                    }
                    None => None,
                }
            };
        }
        Ok(Self {
            len,
            path: kept!(path),
            size: kept!(size),
            modification_time: kept!(modification_time),
            partition_values: kept!(partition_values),
            stats: kept!(stats),
            stats_parsed: kept!(stats_parsed),
            deletion_vector: kept!(deletion_vector),
            tags: kept!(tags),
            base_row_id: kept!(base_row_id),
            default_row_commit_version: kept!(default_row_commit_version),
            clustering_provider: kept!(clustering_provider),
        })
    }

    /// Returns the bytes that the columns take in memory.
    pub(crate) fn memory_size(&self) -> usize {
        fn size(column: &Option<impl Array>) -> usize {
            column.as_ref().map_or(0, Array::get_array_memory_size)
        }
        size(&self.path)
            + size(&self.size)
            + size(&self.modification_time)
            + size(&self.partition_values)
            + size(&self.stats)
            + size(&self.stats_parsed)
            + size(&self.deletion_vector)
            + size(&self.tags)
            + size(&self.base_row_id)
            + size(&self.default_row_commit_version)
            + size(&self.clustering_provider)
    }

    pub(crate) fn path(&self, row: usize) -> &str {
        self.path.as_ref().map_or("", |paths| paths.value(row))
    }

    pub(crate) fn size(&self, row: usize) -> u64 {
        let sizes = self.size.as_ref().filter(|sizes| sizes.is_valid(row));
        sizes.and_then(|sizes| u64::try_from(sizes.value(row)).ok()).unwrap_or(0)
    }

    pub(crate) fn total_size(&self, rows: &BooleanBuffer) -> u64 {
        rows.set_indices().fold(0, |total, row| total.saturating_add(self.size(row)))
    }

    pub(crate) fn json_stats(&self, row: usize) -> Option<&str> {
        self.stats.as_ref().filter(|stats| stats.is_valid(row)).map(|stats| stats.value(row))
    }

    /// Returns a row's statistics as JSON, converting from `stats_parsed` if the log has no JSON
    /// statistics.
    pub(crate) fn stats_as_json(&self, row: usize) -> Option<String> {
        if let Some(json) = self.json_stats(row) {
            return Some(json.to_owned());
        }
        let parsed = self.stats_parsed.as_ref().filter(|parsed| parsed.is_valid(row))?;
        let field = Arc::new(Field::new("", parsed.data_type().clone(), true));
        let options = arrow::json::EncoderOptions::default();
        let row: ArrayRef = Arc::new(parsed.slice(row, 1));
        let mut json = Vec::new();
        arrow::json::writer::make_encoder(&field, &row, &options).ok()?.encode(0, &mut json);
        String::from_utf8(json).ok()
    }

    /// Returns the key of a logical file: its normalized path and the id of its deletion vector.
    pub(crate) fn identity(&self, row: usize) -> (&str, Option<String>) {
        (identity(self.path(row)), self.deletion_vector(row).map(|vector| vector.unique_id()))
    }

    /// Converts a row to a [`FileEntry`], with all fields that a later action on the same file must
    /// repeat.
    pub(crate) fn entry(&self, row: usize) -> FileEntry {
        let entries = |map: &Option<MapArray>| {
            let pairs = map.as_ref().filter(|map| map.is_valid(row)).map(|map| map.value(row));
            let texts =
                |index| pairs.iter().flat_map(move |pairs| pairs.column(index).as_string::<i32>());
            let owned = |text: Option<&str>| text.map(str::to_owned);
            texts(0)
                .zip(texts(1))
                .filter_map(|(key, value)| Some((owned(key)?, owned(value))))
                .collect()
        };
        let provider = self.clustering_provider.as_ref().filter(|names| names.is_valid(row));
        FileEntry {
            path: self.path(row).to_owned(),
            partition_values: entries(&self.partition_values),
            size: self.size(row),
            modification_time: Some(number_at(&self.modification_time, row).unwrap_or(0)),
            data_change: true,
            stats: self.stats_as_json(row),
            tags: entries(&self.tags),
            deletion_vector: self.deletion_vector(row),
            base_row_id: number_at(&self.base_row_id, row),
            default_row_commit_version: number_at(&self.default_row_commit_version, row),
            clustering_provider: provider.map(|names| names.value(row).to_owned()),
            ..FileEntry::default()
        }
    }

    /// Returns each row's value for one partition column.
    pub(crate) fn partition_column<'a>(
        &'a self,
        physical_name: &'a str,
    ) -> impl Iterator<Item = Option<&'a str>> {
        (0..self.len).map(self.partition_lookup(physical_name))
    }

    pub(crate) fn partition_value<'a>(
        &'a self,
        physical_name: &'a str,
        row: usize,
    ) -> Option<&'a str> {
        self.partition_lookup(physical_name)(row)
    }

    /// Returns a function from a row index to that row's value for one partition column. An absent
    /// key and an empty string are NULL.
    fn partition_lookup<'a>(&'a self, physical_name: &'a str) -> impl Fn(usize) -> Option<&'a str> {
        let map = self.partition_values.as_ref();
        let map = map.map(|map| {
            (map.value_offsets(), map.keys().as_string::<i32>(), map.values().as_string::<i32>())
        });
        move |row| {
            let (offsets, keys, values) = map?;
            let mut entries = offsets[row] as usize..offsets[row + 1] as usize;
            let entry = entries.find(|&entry| same_name(keys.value(entry), physical_name))?;
            Some(values.value(entry)).filter(|value| values.is_valid(entry) && !value.is_empty())
        }
    }

    pub(crate) fn deletion_vector(&self, row: usize) -> Option<DeletionVector> {
        let vectors = self.deletion_vector.as_ref().filter(|vectors| vectors.is_valid(row))?;
        let text = |index: usize| vectors.column(index).as_string::<i32>().value(row).to_owned();
        let integers = |index: usize| vectors.column(index).as_primitive::<Int32Type>();
        let vector = DeletionVector {
            storage_type: text(0),
            path_or_inline_dv: text(1),
            offset: integers(2).is_valid(row).then(|| integers(2).value(row)),
            size_in_bytes: integers(3).value(row),
            cardinality: vectors.column(4).as_primitive::<Int64Type>().value(row),
        };
        // Old delta-rs checkpoints hold a struct of default values for a file without a deletion
        // vector.
        (!vector.storage_type.is_empty() || vector.cardinality != 0).then_some(vector)
    }
}
