//! Writes to Delta tables: producing data files, then staging and committing them.
//!
//! ```text
//! input ──▶ WriteExec, one per partition ── file actions as rows ──▶ WritePlan ──▶ StagedWrite
//!           rules, then files                                        removal       commit
//! ```
//!
//! DELETE, UPDATE and MERGE, in [`change`], share the row validation, file writer and commit with
//! inserts. Readers see none of the new files until the commit.

mod basic_sql;
mod builder;
mod change;
mod codec;
mod column_chunk;
mod columns;
mod data_file;
mod dictionaries;
mod identity;
mod inspector;
mod job;
mod lineage;
mod net_change;
mod new_rows;
mod optimize;
mod plan;
mod removal;
mod report;
mod restore;
mod rewrite;
mod rules;
mod sequence;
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
pub use sequence::WriteSequence;
pub use staged::StagedWrite;
pub(crate) use write_exec::WriteExec;
