//! Names the columns of select items that have no alias.

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use delta_error::Result;
use delta_spark::Typed;
use delta_syntax::ast;

use crate::options::Naming;
use crate::printer;
use crate::resolver::{Note, Resolver};
use crate::scope::Scope;

impl Resolver<'_> {
    /// Resolves a select item that has no alias, and returns the name of its column too.
    pub(crate) fn named_expr(&self, expr: &ast::Expr, scope: &Scope) -> Result<(String, Typed)> {
        let was_naming = self.is_naming.replace(true);
        let value = self.expr(expr, scope);
        self.is_naming.set(was_naming);
        let value = value?;
        if let Some(window) = self.time_window_of(expr, scope) {
            self.made_up_names.borrow_mut().insert(window.name.clone());
            return Ok((window.name.clone(), value));
        }
        let name = self.column_name(expr, scope);
        if printer::kept_name(expr) != Some(&name) {
            self.made_up_names.borrow_mut().insert(name.clone());
        }
        Ok((name, value))
    }

    /// Returns the name of an expression's column. The parts of it that depend on types are right
    /// only after [`Self::named_expr`].
    pub(crate) fn column_name(&self, expr: &ast::Expr, scope: &Scope) -> String {
        let Naming::Text { source, is_format_1 } = &self.options.naming else {
            return printer::column_name(self, expr, scope);
        };
        let kept = if *is_format_1 { printer::label(expr) } else { printer::kept_name(expr) };
        let text = kept.or_else(|| source.get(expr.span.start..expr.span.end));
        text.map_or_else(|| printer::column_name(self, expr, scope), str::to_owned)
    }

    /// Records what `expr` was resolved to, if a column's name may depend on that.
    pub(super) fn note(&self, expr: &ast::Expr, value: &Typed) {
        if !self.is_naming.get() || expr.span.start == expr.span.end {
            return;
        }
        let read = match &value.expr {
            Expr::ScalarSubquery(subquery)
            | Expr::Exists(Exists { subquery, .. })
            | Expr::InSubquery(InSubquery { subquery, .. }) => &subquery.outer_ref_columns[..],
            _ => &[],
        };
        let outer_columns = read.iter().filter_map(|own| match own {
            Expr::OuterReferenceColumn(_, column) => Some(column.clone()),
            _ => None,
        });
        let note = Note { ty: value.ty.clone(), outer_columns: outer_columns.collect() };
        self.notes.borrow_mut().insert(Note::key(expr), note);
    }

    /// Records the parts of an expression that is a grouping key, and so is not resolved itself.
    pub(super) fn note_key(&self, expr: &ast::Expr, key: &Typed, scope: &Scope) {
        if self.is_naming.get() {
            // The key has been resolved in GROUP BY, so a failure here costs only a note.
            drop(self.compute(expr, &Scope { groups: None, pending: None, ..*scope }));
            self.note(expr, key);
        }
    }
}
