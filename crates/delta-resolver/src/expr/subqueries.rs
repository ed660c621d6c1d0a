//! Resolves subqueries in expressions. `delta-exec` turns them into joins.

use std::sync::Arc;

use datafusion::common::Spans;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, Subquery};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_spark::{Type, Typed};
use delta_syntax::ast::{self, BinaryOperator, ExprKind, Quantifier, UnaryOperator};

use crate::resolver::Resolver;
use crate::rows::{Rows, filter, project};
use crate::scope::{Clause, Scope};

/// How deeply subqueries may nest. A subquery can be planned twice, to look for NULLs or to find the
/// values that a correlation takes, so the work may double with each level.
const MAX_DEPTH: usize = 8;

/// Returns DataFusion's operator for a comparison, or `None` for any other operator.
pub(super) fn comparison(operator: BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Equal => Operator::Eq,
        BinaryOperator::NotEqual => Operator::NotEq,
        BinaryOperator::NullSafeEqual => Operator::IsNotDistinctFrom,
        BinaryOperator::Less => Operator::Lt,
        BinaryOperator::LessOrEqual => Operator::LtEq,
        BinaryOperator::Greater => Operator::Gt,
        BinaryOperator::GreaterOrEqual => Operator::GtEq,
        _ => return None,
    })
}

fn exists(plan: LogicalPlan) -> Expr {
    Expr::Exists(Exists { subquery: Resolver::subquery_of(plan), negated: false })
}

fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, Type::Boolean)
}

