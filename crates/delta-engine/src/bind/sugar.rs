//! Rewrites Spark's syntax into syntax that DataFusion plans.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DataType, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, GroupByExpr, GroupByWithModifier, OrderByExpr, OrderByKind,
    Query, Select, SelectItem, SetExpr, TableAliasColumnDef, TableFactor, TimezoneInfo,
    UnaryOperator, Value, VisitorMut,
};
use delta_error::{Error, Result};
use delta_spark::{self, call};
use delta_syntax::{parse_query, walk_mut};

use super::{VisitControl, aggregate_calls, break_on_error, into_result, variant_paths};

/// Rewrites the Spark syntax in `query`. Set `is_stored` if the query is a VALUES list that is
/// inserted directly into a table.
pub(super) fn rewrite(query: &mut Query, is_stored: bool) -> Result<()> {
    into_result(walk_mut(query, &mut Sugar { is_stored, depth: 0 }))
}

struct Sugar {
    is_stored: bool,
    /// The number of queries that enclose the node being visited.
    depth: usize,
}

impl VisitorMut for Sugar {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> VisitControl {
        if let Some(filter) = &mut select.selection {
            break_on_error(rewrite_row_in(filter))?;
        }
        break_on_error(rewrite_rollup(&mut select.group_by))
    }

    fn pre_visit_query(&mut self, _: &mut Query) -> VisitControl {
        self.depth += 1;
        VisitControl::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> VisitControl {
        self.depth -= 1;
        number_order_by_all(query);
        let marker = if self.is_stored && self.depth == 0 {
            delta_spark::STORED_CELL
        } else {
            delta_spark::VALUES_CELL
        };
        break_on_error(name_values(&mut query.body, marker))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> VisitControl {
        break_on_error(rewrite_expr(expr))
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// Rewrites ORDER BY ALL to column positions. DataFusion supports ALL only if every select item is
/// a plain column.
fn number_order_by_all(query: &mut Query) {
    let is_single = |item: &SelectItem| {
        matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
    };
    if let (SetExpr::Select(select), Some(order)) = (&*query.body, &mut query.order_by)
        && let OrderByKind::All(options) = order.kind
        && select.projection.iter().all(is_single)
    {
        let key = |position: usize| OrderByExpr {
            expr: Expr::value(Value::Number(position.to_string(), false)),
            options,
            with_fill: None,
        };
        order.kind = OrderByKind::Expressions((1..=select.projection.len()).map(key).collect());
    }
}

/// Rewrites `(a, b) [NOT] IN (query)` to `[NOT] EXISTS`. This is valid only for a conjunct of
/// WHERE, where NULL counts as FALSE.
fn rewrite_row_in(filter: &mut Expr) -> Result<()> {
    let (row, rows, negated) = match filter {
        Expr::Nested(inner) => return rewrite_row_in(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            return rewrite_row_in(left).and_then(|()| rewrite_row_in(right));
        }
        Expr::InSubquery { expr, subquery, negated } if let Expr::Tuple(row) = &**expr => {
            (row.clone(), subquery, *negated)
        }
        _ => return Ok(()),
    };
    let names: Vec<_> = (0..row.len()).map(|index| format!("__in_{index}")).collect();
    let binary =
        |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let equal = row.into_iter().zip(&names).map(|(value, name)| {
        binary(value, BinaryOperator::Eq, Expr::Identifier(name.as_str().into()))
    });
    let equal = equal.reduce(|left, right| binary(left, BinaryOperator::And, right));
    let mut subquery =
        parse_query(&format!("SELECT 1 FROM (SELECT 0) AS __in ({})", names.join(", ")))?;
    if let SetExpr::Select(select) = subquery.body.as_mut()
        && let TableFactor::Derived { subquery: inner, .. } = &mut select.from[0].relation
    {
        std::mem::swap(inner, rows);
        select.selection =
            equal.map(|equal| if negated { Expr::IsNotFalse(Box::new(equal)) } else { equal });
    }
    *filter = Expr::Exists { subquery, negated };
    Ok(())
}

/// Rewrites `GROUP BY a, b WITH ROLLUP` to `GROUP BY ROLLUP (a, b)`, and likewise for CUBE.
fn rewrite_rollup(group_by: &mut GroupByExpr) -> Result<()> {
    match group_by {
        GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)
            if modifiers.is_empty() => {}
        GroupByExpr::Expressions(keys, modifiers) => {
            let sets = std::mem::take(keys).into_iter().map(|key| vec![key]).collect();
            *keys = match std::mem::take(modifiers).as_slice() {
                [GroupByWithModifier::Rollup] => vec![Expr::Rollup(sets)],
                [GroupByWithModifier::Cube] => vec![Expr::Cube(sets)],
                _ => {
                    return Err(Error::unsupported("this form of GROUP BY")
                        .with_advice("Write GROUP BY GROUPING SETS (..)"));
                }
            };
        }
        GroupByExpr::All(_) => return Err(Error::unsupported("GROUP BY ALL with a modifier")),
    }
    Ok(())
}

/// Gives a VALUES list Spark's column names (`col1`, `col2`, ..), and wraps each value in a call of
/// `marker` for the type analysis.
fn name_values(body: &mut SetExpr, marker: &str) -> Result<()> {
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            name_values(left, marker).and_then(|()| name_values(right, marker))
        }
        SetExpr::Values(values) => {
            let width = values.rows.first().map_or(0, |row| row.len());
            for cell in values.rows.iter_mut().flat_map(|row| row.iter_mut()) {
                *cell = call(marker, vec![take(cell)]);
            }
            let mut named = parse_query("SELECT * FROM (SELECT 0) AS `values`")?;
            if let SetExpr::Select(select) = named.body.as_mut()
                && let TableFactor::Derived { subquery, alias: Some(alias), .. } =
                    &mut select.from[0].relation
            {
                alias.columns = (1..=width)
                    .map(|column| TableAliasColumnDef::from_name(format!("col{column}")))
                    .collect();
                std::mem::swap(subquery.body.as_mut(), body);
            }
            *body = *named.body;
            Ok(())
        }
        _ => Ok(()),
    }
}

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(value),
        data_type,
        array: false,
        format: None,
    }
}

