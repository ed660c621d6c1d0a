//! Rewrites a logical plan bottom-up to follow Spark's rules, so that each node sees the final
//! types of its inputs.

mod set_operations;
mod sorted_input;
mod variants;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{
    Transformed, TransformedResult, TreeNode, TreeNodeRecursion, TreeNodeRewriter,
};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Cast, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Subquery, TryCast, Union, Values,
    lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use delta_error::{Error, ErrorClass};

use crate::convert::variant::is_variant;
use crate::expr::casts::{self, cast_to};
use crate::expr::coercion::{common_type, match_both_zeros, unify, unify_operands};
use crate::expr::elements::null_fields;
use crate::expr::{aggregates, arithmetic, overloads};
use crate::types::{name_of, timestamp};

/// The name of a marker function that wraps each cell of VALUES, so that the analysis can tell the
/// casts that DataFusion adds (outside the marker) from the user's (inside it).
pub const VALUES_CELL: &str = "values_cell";
/// The name of a marker function that replaces [`VALUES_CELL`] when the VALUES are written straight
/// into a table. It also hides the cells' types from DataFusion, which would reject some mixtures
/// of types in one column.
pub const STORED_CELL: &str = "stored_cell";

/// The name of a marker function that wraps a cast, with the target type as a second argument to
/// make the expression's name unique. The analysis removes the marker.
///
/// DataFusion names a cast after its operand, so `min(x)` and `min(CAST(x AS DATE))` would
/// otherwise be the same column.
///
/// The marker also wraps subqueries, to give them unique names. And it reports an unsigned operand
/// as `Int64`, so that DataFusion allows negating it.
pub const NAMED_CAST: &str = "named_cast";

/// Rewrites a plan to use Spark's type coercion, casts, arithmetic and function results.
/// `time_zone` is the session's time zone.
///
/// # Errors
///
/// Fails if the plan is invalid under Spark's rules, for example because of a cast that is not
/// allowed or operands that cannot be compared.
pub fn analyze(plan: LogicalPlan, time_zone: &str) -> Result<LogicalPlan> {
    // `grouping(e)` finds its key by comparing expressions, so resolve it before rewriting them.
    let plan = ResolveGroupingFunction::new().analyze(plan, &ConfigOptions::default())?;
    Analysis { time_zone, outer: Vec::new(), stored_as: None }.plan(plan)
}

/// Like [`analyze`], for a plan that consists only of VALUES, but casts each cell directly to its
/// target column in `types`. A column whose entry is `None` gets its cells' common type.
///
/// Casting to a common type first could lose digits, and cells such as `'x'` and `1` have no common
/// type.
///
/// # Errors
///
/// Fails where [`analyze`] does, or if a cell's type cannot be stored in its target column.
pub fn analyze_values_as(
    plan: LogicalPlan,
    types: &[Option<Field>],
    time_zone: &str,
) -> Result<LogicalPlan> {
    Analysis { time_zone, outer: Vec::new(), stored_as: Some(types) }.plan(plan)
}

struct Analysis<'a> {
    time_zone: &'a str,
    /// The input schemas of the enclosing queries, innermost last.
    outer: Vec<DFSchemaRef>,
    /// The target columns for the cells of VALUES. See [`analyze_values_as`].
    stored_as: Option<&'a [Option<Field>]>,
}

