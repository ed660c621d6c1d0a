//! Simplifies expressions by the few rewrites that hold for every value.
//!
//! DataFusion's simplifier has many more rewrites, and some mishandle NULL, fractions, the order of
//! CASE branches or volatile calls. No rewrite here relies on an expression being non-nullable.

mod comparisons;
mod logic;

use std::sync::{Arc, LazyLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{FieldMetadata, ScalarFunction};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, cast, when,
};
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::create_physical_expr;

use crate::exprs::{input_schema, rewrite_exprs};
use crate::once::with_reusable_value;

/// The maximum number of passes over an expression. One rewrite can enable another, as when a
/// function expands to a CASE on constants.
const MAX_ROUNDS: usize = 4;

/// Functions whose `simplify` method is skipped: it changes results, and they can run without it.
const NEVER_SIMPLIFIED: [&str; 3] = ["array_has", "log", "power"];

static NO_COLUMNS: LazyLock<DFSchema> = LazyLock::new(DFSchema::empty);

pub(super) fn rewrite(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let context = context(&plan, config)?;
    rewrite_exprs(plan, |expr| simplify(expr, &context))
}

/// The minimal form of [`rewrite`], for sessions without optimizations. It simplifies only function
/// calls, some of which cannot run otherwise, IN lists, casts and a LIMIT's bounds.
pub(super) fn expand_functions(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Limit(_)) {
        return rewrite(plan, config);
    }
    let context = context(&plan, config)?;
    rewrite_exprs(plan, |expr| {
        to_fixed_point(expr, |part| match part {
            Expr::ScalarFunction(_) | Expr::InList(_) | Expr::Cast(_) => step(part, &context),
            _ => Ok(Transformed::no(part)),
        })
    })
}

fn context(plan: &LogicalPlan, config: &dyn OptimizerConfig) -> Result<SimplifyContext> {
    Ok(SimplifyContext::builder()
        .with_schema(input_schema(plan)?)
        .with_config_options(config.options())
        .with_query_execution_start_time(config.query_execution_start_time())
        .build())
}

/// Folds the constants of a type-coerced expression, and expands the functions that cannot run
/// unsimplified, such as `coalesce`.
///
/// # Errors
///
/// Fails if the expression does not fit the context's schema. A constant that cannot be computed
/// stays, and fails only if a row reaches it.
pub fn simplify(expr: Expr, context: &SimplifyContext) -> Result<Expr> {
    to_fixed_point(expr, |part| step(part, context))
}

