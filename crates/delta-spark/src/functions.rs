//! Adds Spark's functions to DataFusion's.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use delta_error::{Error, ErrorClass, Place};

use crate::analysis::{NAMED_CAST, STORED_CELL, VALUES_CELL};
use crate::expr::kernel::Kernel;
use crate::templates::template_names;

/// Functions for which `datafusion-spark`'s version replaces DataFusion's, because the results
/// differ. For other names that both define, DataFusion's function stays, since its optimizer knows
/// that function.
const OVERRIDES: &[&str] = &[
    "array_contains",
    "array_repeat",
    "ceil",
    "concat_ws",
    "date_part",
    "factorial",
    "floor",
    "length",
    "round",
    "substring",
];

/// Registers Spark's scalar and aggregate functions, and the placeholder functions, such as
/// `named_cast`, that `analyze` removes from a plan.
///
/// # Errors
///
/// Fails if `state` refuses to register a function.
pub fn register_functions(state: &mut SessionState) -> Result<()> {
    for function in datafusion_spark::all_default_scalar_functions() {
        if OVERRIDES.contains(&function.name())
            || !state.scalar_functions().contains_key(function.name())
        {
            state.register_udf(function)?;
        }
    }
    crate::expr::aggregates::register(state)?;
    // `delta-exec` also corrects functions of `datafusion-spark`, so those must be registered
    // first.
    delta_exec::functions::register(state)?;
    for builtin in crate::expr::builtins::all() {
        state.register_udf(Arc::new(builtin))?;
    }
    for kernel in [
        Kernel::WholeDivision,
        Kernel::SquareRoot,
        Kernel::Power,
        Kernel::TypeOf,
        Kernel::InitCap,
        Kernel::Bar,
        Kernel::Identity,
        Kernel::ParseJson { or_null: false },
        Kernel::ParseJson { or_null: true },
        Kernel::ToVariant,
        Kernel::VariantPath,
        Kernel::IsVariantNull,
        Kernel::Element { first: 0, or_null: true },
        Kernel::Element { first: 1, or_null: false },
        Kernel::Element { first: 1, or_null: true },
    ] {
        state.register_udf(Arc::new(kernel.function()))?;
    }
    for name in [VALUES_CELL, STORED_CELL, NAMED_CAST] {
        state.register_udf(Arc::new(ScalarUDF::from(Marker {
            name,
            signature: Signature::variadic_any(Volatility::Immutable),
        })))?;
    }
    Ok(())
}

/// Functions that SQL can call although they are not registered, because planning rewrites them.
const PLANNED: [&str; 5] = ["unnest", "make_map", "struct", "variant_get", "try_variant_get"];

/// Returns the names of the functions that a user can call, in no particular order.
pub fn function_names(state: &SessionState) -> impl Iterator<Item = &str> {
    let registered = state
        .scalar_functions()
        .keys()
        .chain(state.aggregate_functions().keys())
        .chain(state.window_functions().keys())
        .chain(state.higher_order_functions().keys());
    let registered = registered.map(String::as_str).filter(|name| {
        ![VALUES_CELL, STORED_CELL, NAMED_CAST].contains(name) && !name.starts_with("__")
    });
    registered.chain(PLANNED).chain(template_names().map(|name| -> &str { name }))
}

/// Returns whether `name` is a registered function, a template, or a function that planning
/// rewrites. The name must be in lower case.
pub fn has_function(state: &SessionState, name: &str) -> bool {
    // This runs for every call in a statement, so try the hash maps before the linear search.
    state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || function_names(state).any(|known| known == name)
}

/// A placeholder function that the analysis removes, and that fails if it is ever evaluated. See
/// [`VALUES_CELL`], [`STORED_CELL`] and [`NAMED_CAST`].
#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match types.first().filter(|_| self.name != STORED_CELL) {
            Some(unsigned) if unsigned.is_unsigned_integer() => DataType::Int64,
            other => other.cloned().unwrap_or(DataType::Null),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(Error::new(
            ErrorClass::UnresolvedRoutine,
            format!("there is no function `{}`", self.name),
        )
        .at(Place::Function(self.name.to_string()))
        .into())
    }
}

/// Returns `sliding_sum` and `sliding_avg`, the aggregates that `analyze` puts into plans. They are
/// not registered, so SQL cannot call them.
pub fn unlisted_aggregates() -> [std::sync::Arc<datafusion::logical_expr::AggregateUDF>; 2] {
    [false, true].map(crate::expr::sliding_sum::function)
}
