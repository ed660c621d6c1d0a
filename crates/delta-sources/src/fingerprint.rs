//! Detects whether the inputs of a materialized view have changed since it was computed.

use std::collections::BTreeMap;

use delta_log::Snapshot;
use serde::{Deserialize, Serialize};

/// The state of a materialized view's inputs, stored in a property of the view. A stored
/// fingerprint that cannot be parsed only causes a recomputation.
#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    /// A hash of the query, the settings, the files and the schemas of the tables.
    pub hash: String,
    /// The version of each input table, by table id. Copies of a table's folder share an id, so
    /// each further table with the same id gets one more `+` in its key.
    pub versions: BTreeMap<String, u64>,
}

/// Returns the ids of the input tables in a serialized [`Fingerprint`], or nothing if it cannot be
/// parsed.
pub(crate) fn fingerprinted_tables(stored: &str) -> Vec<String> {
    let versions = serde_json::from_str(stored).map(|stored: Fingerprint| stored.versions);
    versions.unwrap_or_default().into_keys().collect()
}

/// Returns whether no commit after `version` has changed the rows of `table`. Returns false if
/// `version` is `None` or the commits cannot be read.
pub async fn has_same_rows(table: &Snapshot, version: Option<u64>) -> bool {
    let Some(version) = version.filter(|version| *version <= table.version()) else { return false };
    table.appends_since(version + 1).await.is_ok_and(|since| {
        since.first_change.is_none() && !since.has_erasure && since.rows.files.is_empty()
    })
}
