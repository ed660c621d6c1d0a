//! Delta Lake tables for DataFusion.
//!
//! ```no_run
//! use std::sync::Arc;
//! use datafusion::prelude::SessionContext;
//! use delta_provider::DeltaTable;
//!
//! # async fn example() -> datafusion::error::Result<()> {
//! let context = SessionContext::new();
//! delta_provider::install(&context)?;
//! context.register_table("orders", Arc::new(DeltaTable::open("/data/orders").await?))?;
//! context.sql("SELECT count(*) FROM orders WHERE day = '2024-01-15'").await?.show().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | query or append to one table | [`DeltaTable`] |
//! | travel in time, or bring your own object store | [`DeltaTable::builder`] |
//! | accept `CREATE EXTERNAL TABLE .. STORED AS DELTA` | [`DeltaTableFactory`] |
//! | see every table in a folder | [`DeltaSchema`] |
//! | create a table, or write a stream of record batches | [`DeltaWrite`] |
//! | write, delete, update or merge | [`DeltaTable::write`], [`DeltaTable::delete`], [`DeltaTable::update`], [`DeltaTable::merge`], or in SQL [`DeltaDml`] |
//! | make several writes one commit | [`StagedWrite`], or with savepoints [`WriteSequence`] |
//! | see what changed, or undo it | [`table_changes`], [`table_diff`], [`DeltaRestore`] |
//! | follow a table's new commits | [`DeltaStream`] |
//! | compact, order or purge files | [`DeltaTable::optimize`] |
//! | delete old files | [`DeltaTable::vacuum`] |
//!
//! A scan skips files by partition values and statistics, then row groups and pages, and applies
//! filters while it decodes. A plain session can read and append. [`install`] also replaces the
//! DataFusion optimizer rules and functions that give wrong results on any kind of table.

mod boxed;
mod changes;
mod column_path;
mod dml;
mod error;
mod factory;
mod folder;
mod install;
mod read_log;
#[doc(hidden)]
pub mod remote;
mod scan;
mod serialized;
mod skipping;
mod table;
mod write;

pub use changes::{DeltaStream, Increment, table_changes, table_diff};
pub use delta_exec::physical_optimizer_rules;
pub use delta_log;
pub use dml::DeltaDml;
pub use error::{Error, Result};
pub use factory::DeltaTableFactory;
pub use folder::DeltaSchema;
pub use install::install;
pub use read_log::ReadLog;
pub use table::{
    DeleteBuilder, DeltaTable, DeltaTableBuilder, MergeBuilder, OptimizeBuilder, UpdateBuilder,
    VacuumBuilder, WriteBuilder,
};
pub use write::{
    Assignment, Condition, DeltaOptimize, DeltaRestore, DeltaWrite, Merge, MergeAction,
    OptimizeEstimate, RowChange, SqlCompiler, StagedWrite, WritePlan, WriteReport, WriteSequence,
};
