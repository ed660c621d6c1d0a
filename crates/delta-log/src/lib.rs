//! The Delta Lake protocol: reads a table's transaction log and commits new versions to it.
//!
//! ```text
//! TableStore ── list ──▶ LogSegment ──▶ Snapshot ── files(filter) ──▶ FileList ──▶ DataFile
//!                        checkpoint     protocol,                     Arrow
//!                        + commits      schema                        columns
//!                                          │
//!                                          └──▶ Transaction ── commit ──▶ next version
//! ```
//!
//! This crate depends on Arrow and Parquet, but on no query engine. To query a table, use
//! `delta-provider`. Async functions must run inside a Tokio runtime.
//!
//! The Cargo feature `internal-api` exports items that only the other delta-sql crates need. These
//! items may change in any release.
#![cfg_attr(
    not(feature = "internal-api"),
    allow(dead_code, unreachable_pub, unused_imports, reason = "only the feature exports them")
)]

mod actions;
mod appends;
mod catalog_managed;
mod changed_rows;
mod checkpoint;
mod clustering;
mod commit_files;
mod commit_path;
mod committer;
mod definition;
mod deletion_vector;
mod error;
mod file_batch;
mod file_batch_builder;
mod file_list;
mod file_removal;
mod history;
mod hooks;
mod loads;
mod local_times;
mod log_file;
mod log_folder;
mod log_segment;
mod log_source;
mod maintenance;
mod ownership;
mod paths;
mod properties;
mod replay;
mod schema;
mod snapshot;
mod snapshot_cache;
mod stats;
mod table_features;
mod table_state;
mod transaction;
mod uniform;
mod vacuum_runs;
mod values;

pub use actions::{DeletionVector, FileAction, FileEntry, Metadata, Protocol};
pub use catalog_managed::{
    CatalogRules, Maintenance, ManagingCatalog, Proposal, Ratified, StagedCommit, Verdict,
};
pub use commit_path::CommitPath;
pub use committer::{Committer, Outcome, PutIfAbsent};
pub use definition::{ColumnPosition, TableChange, TableDefinition};
pub use delta_storage::{
    Environment, Error as StorageError, FileLocation, FolderEntry, Progress, Status, TableStore,
};
pub use error::{Conflict, Error, ErrorKind, Result};
pub use file_list::{DataFile, FileFilter, FileList};
pub use file_removal::{Vacuum, VacuumOptions};
pub use history::Commit;
pub use hooks::PostCommitHook;
pub use loads::{FileVersion, LoadRecord, LoadState, Loads};
pub use log_source::{ListedLog, LogSource, LogTail};
pub use maintenance::NewCommit;
pub use properties::Properties;
pub use schema::{ColumnMapping, DataType, Field, Identity, Leaf, Schema};
pub use snapshot::Snapshot;
pub use snapshot_cache::SnapshotCache;
pub use stats::{ColumnStats, FileStats};
pub use table_state::TableState;
pub use transaction::{
    Changes, Combination, Committed, FileKind, FileTotals, NewFile, Operation, RowInspector,
    RowSet, RowsByFile, Transaction,
};

#[cfg(feature = "internal-api")]
pub use {
    appends::Appends,
    changed_rows::ChangedRows,
    clustering::Layout,
    delta_storage::{Committing, Replacement, has_unfinished_uploads},
    file_removal::{
        BorrowedFiles, Erasure, PlannedDrop, check_not_dropping, explain_missing_file, finish_drop,
        has_unfinished_drop, plan_drop,
    },
    local_times::LocalTimes,
    log_folder::{delete_folder, has_log},
    ownership::check_vacant,
    schema::same_name,
    stats::StatsEncoder,
    transaction::Downgrade,
    values::format_partition_value,
};
