//! Tells whether the inputs of a materialized view have changed since it was computed.

use std::collections::BTreeMap;

use delta_log::Snapshot;
use serde::{Deserialize, Serialize};

/// As it is stored with a result. One that is not understood only costs a recomputation.
#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    /// A hash of the query, the settings, the files and the schemas of the tables.
    pub hash: String,
    /// By table id. Each further table with that id, which is a copied folder, has a `+` more.
    pub versions: BTreeMap<String, u64>,
}

/// The ids of the tables that a stored fingerprint is of.
pub(crate) fn fingerprinted_tables(stored: &str) -> Vec<String> {
    let versions = serde_json::from_str(stored).map(|stored: Fingerprint| stored.versions);
    versions.unwrap_or_default().into_keys().collect()
}

/// Whether no commit after a version has changed a table's rows.
pub async fn has_same_rows(table: &Snapshot, version: Option<u64>) -> bool {
    let Some(version) = version.filter(|version| *version <= table.version()) else { return false };
    table.appends_since(version + 1).await.is_ok_and(|since| {
        since.first_change.is_none() && !since.has_erasure && since.rows.files.is_empty()
    })
}
