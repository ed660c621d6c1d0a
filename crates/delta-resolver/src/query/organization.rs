//! Resolves ORDER BY, SORT BY, DISTRIBUTE BY, LIMIT and OFFSET.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Limit, LogicalPlan, Sort, SortExpr, lit};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Type, Typed};
use delta_syntax::ast::{self, ExprKind, Literal, NumberKind, Organization};

use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Rows};
use crate::scope::{Clause, Enclosing, Scope};

/// Returns the position, from 0, that a number in GROUP BY or ORDER BY stands for among `count`
/// columns, or `None` if `key` is no such number.
pub(super) fn ordinal(key: &ast::Expr, count: usize, clause: Clause) -> Result<Option<usize>> {
    let ExprKind::Literal(Literal::Number(digits, NumberKind::Whole)) = &key.kind else {
        return Ok(None);
    };
    let Ok(number) = digits.parse::<i32>() else { return Ok(None) };
    let position = usize::try_from(number).ok().filter(|own| (1..=count).contains(own));
    position.map(|own| Some(own - 1)).ok_or_else(|| {
        let class = if clause == Clause::GroupBy {
            ErrorClass::GroupByPosOutOfRange
        } else {
            ErrorClass::OrderByPosOutOfRange
        };
        let message = format!(
            "{} {number} is no position in the select list, which has 1 to {count}",
            clause.name()
        );
        Error::new(class, message).at(key.span.place())
    })
}

fn is_negative(expr: &ast::Expr) -> bool {
    matches!(&expr.kind, ExprKind::Literal(Literal::Number(digits, _)) if digits.starts_with('-'))
}

fn is_null(expr: &ast::Expr) -> bool {
    match &expr.kind {
        ExprKind::Cast(value, _) => is_null(value),
        kind => *kind == ExprKind::Literal(Literal::Null),
    }
}

pub(super) fn sort(plan: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    if keys.is_empty() {
        return plan;
    }
    LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(plan), fetch: None })
}

impl Resolver<'_> {
    /// Returns whether `key` is the keyword ALL, as it is unless one of `columns` has that name. In
    /// an old view, such a column needs backticks.
    pub(super) fn is_all(&self, key: &ast::Expr, columns: &[Attribute]) -> bool {
        let ExprKind::Name(parts) = &key.kind else { return false };
        let [name] = &parts[..] else { return false };
        let is_column = || columns.iter().any(|own| name.is(&own.name));
        name.is("all") && ((self.options.is_old_view && !name.is_quoted()) || !is_column())
    }

    /// Orders and limits the result of something other than a SELECT.
    pub(super) fn organize(
        &self,
        rows: Rows,
        organization: &Organization,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let Organization { order_by, sort_by, distribute_by, windows: _, limit: _, offset: _ } =
            organization;
        if order_by.is_empty() && sort_by.is_empty() && distribute_by.is_empty() {
            return self.limit(rows, organization, enclosing);
        }
        self.select_all(&[], rows, organization, enclosing)
    }

    /// Resolves the keys that a result is sorted by. `known` may supply a key's value.
    ///
    /// The result is one partition. So SORT BY sorts all of it, and DISTRIBUTE BY changes nothing.
    pub(super) fn order(
        &self,
        organization: &Organization,
        outputs: &[Attribute],
        scope: &Scope,
        known: &dyn Fn(&ast::Expr) -> Option<Typed>,
    ) -> Result<Vec<SortExpr>> {
        self.exprs(&organization.distribute_by, scope)?;
        let keys: Vec<_> = organization.order_by.iter().chain(&organization.sort_by).collect();
        if let [key] = keys[..]
            && self.is_all(&key.expr, outputs)
            && self.is_all(&key.expr, scope.columns)
        {
            return outputs.iter().map(|own| Ok(self.sort_key(key, own.value())?.into())).collect();
        }
        let resolve = |key: &ast::SortKey| {
            let position = match ordinal(&key.expr, outputs.len(), Clause::OrderBy) {
                // In an old view, a negative number is a constant.
                Err(_) if self.options.is_old_view && is_negative(&key.expr) => None,
                position => position?,
            };
            let value = match position {
                Some(position) => outputs[position].value(),
                None => known(&key.expr).map_or_else(|| self.expr(&key.expr, scope), Ok)?,
            };
            Ok(self.sort_key(key, value)?.into())
        };
        keys.into_iter().map(resolve).collect()
    }

    pub(super) fn limit(
        &self,
        rows: Rows,
        organization: &Organization,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let count = |expr: &Option<ast::Expr>, clause| {
            // As an extension, NULL is the same as leaving the clause out.
            let expr = expr.as_ref().filter(|own| !is_null(own));
            expr.map(|expr| self.row_count(expr, clause, &rows, enclosing)).transpose()
        };
        let skip = count(&organization.offset, "OFFSET")?;
        let fetch = count(&organization.limit, "LIMIT")?;
        Ok(limited(rows, skip, fetch))
    }

    /// Keeps the first `count` rows.
    pub(crate) fn first_rows(
        &self,
        rows: Rows,
        count: &ast::Expr,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let count = self.row_count(count, "TABLESAMPLE", &rows, enclosing)?;
        Ok(limited(rows, None, Some(count)))
    }

    fn row_count(
        &self,
        expr: &ast::Expr,
        clause: &'static str,
        rows: &Rows,
        enclosing: Enclosing,
    ) -> Result<i64> {
        let value =
            self.expr(expr, &Scope::new(&rows.attributes, Clause::Other(clause), enclosing))?;
        let count = if value.ty.is_integral() {
            self.cx.constant(&self.cx.cast(value, &Type::BigInt)?).map_err(at(expr.span))?
        } else {
            None
        };
        match count {
            Some(ScalarValue::Int64(Some(count))) if count >= 0 => Ok(count),
            _ => {
                let message = format!("{clause} takes a constant integer that is not negative");
                Err(Error::new(ErrorClass::InvalidLimitLikeExpression, message)
                    .at(expr.span.place()))
            }
        }
    }
}

fn limited(rows: Rows, skip: Option<i64>, fetch: Option<i64>) -> Rows {
    let skip = skip.filter(|count| *count > 0);
    if skip.is_none() && fetch.is_none() {
        return rows;
    }
    let [skip, fetch] = [skip, fetch].map(|count| count.map(|count| Box::new(lit(count))));
    let plan = LogicalPlan::Limit(Limit { skip, fetch, input: Arc::new(rows.plan) });
    Rows { plan, attributes: rows.attributes }
}
