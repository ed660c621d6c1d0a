//! A scalar function that converts a value to the exact type of its column.

use std::hash::{Hash, Hasher};

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use delta_log::Field;

use crate::write::columns::{Checks, convert};

/// Returns an expression that converts `value` to `to`, the Arrow type that queries see for
/// `field`. Struct fields are matched by name, and missing fields become NULL.
pub(crate) fn conformed(
    value: Expr,
    field: &Field,
    to: &DataType,
    schema: &DFSchema,
) -> Result<Expr> {
    if value.get_type(schema)? == *to {
        return Ok(value);
    }
    let conform = Conform {
        field: field.clone(),
        to: to.clone(),
        signature: Signature::any(1, Volatility::Immutable),
    };
    Ok(ScalarUDF::from(conform).call(vec![value]))
}

#[derive(Debug, PartialEq)]
struct Conform {
    field: Field,
    to: DataType,
    signature: Signature,
}

impl Eq for Conform {}

impl Hash for Conform {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to.hash(state);
    }
}

impl ScalarUDFImpl for Conform {
    fn name(&self) -> &str {
        "conform"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [values] = take_function_args(self.name(), call.args)?;
        Ok(ColumnarValue::Array(convert(
            &values.into_array(call.number_rows)?,
            &self.field,
            &self.to,
            Checks::None,
        )?))
    }
}
