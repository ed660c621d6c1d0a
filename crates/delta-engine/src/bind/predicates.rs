//! Puts values in the place of variables and SQL functions in the conditions of REPLACE WHERE and
//! OPTIMIZE. Those are compiled without a session, and the table's history keeps their text.

use delta_error::{Error, Place, Result};
use delta_log::Schema;
use delta_resolver::{CallSite, Constant, Mentions};
use delta_syntax::ast::{Expr, ExprKind, Ident, Visitor, walk_expr};
use delta_syntax::{QueryText, parse_stored_expr};

use super::Binder;
use crate::state::StatementContext;

/// Finds the parts of a condition that only a session can compute.
struct SessionParts<'a> {
    context: &'a StatementContext,
    columns: &'a Schema,
    /// The parameters of the lambdas around the expression that is being visited.
    parameters: Vec<&'a Ident>,
    /// The names that the condition calls and that stand for SQL functions.
    functions: Vec<String>,
    found: Vec<&'a Expr>,
}

impl SessionParts<'_> {
    /// Returns whether a name has another value in each row.
    fn is_of_row(&self, parts: &[Ident]) -> bool {
        parts.first().is_some_and(|name| {
            self.columns.index_of(&name.value).is_some()
                || self.parameters.iter().any(|own| own.is(&name.value))
        })
    }
}

impl<'a> Visitor<'a> for SessionParts<'a> {
    fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        let variables = self.context.session.declared.values();
        let outer = self.parameters.len();
        match &expr.kind {
            ExprKind::Name(parts) if !self.is_of_row(parts) && variables.find(parts).is_some() => {
                self.found.push(expr);
            }
            ExprKind::Call(call) if self.functions.iter().any(|own| call.name.is(own)) => {
                self.found.push(expr);
            }
            ExprKind::Lambda(parameters, body) => {
                self.parameters.extend(parameters);
                self.expr(body)?;
                self.parameters.truncate(outer);
            }
            _ => walk_expr(self, expr)?,
        }
        Ok(())
    }
}

impl Binder<'_> {
    /// Returns `condition`, which is over `columns`, with a literal for each variable and for each
    /// call of a SQL function.
    pub(crate) async fn self_contained(
        &mut self,
        condition: &str,
        columns: &Schema,
    ) -> Result<String> {
        // A position in the condition is none in the statement.
        self.with_literals(condition, columns).await.map_err(|error| error.at(Place::Unknown))
    }

    async fn with_literals(&mut self, condition: &str, columns: &Schema) -> Result<String> {
        let context = self.context;
        let expr = parse_stored_expr(condition)?;
        let mut functions = Vec::new();
        let whole = QueryText::selecting(expr.clone(), Vec::new());
        for called @ (name, site) in Mentions::of(&whole.query)?.calls {
            if self.called_function(&self.namespace(), true, called).await?.is_some() {
                functions.push(name.value.clone());
            } else if site == CallSite::Expression && !self.is_built_in(name, site) {
                context.spark().kind_of(&name.value.to_lowercase())?;
            }
        }
        let mut parts =
            SessionParts { context, columns, parameters: Vec::new(), functions, found: Vec::new() };
        parts.expr(&expr)?;
        parts.found.sort_by_key(|part| part.span.start);
        let mut text = String::new();
        let mut copied = 0;
        for part in &parts.found {
            let query = QueryText::selecting((*part).clone(), Vec::new());
            if matches!(part.kind, ExprKind::Call(_))
                && Mentions::of(&query.query)?.names.iter().any(|name| parts.is_of_row(name))
            {
                return Err(Error::unsupported("a SQL function of a column in this condition")
                    .with_advice("Write out its body"));
            }
            let ty = self.query(&query).await?.columns().iter().map(|own| own.ty.clone()).next();
            let ty = ty.ok_or_else(|| Error::internal("a constant has no column"))?;
            let literal = Constant { value: self.constant(part, &[]).await?, ty };
            let literal = literal.to_sql(&context.spark())?;
            // Before a negative number, a minus sign would start a comment.
            let [open, close] = if literal.starts_with('-') { ["(", ")"] } else { ["", ""] };
            let before = &condition[copied..part.span.start];
            copied = part.span.end;
            // A name in backticks needs no space beside a word, and a literal does.
            let gap = |is_word: bool| if is_word { " " } else { "" };
            let left = gap(before.ends_with(char::is_alphanumeric));
            let right = gap(condition[copied..].starts_with(char::is_alphanumeric));
            text.extend([before, left, open, &literal, close, right]);
        }
        Ok(text + &condition[copied..])
    }
}
