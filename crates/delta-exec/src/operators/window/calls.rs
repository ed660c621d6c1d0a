//! Reads DataFusion's window expressions, and chooses how each is computed.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::frames::Bound;
use super::ordinals::can_shift;

/// The functions that have one ORDER BY.
#[derive(Debug, Clone)]
pub(super) struct Window {
    /// The keys that are not constant.
    pub(super) order_by: Vec<PhysicalSortExpr>,
    pub(super) calls: Vec<Call>,
    /// The arguments of all calls, and the keys that their frames read.
    pub(super) inputs: Vec<PhysicalExprRef>,
    pub(super) inputs_schema: SchemaRef,
    /// The columns of the rows that it reads.
    pub(super) rows_schema: SchemaRef,
    /// Those columns, and one for each call.
    pub(super) schema: SchemaRef,
    /// Which rows of each partition are wanted. Others may be returned as well.
    pub(super) top: Option<Top>,
}

/// The rows whose `rank` is at most `count`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Top {
    pub(super) rank: Rank,
    pub(super) count: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Call {
    pub(super) function: Function,
    /// Where its arguments are among the window's inputs.
    pub(super) arguments: Range<usize>,
    pub(super) frame: [Bound; 2],
    pub(super) field: FieldRef,
}

#[derive(Debug, Clone)]
pub(super) enum Function {
    Rank(Rank),
    PercentRank,
    CumeDist,
    Ntile(usize),
    Pick(Pick),
    Aggregate(Arc<AggregateFunctionExpr>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Rank {
    RowNumber,
    WithGaps,
    Dense,
}

/// The value of one row of the frame. For `lag` and `lead`, that is the rows before or after.
#[derive(Debug, Clone)]
pub(super) struct Pick {
    /// How many rows are passed over.
    pub(super) skip: usize,
    pub(super) is_from_end: bool,
    pub(super) ignores_nulls: bool,
    /// The result if the frame is too short.
    pub(super) default: ScalarValue,
}

impl Window {
    /// Returns `None` if one of `exprs` is left to DataFusion.
    pub(super) fn new(
        exprs: &[Arc<dyn WindowExpr>],
        rows_schema: SchemaRef,
        schema: SchemaRef,
    ) -> Option<Self> {
        let order_by = exprs.first()?.order_by();
        let mut inputs = Vec::new();
        let mut calls = Vec::new();
        for (expr, field) in exprs.iter().zip(&schema.fields()[rows_schema.fields().len()..]) {
            if expr.order_by() != order_by {
                return None;
            }
            let (function, own_frame) = match expr.as_any().downcast_ref() {
                Some(standard) => standard_function(standard, field.data_type())?,
                None => (aggregate_function(expr.as_ref())?, None),
            };
            let frame = own_frame.or_else(|| frame_of(expr.as_ref(), &rows_schema, &mut inputs))?;
            let first = inputs.len();
            match function {
                Function::Aggregate(_) => inputs.extend(expr.expressions()),
                Function::Pick(_) => inputs.push(expr.expressions().into_iter().next()?),
                _ => {}
            }
            let arguments = first..inputs.len();
            calls.push(Call { function, arguments, frame, field: Arc::clone(field) });
        }
        let field = |input: &PhysicalExprRef| {
            Some(Field::new("input", input.data_type(&rows_schema).ok()?, true))
        };
        let fields: Vec<_> = inputs.iter().map(field).collect::<Option<_>>()?;
        let inputs_schema = Arc::new(Schema::new(fields));
        let order_by = order_by.iter().filter(|key| !key.expr.is::<Literal>()).cloned().collect();
        Some(Self { order_by, calls, inputs, inputs_schema, rows_schema, schema, top: None })
    }

    pub(super) fn inputs_of(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = evaluate_expressions_to_arrays(&self.inputs, rows)?;
        let options = RecordBatchOptions::new()
            .with_row_count(Some(rows.num_rows()))
            .with_match_field_names(false);
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.inputs_schema), columns, &options)?)
    }
}

/// Whether the last field of `value` is as `text` says. DataFusion shows a window's FILTER and
/// IGNORE NULLS in no other way. If its text changes, windows go back to DataFusion's operators.
fn ends_with_field(value: &dyn Debug, text: &str) -> bool {
    format!("{value:?}").ends_with(&format!(" {text} }}"))
}

