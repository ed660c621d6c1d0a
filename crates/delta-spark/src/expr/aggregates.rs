//! Rewrites aggregate and window functions whose results in DataFusion differ from Spark's.
//!
//! Such a call is split into one or more DataFusion calls, and a projection computes Spark's result
//! from them.

use std::sync::Arc;

use arrow::array::{ListArray, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::regr::regr_sxx_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, Operator, Projection, Window,
    WindowFunctionDefinition, lit, when,
};
use delta_exec::functions::aggregate::{corrected, extremes_by};

use crate::expr::arithmetic::plain_nan;
use crate::expr::casts::cast_to;
use crate::expr::kernel::Kernel;
use crate::expr::sliding_sum;

/// Adds the aggregates that Spark has and DataFusion lacks.
pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    let of_spark = datafusion_spark::all_default_aggregate_functions().into_iter().map(corrected);
    for function in of_spark.chain(extremes_by()) {
        if !state.aggregate_functions().contains_key(function.name()) {
            state.register_udaf(function)?;
        }
    }
    Ok(())
}

/// How to compute a function's final result from the calls that [`split`] replaced it with.
enum Finish {
    Keep,
    Cast(DataType),
    PlainNan,
    FromOrderKey(DataType),
    /// Replaces NULL with an empty array that has this element field.
    OrEmpty(FieldRef),
    /// Keeps the result of `regr_r2`, but replaces its NULL with 1 if the first argument is
    /// constant and the second is not.
    RSquared,
    /// The sum divided by the count, rounded to this precision and scale.
    Mean(u8, i8),
}