impl Analysis<'_> {
    /// Returns the analysis for a subquery that can refer to the outer columns in `schema`.
    fn inside(&self, schema: DFSchemaRef) -> Self {
        Self {
            time_zone: self.time_zone,
            outer: [self.outer.as_slice(), &[schema]].concat(),
            stored_as: None,
        }
    }

    #[recursive::recursive]
    fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        // The right side of a lateral join can refer to the columns of the left side.
        let mut left: Option<DFSchemaRef> = None;
        let is_join = matches!(plan, LogicalPlan::Join(_));
        let declared = Arc::clone(plan.schema());
        let plan = plan.map_children(|child| {
            let child = match left.take().filter(|_| is_join) {
                Some(left) => self.inside(left).plan(child)?,
                None => self.plan(child)?,
            };
            left = Some(Arc::clone(child.schema()));
            Ok(Transformed::yes(child))
        });
        let plan = plan.data()?;
        variants::check_plan(&plan)?;
        match plan {
            plan @ LogicalPlan::TableScan(_) => Ok(plan),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::Union(union) => self.union(union),
            // The recursive query's work table already has its column types, so both terms must
            // keep them.
            plan @ LogicalPlan::RecursiveQuery(_) => {
                plan.map_children(|term| keep_types(term, &declared).map(Transformed::yes)).data()
            }
            plan => match self.expressions_of(plan)? {
                LogicalPlan::Join(join) => set_operations::pair_duplicates(join),
                LogicalPlan::Aggregate(all) => {
                    aggregates::finish(sorted_input::preserve_order(all)?)
                }
                plan => aggregates::finish(plan),
            },
        }
    }

    fn expressions_of(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = Arc::new(merge_schema(&plan.inputs()));
        let names = NamePreserver::new(&plan);
        let rewrite = |expr: Expr| {
            let name = names.save(&expr);
            let expr = self.expr(expr, &schema)?;
            Ok(Transformed::yes(name.restore(expr)))
        };
        plan = plan
            .map_expressions(|expr| {
                if matches!(expr, Expr::GroupingSet(_)) {
                    expr.map_children(rewrite)
                } else {
                    rewrite(expr)
                }
            })
            .data()?;
        if let LogicalPlan::Join(join) = &mut plan {
            join.on
                .iter_mut()
                .try_for_each(|(left, right)| unify([left, right], &schema, self.time_zone))?;
        }
        TypeCoercionRewriter::new(&schema).coerce_plan(plan)?.recompute_schema()
    }

    fn values(&self, Values { schema, values }: Values) -> Result<LogicalPlan> {
        let empty = Arc::new(DFSchema::empty());
        let cell = |cell| self.expr(unwrapped(cell), &empty).and_then(without_subquery);
        let mut rows = values
            .into_iter()
            .map(|row| row.into_iter().map(cell).collect())
            .collect::<Result<Vec<Vec<_>>>>()?;
        let mut fields = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let mut types = rows
                .iter()
                .map(|row| row[index].get_type(empty.as_ref()))
                .collect::<Result<Vec<_>>>()?;
            types.dedup();
            let stored = self.stored_as.and_then(|types| types.get(index)?.as_ref());
            let Some(common) = stored
                .map(|column| column.data_type().clone())
                .or_else(|| common_type(&types, self.time_zone))
                .or_else(|| type_union_resolution(&types))
            else {
                return Err(Error::new(
                    ErrorClass::InvalidInlineTable,
                    format!("the values in column {} of VALUES have no common type", index + 1),
                )
                .into());
            };
            for row in &mut rows {
                let cell = std::mem::take(&mut row[index]);
                row[index] = match stored {
                    Some(column) => casts::store_as(cell, &common, &empty, column.name())?,
                    None => cast_to(cell, &common, &empty)?,
                };
            }
            fields.push(Field::new(field.name(), common, true));
        }
        Ok(LogicalPlan::Values(Values {
            schema: Arc::new(DFSchema::from_unqualified_fields(
                fields.into(),
                schema.metadata().clone(),
            )?),
            values: rows,
        }))
    }

    fn union(&self, Union { inputs, schema }: Union) -> Result<LogicalPlan> {
        let common = (0..schema.fields().len()).map(|index| {
            let types: Vec<_> = inputs
                .iter()
                .map(|input| input.schema().field(index).data_type().clone())
                .collect();
            common_type(&types, self.time_zone)
        });
        let common: Vec<_> = common.collect();
        let inputs = inputs
            .into_iter()
            .map(|input| with_types(Arc::unwrap_or_clone(input), &common).map(Arc::new));
        TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(
            inputs.collect::<Result<_>>()?,
        )?)
    }

    fn expr(&self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        let lambdas_last = |expr| match expr {
            // A lambda's parameters take their types from the call's other arguments, so rewrite
            // the lambdas last.
            Expr::HigherOrderFunction(_) => {
                let of_kind = |lambda| {
                    move |argument: Expr| {
                        if matches!(argument, Expr::Lambda(_)) == lambda {
                            self.expr(argument, schema).map(Transformed::yes)
                        } else {
                            Ok(Transformed::no(argument))
                        }
                    }
                };
                let expr = expr.map_children(of_kind(false))?.data;
                let expr = expr.clone().resolve_lambda_variables(schema).data().unwrap_or(expr);
                Ok(Transformed::new(
                    expr.map_children(of_kind(true))?.data,
                    true,
                    TreeNodeRecursion::Jump,
                ))
            }
            _ => Ok(Transformed::no(expr)),
        };
        expr.transform_down_up(lambdas_last, |expr| self.node(expr, schema).map(Transformed::yes))
            .data()
    }

    /// Rewrites one expression whose children have already been rewritten.
    fn node(&self, mut expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        variants::check_expr(&expr, schema)?;
        unify_operands(&mut expr, schema, self.time_zone)?;
        match &mut expr {
            Expr::Literal(value, _) => return literal(value).map(|typed| typed.map_or(expr, lit)),
            Expr::OuterReferenceColumn(field, column) => {
                if let Some((_, current)) = self
                    .outer
                    .iter()
                    .rev()
                    .find_map(|schema| schema.qualified_field_from_column(column).ok())
                {
                    *field = Arc::clone(current);
                }
            }
            Expr::Cast(Cast { expr, field }) => {
                return cast_to(std::mem::take(expr), field.data_type(), schema);
            }
            Expr::TryCast(TryCast { expr, field }) => {
                return casts::plan(std::mem::take(expr), field.data_type(), true, schema);
            }
            Expr::Negative(value) => return arithmetic::negate(std::mem::take(value), schema),
            Expr::BinaryExpr(binary) if binary.op.is_numerical_operators() => {
                let operands = [&mut binary.left, &mut binary.right]
                    .map(|operand| Box::new(std::mem::take(operand.as_mut())));
                let [left, right] = operands;
                expr = arithmetic::plan(
                    datafusion::logical_expr::BinaryExpr::new(left, binary.op, right),
                    schema,
                )?;
                if !matches!(expr, Expr::BinaryExpr(_)) {
                    return Ok(expr);
                }
            }
            Expr::InList(list) => match_both_zeros(&mut list.list),
            Expr::ScalarFunction(call) if call.name() == NAMED_CAST => {
                return Ok(call.args.swap_remove(0));
            }
            Expr::ScalarFunction(call) => {
                if let Some(other) = overloads::resolve(call, schema)? {
                    return other.rewrite(&mut TypeCoercionRewriter::new(schema)).data();
                }
            }
            Expr::ScalarSubquery(subquery) | Expr::Exists(Exists { subquery, .. }) => {
                self.subquery(subquery, schema)?;
            }
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
                self.subquery(subquery, schema)?;
                let types = [
                    expr.get_type(schema.as_ref())?,
                    subquery.subquery.schema().field(0).data_type().clone(),
                ];
                if let Some(common) = common_type(&types, self.time_zone) {
                    **expr = cast_to(std::mem::take(expr), &common, schema)?;
                    subquery.subquery =
                        Arc::new(with_types(subquery.subquery.as_ref().clone(), &[Some(common)])?);
                }
            }
            Expr::WindowFunction(call) => {
                delta_exec::analyzer::make_window_keys_comparable(&mut call.params, schema, true)?
            }
            // DataFusion answers `count(1)` from statistics only if the 1 is an `Int64`.
            Expr::AggregateFunction(call)
                if call.func.name() == "count" && call.params.args == [lit(1_i32)] =>
            {
                call.params.args = vec![lit(1_i64)]
            }
            _ => {}
        }
        let coerced = TypeCoercionRewriter::new(schema).f_up(expr)?.data;
        let coerced = coerced.map_children(|child| match child {
            Expr::Cast(Cast { expr, field }) => Ok(Transformed::yes(
                cast_to(expr.as_ref().clone(), field.data_type(), schema)
                    .unwrap_or(Expr::Cast(Cast { expr, field })),
            )),
            _ => Ok(Transformed::no(child)),
        });
        self.function_result(coerced.data()?, schema)
    }

    fn subquery(&self, subquery: &mut Subquery, schema: &DFSchemaRef) -> Result<()> {
        let plan = self.inside(Arc::clone(schema)).plan(subquery.subquery.as_ref().clone())?;
        subquery.outer_ref_columns = plan.all_out_ref_exprs();
        subquery.subquery = Arc::new(plan);
        Ok(())
    }

    /// Adjusts the result of a scalar function or CASE to Spark's types and values.
    ///
    /// A function's timestamp becomes microseconds, its unsigned integer becomes BIGINT, and its
    /// NaN loses the sign. For both functions and CASE, the fields of a NULL struct become NULL.
    fn function_result(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let may_hide_fields = match &expr {
            Expr::ScalarFunction(call) => {
                !["get_field", "named_struct", "null_fields"].contains(&call.name())
            }
            other => matches!(other, Expr::Case(_)),
        };
        if may_hide_fields
            && matches!(expr.get_type(schema)?, to @ DataType::Struct(_) if !is_variant(&to))
        {
            return Ok(null_fields(expr));
        }
        let Expr::ScalarFunction(call) = &expr else { return Ok(expr) };
        let is_field_access = call.name() == "get_field";
        match expr.get_type(schema)? {
            DataType::Timestamp(unit, zone) if unit != TimeUnit::Microsecond => {
                let takes_ntz = call.args.iter().any(|argument| match argument {
                    Expr::Cast(cast) => {
                        matches!(cast.expr.get_type(schema), Ok(DataType::Timestamp(_, None)))
                    }
                    _ => matches!(argument.get_type(schema), Ok(DataType::Timestamp(_, None))),
                });
                let to = if zone.is_none() && takes_ntz {
                    DataType::Timestamp(TimeUnit::Microsecond, None)
                } else {
                    timestamp(self.time_zone)
                };
                cast_to(expr, &to, schema)
            }
            unsigned if unsigned.is_unsigned_integer() => cast_to(expr, &DataType::Int64, schema),
            float if float.is_floating() && !is_field_access && call.name() != "plain_nan" => {
                Ok(arithmetic::plain_nan(expr))
            }
            _ => Ok(expr),
        }
    }
}

