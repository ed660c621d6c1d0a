//! The actions that log files consist of. Unknown fields are ignored, as the protocol demands.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use crate::paths;
use crate::properties::Properties;

/// What a client must support in order to read or write a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Protocol {
    /// The lowest reader version that may read the table.
    pub min_reader_version: u32,
    /// The lowest writer version that may write to it.
    pub min_writer_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reader_features: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) writer_features: Option<Vec<String>>,
}

/// A table's identity and settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// Stays the same for the table's whole life.
    pub id: String,
    /// The name that its creator gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The table's comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) format: Format,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) partition_columns: Vec<String>,
    /// The table's properties.
    #[serde(rename = "configuration", default, deserialize_with = "null_as_default")]
    pub properties: Properties,
    /// When the table was created, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Format {
    pub provider: String,
    #[serde(default, deserialize_with = "null_as_default")]
    options: BTreeMap<String, Option<String>>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: BTreeMap::new() }
    }
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Where to find the rows that were deleted from a data file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<i32>,
    pub(crate) size_in_bytes: i32,
    pub(crate) cardinality: i64,
}

impl DeletionVector {
    /// With the data file's path, this identifies a logical file.
    pub(crate) fn unique_id(&self) -> String {
        let offset = self.offset.map(|offset| format!("@{offset}")).unwrap_or_default();
        format!("{}{}{offset}", self.storage_type, self.path_or_inline_dv)
    }
}

/// A new data file, to be added to a table. It serializes as the protocol's `add` action.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddFile {
    path: String,
    partition_values: BTreeMap<String, Option<String>>,
    size: u64,
    modification_time: i64,
    data_change: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stats: Option<String>,
}

impl AddFile {
    /// Chooses a new, unique path for a Parquet file in a partition, which is given as physical
    /// column names and formatted values.
    pub fn new(partition: Vec<(String, Option<String>)>, compression: &str) -> Self {
        let mut path = String::new();
        for (column, value) in &partition {
            path.push_str(&paths::partition_directory(column, value.as_deref()));
            path.push('/');
        }
        path.push_str(&format!("part-{}.{compression}.parquet", uuid::Uuid::new_v4()));
        Self {
            path: paths::encode(&path),
            partition_values: partition.into_iter().collect(),
            size: 0,
            modification_time: 0,
            data_change: true,
            stats: None,
        }
    }

    /// Records the size and statistics of the file, once it is complete.
    #[must_use]
    pub fn finished(mut self, size: u64, stats: String) -> Self {
        self.size = size;
        self.stats = Some(stats);
        self.modification_time = chrono::Utc::now().timestamp_millis();
        self
    }

    /// The path as it will be logged. [`crate::TableStore::locate`] finds the file.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct DomainMetadata {
    pub domain: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub configuration: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub removed: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sidecar {
    pub path: String,
    pub size_in_bytes: Option<u64>,
}
