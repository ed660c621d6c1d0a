//! The server's answers. Unknown fields are ignored, and an absent field may also be `null`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Deserialize)]
pub(crate) struct Config {
    pub endpoints: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Page<T> {
    #[serde(rename = "tables", alias = "schemas")]
    pub items: Option<Vec<T>>,
    pub next_page_token: Option<String>,
}

/// A schema or a catalog.
#[derive(Deserialize)]
pub(crate) struct Namespace {
    pub name: String,
    pub comment: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub properties: BTreeMap<String, String>,
}

/// A table or view, as the general API describes it.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct TableInfo {
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub table_id: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub table_type: String,
    pub data_source_format: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub storage_location: String,
    pub comment: Option<String>,
    pub view_definition: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub columns: Vec<ColumnInfo>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub properties: BTreeMap<String, String>,
    /// Only Databricks has row filters and column masks.
    pub row_filter: Option<Value>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct ColumnInfo {
    pub name: String,
    pub position: Option<u32>,
    pub comment: Option<String>,
    pub mask: Option<Value>,
}

/// A table, as the Delta API describes it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LoadedTable {
    pub metadata: TableMetadata,
    #[serde(default, deserialize_with = "null_as_default")]
    pub commits: Vec<Commit>,
    pub latest_table_version: Option<u64>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub allowed_maintenance_operations: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct TableMetadata {
    pub table_uuid: String,
    pub location: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub properties: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Commit {
    pub version: u64,
    pub file_name: String,
}

/// The id, the place and the demands of a managed table that does not exist yet. A property without
/// a value is one whose value the writer chooses.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StagingTable {
    pub table_id: String,
    pub location: String,
    pub required_protocol: Features,
    pub required_properties: BTreeMap<String, Option<String>>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub suggested_properties: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Features {
    #[serde(default, deserialize_with = "null_as_default")]
    pub reader_features: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub writer_features: Vec<String>,
}

/// The Delta API's credentials. Like the other types with secrets, it has no `Debug`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Credentials {
    pub storage_credentials: Vec<Credential>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Credential {
    pub prefix: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub config: BTreeMap<String, Option<String>>,
    pub expiration_time_ms: Option<i64>,
}

/// The general API's credentials.
#[derive(Deserialize)]
pub(crate) struct GeneralCredentials {
    pub expiration_time: Option<i64>,
    /// An object for each cloud.
    #[serde(flatten)]
    pub clouds: BTreeMap<String, Value>,
}
