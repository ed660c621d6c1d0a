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

/// Names that both have, and for which Spark's result differs. For the other shared names
/// DataFusion's function stays, because its optimizer knows it.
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

pub fn register_functions(state: &mut SessionState) -> Result<()> {
    for function in datafusion_spark::all_default_scalar_functions() {
        if OVERRIDES.contains(&function.name())
            || !state.scalar_functions().contains_key(function.name())
        {
            state.register_udf(function)?;
        }
    }
    crate::expr::aggregates::register(state)?;
    // The corrections cover the functions of the Spark library too, so they come after those.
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

/// Calls that are planned without a registered function.
const PLANNED: [&str; 5] = ["unnest", "make_map", "struct", "variant_get", "try_variant_get"];

/// The functions that a user can call, in no order.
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

pub fn has_function(state: &SessionState, name: &str) -> bool {
    // Asked for every call of a statement, so the common answers come from the maps.
    state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || function_names(state).any(|known| known == name)
}

/// A marker that the analysis removes. See [`VALUES_CELL`].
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

/// Returns the aggregates that the analysis puts into plans, and that SQL cannot name.
pub fn unlisted_aggregates() -> [std::sync::Arc<datafusion::logical_expr::AggregateUDF>; 2] {
    [false, true].map(crate::expr::sliding_sum::function)
}
