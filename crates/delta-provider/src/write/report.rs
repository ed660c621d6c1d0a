//! What a write did.

use delta_log::Protocol;
use serde::{Deserialize, Serialize};

/// What a write did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The new version. A write that changes nothing makes none.
    pub version: Option<u64>,
    /// The number of new rows.
    pub rows_inserted: u64,
    /// The number of rows that were given new values.
    pub rows_updated: u64,
    /// The number of rows that were taken out.
    pub rows_deleted: u64,
    /// The number of new data files.
    pub files_added: u64,
    /// Their total size.
    pub bytes_added: u64,
    /// The number of data files that left the table.
    pub files_removed: u64,
    /// The table's protocol, if the write raised it.
    pub new_protocol: Option<Protocol>,
    /// Whether the write was skipped, because its application had recorded its version already.
    pub is_repeat: bool,
    /// The version in which small files were packed after the write, if the table asks for that.
    pub compacted_in: Option<u64>,
    /// Why the checkpoint, log clean-up or compaction after the commit failed. The commit stands.
    pub maintenance_error: Option<String>,
}