impl Resolver<'_> {
    pub(crate) fn subquery_of(plan: LogicalPlan) -> Subquery {
        let outer_ref_columns = plan.all_out_ref_exprs();
        Subquery { subquery: Arc::new(plan), outer_ref_columns, spans: Spans::new() }
    }

    /// Returns how many queries enclose a subquery at `scope`, with those of a function's callers.
    pub(crate) fn depth(&self, scope: &Scope) -> usize {
        let scopes = std::iter::successors(Some(scope), |own| own.enclosing.outer);
        scopes.count() + self.frame.map_or(0, |frame| frame.depth)
    }

    fn subquery(&self, query: &ast::Query, scope: &Scope) -> Result<Rows> {
        if scope.clause == Clause::Row {
            return Err(Error::new(
                ErrorClass::UnsupportedSubqueryExpressionCategory,
                "an expression over one row cannot have a subquery",
            ));
        }
        if self.depth(scope) > MAX_DEPTH {
            return Err(Error::new(
                ErrorClass::ExceedStatementLimit,
                format!(
                    "subqueries in expressions are nested more than {MAX_DEPTH} deep. Use joins"
                ),
            ));
        }
        self.query(query, scope.for_subquery())?.trimmed()
    }

    pub(super) fn exists(&self, query: &ast::Query, scope: &Scope) -> Result<Typed> {
        Ok(boolean(exists(self.subquery(query, scope)?.plan)))
    }

    pub(super) fn scalar_subquery(&self, query: &ast::Query, scope: &Scope) -> Result<Typed> {
        let rows = self.subquery(query, scope)?;
        let ty = only_column(&rows)?.ty;
        Ok(Typed::new(Expr::ScalarSubquery(Self::subquery_of(rows.plan)), ty))
    }

    pub(super) fn in_query(
        &self,
        value: &ast::Expr,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<Typed> {
        let rows = self.subquery(query, scope)?;
        if rows.attributes.len() == 1 {
            let (value, subquery) = self.comparable(self.expr(value, scope)?, rows, false)?;
            return Ok(boolean(Expr::InSubquery(InSubquery::new(value.into(), subquery, false))));
        }
        // The result is true if a row is equal, and otherwise NULL if one might be.
        let is_equal = self.equals_row(value, &rows, scope)?;
        let is_found = exists(filter(rows.plan.clone(), is_equal.clone())?);
        let is_unknown = exists(filter(rows.plan, is_equal.is_null())?);
        let branches = vec![(boolean(is_found), true.into()), (boolean(is_unknown), Typed::null())];
        self.cx.case(None, branches, Some(false.into()))
    }

    /// Resolves `(a, b) [NOT] IN (query)` where NULL counts as false, which takes one join less.
    pub(super) fn row_in_filter(&self, term: &ast::Expr, scope: &Scope) -> Result<Option<Typed>> {
        let (term, is_negated) = match &term.kind {
            ExprKind::Unary(UnaryOperator::Not, inner) => (&**inner, true),
            _ => (term, false),
        };
        let ExprKind::InQuery(value, query) = &term.kind else { return Ok(None) };
        let ExprKind::Row(_) = value.kind else { return Ok(None) };
        let rows = self.subquery(query, scope)?;
        if rows.attributes.len() == 1 {
            let (value, subquery) = self.comparable(self.expr(value, scope)?, rows, false)?;
            let test = InSubquery::new(value.into(), subquery, is_negated);
            return Ok(Some(boolean(Expr::InSubquery(test))));
        }
        let is_equal = self.equals_row(value, &rows, scope)?;
        Ok(Some(boolean(if is_negated {
            !exists(filter(rows.plan, is_equal.is_not_false())?)
        } else {
            exists(filter(rows.plan, is_equal)?)
        })))
    }

    /// Returns the condition, inside of a subquery, that its row equals the outer query's `row`.
    fn equals_row(&self, row: &ast::Expr, rows: &Rows, scope: &Scope) -> Result<Expr> {
        let values: Vec<_> = match &row.kind {
            ExprKind::Row(items) | ExprKind::Struct(items) => {
                self.struct_fields(items, scope)?.into_iter().map(|(_, value)| value).collect()
            }
            _ => vec![self.expr(row, scope)?],
        };
        if values.len() != rows.attributes.len() {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!(
                    "IN has {} on its left, and its subquery has {}",
                    counted(values.len() as u64, "value"),
                    counted(rows.attributes.len() as u64, "column")
                ),
            ));
        }
        let terms = values.into_iter().zip(&rows.attributes).map(|(value, own)| {
            let value = match value.expr {
                Expr::Column(_) | Expr::Literal(..) => self.outer_reference(value),
                _ => self.correlated(value, scope)?,
            };
            self.cx.call("=", [value, own.value()])
        });
        Ok(self.cx.call("and", terms.collect::<Result<Vec<_>>>()?)?.expr)
    }

    pub(super) fn quantified(
        &self,
        value: Typed,
        operator: BinaryOperator,
        quantifier: Quantifier,
        query: &ast::Query,
        scope: &Scope,
    ) -> Result<Typed> {
        let op = comparison(operator).filter(|op| *op != Operator::IsNotDistinctFrom);
        let op = op.ok_or_else(|| {
            Error::unsupported(format!("`{}` with ANY or ALL", operator.symbol()))
        })?;
        let is_ordered = !matches!(op, Operator::Eq | Operator::NotEq);
        let (value, subquery) = self.comparable(value, self.subquery(query, scope)?, is_ordered)?;
        let quantifier = match quantifier {
            Quantifier::Any => SetQuantifier::Any,
            Quantifier::All => SetQuantifier::All,
        };
        Ok(boolean(Expr::SetComparison(SetComparison::new(value.into(), subquery, op, quantifier))))
    }

    /// Brings a value and the only column of a subquery to one type.
    fn comparable(&self, value: Typed, rows: Rows, is_ordered: bool) -> Result<(Expr, Subquery)> {
        let mut column = only_column(&rows)?;
        // Structs are compared by position, whatever their fields are called.
        if let (Type::Struct(own), Type::Struct(other)) = (&value.ty, &column.ty)
            && own.len() == other.len()
        {
            let fields = own.iter().zip(other).map(|(own, other)| (&own.name, other.ty.clone()));
            column = self.cx.cast(column.clone(), &Type::structure(fields))?;
        }
        let sides = self.with_old_common_type(vec![value, column])?;
        let (sides, _) = self.cx.unify(sides, "a value and its subquery")?;
        let keys = sides.into_iter().map(|side| {
            if is_ordered { self.order_key(side) } else { self.equality_key(side, "compared") }
        });
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        let plan = match keys.swap_remove(1).expr {
            Expr::Column(_) => rows.plan,
            key => project(rows.plan, [key.alias(self.fresh("key").name)])?,
        };
        Ok((keys.swap_remove(0).expr, Self::subquery_of(plan)))
    }
}

fn only_column(rows: &Rows) -> Result<Typed> {
    match &rows.attributes[..] {
        [only] => Ok(only.value()),
        all => Err(Error::new(
            ErrorClass::InvalidSubqueryExpression,
            format!("this subquery must have one column, and has {}", all.len()),
        )),
    }
}
