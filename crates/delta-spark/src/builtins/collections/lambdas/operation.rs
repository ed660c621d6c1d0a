//! The functions that DataFusion calls with lambdas. They take their types from their arguments,
//! so a worker needs only their names.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::logical_expr::expr::HigherOrderFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaParametersProgress, ValueOrLambda, Volatility,
};
use delta_error::{Error, Result};

use super::evaluate::{self, Closure};
use super::variables::Bound;
use crate::builtins::collections::lists::Lists;
use crate::expression::{Context, Typed, conform};
use crate::types::Type;

/// What is done with an array and a lambda.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    /// `(array, (element, index) -> result)`
    Transform,
    /// `(array, (element, index) -> BOOLEAN)`
    Filter,
    /// `(array, element -> BOOLEAN)`
    Exists,
    /// `(array, state, (state, element) -> state, state -> result)`
    Fold,
    /// `(array, (element, element) -> INT)`
    Sort,
}

/// Returns the higher-order functions that plans call. A worker must register them.
pub fn higher_order_functions() -> Vec<Arc<HigherOrderUDF>> {
    use Operation::{Exists, Filter, Fold, Sort, Transform};
    let own = [Transform, Filter, Exists, Fold, Sort].map(Operation::function);
    own.into_iter().chain([delta_exec::once::function()]).collect()
}

impl Operation {
    fn function(self) -> Arc<HigherOrderUDF> {
        let signature = HigherOrderSignature::variadic_any(Volatility::Immutable);
        Arc::new(HigherOrderUDF::new_from_impl(Function { operation: self, signature }))
    }

    /// Plans a call, whose first value is the array.
    pub(super) fn plan<const N: usize>(
        self,
        cx: &Context,
        values: [Typed; N],
        lambdas: [Bound; N],
    ) -> Typed {
        let array = &values[0].ty;
        let body = &lambdas[N - 1].result;
        let actual = self.result_type(&cx.arrow(array), &cx.arrow(body));
        let result = match self {
            Self::Transform => Type::array(body.clone()),
            Self::Filter | Self::Sort => array.clone(),
            Self::Exists | Self::Fold => body.clone(),
        };
        let args = values.map(|value| value.expr).into_iter().chain(lambdas.map(|own| own.lambda));
        let call = HigherOrderFunction::new(self.function(), args.collect());
        cx.adopt(Expr::HigherOrderFunction(call), &actual, result)
    }

    /// Returns the type of a call, given those of the array and of the last lambda's body.
    fn result_type(self, array: &DataType, body: &DataType) -> DataType {
        match self {
            Self::Transform if body.is_string() => DataType::new_list(DataType::Utf8, true),
            Self::Transform => DataType::new_list(body.clone(), true),
            Self::Filter | Self::Sort => array.clone(),
            Self::Exists | Self::Fold => body.clone(),
        }
    }

    fn invoke(self, call: &HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let mut values = Vec::new();
        let mut closures = Vec::new();
        for argument in call.args.iter().zip(&call.arg_fields) {
            match argument {
                (ValueOrLambda::Value(value), _) => values.push(value.to_array(call.number_rows)?),
                (ValueOrLambda::Lambda(lambda), ValueOrLambda::Lambda(result)) => {
                    closures.push(Closure { lambda, result: result.data_type() });
                }
                _ => return Err(misuse()),
            }
        }
        let lists = Lists::new(values.first().ok_or_else(misuse)?)?;
        let result = match (self, &values[1..], &closures[..]) {
            (Self::Transform, [], [function]) => evaluate::transform(&lists, function),
            (Self::Filter, [], [predicate]) => evaluate::filter(&lists, predicate),
            (Self::Exists, [], [predicate]) => evaluate::exists(&lists, predicate),
            (Self::Fold, [start], [merge, finish]) => evaluate::fold(&lists, start, merge, finish),
            (Self::Sort, [], [comparator]) => evaluate::sort(&lists, comparator),
            _ => Err(misuse()),
        };
        Ok(conform(&result?, call.return_type())?.into())
    }
}

fn misuse() -> Error {
    Error::internal("a higher-order function has the wrong arguments")
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    operation: Operation,
    signature: HigherOrderSignature,
}

impl HigherOrderUDFImpl for Function {
    fn name(&self) -> &'static str {
        match self.operation {
            Operation::Transform => "transform",
            Operation::Filter => "filter",
            Operation::Exists => "exists",
            Operation::Fold => "aggregate",
            Operation::Sort => "sort",
        }
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> datafusion::error::Result<LambdaParametersProgress> {
        let parameter = |ty: &DataType| Arc::new(Field::new("", evaluate::unnested(ty), true));
        let value = |index: usize| match fields.get(index) {
            Some(ValueOrLambda::Value(field)) => Ok(field.data_type()),
            _ => Err(misuse()),
        };
        let DataType::List(element) = value(0)? else { return Err(misuse().into()) };
        let element = parameter(element.data_type());
        Ok(LambdaParametersProgress::Complete(match self.operation {
            Operation::Fold => {
                let state = parameter(value(1)?);
                vec![vec![Arc::clone(&state), element], vec![state]]
            }
            Operation::Sort => vec![vec![element; 2]],
            _ => vec![vec![element, parameter(&DataType::Int32)]],
        }))
    }

    fn return_field_from_args(
        &self,
        call: HigherOrderReturnFieldArgs,
    ) -> datafusion::error::Result<FieldRef> {
        let [ValueOrLambda::Value(array), .., ValueOrLambda::Lambda(body)] = call.arg_fields else {
            return Err(misuse().into());
        };
        let result = self.operation.result_type(array.data_type(), body.data_type());
        Ok(Arc::new(Field::new(self.name(), result, true)))
    }

    fn clear_null_values(&self) -> bool {
        false
    }

    /// Keeps the optimizer from computing a part of a body for rows that have no elements.
    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(
        &self,
        call: HigherOrderFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        Ok(self.operation.invoke(&call)?)
    }
}
