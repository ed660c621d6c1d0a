//! CASE, and the functions that choose among their arguments.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, nullif, or_kleene};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Case, Expr, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::functions::normalize_floats;

use super::comparisons::{check_orderable, compare, comparison_type};
use super::sharing::can_copy;
use crate::builtins::strings::decode_bytes;
use crate::convert::cast_kernel::{Mode, cast_as};
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Conditions",
    kind: Kind::Scalar,
    kernels: &[FIRST_KNOWN, NULL_IF],
    functions: &[
        Function {
            names: &["case", "when"],
            signatures: &["when(condition ANY, result ANY, more ANY...)"],
            doc: "`CASE WHEN condition THEN result .. [ELSE other] END` returns the result of the \
                  first condition that is true, or else `other` or NULL. `CASE value WHEN item \
                  THEN ..` tests `value = item`. No other result is computed.",
            examples: &[
                ("CASE WHEN 1 > 2 THEN 1 / 0 WHEN 2 > 1 THEN 5 END", "5.0"),
                ("CASE 3 WHEN 1 THEN 'one' WHEN 3.0 THEN 'three' ELSE 'many' END", "three"),
            ],
            body: Body::Build(|call| {
                let (branches, otherwise) = in_pairs(call.args);
                call.cx.case(None, branches, otherwise)
            }),
        },
        Function {
            names: &["if", "iff"],
            signatures: &["if(condition BOOLEAN, then ANY, otherwise ANY)"],
            doc: "Returns `then` if `condition` is true, and `otherwise` if it is false or NULL.",
            examples: &[("if(2 > 1, 'yes', 'no')", "yes"), ("if(NULL, 1, 2.5)", "2.5")],
            body: Body::Build(|mut call| {
                let [condition, then, otherwise] = call.take()?;
                call.cx.case(None, vec![(condition, then)], Some(otherwise))
            }),
        },
        Function {
            names: &["coalesce"],
            signatures: &["coalesce(expr ANY, more ANY...)"],
            doc: "Returns the first argument that is not NULL. Later ones are not computed.",
            examples: &[("coalesce(NULL, 4, 1 / 0)", "4.0"), ("coalesce(NULL, NULL)", "NULL")],
            body: Body::Build(coalesce),
        },
        Function {
            names: &["nvl", "ifnull"],
            signatures: &["nvl(expr ANY, otherwise ANY)"],
            doc: "Returns `expr`, or `otherwise` if that is NULL.",
            examples: &[("nvl(NULL, 'none')", "none")],
            body: Body::Build(coalesce),
        },
        Function {
            names: &["nvl2"],
            signatures: &["nvl2(expr ANY, then ANY, otherwise ANY)"],
            doc: "Returns `then` if `expr` is not NULL, and `otherwise` if it is.",
            examples: &[("nvl2(0, 'set', 'unset')", "set")],
            body: Body::Build(|mut call| {
                let [value, then, otherwise] = call.take()?;
                call.cx.case(None, vec![(is_known(value), then)], Some(otherwise))
            }),
        },
        Function {
            names: &["zeroifnull"],
            signatures: &["zeroifnull(input ANY)"],
            doc: "Returns `input`, or 0 if that is NULL.",
            examples: &[("zeroifnull(CAST(NULL AS DOUBLE))", "0.0")],
            body: Body::Build(|call| coalesce(with_zero(call))),
        },
        Function {
            names: &["nullif"],
            signatures: &["nullif(left ANY, right ANY)"],
            doc: "Returns NULL if `left = right`, and otherwise `left`.",
            examples: &[("nullif('n/a', 'n/a')", "NULL"), ("nullif(3, 3.5)", "3")],
            body: Body::Build(null_if),
        },
        Function {
            names: &["nullifzero"],
            signatures: &["nullifzero(input ANY)"],
            doc: "Returns NULL if `input` is 0, and otherwise `input`.",
            examples: &[("nullifzero(0.00)", "NULL"), ("nullifzero(7)", "7")],
            body: Body::Build(|call| null_if(with_zero(call))),
        },
        Function {
            names: &["nanvl"],
            signatures: &["nanvl(expr DOUBLE|FLOAT, otherwise DOUBLE|FLOAT|VOID)"],
            doc: "Returns `expr`, or `otherwise` if that is NaN.",
            examples: &[("nanvl(double('NaN'), 0)", "0.0"), ("nanvl(NULL, 0)", "NULL")],
            body: Body::Build(|mut call| {
                let cx = call.cx;
                let [value, otherwise] = call.take()?;
                cx.share([value], |[value]| {
                    let is_nan = cx.call("isnan", [value.clone()])?;
                    cx.case(None, vec![(is_nan, otherwise)], Some(value))
                })
            }),
        },
        Function {
            names: &["greatest"],
            signatures: &["greatest(first ANY, more ANY...)"],
            doc: "Returns the greatest argument that is not NULL.",
            examples: &[("greatest(3, NULL, 7.5)", "7.5")],
            body: Body::Prepared(ordered_type, |batch| extreme(batch, Operator::Gt)),
        },
        Function {
            names: &["least"],
            signatures: &["least(first ANY, more ANY...)"],
            doc: "Returns the least argument that is not NULL.",
            examples: &[("least('pear', NULL, 'fig')", "fig"), ("least(NULL, NULL)", "NULL")],
            body: Body::Prepared(ordered_type, |batch| extreme(batch, Operator::Lt)),
        },
        Function {
            names: &["decode"],
            signatures: &[
                "decode(bin ANY, charset ANY)",
                "decode(expr ANY, search ANY, result ANY, more ANY...)",
            ],
            doc: "With two arguments, reads the bytes `bin` as text in the character set `charset`. \
                  With more, returns the `result` after the first `search` that equals `expr`, \
                  where NULL equals NULL. A last argument without a partner is the default.",
            examples: &[
                ("decode(X'6869', 'UTF-8')", "hi"),
                ("decode(NULL, 1, 'one', NULL, 'unknown', 'many')", "unknown"),
            ],
            body: Body::Build(decode),
        },
    ],
};

