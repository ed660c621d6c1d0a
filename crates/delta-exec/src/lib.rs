//! DataFusion's optimizer and functions, corrected where they give wrong results, and operators that
//! keep to the memory limit.
//!
//! DataFusion's default rule lists are not run. This crate lists each trusted rule explicitly, so a
//! rule that a later DataFusion adds does nothing until it has been checked.

pub mod analyzer;
mod carried;
mod column_path;
mod estimates;
mod exprs;
pub mod functions;
mod logical;
pub mod once;
mod operators;
mod physical;
mod sizes;
mod state;
mod stock;
mod subplans;
mod subqueries;

pub use column_path::column_path;
pub use logical::{guarded, simplify};
pub use operators::join::KeyFilter;
pub use operators::memory::Memory;
pub use operators::pool::HalvingPool;
pub use physical::{Opaque, ReadOnce, guarded_condition, with_spilling};

pub use state::{builder_of, physical_optimizer_rules, protect, without_optimizations};
pub use stock::KeepsStockOperators;
pub use subplans::{
    Recursion, SEEDED_PREFIX, SharedRows, WorkTable, is_volatile, may_vary, subplans_of,
};
pub use subqueries::free_columns;
