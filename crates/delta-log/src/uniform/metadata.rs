//! File names in the Iceberg `metadata` folder, and the table metadata file that describes one
//! version.

use delta_storage::{FileLocation, TableStore};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::schema;
use crate::error::Result;
use crate::snapshot::Snapshot;

pub(super) const FOLDER: &str = "metadata";
const AVRO_PREFIX: &str = "delta-sql-";

/// The Iceberg table property that decides whether manifests can be reused. It holds a format
/// version, and the ids and types of the partition columns.
const LAYOUT: &str = "delta-sql.manifest-layout";

pub(super) fn file(table: &TableStore, name: &str) -> Result<FileLocation> {
    Ok(table.file(&format!("{FOLDER}/{name}"))?)
}

pub(super) fn hint(table: &TableStore) -> Result<FileLocation> {
    file(table, "version-hint.text")
}

/// Converts a path from the Delta log to an Iceberg URI, which is absolute and not percent-encoded.
pub(super) fn uri(table: &TableStore, logged: &str) -> String {
    percent_decode_str(&table.absolute(logged)).decode_utf8_lossy().into_owned()
}

pub(super) fn uri_of(table: &TableStore, name: &str) -> String {
    uri(table, &format!("{FOLDER}/{name}"))
}

pub(super) fn last_name(uri: &str) -> &str {
    uri.rsplit('/').next().unwrap_or(uri)
}

/// Returns a unique name for a new Avro file, and the random number that the name contains.
pub(super) fn new_name(table: &TableStore, kind: &str) -> (String, u128) {
    let random = table.environment().random();
    (format!("{AVRO_PREFIX}{kind}-{random:032x}.avro"), random)
}

pub(super) fn name_of(number: u64) -> String {
    format!("v{number}.metadata.json")
}

pub(super) fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok()
}

/// Returns whether `name` is a metadata file that this crate writes. Spark keeps its Iceberg
/// metadata in the same folder, under other names.
pub(super) fn is_own(name: &str) -> bool {
    name.starts_with(AVRO_PREFIX) || number_of(name).is_some()
}

fn parse_hint(bytes: &[u8]) -> Option<u64> {
    str::from_utf8(bytes).ok()?.trim().parse().ok()
}

pub(super) async fn hinted_number(table: &TableStore) -> Result<Option<u64>> {
    Ok(hint(table)?.read_if_present().await?.and_then(|bytes| parse_hint(&bytes)))
}

/// A manifest list that has been written, with the totals of its manifests.
pub(super) struct ManifestList {
    pub name: String,
    pub file_count: usize,
    pub row_count: i64,
}

/// A table metadata file with one schema, one partition spec and one snapshot.
pub(super) struct Metadata(Value);

