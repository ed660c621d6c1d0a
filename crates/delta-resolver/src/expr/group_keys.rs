//! Recognizes the keys of GROUP BY in the expressions of a query that aggregates.
//!
//! Most keys are repeated as they were written, and are found by their identity. Any other spelling,
//! such as `ucase(s)` for `upper(s)`, is found by comparing the plans of the two expressions.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use delta_error::Result;
use delta_spark::{Kind, Typed, canonical};
use delta_syntax::ast::{self, ExprKind};

use crate::resolver::Resolver;
use crate::scope::{Clause, GroupKey, Groups, Scope};

fn size(expr: &Expr) -> Result<usize> {
    let mut size = 0;
    expr.apply(|_| {
        size += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(size)
}

fn is_constant(key: &GroupKey) -> bool {
    !key.input.expr.any_column_refs()
}

impl Resolver<'_> {
    /// Returns the key of GROUP BY that `expr` repeats. A name is matched when it is looked up.
    pub(super) fn key_by_identity(&self, expr: &ast::Expr, scope: &Scope) -> Option<Typed> {
        let groups = scope.groups.filter(|groups| groups.has_computed_keys)?;
        match expr.kind {
            ExprKind::Name(_) => None,
            // Only a grouping set changes a constant key: to NULL, if it lacks the key.
            ExprKind::Literal(_) if groups.sets.is_none() => None,
            _ => groups.key(&self.identity(expr, scope)),
        }
    }

    /// Resolves `expr`, which repeats no key, over the keys and aggregates of `groups`.
    pub(super) fn grouped_expr(
        &self,
        expr: &ast::Expr,
        groups: &Groups,
        scope: &Scope,
    ) -> Result<Typed> {
        let is_single_name = matches!(&expr.kind, ExprKind::Name(parts) if parts.len() == 1);
        if !scope.compares_plans || is_single_name || !self.is_scalar(expr)? {
            return self.compute(expr, scope);
        }
        let by_parts = || self.compute(expr, &Scope { compares_plans: false, ..*scope });
        let by_plan = || self.over_keys(expr, groups, scope).ok().flatten();
        // With grouping sets, a key can be NULL where the keys that it is made of are not.
        let needs_largest_key = groups.sets.is_some()
            && scope.clause == Clause::Select
            && !groups.shared_keys().any(is_constant);
        if needs_largest_key {
            return by_plan().map_or_else(by_parts, Ok);
        }
        by_parts().or_else(|error| by_plan().ok_or(error))
    }

    /// Returns whether `expr` is computed from one row, without a subquery.
    fn is_scalar(&self, expr: &ast::Expr) -> Result<bool> {
        let mut is_scalar = true;
        self.visit_parts(expr, |part| {
            is_scalar &= match &part.kind {
                ExprKind::Call(call) if let Some(own) = self.sql_function(call) => {
                    !own.has_subquery
                }
                ExprKind::Call(call) => self.kind_of(call) == Some(Kind::Scalar),
                ExprKind::Exists(_)
                | ExprKind::InQuery(..)
                | ExprKind::Quantified(..)
                | ExprKind::Subquery(_) => false,
                _ => true,
            };
            is_scalar
        })?;
        Ok(is_scalar)
    }

    /// Plans `expr` over the rows before aggregating, and replaces each part that is planned like a
    /// key. Returns `None` if a column of those rows remains.
    fn over_keys(&self, expr: &ast::Expr, groups: &Groups, scope: &Scope) -> Result<Option<Typed>> {
        let Typed { expr, ty } = self.expr(expr, &Scope { groups: None, ..*scope })?;
        let keys = groups.shared_keys().filter(|key| !is_constant(key));
        let keys = keys.map(|key| Ok((key, size(&key.input.expr)?))).collect::<Result<Vec<_>>>()?;
        let mut is_complete = true;
        let replaced = expr.transform_down(|part| {
            let own_size = size(&part)?;
            // The same comparison may be spelled with and without NOT.
            for (key, _) in keys.iter().filter(|(_, size)| size.abs_diff(own_size) <= 1) {
                if canonical(&part)? == canonical(&key.input.expr)? {
                    let column = Expr::Column(key.column.clone());
                    return Ok(Transformed::new(column, true, TreeNodeRecursion::Jump));
                }
            }
            if let Expr::Column(column) = &part {
                is_complete &= scope.columns.iter().all(|own| own.column != *column);
            }
            Ok(Transformed::no(part))
        })?;
        Ok(is_complete.then(|| Typed::new(replaced.data, ty)))
    }
}