/// Converts a numeric literal to the type that Spark gives it, or returns `None` to keep
/// DataFusion's type.
fn literal(value: &ScalarValue) -> Result<Option<ScalarValue>> {
    Ok(match value {
        ScalarValue::Int64(Some(number)) => i32::try_from(*number).ok().map(ScalarValue::from),
        ScalarValue::UInt64(Some(number)) => {
            Some(ScalarValue::Decimal128(Some((*number).into()), number.to_string().len() as u8, 0))
        }
        ScalarValue::Decimal256(..) => {
            return plan_err!(
                "a decimal has at most 38 digits. \
                 Write a longer number with an exponent, as in 1e40"
            );
        }
        _ => None,
    })
}

fn without_subquery(cell: Expr) -> Result<Expr> {
    if cell.exists(|expr| {
        Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
    })? {
        return Err(Error::new(
            ErrorClass::InvalidInlineTable,
            "VALUES cannot hold a subquery. Use SELECT instead",
        )
        .into());
    }
    Ok(cell)
}

/// Strips the marker function, and any casts that DataFusion put around it, from a cell of VALUES.
fn unwrapped(cell: Expr) -> Expr {
    match cell {
        Expr::Cast(cast) => unwrapped(*cast.expr),
        Expr::ScalarFunction(mut call) if [VALUES_CELL, STORED_CELL].contains(&call.name()) => {
            call.args.pop().unwrap_or_default()
        }
        other => other,
    }
}