impl Metadata {
    /// Builds the metadata for a Delta version. [`Self::publish`] adds the manifest list later.
    pub(super) fn new(table: &Snapshot, previous: Option<&Self>) -> Result<Self> {
        let store = table.table();
        let columns = table.schema();
        let number = table.version() + 1;
        let Some(fields) = schema::fields(columns.fields()) else {
            return Err(hint(store)?
                .write_failed("a column has no field id, or a type that Iceberg lacks")
                .into());
        };
        let schema_id = previous.map_or(0, |old| {
            old.0["current-schema-id"].as_i64().unwrap_or(0)
                + i64::from(old.0["schemas"][0]["fields"] != fields)
        });
        let now = store.environment().now();
        let snapshot_id = (store.environment().random() as i64) & i64::MAX;
        let partitions: Vec<_> = columns
            .partition_fields()
            .map(|field| format!("{} {}", field.id().unwrap_or(0), field.data_type()))
            .collect();
        let used_ids = table
            .metadata()
            .properties
            .get("delta.columnMapping.maxColumnId")
            .and_then(|id| id.parse().ok());
        Ok(Self(json!({
            "format-version": 2,
            "table-uuid": table.metadata().id,
            "location": uri(store, "").trim_end_matches('/'),
            "last-sequence-number": number,
            "last-updated-ms": now,
            "last-column-id": schema::last_id(columns.fields()).max(used_ids.unwrap_or(0)),
            "current-schema-id": schema_id,
            "schemas": [{"type": "struct", "schema-id": schema_id, "fields": fields}],
            "default-spec-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": schema::partition_spec(columns)}],
            "last-partition-id": schema::FIRST_PARTITION_ID - 1 + partitions.len() as i64,
            "default-sort-order-id": 0,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "properties": {
                "delta-version": table.version().to_string(),
                // Iceberg's own maintenance would delete files that the Delta table needs.
                "gc.enabled": "false",
                // Declare only counts, so that readers do not answer MIN and MAX from the bounds.
                // Those come from the Delta log, and are safe for file skipping but not exact.
                "write.metadata.metrics.default": "counts",
                LAYOUT: format!("1;{}", partitions.join(";")),
            },
            "current-snapshot-id": snapshot_id,
            "refs": {"main": {"snapshot-id": snapshot_id, "type": "branch"}},
            "snapshots": [{"snapshot-id": snapshot_id, "sequence-number": number, "timestamp-ms": now, "schema-id": schema_id}],
            "snapshot-log": [{"snapshot-id": snapshot_id, "timestamp-ms": now}],
            "metadata-log": [],
        })))
    }

    /// Reads `v<number>.metadata.json`. Returns `None` if the file is missing or damaged.
    pub(super) async fn read(table: &TableStore, number: u64) -> Result<Option<Self>> {
        let bytes = file(table, &name_of(number))?.read_if_present().await?;
        Ok(bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .map(Self)
            .filter(|own| own.number() == number))
    }

    /// Returns the number in the metadata file's name, which is the Delta version plus 1.
    pub(super) fn number(&self) -> u64 {
        self.0["last-sequence-number"].as_u64().unwrap_or(0)
    }

    pub(super) fn snapshot_id(&self) -> i64 {
        self.0["current-snapshot-id"].as_i64().unwrap_or(0)
    }

    pub(super) fn written_at(&self) -> i64 {
        self.0["last-updated-ms"].as_i64().unwrap_or(i64::MAX)
    }

    /// Returns whether `self` and `other` have the same table id and location.
    pub(super) fn has_table_of(&self, other: &Self) -> bool {
        ["table-uuid", "location"].iter().all(|key| self.0[key] == other.0[key])
    }

    pub(super) fn can_share_manifests_with(&self, other: &Self) -> bool {
        self.has_table_of(other) && self.0["properties"][LAYOUT] == other.0["properties"][LAYOUT]
    }

    pub(super) fn list_name(&self) -> &str {
        last_name(self.0["snapshots"][0]["manifest-list"].as_str().unwrap_or("none"))
    }

    pub(super) fn manifest_header(&self) -> [(&'static str, String); 5] {
        [
            ("schema", self.0["schemas"][0].to_string()),
            ("schema-id", self.0["current-schema-id"].to_string()),
            ("partition-spec", self.0["partition-specs"][0]["fields"].to_string()),
            ("partition-spec-id", "0".to_owned()),
            ("content", "data".to_owned()),
        ]
    }

    /// Writes the metadata file, and points `version-hint.text` to it unless the hint already names
    /// this version or a later one. `stale` is a hinted number whose metadata is unreadable or of
    /// another table. Such a hint is always replaced.
    pub(super) async fn publish(
        mut self,
        table: &TableStore,
        list: &ManifestList,
        is_append: bool,
        stale: Option<u64>,
    ) -> Result<()> {
        let number = self.number();
        self.0["snapshots"][0]["manifest-list"] = uri_of(table, &list.name).into();
        self.0["snapshots"][0]["summary"] = json!({
            "operation": if is_append { "append" } else { "overwrite" },
            "total-data-files": list.file_count.to_string(),
            "total-records": list.row_count.to_string(),
            "total-delete-files": "0",
            "total-position-deletes": "0",
            "total-equality-deletes": "0",
        });
        // Keep another writer's file for this version: it is equivalent, and readers may be using
        // it.
        let text = self.0.to_string();
        let is_as_good = move |bytes: &[u8]| {
            serde_json::from_slice(bytes).is_ok_and(|other| self.has_table_of(&Self(other)))
        };
        file(table, &name_of(number))?.replace(text.into(), is_as_good).await?;
        let is_later = move |bytes: &[u8]| {
            parse_hint(bytes).is_some_and(|hinted| hinted >= number && Some(hinted) != stale)
        };
        Ok(hint(table)?.replace(number.to_string().into(), is_later).await?)
    }
}
