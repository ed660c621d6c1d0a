//! Collects `add` or `remove` actions from JSON into columns.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int32Builder, Int64Builder, MapBuilder, NullBufferBuilder, StringBuilder, StructArray,
};
use arrow::error::ArrowError;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::actions::DeletionVector;
use crate::file_batch::{FileBatch, vector_fields};

/// An `add` or `remove` action, some of whose strings are borrowed from the log file's text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoggedFile<'a> {
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    #[serde(borrow)]
    partition_values: Option<Entries<'a>>,
    pub size: Option<i64>,
    modification_time: Option<i64>,
    deletion_timestamp: Option<i64>,
    pub data_change: Option<bool>,
    stats: Option<String>,
    pub deletion_vector: Option<DeletionVector>,
    #[serde(borrow)]
    tags: Option<Entries<'a>>,
    base_row_id: Option<i64>,
    default_row_commit_version: Option<i64>,
    clustering_provider: Option<String>,
}

/// A string that is borrowed from the file unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Entries<'a>(Vec<(Text<'a>, Option<Text<'a>>)>);

impl<'de: 'a, 'a> Deserialize<'de> for Entries<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Map;
        impl<'de> Visitor<'de> for Map {
            type Value = Entries<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Entries)
            }
        }
        deserializer.deserialize_map(Map)
    }
}

struct TextMaps(MapBuilder<StringBuilder, StringBuilder>);

impl Default for TextMaps {
    fn default() -> Self {
        Self(MapBuilder::new(None, StringBuilder::new(), StringBuilder::new()))
    }
}

impl TextMaps {
    fn push(&mut self, entries: Option<Entries>) -> Result<(), ArrowError> {
        let is_present = entries.is_some();
        for (key, value) in entries.into_iter().flat_map(|entries| entries.0) {
            self.0.keys().append_value(key.0);
            self.0.values().append_option(value.map(|value| value.0));
        }
        self.0.append(is_present)
    }
}

#[derive(Default)]
pub(crate) struct FileBatchBuilder {
    path: StringBuilder,
    size: Int64Builder,
    modification_time: Int64Builder,
    partition_values: TextMaps,
    stats: StringBuilder,
    has_vector: Vec<bool>,
    storage_type: StringBuilder,
    vector_path: StringBuilder,
    vector_offset: Int32Builder,
    vector_size: Int32Builder,
    cardinality: Int64Builder,
    tags: TextMaps,
    base_row_id: Int64Builder,
    default_row_commit_version: Int64Builder,
    clustering_provider: StringBuilder,
}

impl FileBatchBuilder {
    /// Returns the number of bytes in the path and statistics columns so far. Callers must limit
    /// this, since an Arrow string column holds at most 2 GiB.
    pub(crate) fn text_bytes(&self) -> usize {
        self.path.values_slice().len()
            + self.stats.values_slice().len()
            + self.vector_path.values_slice().len()
    }

    pub(crate) fn push(&mut self, file: LoggedFile) -> Result<(), ArrowError> {
        self.path.append_value(file.path);
        self.size.append_option(file.size);
        self.modification_time.append_option(file.deletion_timestamp.or(file.modification_time));
        self.stats.append_option(file.stats);
        self.base_row_id.append_option(file.base_row_id);
        self.default_row_commit_version.append_option(file.default_row_commit_version);
        self.clustering_provider.append_option(file.clustering_provider);
        let vector = file.deletion_vector.as_ref();
        self.has_vector.push(vector.is_some());
        self.storage_type.append_option(vector.map(|vector| &vector.storage_type));
        self.vector_path.append_option(vector.map(|vector| &vector.path_or_inline_dv));
        self.vector_offset.append_option(vector.and_then(|vector| vector.offset));
        self.vector_size.append_option(vector.map(|vector| vector.size_in_bytes));
        self.cardinality.append_option(vector.map(|vector| vector.cardinality));
        self.partition_values.push(file.partition_values)?;
        self.tags.push(file.tags)
    }

    /// Builds the batch. Rarely used columns are omitted if all of their values are NULL.
    pub(crate) fn finish(mut self) -> FileBatch {
        fn if_used<T: arrow::array::Array>(column: T) -> Option<T> {
            (column.null_count() < column.len()).then_some(column)
        }
        let vectors: Vec<ArrayRef> = vec![
            Arc::new(self.storage_type.finish()),
            Arc::new(self.vector_path.finish()),
            Arc::new(self.vector_offset.finish()),
            Arc::new(self.vector_size.finish()),
            Arc::new(self.cardinality.finish()),
        ];
        let mut has_vector = NullBufferBuilder::new(0);
        has_vector.append_slice(&self.has_vector);
        FileBatch {
            len: self.has_vector.len(),
            path: Some(self.path.finish()),
            size: Some(self.size.finish()),
            modification_time: Some(self.modification_time.finish()),
            partition_values: Some(self.partition_values.0.finish()),
            stats: Some(self.stats.finish()),
            stats_parsed: None,
            deletion_vector: if_used(StructArray::new(
                vector_fields(),
                vectors,
                has_vector.finish(),
            )),
            tags: if_used(self.tags.0.finish()),
            base_row_id: if_used(self.base_row_id.finish()),
            default_row_commit_version: if_used(self.default_row_commit_version.finish()),
            clustering_provider: if_used(self.clustering_provider.finish()),
        }
    }
}
