//! AND, OR and NOT, and the tests for NULL and NaN.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{Expr, Operator, binary_expr, not};
use delta_error::Result;

use crate::expression::{Batch, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Predicates",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["and"],
            signatures: &["and(left BOOLEAN, right BOOLEAN, more BOOLEAN...)"],
            doc: "`left AND right` is false if either is false, and otherwise NULL if either is \
                  NULL.",
            examples: &[("true AND NULL", "NULL"), ("true AND NULL AND false", "false")],
            body: Body::Build(|call| Ok(join(call.args, Operator::And))),
        },
        Function {
            names: &["or"],
            signatures: &["or(left BOOLEAN, right BOOLEAN, more BOOLEAN...)"],
            doc: "`left OR right` is true if either is true, and otherwise NULL if either is NULL.",
            examples: &[("false OR NULL", "NULL"), ("false OR NULL OR true", "true")],
            body: Body::Build(|call| Ok(join(call.args, Operator::Or))),
        },
        Function {
            names: &["not", "!"],
            signatures: &["not(expr BOOLEAN)"],
            doc: "Returns the opposite of `expr`, or NULL if that is NULL.",
            examples: &[("NOT 1 > 2", "true")],
            body: Body::Build(|call| test(call, not)),
        },
        Function {
            names: &["isnull"],
            signatures: &["isnull(expr ANY)"],
            doc: "Returns `expr IS NULL`.",
            examples: &[("isnull(NULL)", "true"), ("isnull(array(NULL))", "false")],
            body: Body::Build(|call| test(call, Expr::is_null)),
        },
        Function {
            names: &["isnotnull"],
            signatures: &["isnotnull(expr ANY)"],
            doc: "Returns `expr IS NOT NULL`.",
            examples: &[("isnotnull('')", "true")],
            body: Body::Build(|call| test(call, Expr::is_not_null)),
        },
        Function {
            names: &["isnan"],
            signatures: &["isnan(expr DOUBLE|FLOAT) -> BOOLEAN"],
            doc: "Returns whether `expr` is NaN. The result for NULL is false.",
            examples: &[("isnan(float('nan'))", "true"), ("isnan(NULL)", "false")],
            body: Body::Kernel(is_nan),
        },
    ],
};

/// Joins `terms` in their order, as a balanced tree so that a long chain is not deep.
fn join(mut terms: Vec<Typed>, operator: Operator) -> Typed {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or_else(|| (operator == Operator::And).into());
    }
    let right = join(terms.split_off(terms.len().div_ceil(2)), operator);
    Typed::new(binary_expr(join(terms, operator).expr, operator, right.expr), Type::Boolean)
}

fn test(mut call: Call, build: fn(Expr) -> Expr) -> Result<Typed> {
    let [value] = call.take()?;
    Ok(Typed::new(build(value.expr), Type::Boolean))
}

fn is_nan(batch: &Batch) -> Result<ArrayRef> {
    let values = cast(&batch.array(0)?, &DataType::Float64)?;
    let found = values.as_primitive::<Float64Type>().iter().map(|own| own.is_some_and(f64::is_nan));
    Ok(Arc::new(BooleanArray::new(found.collect(), None)))
}
