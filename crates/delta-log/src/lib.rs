//! The Delta Lake protocol: what a table's log says, and how to add to it.
//!
//! ```text
//! TableStore ── list ──▶ LogSegment ──▶ Snapshot ── files(filter) ──▶ FileList ──▶ DataFile
//!                        checkpoint     protocol,                     Arrow
//!                        + commits      schema                        columns
//!                                          │
//!                                          └──▶ Transaction ── commit ──▶ next version
//! ```
//!
//! This crate knows Arrow and Parquet but no query engine. To query a table, use
//! `delta-provider`. Async functions must run inside a Tokio runtime.

mod actions;
mod appends;
mod calendar;
mod changed_rows;
mod checkpoint;
mod clustering;
mod commit_files;
mod definition;
mod deletion_vector;
mod environment;
mod error;
mod file_batch;
mod file_batch_builder;
mod file_list;
mod history;
mod loads;
mod local_times;
mod log_file;
mod log_segment;
mod maintenance;
mod parquet_file;
mod paths;
mod progress;
mod properties;
mod replay;
mod row_tracking;
mod schema;
mod snapshot;
mod stats;
mod storage;
mod table_features;
mod table_state;
mod tasks;
mod transaction;
mod values;

pub use actions::{DeletionVector, FileAction, FileEntry, Metadata, Protocol};
pub use appends::Appends;
pub use calendar::Calendar;
pub use changed_rows::ChangedRows;
pub use clustering::Layout;
pub use definition::{ColumnPosition, TableChange, TableDefinition};
pub use environment::Environment;
pub use error::{Error, ErrorKind, Result};
pub use file_list::{DataFile, FileFilter, FileList};
pub use history::Commit;
pub use loads::{FileVersion, LoadRecord, LoadState, Loads};
pub use local_times::LocalTimes;
pub use maintenance::{BorrowedFiles, Erasure, PlannedDrop, Vacuum, VacuumOptions};
pub use parquet_file::{HadoopBlocks, ParquetFile};
pub use progress::{Committing, Progress, Status};
pub use properties::Properties;
pub use schema::{ColumnMapping, DataType, Field, Identity, Leaf, Schema, same_name};
pub use snapshot::Snapshot;
pub use stats::{ColumnStats, FileStats, StatsEncoder};
pub use storage::{FileLocation, FolderEntry, Replacement, TableStore, has_unfinished_uploads};
pub use table_state::TableState;
pub use transaction::{Changes, Committed, Downgrade, FileKind, NewFile, Operation, Transaction};
pub use values::format_partition_value;
