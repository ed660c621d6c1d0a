//! Spark's types, casts and functions, as DataFusion expressions.
//!
//! A [`Context`] plans [`Typed`] expressions: casts, operators and calls of the built-in functions.
//! One registry defines those, and also gives their documentation and the workers' lookup.

mod builtins;
mod calendar;
mod casts;
mod convert;
mod date_patterns;
mod digits;
mod expression;
mod float_digits;
mod java_regex;
mod registry;
mod types;
mod zones;

pub use builtins::aggregates::{aggregate_functions, follow_input_order};
pub use builtins::collections::higher_order_functions;
pub use builtins::old_forms::{has_old_regex, old_common_type};
pub use builtins::operators::canonical::canonical;
pub use builtins::{built_in_kind, families, function, function_names};
pub use convert::cast_kernel::try_cast;
pub use convert::{text, variant};
pub use date_patterns::to_strftime;
pub use expression::{Context, KernelCall, Typed};
pub use registry::{
    Argument, ArgumentValue, Clauses, Family, Function, Kind, Lambda, Slot, SortKey, Window,
};
pub use types::{
    Collation, IntervalField, MAX_PRECISION, StructField, Type, common_type,
    common_type_by_position, name_of, tightest_common_type, timestamp, type_name, with_type,
};
pub use zones::instant_of;