/// `coalesce` for arguments that cannot fail, which it computes for all rows.
const FIRST_KNOWN: Kernel = Kernel::new("first_known", |batch| {
    (1..batch.arity()).try_fold(batch.array(0)?, |known, index| {
        Ok(zip(&is_null(&known)?, &batch.array(index)?, &known)?)
    })
})
.cheap();

/// `nullif`, which compares in the type of its second argument.
const NULL_IF: Kernel = Kernel::new("null_if", |batch| {
    let values = batch.array(0)?;
    let mode = Mode { or_null: false, zone: batch.time_zone() };
    let comparable = cast_as(&values, batch.ty(0), batch.ty(1), mode)?;
    Ok(nullif(&values, &test(&comparable, Operator::Eq, &batch.array(1)?)?)?)
})
.cheap();

impl Context<'_> {
    /// Plans `CASE [operand] WHEN .. THEN .. [ELSE otherwise] END`.
    ///
    /// # Errors
    /// If the types do not agree.
    pub fn case(
        &self,
        operand: Option<Typed>,
        branches: Vec<(Typed, Typed)>,
        otherwise: Option<Typed>,
    ) -> Result<Typed> {
        let tested = operand.as_ref().map_or(Type::Boolean, |operand| operand.ty.clone());
        if let Some(operand) = &operand {
            // DataFusion's own form needs one type for all items, and compares their bits.
            let is_plain = tested.is_atomic() && !tested.is_floating() && !tested.has_collation();
            let fits = |item| comparison_type(operand, item).is_ok_and(|ty| ty == tested);
            if !is_plain || !branches.iter().all(|(item, _)| fits(item)) {
                return search(self, operand.clone(), Operator::Eq, branches, otherwise);
            }
        }
        let (tests, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        let is_condition = |test: &&Typed| matches!(test.ty, Type::Boolean | Type::Null);
        if let Some(test) = tests.iter().find(|test| operand.is_none() && !is_condition(test)) {
            let message = format!("the condition after WHEN must be a boolean, not {}", test.ty);
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
        results.extend(otherwise);
        let (results, ty) = self.unify(results, "the results of CASE or `if`")?;
        let mut results = results.into_iter().map(|result| Box::new(result.expr));
        let branches = tests.into_iter().zip(results.by_ref());
        let branches =
            branches.map(|(test, result)| Ok((Box::new(self.cast(test, &tested)?.expr), result)));
        let branches: Vec<_> = branches.collect::<Result<_>>()?;
        // To learn whether a CASE can be NULL, DataFusion studies its conditions, in a time that
        // doubles with each CASE that is nested in them. It does not if there is an operand.
        let is_deep = branches.iter().any(|(test, _)| has_case_in_condition(test));
        let operand = operand.or_else(|| is_deep.then(|| true.into()));
        let operand = operand.map(|operand| Box::new(operand.expr));
        let case = Expr::Case(Case::new(operand, branches, results.next()));
        Ok(self.with_null_fields(Typed::new(case, ty)))
    }
}

/// Returns whether `expr` has a CASE with another CASE in one of its conditions.
fn has_case_in_condition(expr: &Expr) -> bool {
    let has = |expr: &Expr, test: &dyn Fn(&Case) -> bool| {
        expr.exists(|part| Ok(matches!(part, Expr::Case(case) if test(case)))).unwrap_or(true)
    };
    has(expr, &|outer| outer.when_then_expr.iter().any(|(test, _)| has(test, &|_| true)))
}

/// Plans a CASE whose conditions compare `value` with the first of each pair in `branches`.
fn search(
    cx: &Context,
    value: Typed,
    operator: Operator,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
) -> Result<Typed> {
    cx.share([value], |[value]| {
        let branch = |(item, result)| Ok((compare(cx, value.clone(), operator, item)?, result));
        cx.case(None, branches.into_iter().map(branch).collect::<Result<_>>()?, otherwise)
    })
}

/// Returns `values` in pairs, and the last one if it has no partner.
fn in_pairs(mut values: Vec<Typed>) -> (Vec<(Typed, Typed)>, Option<Typed>) {
    let last = if values.len().is_multiple_of(2) { None } else { values.pop() };
    let mut values = values.into_iter();
    (std::iter::from_fn(|| values.next().zip(values.next())).collect(), last)
}

fn decode(mut call: Call) -> Result<Typed> {
    if call.signature == 0 {
        return decode_bytes(call);
    }
    let value = call.args.remove(0);
    let (branches, default) = in_pairs(call.args);
    // Spark's own default is a NULL string, which has a say in the result's type.
    let default = default.map_or_else(|| call.cx.null(Type::String), Ok)?;
    search(call.cx, value, Operator::IsNotDistinctFrom, branches, Some(default))
}

fn with_zero(mut call: Call) -> Call {
    call.args.push(0.into());
    call
}

fn is_known(value: Typed) -> Typed {
    Typed::new(value.expr.is_not_null(), Type::Boolean)
}

fn coalesce(mut call: Call) -> Result<Typed> {
    let cx = call.cx;
    let ty = call.unify()?;
    let mut values = call.args;
    let mut result = values.pop().unwrap_or_else(Typed::null);
    // From the last argument to the first, a run of small ones becomes one CASE.
    while let Some(value) = values.pop() {
        let cannot_fail = matches!(result.expr, Expr::Literal(..) | Expr::Column(_));
        result = if can_copy(&value.expr) {
            let start = values.iter().rposition(|own| !can_copy(&own.expr)).map_or(0, |at| at + 1);
            let run = values.drain(start..).chain([value]);
            cx.case(None, run.map(|own| (is_known(own.clone()), own)).collect(), Some(result))?
        } else if cannot_fail && ty != Type::Null {
            cx.kernel(FIRST_KNOWN, [value, result], ty.clone())
        } else {
            cx.share([value], |[value]| {
                cx.case(None, vec![(is_known(value.clone()), value)], Some(result))
            })?
        };
    }
    Ok(result)
}

fn null_if(mut call: Call) -> Result<Typed> {
    let [value, other] = call.take()?;
    let common = comparison_type(&value, &other)?;
    let other = call.cx.cast(other, &common)?;
    let ty = value.ty.clone();
    Ok(if ty == Type::Null { value } else { call.cx.kernel(NULL_IF, [value, other], ty) })
}

fn ordered_type(call: &mut Call) -> Result<Type> {
    let ty = call.unify()?;
    check_orderable(&ty)?;
    Ok(ty)
}

fn test(left: &ArrayRef, operator: Operator, right: &ArrayRef) -> Result<BooleanArray> {
    let [left_values, right_values] = [normalize_floats(left)?, normalize_floats(right)?];
    let result = apply_cmp(operator, &left_values.into(), &right_values.into())?;
    Ok(result.into_array(left.len())?.as_boolean().clone())
}

/// Returns the argument that `beats` all others. Among equal ones, such as 0.0 and -0.0, that is
/// the first.
fn extreme(batch: &Batch, beats: Operator) -> Result<ArrayRef> {
    if *batch.result_type() == Type::Null {
        return batch.array(0);
    }
    (1..batch.arity()).try_fold(batch.array(0)?, |best, index| {
        let next = batch.array(index)?;
        let is_better = or_kleene(&test(&next, beats, &best)?, &is_null(&best)?)?;
        Ok(zip(&is_better, &next, &best)?)
    })
}
