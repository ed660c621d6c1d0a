//! `add` actions as Arrow columns, in the shape that checkpoints give them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Builder, Int64Array, Int64Builder, MapArray,
    MapBuilder, NullBufferBuilder, StringArray, StringBuilder, StructArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, cast};
use arrow::datatypes::{DataType, Field, Fields, Int32Type, Int64Type};
use arrow::error::ArrowError;

use crate::actions::DeletionVector;
use crate::error::{Error, Result};
use crate::schema::same_name;

/// Some rows of `add` actions. A column is `None` if the log lacks it or it was not read.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileBatch {
    pub len: usize,
    pub path: Option<StringArray>,
    pub size: Option<Int64Array>,
    pub modification_time: Option<Int64Array>,
    pub partition_values: Option<MapArray>,
    pub stats: Option<StringArray>,
    pub stats_parsed: Option<StructArray>,
    pub deletion_vector: Option<StructArray>,
}

fn map_of_strings() -> DataType {
    let entry =
        [Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Utf8, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", Vec::from(entry), false)), false)
}

fn vector_fields() -> Fields {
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

impl FileBatch {
    /// Takes the columns of a checkpoint's `add` struct, and settles their types.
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
            modification_time: number("modificationTime")?,
            partition_values: typed(add, "partitionValues", &map_of_strings())?
                .map(|map| map.as_map().clone()),
            stats: text("stats")?,
            stats_parsed: nested("stats_parsed").cloned(),
            deletion_vector: deletion_vector.transpose()?,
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
        })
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

    /// Each row's value for one partition column. An absent key and an empty string are NULL.
    pub(crate) fn partition_column<'a>(
        &'a self,
        physical_name: &'a str,
    ) -> impl Iterator<Item = Option<&'a str>> {
        let map = self.partition_values.as_ref();
        let map = map.map(|map| {
            (map.value_offsets(), map.keys().as_string::<i32>(), map.values().as_string::<i32>())
        });
        (0..self.len).map(move |row| {
            let (offsets, keys, values) = map?;
            let mut entries = offsets[row] as usize..offsets[row + 1] as usize;
            let entry = entries.find(|&entry| same_name(keys.value(entry), physical_name))?;
            Some(values.value(entry)).filter(|value| values.is_valid(entry) && !value.is_empty())
        })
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
        // Old delta-rs checkpoints hold a struct of defaults where there is no vector.
        (!vector.storage_type.is_empty() || vector.cardinality != 0).then_some(vector)
    }
}

/// Collects `add` actions from JSON.
pub(crate) struct FileBatchBuilder {
    pub path: StringBuilder,
    pub size: Int64Builder,
    pub modification_time: Int64Builder,
    pub partition_values: MapBuilder<StringBuilder, StringBuilder>,
    pub stats: StringBuilder,
    has_vector: NullBufferBuilder,
    storage_type: StringBuilder,
    vector_path: StringBuilder,
    vector_offset: Int32Builder,
    vector_size: Int32Builder,
    cardinality: Int64Builder,
}

impl FileBatchBuilder {
    pub(crate) fn new() -> Self {
        Self {
            path: StringBuilder::new(),
            size: Int64Builder::new(),
            modification_time: Int64Builder::new(),
            partition_values: MapBuilder::new(None, StringBuilder::new(), StringBuilder::new()),
            stats: StringBuilder::new(),
            has_vector: NullBufferBuilder::new(0),
            storage_type: StringBuilder::new(),
            vector_path: StringBuilder::new(),
            vector_offset: Int32Builder::new(),
            vector_size: Int32Builder::new(),
            cardinality: Int64Builder::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.has_vector.len()
    }

    /// The bytes of text so far. String columns hold at most 2 GiB.
    pub(crate) fn text_bytes(&self) -> usize {
        self.path.values_slice().len()
            + self.stats.values_slice().len()
            + self.vector_path.values_slice().len()
    }

    /// Ends a row whose public columns have been appended.
    pub(crate) fn end_row(&mut self, vector: Option<&DeletionVector>) {
        self.has_vector.append(vector.is_some());
        self.storage_type.append_option(vector.map(|vector| &vector.storage_type));
        self.vector_path.append_option(vector.map(|vector| &vector.path_or_inline_dv));
        self.vector_offset.append_option(vector.and_then(|vector| vector.offset));
        self.vector_size.append_option(vector.map(|vector| vector.size_in_bytes));
        self.cardinality.append_option(vector.map(|vector| vector.cardinality));
    }

    pub(crate) fn finish(&mut self) -> FileBatch {
        let len = self.len();
        let vectors: Vec<ArrayRef> = vec![
            Arc::new(self.storage_type.finish()),
            Arc::new(self.vector_path.finish()),
            Arc::new(self.vector_offset.finish()),
            Arc::new(self.vector_size.finish()),
            Arc::new(self.cardinality.finish()),
        ];
        FileBatch {
            len,
            path: Some(self.path.finish()),
            size: Some(self.size.finish()),
            modification_time: Some(self.modification_time.finish()),
            partition_values: Some(self.partition_values.finish()),
            stats: Some(self.stats.finish()),
            stats_parsed: None,
            deletion_vector: Some(StructArray::new(
                vector_fields(),
                vectors,
                self.has_vector.finish(),
            )),
        }
    }
}