fn aggregate_function(expr: &dyn WindowExpr) -> Option<Function> {
    let any = expr.as_any();
    let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate =
        plain.or_else(|| any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))?;
    (ends_with_field(&expr, "filter: None") && !aggregate.expressions().is_empty())
        .then(|| Function::Aggregate(Arc::new(aggregate.clone())))
}

/// Also returns the frame, for a function that does not go by the one that the query gives.
fn standard_function(
    expr: &StandardWindowExpr,
    result: &DataType,
) -> Option<(Function, Option<[Bound; 2]>)> {
    let call = expr.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?;
    let constant = |index: usize| Some(call.args().get(index)?.downcast_ref::<Literal>()?.value());
    let integer = |index| i64::try_from(constant(index)?.cast_to(&DataType::Int64).ok()?).ok();
    let positive = |index| usize::try_from(integer(index)?).ok().filter(|number| *number > 0);
    let pick = |skip, is_from_end| {
        let is_set = |flag: &bool| ends_with_field(call, &format!("ignore_nulls: {flag}"));
        let ignores_nulls = [false, true].into_iter().find(is_set)?;
        Some(Pick { skip, is_from_end, ignores_nulls, default: result.try_into().ok()? })
    };
    let whole = |function| (function, Some([Bound::PartitionStart, Bound::PartitionEnd]));
    Some(match call.fun().name() {
        "row_number" => whole(Function::Rank(Rank::RowNumber)),
        "rank" => whole(Function::Rank(Rank::WithGaps)),
        "dense_rank" => whole(Function::Rank(Rank::Dense)),
        "percent_rank" => whole(Function::PercentRank),
        "cume_dist" => whole(Function::CumeDist),
        "ntile" => whole(Function::Ntile(positive(0)?)),
        "first_value" => (Function::Pick(pick(0, false)?), None),
        "last_value" => (Function::Pick(pick(0, true)?), None),
        "nth_value" => (Function::Pick(pick(positive(1)? - 1, false)?), None),
        name @ ("lag" | "lead") => {
            let offset = if call.args().len() > 1 { integer(1)? } else { 1 };
            let is_back = (offset > 0) == (name == "lag");
            let distance = usize::try_from(offset.unsigned_abs()).ok()?;
            let mut pick = pick(distance.saturating_sub(1), is_back)?;
            if let Some(default) = constant(2).filter(|default| !default.is_null()) {
                pick.default = default.cast_to(result).ok()?;
            }
            let frame = match offset {
                0 => {
                    pick.ignores_nulls = false;
                    [Bound::Rows(0), Bound::Rows(0)]
                }
                _ if is_back => [Bound::PartitionStart, Bound::Rows(-1)],
                _ => [Bound::Rows(1), Bound::PartitionEnd],
            };
            (Function::Pick(pick), Some(frame))
        }
        _ => return None,
    })
}

/// Returns the bounds of the frame, and adds the key that they read to `inputs`.
fn frame_of(
    expr: &dyn WindowExpr,
    schema: &Schema,
    inputs: &mut Vec<PhysicalExprRef>,
) -> Option<[Bound; 2]> {
    let frame = expr.get_window_frame();
    let counted = |offset| match frame.units {
        WindowFrameUnits::Rows => Bound::Rows(offset),
        WindowFrameUnits::Groups | WindowFrameUnits::Range => Bound::Groups(offset),
    };
    let mut bound = |bound: &WindowFrameBound| {
        let (offset, follows) = match bound {
            WindowFrameBound::CurrentRow => return Some(counted(0)),
            WindowFrameBound::Preceding(offset) => (offset, false),
            WindowFrameBound::Following(offset) => (offset, true),
        };
        match (frame.units, offset, expr.order_by()) {
            _ if offset.is_null() && follows => Some(Bound::PartitionEnd),
            _ if offset.is_null() => Some(Bound::PartitionStart),
            (WindowFrameUnits::Range, _, [PhysicalSortExpr { expr, options }]) => {
                can_shift(&expr.data_type(schema).ok()?, offset).then_some(())?;
                inputs.push(Arc::clone(expr));
                Some(Bound::Value {
                    key: inputs.len() - 1,
                    options: *options,
                    offset: offset.clone(),
                    is_added: follows != options.descending,
                })
            }
            (WindowFrameUnits::Rows | WindowFrameUnits::Groups, ScalarValue::UInt64(count), _) => {
                let count = isize::try_from((*count)?).unwrap_or(isize::MAX);
                Some(counted(if follows { count } else { -count }))
            }
            _ => None,
        }
    };
    Some([bound(&frame.start_bound)?, bound(&frame.end_bound)?])
}
