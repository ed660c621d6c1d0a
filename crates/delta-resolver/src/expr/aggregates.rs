//! Resolves calls of aggregate functions, and finds them in a query's text.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, lit};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Kind, Type, Typed};
use delta_syntax::ast::{self, ExprKind, Visitor};

use super::calls::function_name;
use crate::pending::columns_read;
use crate::resolver::Resolver;
use crate::rows::replace_columns;
use crate::scope::{Clause, Groups, Scope};

/// Calls `visit` for each part of an expression, outside of subqueries. It returns whether to go on
/// into that part.
struct Parts<F>(F);

impl<'a, F: FnMut(&'a ast::Expr) -> bool> Visitor<'a> for Parts<F> {
    fn query(&mut self, _: &'a ast::Query) -> Result<()> {
        Ok(())
    }

    fn expr(&mut self, expr: &'a ast::Expr) -> Result<()> {
        if (self.0)(expr) { ast::walk_expr(self, expr) } else { Ok(()) }
    }
}

/// Replaces each of DataFusion's calls in `expr` that passes `test`.
pub(super) fn extract(
    expr: Expr,
    test: fn(&Expr) -> bool,
    mut replace: impl FnMut(Expr) -> Expr,
) -> Result<Expr> {
    let extracted = expr.transform_down(|part| {
        Ok(if test(&part) {
            Transformed::new(replace(part), true, TreeNodeRecursion::Jump)
        } else {
            Transformed::no(part)
        })
    });
    Ok(extracted.data()?)
}