fn to_fixed_point(
    mut expr: Expr,
    step: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Expr> {
    for _ in 0..MAX_ROUNDS {
        let round = each_part(expr, &step)?;
        expr = round.data;
        if !round.transformed {
            break;
        }
    }
    Ok(expr)
}

/// Applies `step` to each node, bottom up. A chain of AND or of OR counts as one node, which keeps
/// the time linear in the chain's length.
#[recursive::recursive]
fn each_part(
    expr: Expr,
    step: &impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    operands(expr, step)?.transform_data(step)
}

/// Applies [`each_part`] to the operands of `expr`, or to all terms if `expr` is an AND or OR
/// chain.
#[recursive::recursive]
fn operands(
    expr: Expr,
    step: &impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    let chain = |expr: &Expr| match expr {
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => {
            Some(binary.op)
        }
        _ => None,
    };
    let own = chain(&expr);
    expr.map_children(|child| {
        if own.is_some() && chain(&child) == own {
            operands(child, step)
        } else {
            each_part(child, step)
        }
    })
}

/// Simplifies one node whose operands are already simplified.
fn step(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let rewritten = match expr {
        Expr::ScalarFunction(call) => function(call, context)?,
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => {
            logic::chain(binary, context.schema())
        }
        Expr::BinaryExpr(binary) => comparisons::binary(binary, context)?,
        Expr::Not(operand) => logic::negate(*operand),
        Expr::Case(case) => logic::case(case, context)?,
        Expr::Between(between) => Transformed::yes(comparisons::between(between, context)?),
        Expr::InList(list) => comparisons::in_list(list, context)?,
        Expr::AggregateFunction(call) => match call.func.simplify() {
            Some(simplify) => Transformed::no(simplify(call, context)?),
            None => Transformed::no(Expr::AggregateFunction(call)),
        },
        Expr::WindowFunction(call) => match call.simplify() {
            Some(simplify) => Transformed::no(simplify(*call, context)?),
            None => Transformed::no(Expr::WindowFunction(call)),
        },
        other => Transformed::no(other),
    };
    rewritten.transform_data(|expr| {
        Ok(constant(&expr, context).map_or(Transformed::no(expr), Transformed::yes))
    })
}

fn function(call: ScalarFunction, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    if NEVER_SIMPLIFIED.contains(&call.name()) {
        return Ok(Transformed::no(Expr::ScalarFunction(call)));
    }
    // DataFusion's expansion would evaluate a volatile argument twice: for the null test and for
    // the result.
    if let ("coalesce" | "nvl", [first, rest @ ..]) = (call.name(), call.args.as_slice())
        && !rest.is_empty()
        && call.args.iter().any(Expr::is_volatile)
    {
        let rest = match rest {
            [last] => last.clone(),
            _ => call.func.call(rest.to_vec()),
        };
        let choice = |first: Expr| when(first.clone().is_not_null(), first).otherwise(rest);
        return with_reusable_value(first.clone(), context.schema(), choice).map(Transformed::yes);
    }
    let expanded = match call.func.simplify(call.args.clone(), context)? {
        ExprSimplifyResult::Simplified(expanded) => expanded,
        ExprSimplifyResult::Original(_) => return Ok(Transformed::no(Expr::ScalarFunction(call))),
    };
    // The enclosing expressions were coerced for the call's return type, so keep that type.
    let declared = Expr::ScalarFunction(call).get_type(context.schema())?;
    Ok(Transformed::yes(if expanded.get_type(context.schema())? == declared {
        expanded
    } else {
        cast(expanded, declared)
    }))
}

/// Evaluates a node whose operands are all literals. Returns `None` if the node is not constant or
/// its evaluation fails.
fn constant(expr: &Expr, context: &SimplifyContext) -> Option<Expr> {
    let mut operands = 0;
    let all_literals = expr.apply_children(|operand| {
        operands += 1;
        Ok(operand.as_literal().map_or(TreeNodeRecursion::Stop, |_| TreeNodeRecursion::Continue))
    });
    let is_computable = match expr {
        Expr::ScalarFunction(_) => !expr.is_volatile_node(),
        Expr::AggregateFunction(_)
        | Expr::WindowFunction(_)
        | Expr::Alias(_)
        | Expr::GroupingSet(_)
        | Expr::Lambda(_)
        | Expr::Unnest(_) => false,
        _ => operands > 0,
    };
    if !is_computable || all_literals.ok()? == TreeNodeRecursion::Stop {
        return None;
    }
    evaluate(expr, context).ok().flatten()
}

fn evaluate(expr: &Expr, context: &SimplifyContext) -> Result<Option<Expr>> {
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(Arc::clone(context.config_options()));
    let compiled =
        create_physical_expr(expr, &NO_COLUMNS, &properties, &PhysicalPlanningContext::default())?;
    let row = RecordBatch::try_new_with_options(
        Arc::new(Schema::empty()),
        Vec::new(),
        &RecordBatchOptions::new().with_row_count(Some(1)),
    )?;
    let value = match compiled.evaluate(&row)? {
        ColumnarValue::Scalar(value) => value,
        ColumnarValue::Array(values) if values.len() == 1 => {
            ScalarValue::try_from_array(&values, 0)?
        }
        ColumnarValue::Array(_) => return Ok(None),
    };
    let field = compiled.return_field(row.schema_ref())?;
    let value = if value.data_type() == *field.data_type() {
        value
    } else {
        value.cast_to(field.data_type())?
    };
    let metadata = (!field.metadata().is_empty()).then(|| FieldMetadata::from(field.metadata()));
    Ok(Some(Expr::Literal(value, metadata)))
}
