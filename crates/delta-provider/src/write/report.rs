//! The result of a write.

use delta_log::{FileTotals, Protocol};
use serde::{Deserialize, Serialize};

/// The outcome of a write: the committed version, and counts of rows and files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The committed version, or `None` if nothing was committed.
    pub version: Option<u64>,
    /// The number of new rows.
    pub rows_inserted: u64,
    /// The number of rows that were given new values.
    pub rows_updated: u64,
    /// The number of deleted rows.
    pub rows_deleted: u64,
    /// The number of new data files.
    pub files_added: u64,
    /// The total size of the new data files, in bytes.
    pub bytes_added: u64,
    /// The number of data files that were removed from the table.
    pub files_removed: u64,
    /// The number of concurrent commits that touched the same files as the write, but not the same
    /// rows, and that it was reconciled with.
    #[serde(default)]
    pub commits_reconciled: u64,
    /// The table's protocol, if the write raised it.
    pub new_protocol: Option<Protocol>,
    /// Whether the write was skipped because the table had already recorded its application
    /// version.
    pub is_repeat: bool,
    /// The version that auto compaction committed after the write, if any.
    pub compacted_in: Option<u64>,
    /// The error of a failed checkpoint, log cleanup or compaction after the commit. The commit
    /// itself has succeeded.
    pub maintenance_error: Option<String>,
}

impl WriteReport {
    pub(super) fn set_files(&mut self, totals: &FileTotals) {
        self.files_added = totals.added.len() as u64;
        self.bytes_added = totals.added.iter().sum();
        self.files_removed = totals.removed.len() as u64;
    }
}