impl Resolver<'_> {
    /// Calls `visit` for each part of `expr` outside of subqueries, from the top. If that returns
    /// false, the parts below are skipped.
    pub(crate) fn visit_parts<'e>(
        &self,
        expr: &'e ast::Expr,
        visit: impl FnMut(&'e ast::Expr) -> bool,
    ) -> Result<()> {
        Parts(visit).expr(expr)
    }

    /// Returns whether `expr` has an aggregate of the query whose columns `scope` has.
    pub(crate) fn has_aggregate(&self, expr: &ast::Expr, scope: &Scope) -> Result<bool> {
        let mut calls = Vec::new();
        let mut quantifiers = Vec::new();
        self.visit_parts(expr, |part| {
            quantifiers.extend(self.array_quantifier(part));
            if let ExprKind::Call(call) = &part.kind
                && call.over.is_none()
                && self.kind_of(call) == Some(Kind::Aggregate)
            {
                calls.push(call);
            }
            true
        })?;
        // The argument of an aggregate can use only what `scope` has.
        quantifiers.retain(|own| self.quantifies_array(own, scope).unwrap_or(true));
        calls.retain(|call| !quantifiers.iter().any(|own| std::ptr::eq(own.call, &***call)));
        for call in calls {
            if self.aggregating_outer(call, scope)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn kind_of(&self, call: &ast::Call) -> Option<Kind> {
        let of_sql = self.sql_function(call).map(|_| Kind::Scalar);
        of_sql.or_else(|| self.function_kind(&function_name(&call.name)).ok())
    }

    /// Returns the enclosing query that an aggregate belongs to, because it reads only the columns
    /// of that query.
    fn aggregating_outer<'a>(
        &self,
        call: &ast::Call,
        scope: &Scope<'a>,
    ) -> Result<Option<&'a Scope<'a>>> {
        let Some(outer) = scope.enclosing.outer.filter(|outer| outer.groups.is_some()) else {
            return Ok(None);
        };
        let mut reads_outer = false;
        let mut reads_own = false;
        for argument in &call.arguments {
            self.visit_parts(&argument.value, |part| {
                match &part.kind {
                    ExprKind::Name(name) if matches!(self.find(name, scope.columns), Ok(None)) => {
                        reads_outer |= !matches!(self.find(name, outer.columns), Ok(None));
                    }
                    ExprKind::Name(_) | ExprKind::Star(_) => reads_own = true,
                    _ => {}
                }
                true
            })?;
        }
        Ok(Some(outer).filter(|_| reads_outer && !reads_own))
    }

    pub(super) fn aggregate_call(&self, call: &ast::Call, scope: &Scope) -> Result<Typed> {
        if let Some(outer) = self.aggregating_outer(call, scope)? {
            return self.correlated(self.aggregate_call(call, outer)?, outer);
        }
        let name = function_name(&call.name);
        if name == "grouping" || name == "grouping_id" {
            if *call
                != ast::Call::new(
                    call.name.clone(),
                    call.arguments.iter().map(|own| own.value.clone()),
                )
            {
                return Err(Error::unsupported(format!(
                    "a clause or a named argument of `{name}`"
                )));
            }
            let keys: Vec<_> = call.arguments.iter().map(|argument| &argument.value).collect();
            return match keys[..] {
                [_, ..] if self.options.is_old_view => {
                    let has_sets = groups_with_sets(scope).is_ok();
                    let id = if has_sets { self.grouping_id(&keys, scope)? } else { 0.into() };
                    self.cx.cast(id, &Type::Int)
                }
                [key] if name == "grouping" => {
                    let groups = groups_with_sets(scope)?;
                    let bit = Self::grouping_bit(self.key_position(key, groups, scope)?, groups);
                    self.cx.cast(bit, &Type::TinyInt)
                }
                [] if name == "grouping" => {
                    Err(Error::new(ErrorClass::WrongNumArgs, "`grouping` needs a key of GROUP BY"))
                }
                // `grouping` of several keys is an extension.
                _ if name == "grouping" => {
                    self.cx.cast(self.grouping_id(&keys, scope)?, &Type::Int)
                }
                _ => self.grouping_id(&keys, scope),
            };
        }
        let Some(groups) = scope.groups else { return Err(misplaced(&name, scope.clause)) };
        let rows = Scope {
            clause: Clause::AggregateArgument,
            aliases: if self.options.is_old_view { &[] } else { scope.aliases },
            prefers_aliases: false,
            variables: None,
            groups: None,
            pending: None,
            ..*scope
        };
        let mut clauses = self.clauses(call, &rows)?;
        let filters = groups.filter.borrow().clone().into_iter().chain(clauses.filter);
        clauses.filter = filters.reduce(Expr::and);
        let value = self.plan_call(call, &rows, clauses)?;
        // By the standard it would aggregate the rows of the outer query, and not of this one.
        if !self.options.is_old_view
            && scope.enclosing.outer.is_some()
            && value.expr.contains_outer()
            && columns_read(&value.expr)?.is_empty()
        {
            let message = format!(
                "`{name}` over only the columns of an outer query is not supported. Compute it there"
            );
            return Err(Error::new(ErrorClass::UnsupportedSubqueryExpressionCategory, message));
        }
        self.aggregated(value, &name, groups)
    }

    /// Hands the aggregate calls in `value` to `groups`, and refers to their columns instead.
    pub(crate) fn aggregated(&self, value: Typed, name: &str, groups: &Groups) -> Result<Typed> {
        let is_aggregate = |part: &Expr| matches!(part, Expr::AggregateFunction(_));
        let column = |call| Expr::Column(groups.call(call, self.fresh(name)));
        Ok(Typed::new(extract(value.expr, is_aggregate, column)?, value.ty))
    }

    /// Turns a value of the query at `outer` into one that a subquery there can read.
    pub(super) fn correlated(&self, value: Typed, outer: &Scope) -> Result<Typed> {
        if let Some(pending) = outer.pending.filter(|_| outer.variables.is_none()) {
            let column = self.fresh("outer");
            pending.borrow_mut().define(column.clone(), value.expr);
            return Ok(self.outer_reference(Typed::new(Expr::Column(column), value.ty)));
        }
        let expr = replace_columns(value.expr, |column| {
            let own = outer.columns.iter().find(|own| own.column == column);
            let own = own.ok_or_else(|| Error::unsupported("a subquery in this place"))?;
            Ok(self.outer_reference(own.value()).expr)
        })?;
        Ok(Typed::new(expr, value.ty))
    }

    /// Plans `grouping_id(keys)`, or with no keys, that of all.
    pub(super) fn grouping_id(&self, keys: &[&ast::Expr], scope: &Scope) -> Result<Typed> {
        let groups = groups_with_sets(scope)?;
        let positions = keys.iter().map(|key| self.key_position(key, groups, scope));
        let mut positions = positions.collect::<Result<Vec<_>>>()?;
        if positions.is_empty() {
            positions.extend(0..groups.keys.len());
        }
        let mut id = Typed::from(0_i64);
        for (shift, position) in positions.into_iter().rev().enumerate().take(63) {
            let bit = Self::grouping_bit(position, groups);
            id.expr = id.expr | (bit.expr * Typed::from(1_i64 << shift).expr);
        }
        Ok(id)
    }

    fn key_position(&self, key: &ast::Expr, groups: &Groups, scope: &Scope) -> Result<usize> {
        let of_column = self.identity(key, &Scope { prefers_aliases: false, ..*scope });
        let of_alias = || match &key.kind {
            ExprKind::Name(name) if let [name] = &name[..] => {
                groups.aliases.get(&name.value.to_lowercase())
            }
            _ => None,
        };
        groups.positions.get(&of_column).or_else(of_alias).copied().ok_or_else(|| {
            let message = "the argument of `grouping` must be a key of the GROUP BY";
            Error::new(ErrorClass::GroupingColumnMismatch, message).at(key.span.place())
        })
    }

    /// Returns 1 for the rows whose grouping set lacks a key, and 0 for the others.
    fn grouping_bit(position: usize, groups: &Groups) -> Typed {
        let used = groups.keys_of_sets();
        let (Some(index), Some(id)) = (used.iter().position(|own| *own == position), &groups.id)
        else {
            return 1_i64.into();
        };
        let shift = i64::try_from(used.len() - 1 - index).unwrap_or_default();
        Typed::new((Expr::Column(id.clone()) >> lit(shift)) & lit(1_i64), Type::BigInt)
    }
}

fn groups_with_sets<'a>(scope: &Scope<'a>) -> Result<&'a Groups> {
    scope.groups.filter(|groups| groups.sets.is_some()).ok_or_else(|| {
        Error::new(
            ErrorClass::UnsupportedGroupingExpression,
            "`grouping` and `grouping_id` need GROUP BY with ROLLUP, CUBE or GROUPING SETS",
        )
    })
}

fn misplaced(name: &str, clause: Clause) -> Error {
    let (class, advice) = match clause {
        Clause::AggregateArgument => {
            (ErrorClass::NestedAggregateFunction, "Compute the inner one in a subquery")
        }
        Clause::Where => (ErrorClass::InvalidWhereCondition, "Filter on it with HAVING"),
        Clause::GroupBy => (ErrorClass::GroupByAggregate, "Group by its arguments instead"),
        Clause::Filter => (ErrorClass::InvalidAggregateFilter, "Compute it in a subquery"),
        Clause::Values => (ErrorClass::InvalidInlineTable, "Compute it in a subquery"),
        _ => (ErrorClass::UnsupportedExprForOperator, "Compute it in a subquery"),
    };
    Error::new(class, format!("the aggregate `{name}` cannot stand in {}. {advice}", clause.name()))
}
