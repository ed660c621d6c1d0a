//! Corrections to the scalar functions of DataFusion and of its Spark library.
//!
//! Most corrections wrap the original function, and prepare its arguments or repair its result.

mod floats;
mod lists;
mod nvl;
mod values;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

pub use floats::{holds_floats, normalize_floats};
pub use lists::{compact_lists, element_ranges};

/// Evaluates a function call correctly, given the original function and the call's arguments.
type Correction = fn(&ScalarUDF, ScalarFunctionArgs) -> Result<ColumnarValue>;

const CORRECTIONS: &[(&str, Correction)] = &[
    ("array", lists::array_of_untyped_nulls),
    ("array_append", lists::on_compact_lists),
    ("array_concat", lists::concat),
    ("array_distinct", floats::on_normalized_floats),
    ("array_except", floats::on_normalized_floats),
    ("array_has", floats::on_normalized_floats),
    // Must follow `array_has`, which registers `array_contains` as an alias.
    ("array_contains", floats::on_normalized_floats),
    ("array_has_all", lists::compare),
    ("array_has_any", lists::compare),
    ("array_position", floats::on_normalized_floats),
    ("array_positions", floats::on_normalized_floats),
    ("array_prepend", lists::on_compact_lists),
    ("array_repeat", lists::repeat),
    ("array_union", floats::on_normalized_floats),
    ("char", values::on_column::<0>),
    ("date_trunc", values::on_column::<1>),
    ("lpad", values::pad),
    ("make_dt_interval", values::fail_on_null_result),
    ("make_interval", values::fail_on_null_result),
    ("map", lists::on_compact_lists),
    ("map_from_arrays", lists::on_compact_lists),
    ("map_from_entries", lists::on_compact_lists),
    ("next_day", values::fail_on_null_result),
    ("nullif", floats::null_if),
    ("rpad", values::pad),
    ("shuffle", lists::shuffle),
    ("to_char", values::on_column::<0>),
    ("width_bucket", values::width_bucket),
];

/// Wraps each function in [`CORRECTIONS`] that the registry has, and replaces `nvl` and `nvl2`.
pub(super) fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    let found = CORRECTIONS.iter().filter_map(|&(name, correction)| {
        let original = registry.udf(name).ok()?;
        let is_new = original.inner().downcast_ref::<Corrected>().is_none();
        is_new.then_some(Corrected { original, correction })
    });
    for function in found.collect::<Vec<_>>() {
        registry.register_udf(Arc::new(function.into()))?;
    }
    nvl::register(registry)
}

#[derive(Debug)]
struct Corrected {
    original: Arc<ScalarUDF>,
    correction: Correction,
}

impl PartialEq for Corrected {
    fn eq(&self, other: &Self) -> bool {
        self.original == other.original
    }
}

impl Eq for Corrected {}

impl Hash for Corrected {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.original.hash(state);
    }
}

impl ScalarUDFImpl for Corrected {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn aliases(&self) -> &[String] {
        self.original.aliases()
    }

    fn signature(&self) -> &Signature {
        self.original.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.original.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.original.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.original.return_field_from_args(arguments)
    }

    fn simplify(&self, arguments: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        // Do not simplify `array_has` on floats: it would become an IN list, which compares floats
        // by their bits.
        let has_floats =
            |argument| info.get_data_type(argument).is_ok_and(|own| holds_floats(&own));
        if self.name().starts_with("array_has") && arguments.iter().any(has_floats) {
            return Ok(ExprSimplifyResult::Original(arguments));
        }
        self.original.simplify(arguments, info)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.correction)(&self.original, call)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.original.documentation()
    }
}

/// Applies `change` to an argument. A scalar stays a scalar.
fn change_value(
    value: &mut ColumnarValue,
    change: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<()> {
    match value {
        ColumnarValue::Array(values) => *values = change(values)?,
        ColumnarValue::Scalar(one) => {
            *one = ScalarValue::try_from_array(&change(&one.to_array()?)?, 0)?;
        }
    }
    Ok(())
}
