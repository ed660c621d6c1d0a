//! The one writer and its commit step.
//!
//! ```text
//! input ──▶ WriteExec, one for each partition ── file actions as rows ──▶ WritePlan ──▶ StagedWrite
//!           rules, then files                                             removal       commit
//! ```
//!
//! DELETE, UPDATE and MERGE, in [`change`], use the same rules, writer and commit. Until the commit,
//! readers see none of the files.

mod basic_sql;
mod builder;
mod change;
mod codec;
mod column_chunk;
mod columns;
mod data_file;
mod dictionaries;
mod identity;
mod job;
mod new_rows;
mod optimize;
mod plan;
mod removal;
mod report;
mod restore;
mod rewrite;
mod rules;
mod shredding;
mod spill_buffer;
mod staged;
mod table_writer;
mod write_exec;

pub(crate) use basic_sql::column_defaults;
pub use builder::DeltaWrite;
pub(crate) use change::conformed;
pub use change::{Assignment, Condition, Merge, MergeAction, RowChange};
pub(crate) use codec::WriteSpec;
pub use optimize::{DeltaOptimize, OptimizeEstimate};
pub use plan::WritePlan;
pub use report::WriteReport;
pub use restore::DeltaRestore;
pub use rules::SqlCompiler;
pub use staged::StagedWrite;
pub(crate) use write_exec::WriteExec;