fn is_rank(function: &Function) -> bool {
    function.over.is_some()
        && matches!(
            function.name.to_string().to_lowercase().as_str(),
            "row_number" | "rank" | "dense_rank" | "ntile"
        )
}

fn named_subquery(expr: &mut Expr) -> Option<Expr> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    match list.args.first_mut().filter(|_| name.to_string() == delta_spark::NAMED_CAST)? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(rows @ Expr::Subquery(_))) => Some(take(rows)),
        _ => None,
    }
}

fn rewrite_expr(expr: &mut Expr) -> Result<()> {
    if let Expr::Function(function) = expr
        && aggregate_calls::rewrite(function)
    {
        return Ok(());
    }
    *expr = match expr {
        Expr::Function(function) if let Some(mut found) = variant_paths::of_call(function)? => {
            rewrite_expr(&mut found).map(|()| found)?
        }
        // DataFusion's ranks are unsigned, and would become decimals when mixed with signed
        // integers.
        Expr::Function(function) if is_rank(function) => cast(take(expr), DataType::Int(None)),
        Expr::JsonAccess { value, path } => variant_paths::of_access(take(value), path)?,
        Expr::Function(function) => match delta_spark::expand_template(function)? {
            // A cast that a template expands to must be wrapped in `NAMED_CAST` like any other.
            Some(mut expanded) if matches!(expanded, Expr::Cast { .. }) => {
                rewrite_expr(&mut expanded).map(|()| expanded)?
            }
            Some(expanded) => Expr::Nested(Box::new(expanded)),
            None => return Ok(()),
        },
        Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right } => {
            call("div", vec![take(left), take(right)])
        }
        Expr::UnaryOp { op: UnaryOperator::BangNot, expr } => {
            Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(take(expr)) }
        }
        // Hide the operand's type in a `NAMED_CAST` marker. DataFusion refuses to negate an
        // unsigned value, and lengths are unsigned until Spark's type rules are applied.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand }
            if !matches!(**operand, Expr::Value(_) | Expr::Interval(_)) =>
        {
            **operand = call(delta_spark::NAMED_CAST, vec![take(operand)]);
            return Ok(());
        }
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => {
            call("bitwise_not", vec![take(expr)])
        }
        Expr::RLike { negated, expr, pattern, regexp: _ } => {
            let matches = call("__regexp_like", vec![take(expr), take(pattern)]);
            if *negated {
                Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(matches) }
            } else {
                matches
            }
        }
        Expr::Ceil { expr, field: CeilFloorKind::Scale(_) }
        | Expr::Floor { expr, field: CeilFloorKind::Scale(_) } => {
            return Err(Error::unsupported(format!("rounding `{expr}` up or down to a scale")));
        }
        // DataFusion's AT TIME ZONE would convert the timestamp to nanoseconds, which overflow in
        // the year 2262.
        Expr::AtTimeZone { timestamp, time_zone } => {
            let instant = cast(take(timestamp), DataType::Timestamp(None, TimezoneInfo::None));
            call("from_utc_timestamp", vec![instant, take(time_zone)])
        }
        // After a subscript or call, DataFusion accepts a field name only unquoted or as a string.
        Expr::CompoundFieldAccess { root, access_chain } => {
            let is_column = matches!(**root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            for access in access_chain
                .iter_mut()
                .skip_while(|access| is_column && matches!(access, AccessExpr::Dot(_)))
            {
                if let AccessExpr::Dot(Expr::Identifier(field)) = access {
                    *access = AccessExpr::Dot(delta_spark::text_literal(field.value.clone()));
                }
            }
            return Ok(());
        }
        // Give each subquery a unique name. DataFusion names it at most after its column, so
        // aggregates over two different subqueries could be merged.
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
            let name = blake3::hash(expr.to_string().as_bytes()).to_hex();
            call(
                delta_spark::NAMED_CAST,
                vec![take(expr), delta_spark::text_literal(name.as_str()[..16].to_owned())],
            )
        }
        // The subquery of ANY or ALL is not a scalar, so remove the `NAMED_CAST` marker that the
        // previous arm put around it.
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
            if let Some(rows) = named_subquery(right) {
                **right = rows;
            }
            return Ok(());
        }
        Expr::TypedString(typed) => {
            let name = typed.data_type.to_string().to_lowercase();
            call(delta_spark::NAMED_CAST, vec![take(expr), delta_spark::text_literal(name)])
        }
        Expr::Cast { kind, data_type, .. } => {
            let name = format!("{data_type}{}", if *kind == CastKind::TryCast { "?" } else { "" });
            call(
                delta_spark::NAMED_CAST,
                vec![take(expr), delta_spark::text_literal(name.to_lowercase())],
            )
        }
        Expr::Struct { values, fields } if fields.is_empty() => {
            let members =
                std::mem::take(values).into_iter().enumerate().flat_map(|(index, value)| {
                    let (name, value) = match value {
                        Expr::Named { expr, name } => (name.value, *expr),
                        Expr::Identifier(ref name) => (name.value.clone(), value),
                        Expr::CompoundIdentifier(ref parts) if let Some(name) = parts.last() => {
                            (name.value.clone(), value)
                        }
                        _ => (format!("col{}", index + 1), value),
                    };
                    [delta_spark::text_literal(name), value]
                });
            call("named_struct", members.collect())
        }
        _ => return Ok(()),
    };
    Ok(())
}
