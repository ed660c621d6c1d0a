//! Spark 4's semantics for types, arithmetic and functions, where DataFusion's differ.
//!
//! [`analyze`] rewrites a plan bottom-up. For each expression it applies Spark's rules for operand
//! types, lets DataFusion coerce the rest, and substitutes operators that fail where Spark's do.

mod analysis;
mod convert;
mod date_patterns;
mod expr;
mod functions;
mod java_regex;
mod templates;
mod types;
mod zones;

pub use analysis::{NAMED_CAST, STORED_CELL, VALUES_CELL, analyze, analyze_values_as};
pub use convert::cast_kernel::try_cast;
pub use convert::{text, variant};
pub use date_patterns::to_strftime;
pub use expr::casts::{cast_scalar, cast_to, store_as};
pub use expr::elements::expression_planners;
pub use expr::kernel::{Kernel, VARIANT_PATH};
pub use functions::{function_names, has_function, register_functions, unlisted_aggregates};
pub use templates::{
    call, expand_template, is_scalar_template, template_arities, template_names, text_literal,
};
pub use types::{name_of, timestamp, type_name};
pub use zones::instant_of;