/// Splits the calls of an `Aggregate` or `Window` node, and adds a projection that computes their
/// final results. Returns the plan unchanged if no call needs that.
pub(crate) fn finish(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (functions, input) = match &plan {
        LogicalPlan::Aggregate(Aggregate { aggr_expr, input, .. }) => (aggr_expr, input),
        LogicalPlan::Window(Window { window_expr, input, .. }) => (window_expr, input),
        _ => return Ok(plan),
    };
    let splits = functions
        .iter()
        .map(|function| split(function, input.schema()))
        .collect::<Result<Vec<_>>>()?;
    if splits.iter().all(|(_, finish)| matches!(finish, Finish::Keep)) {
        return Ok(plan);
    }
    // Compute identical calls once, such as the sum that both `avg(x)` and `sum(x)` need.
    let mut parts: Vec<&Expr> = Vec::new();
    for part in splits.iter().flat_map(|(parts, _)| parts) {
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    // Stacked `Window` nodes pass on each other's columns, so their names must differ. Each node
    // has a different number of input columns, so that number goes into the name.
    let name = |part: &Expr| {
        format!(
            "__part_{}_{}",
            input.schema().fields().len(),
            parts.iter().position(|known| *known == part).unwrap_or(0)
        )
    };
    let named = parts.iter().map(|&part| part.clone().alias(name(part))).collect();
    let below = match &plan {
        LogicalPlan::Aggregate(aggregate) => LogicalPlan::Aggregate(Aggregate::try_new(
            Arc::clone(input),
            aggregate.group_expr.clone(),
            named,
        )?),
        _ => LogicalPlan::Window(Window::try_new(named, Arc::clone(input))?),
    };

    let mut columns = plan.schema().columns();
    let results = columns.split_off(columns.len() - splits.len());
    let mut output: Vec<_> = columns.into_iter().map(Expr::Column).collect();
    for ((parts, finish), result) in splits.iter().zip(results) {
        let mut values = parts.iter().map(|part| Expr::Column(Column::new_unqualified(name(part))));
        let value = match finish {
            Finish::Mean(precision, scale) => {
                let mut sum = values.next().unwrap_or_default();
                if let DataType::Decimal256(_, scale) = sum.get_type(below.schema())? {
                    sum = cast_to(sum, &DataType::Decimal128(38, scale), below.schema())?;
                }
                let count = values.next().unwrap_or_default();
                Kernel::Decimal(Operator::Divide, *precision, *scale).call([sum, count])
            }
            Finish::Keep => values.next().unwrap_or_default(),
            Finish::Cast(to) => cast_to(values.next().unwrap_or_default(), to, below.schema())?,
            Finish::PlainNan => plain_nan(values.next().unwrap_or_default()),
            Finish::RSquared => {
                let fit = values.next().unwrap_or_default();
                let has_spread = values.next().unwrap_or_default().gt(lit(0.0_f64));
                when(fit.clone().is_null().and(has_spread), lit(1.0_f64)).otherwise(fit)?
            }
            Finish::OrEmpty(element) => {
                let list = values.next().unwrap_or_default();
                let none = new_empty_array(element.data_type());
                let empty = ListArray::try_new(
                    Arc::clone(element),
                    OffsetBuffer::new_zeroed(1),
                    none,
                    None,
                )?;
                when(list.clone().is_null(), lit(ScalarValue::List(Arc::new(empty))))
                    .otherwise(list)?
            }
            Finish::FromOrderKey(to) => {
                cast_to(Kernel::FromOrderKey.call(values.collect::<Vec<_>>()), to, below.schema())?
            }
        };
        output.push(value.alias_qualified(result.relation, result.name));
    }
    Projection::try_new(output, Arc::new(below)).map(LogicalPlan::Projection)
}

/// Returns the calls that DataFusion should compute for `function`, and how to combine their
/// results.
fn split(function: &Expr, schema: &DFSchema) -> Result<(Vec<Expr>, Finish)> {
    let function = function.clone().unalias_nested().data;
    let (name, argument) = match &function {
        Expr::AggregateFunction(call) => (call.func.name(), call.params.args.first()),
        Expr::WindowFunction(call) => (call.fun.name(), call.params.args.first()),
        _ => ("", None),
    };
    let with = |udaf, argument: Expr| with_function(function.clone(), udaf, argument);
    Ok(match (name, argument, function.get_type(schema)?) {
        // A sum of BIGINTs would wrap around on overflow, so compute it as a decimal. An
        // `Expr::Cast` argument is a widened narrower integer, whose sum needs billions of rows to
        // overflow.
        ("sum", Some(argument), DataType::Int64) if !matches!(argument, Expr::Cast(_)) => (
            vec![with(
                sum_udaf(),
                cast_to(argument.clone(), &DataType::Decimal128(20, 0), schema)?,
            )],
            Finish::Cast(DataType::Int64),
        ),
        ("sum", Some(argument), to @ DataType::Decimal128(..))
            if let Some(wide) = widened(argument, schema)? =>
        {
            (vec![with(sum_udaf(), wide)], Finish::Cast(to))
        }
        // DataFusion truncates the mean of decimals, and Spark rounds it.
        ("avg", Some(argument), DataType::Decimal128(precision, scale)) => (
            vec![
                with(sum_udaf(), widened(argument, schema)?.unwrap_or_else(|| argument.clone())),
                with(count_udaf(), argument.clone()),
            ],
            Finish::Mean(precision, scale),
        ),
        // With GROUP BY, DataFusion's `min` and `max` of floats miss NaN and infinity, so compare
        // integer keys instead.
        ("min" | "max", Some(argument), float) if float.is_floating() => {
            let extreme = if name == "min" { min_udaf() } else { max_udaf() };
            (
                vec![with(extreme, Kernel::OrderKey.call([argument.clone()]))],
                Finish::FromOrderKey(float),
            )
        }
        ("regr_r2", ..) => {
            let spread = with_other_function(function.clone(), corrected(regr_sxx_udaf()));
            (vec![function, spread], Finish::RSquared)
        }
        ("array_agg", _, DataType::List(element)) => (vec![function], Finish::OrEmpty(element)),
        ("row_number" | "rank" | "dense_rank" | "ntile", ..) => {
            (vec![function], Finish::Cast(DataType::Int32))
        }
        (_, _, unsigned) if unsigned.is_unsigned_integer() => {
            (vec![function], Finish::Cast(DataType::Int64))
        }
        ("sum" | "avg", Some(argument), DataType::Float64) if is_sliding(&function) => {
            (vec![with(sliding_sum::function(name == "avg"), argument.clone())], Finish::PlainNan)
        }
        // Infinity minus infinity gives a NaN with the sign bit set, which has to be cleared.
        ("sum" | "avg", _, DataType::Float64) => (vec![function], Finish::PlainNan),
        _ => (vec![function], Finish::Keep),
    })
}

/// Returns whether `function` is a window call without DISTINCT whose frame start moves.
fn is_sliding(function: &Expr) -> bool {
    let Expr::WindowFunction(call) = function else { return false };
    !call.params.window_frame.is_ever_expanding() && !call.params.distinct
}

/// Casts the argument of a decimal sum to `Decimal256` if the sum could wrap around in 128 bits,
/// and otherwise returns `None`. A sum needs ten more digits than its argument.
fn widened(decimal: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    match decimal.get_type(schema)? {
        DataType::Decimal128(precision @ 29.., scale) => {
            cast_to(decimal.clone(), &DataType::Decimal256(precision, scale), schema).map(Some)
        }
        _ => Ok(None),
    }
}

/// Replaces a call's function and argument, keeping its DISTINCT, FILTER and OVER.
fn with_function(mut call: Expr, function: Arc<AggregateUDF>, argument: Expr) -> Expr {
    match &mut call {
        Expr::AggregateFunction(call) => call.params.args = vec![argument],
        Expr::WindowFunction(call) => call.params.args = vec![argument],
        _ => {}
    }
    with_other_function(call, function)
}

fn with_other_function(mut call: Expr, function: Arc<AggregateUDF>) -> Expr {
    match &mut call {
        Expr::AggregateFunction(call) => call.func = function,
        Expr::WindowFunction(call) => call.fun = WindowFunctionDefinition::AggregateUDF(function),
        _ => {}
    }
    call
}