/// Casts each of a plan's columns to its entry in `types`. `None` leaves the column unchanged.
fn with_types(plan: LogicalPlan, types: &[Option<DataType>]) -> Result<LogicalPlan> {
    if types.iter().all(Option::is_none) {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().zip(types).map(|(column, to)| match to {
        Some(to) => Ok(cast_to(Expr::Column(column.clone()), to, plan.schema())?
            .alias_qualified(column.relation, column.name)),
        None => Ok(Expr::Column(column)),
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

/// Casts one term of a recursive query to the query's `declared` column types. Fails if that would
/// turn a float or decimal into an integer.
fn keep_types(term: LogicalPlan, declared: &DFSchema) -> Result<LogicalPlan> {
    for (field, declared) in term.schema().fields().iter().zip(declared.fields()) {
        if declared.data_type().is_integer()
            && field.data_type().is_numeric()
            && !field.data_type().is_integer()
        {
            let message = format!(
                "the recursive column `{}` starts as an integer and becomes {}. \
                 Cast its first value",
                declared.name(),
                name_of(field.data_type())
            );
            return Err(Error::new(ErrorClass::DatatypeMismatch, message).into());
        }
    }
    with_types(
        term,
        &declared.fields().iter().map(|field| Some(field.data_type().clone())).collect::<Vec<_>>(),
    )
}
