//! Lets an expression use a value several times while it is computed once.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{HigherOrderFunction, LambdaVariable};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs,
    HigherOrderSignature, HigherOrderUDF, HigherOrderUDFImpl, LambdaParametersProgress,
    ValueOrLambda, Volatility, lambda,
};

/// The name of the lambda variable. Nested calls can share it, because an inner body never refers
/// to the variable of an outer call.
const VARIABLE: &str = "__once";

static FUNCTION: LazyLock<Arc<HigherOrderUDF>> = LazyLock::new(|| {
    let arguments = vec![ValueOrLambda::Value(()), ValueOrLambda::Lambda(())];
    Arc::new(Once(HigherOrderSignature::exact(arguments, Volatility::Immutable)).into())
});

/// Builds an expression that evaluates `value` once per row. `body` receives a variable that holds
/// the result, and builds the rest of the expression from it.
pub(crate) fn evaluate_once(
    value: Expr,
    schema: &DFSchema,
    body: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Expr> {
    let body = body(variable(VARIABLE, &value.get_type(schema)?))?;
    Ok(bind(VARIABLE, value, body))
}

/// Returns the function that [`bind`] calls. A worker must register it.
pub fn function() -> Arc<HigherOrderUDF> {
    Arc::clone(&FUNCTION)
}

/// Returns a reference to the variable `name`, for the body of [`bind`].
pub fn variable(name: &str, data_type: &DataType) -> Expr {
    let field = Arc::new(Field::new(name, data_type.clone(), true));
    Expr::LambdaVariable(LambdaVariable::new(name.to_owned(), Some(field)))
}

/// Builds an expression that evaluates `value` once per row, and then `body`, in which the variable
/// `name` holds the result.
pub fn bind(name: &str, value: Expr, body: Expr) -> Expr {
    let arguments = vec![value, lambda([name], body)];
    Expr::HigherOrderFunction(HigherOrderFunction::new(Arc::clone(&FUNCTION), arguments))
}

/// Calls `body` with an expression for `value` that is safe to use several times. A volatile
/// `value` is bound to a variable, so that it is still evaluated only once per row.
pub(crate) fn with_reusable_value(
    value: Expr,
    schema: &DFSchema,
    body: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Expr> {
    if value.is_volatile() { evaluate_once(value, schema, body) } else { body(value) }
}

fn variable_field(data_type: &DataType) -> FieldRef {
    Arc::new(Field::new(VARIABLE, data_type.clone(), true))
}

/// The function `once(value, variable -> body)`, which evaluates `body` with `variable` bound to
/// `value`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Once(HigherOrderSignature);

impl HigherOrderUDFImpl for Once {
    fn name(&self) -> &'static str {
        "once"
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.0
    }

    fn coerce_value_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let [ValueOrLambda::Value(value), _] = fields else { return misuse() };
        Ok(LambdaParametersProgress::Complete(vec![vec![variable_field(value.data_type())]]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let [_, ValueOrLambda::Lambda(body)] = call.arg_fields else { return misuse() };
        Ok(Arc::new(body.as_ref().clone().with_nullable(true)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let [ValueOrLambda::Value(value), ValueOrLambda::Lambda(body)] = call.args.as_slice()
        else {
            return misuse();
        };
        body.evaluate(&[&|| value.to_array(call.number_rows)], |captured| Ok(captured.to_vec()))
    }
}

fn misuse<T>() -> Result<T> {
    internal_err!("`once` takes a value and a lambda")
}
