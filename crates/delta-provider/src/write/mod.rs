//! The one writer and its commit step.
//!
//! ```text
//! input ──▶ WriteExec, one for each partition ── file actions as rows ──▶ CommitExec ──▶ report
//!           rules, then files                                             removal, then commit
//! ```
//!
//! DELETE, UPDATE and MERGE, in [`change`], use the same rules, writer and commit. Until the commit,
//! readers see none of the files.

mod backlog;
mod basic_sql;
mod builder;
mod change;
mod column_chunk;
mod columns;
mod commit_exec;
mod data_file;
mod dictionaries;
mod identity;
mod job;
mod optimize;
mod removal;
mod report;
mod restore;
mod rewrite;
mod rules;
mod shipping;
mod shredding;
mod table_writer;
mod write_exec;

pub(crate) use basic_sql::column_defaults;
pub use builder::DeltaWrite;
pub(crate) use change::conformed;
pub use change::{Assignment, Condition, DeltaDml, Merge, MergeAction, RowChange};
pub use optimize::{DeltaOptimize, OptimizeEstimate};
pub use report::WriteReport;
pub use restore::DeltaRestore;
pub use rules::SqlCompiler;
pub(crate) use shipping::WriteSpec;
pub(crate) use write_exec::WriteExec;
