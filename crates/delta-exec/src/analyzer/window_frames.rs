//! Corrects the window frames that DataFusion gets wrong.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowFunctionDefinition, ident, when,
};
use delta_error::{Error, ErrorClass};

use super::change_keeping_name;
use crate::functions::aggregate::{SLIDING_AVG, SLIDING_SUM};

const SKIPPING_NULLS: [&str; 7] = ["avg", "count", "max", "min", "sum", SLIDING_AVG, SLIDING_SUM];

/// The cap on a ROWS or GROUPS offset. It exceeds the size of any partition, and adding a row
/// number to it cannot overflow.
const MAX_OFFSET: u64 = 1 << 62;

/// Caps frame offsets, and corrects RANGE frames that end with `n PRECEDING` for NULL sort keys.
///
/// For a row with a NULL key, such a frame includes all rows with a NULL key, but DataFusion does
/// not wait for the ones in later batches. It does wait if the frame ends with CURRENT ROW, which
/// is equivalent for these rows. So the function is also computed over that frame, and rows with a
/// NULL key take the second result.
pub(super) fn rewrite(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(mut window) = plan else { return Ok(Transformed::no(plan)) };
    let width = window.input.schema().fields().len();
    let mut output: Vec<_> = window.schema.columns().into_iter().map(Expr::Column).collect();
    let mut null_key_calls = Vec::new();
    for (function, column) in window.window_expr.iter_mut().zip(&mut output[width..]) {
        change_keeping_name(function, |function| {
            let Expr::WindowFunction(call) = function else { return Ok(()) };
            filter_as_nulls(call)?;
            limit_offsets(&mut call.params.window_frame);
            let WindowFrame { units, start_bound, end_bound, .. } = &call.params.window_frame;
            if let (WindowFrameUnits::Range, WindowFrameBound::Preceding(_), [key]) =
                (units, end_bound, call.params.order_by.as_slice())
                && key.expr.nullable(window.input.schema())?
            {
                let mut with_peers = call.clone();
                with_peers.params.window_frame = WindowFrame::new_bounds(
                    *units,
                    start_bound.clone(),
                    WindowFrameBound::CurrentRow,
                );
                let (table, own) = column.qualified_name();
                let name = format!("{own} of NULL keys");
                *column = when(key.expr.clone().is_null(), ident(&name))
                    .otherwise(column.clone())?
                    .alias_qualified(table, own);
                null_key_calls.push(Expr::WindowFunction(with_peers).alias(name));
            }
            Ok(())
        })?;
    }
    if null_key_calls.is_empty() {
        return Ok(Transformed::yes(LogicalPlan::Window(window)));
    }
    let both = Window::try_new([window.window_expr, null_key_calls].concat(), window.input)?;
    let chosen = Projection::try_new(output, Arc::new(LogicalPlan::Window(both)))?;
    Ok(Transformed::yes(LogicalPlan::Projection(chosen)))
}

/// Checks that the offsets of a RANGE frame fit the type of the sort key. A plain number on a date
/// key is rewritten to days, because DataFusion would read it as months. This runs before type
/// coercion, when the offsets are still strings.
pub(super) fn check_offsets(window: &mut WindowFunctionParams, schema: &DFSchema) -> Result<()> {
    let key = window.order_by.first().filter(|_| !window.window_frame.can_accept_multi_orderby());
    let Some(Ok(key)) = key.map(|key| key.expr.get_type(schema)) else { return Ok(()) };
    for bound in [&mut window.window_frame.start_bound, &mut window.window_frame.end_bound] {
        let (WindowFrameBound::Preceding(ScalarValue::Utf8(Some(offset)))
        | WindowFrameBound::Following(ScalarValue::Utf8(Some(offset)))) = bound
        else {
            continue;
        };
        let is_number = offset.parse::<f64>().is_ok();
        match key {
            DataType::Date32 | DataType::Date64 if is_number => offset.push_str(" days"),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) if !is_number => {}
            DataType::Null | DataType::Dictionary(..) => {}
            _ if key.is_numeric() && is_number => {}
            _ => {
                let message = format!(
                    "a RANGE frame cannot add `{offset}` to its key. A number takes a number, a \
                     date days or an INTERVAL, and a timestamp an INTERVAL. To count rows, write \
                     ROWS"
                );
                return Err(Error::new(ErrorClass::DatatypeMismatch, message).into());
            }
        }
    }
    Ok(())
}

/// Rewrites the FILTER of a function that skips NULLs as a CASE around its argument. A window
/// with a FILTER is left to DataFusion's operator, which gives no access to the condition.
fn filter_as_nulls(call: &mut WindowFunction) -> Result<()> {
    let skips_nulls = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_))
        && SKIPPING_NULLS.contains(&call.fun.name());
    if let [value] = &mut call.params.args[..]
        && let Some(filter) = call.params.filter.take_if(|_| skips_nulls)
    {
        *value = when(*filter, std::mem::take(value)).end()?;
    }
    Ok(())
}

fn limit_offsets(frame: &mut WindowFrame) {
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        if let WindowFrameBound::Following(ScalarValue::UInt64(Some(rows)))
        | WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) = bound
            && frame.units != WindowFrameUnits::Range
        {
            *rows = MAX_OFFSET.min(*rows);
        }
    }
}
