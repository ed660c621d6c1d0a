//! Spark 4's meaning of types, arithmetic and functions, where DataFusion's differs.
//!
//! [`analyze`] walks a plan from its leaves. At each expression it applies Spark's rules for
//! operand types, lets DataFusion coerce the rest, and then swaps in operators that fail where
//! Spark's do.

mod aggregates;
mod analysis;
mod arithmetic;
mod bar;
mod builtins;
mod cast_kernel;
mod casts;
mod coercion;
mod date_patterns;
mod elements;
mod functions;
mod java_regex;
mod kernel;
mod overloads;
mod scalar_kernels;
mod set_operations;
mod short_decimals;
mod sliding_sum;
mod sorted_input;
mod templates;
mod time_arithmetic;
mod variants;
mod wire;
mod zones;

use arrow::datatypes::{DataType, TimeUnit};

pub(crate) use analysis::{NAMED_CAST, STORED_CELL, VALUES_CELL, analyze, analyze_values_as};
pub(crate) use casts::{cast_scalar, cast_to, store_as, try_cast};
pub(crate) use date_patterns::to_strftime;
pub(crate) use elements::expression_planners;
use elements::null_fields;
pub(crate) use functions::{function_names, has_function, register_functions};
pub(crate) use kernel::{Kernel, VARIANT_PATH};
pub(crate) use templates::{
    call, expand_template, is_scalar_template, template_arities, template_names, text_literal,
};
pub(crate) use zones::instant_of;

/// Those that plans can have, and SQL cannot name.
pub(crate) fn unlisted_aggregates() -> [std::sync::Arc<datafusion::logical_expr::AggregateUDF>; 2] {
    [false, true].map(sliding_sum::function)
}

/// Spark's TIMESTAMP.
pub(crate) fn timestamp(time_zone: &str) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(time_zone.into()))
}

/// The type of a column, as SQL names it.
pub fn type_name(field: &arrow::datatypes::Field) -> String {
    match (delta_log::Field::from_arrow(field), field.data_type()) {
        (Ok(field), _) => field.data_type().to_string(),
        (_, DataType::Interval(_) | DataType::Duration(_)) => "interval".to_owned(),
        (_, DataType::Time32(_) | DataType::Time64(_)) => "time".to_owned(),
        (_, other) => other.to_string().to_lowercase(),
    }
}

pub(crate) fn name_of(data_type: &DataType) -> String {
    type_name(&arrow::datatypes::Field::new("", data_type.clone(), true))
}
