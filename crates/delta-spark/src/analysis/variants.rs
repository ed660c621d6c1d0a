//! Rejects comparing, grouping and sorting variants, as Spark does, because equal variants can have
//! different bytes.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan};
use delta_error::{Error, ErrorClass};

use crate::convert::variant::holds_variant;

fn check<'a>(keys: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Result<()> {
    if keys
        .into_iter()
        .any(|key| key.get_type(schema).is_ok_and(|key_type| holds_variant(&key_type)))
    {
        return Err(Error::new(
            ErrorClass::DatatypeMismatch,
            "VARIANT values cannot be compared, grouped or sorted. Cast them first, as in v:a::INT",
        )
        .into());
    }
    Ok(())
}

pub(crate) fn check_expr(expr: &Expr, schema: &DFSchema) -> Result<()> {
    // Do not ask for the type of an operand that is a binary expression or a literal. Neither is a
    // variant here, and `get_type` is slow on deep expressions.
    let may_be_variant = |expr: &&Expr| !matches!(expr, Expr::BinaryExpr(_) | Expr::Literal(..));
    match expr {
        Expr::BinaryExpr(binary) => {
            check([&*binary.left, &*binary.right].into_iter().filter(may_be_variant), schema)
        }
        Expr::InList(list) => check([&*list.expr], schema),
        Expr::InSubquery(test) => check([&*test.expr], schema),
        Expr::AggregateFunction(call)
            if call.params.distinct || ["min", "max"].contains(&call.func.name()) =>
        {
            check(&call.params.args, schema)
        }
        Expr::WindowFunction(call) => check(
            call.params.partition_by.iter().chain(call.params.order_by.iter().map(|key| &key.expr)),
            schema,
        ),
        _ => Ok(()),
    }
}

pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    match plan {
        LogicalPlan::Aggregate(aggregate) => check(&aggregate.group_expr, aggregate.input.schema()),
        LogicalPlan::Sort(sort) => {
            check(sort.expr.iter().map(|key| &key.expr), sort.input.schema())
        }
        LogicalPlan::Join(join) => check(join.on.iter().map(|(left, _)| left), join.left.schema()),
        LogicalPlan::Distinct(Distinct::All(input)) => check(
            &input.schema().columns().into_iter().map(Expr::Column).collect::<Vec<_>>(),
            input.schema(),
        ),
        _ => Ok(()),
    }
}
