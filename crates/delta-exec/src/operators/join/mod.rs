//! The join operator, for every join type and condition.
//!
//! The left input is the *build* side: its rows are collected and indexed once. The rows of the
//! right input, the *probe* side, are then looked up in that index, batch by batch.
//!
//! ```text
//! planning   rule ──▶ spec ──▶ lookups (what the filter lets an index narrow down)
//!              └────▶ offers (of a runtime filter to the scans of the probe side)
//! building   collect ──▶ build ──▶ index = table (by key) + ranges (by inequality)
//!              └────▶ grace, if the rows do not fit in memory
//! probing    search (candidate pairs) ──▶ probe (keys, filter, join type) ──▶ output
//! ```

mod build;
mod collect;
mod exec;
mod grace;
mod head_start;
mod index;
mod key_set;
mod keys;
mod lookups;
mod marks;
mod offers;
mod output;
mod parallel;
mod probe;
mod ranges;
mod rule;
mod run;
mod runtime_filter;
mod search;
mod spec;
mod table;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub(crate) use exec::JoinExec;
pub(crate) use rule::replace_joins;
pub use runtime_filter::KeyFilter;

type Plan = Arc<dyn ExecutionPlan>;
