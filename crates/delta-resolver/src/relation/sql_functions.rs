//! Resolves a call in FROM of a function that is written in SQL.

use datafusion::logical_expr::{Expr, LogicalPlan};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::Typed;
use delta_syntax::ast::{Argument, JoinKind};

use super::functions::ARGUMENTS;
use super::joins::joined;
use crate::pending::is_volatile;
use crate::resolver::Resolver;
use crate::rows::{Rows, extend};
use crate::scope::{Enclosing, Scope};
use crate::tables::{Returns, SqlFunction};

impl Resolver<'_> {
    pub(super) fn table_call(
        &self,
        function: &SqlFunction,
        arguments: &[Argument],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let Returns::Table(columns) = &function.returns else {
            let message =
                format!("`{}` returns one value, so it cannot stand in FROM", function.full_name());
            return Err(Error::new(ErrorClass::NotATableFunction, message));
        };
        let scope = Scope::new(&[], ARGUMENTS, enclosing);
        let mut arguments = self.bind_arguments(function, arguments, &scope)?;
        // A random argument is computed once, in a row of its own to which the body is joined.
        let mut random = Vec::new();
        for argument in &mut arguments {
            if is_volatile(&argument.value.expr)? {
                let column = self.fresh(&argument.name);
                let read = Typed::new(Expr::Column(column.clone()), argument.value.ty.clone());
                let value = std::mem::replace(&mut argument.value, self.outer_reference(read));
                random.push((column, value.expr));
            }
        }
        let rows = self.rows_of(function, columns.as_deref(), &arguments, self.depth(&scope) - 1);
        let mut rows = rows.map_err(self.in_function(function))?;
        if !random.is_empty() {
            let body = LogicalPlan::Subquery(Self::subquery_of(rows.plan));
            rows.plan = joined(extend(Rows::single().plan, random)?, body, JoinKind::Inner, None)?;
        }
        Ok(rows.trimmed()?.qualified(&function.name[..]))
    }
}
