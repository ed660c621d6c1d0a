//! Finds a query's uses of the hidden column `_metadata`.

use delta_error::{Error, Result};
use delta_files::METADATA;
use delta_syntax::ast::{Expr, ExprKind, Query, Visitor, walk_expr};

/// The expressions that read `_metadata`.
struct Uses<'a>(Vec<&'a Expr>);

impl<'a> Visitor<'a> for Uses<'a> {
    fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        let is_use = match &expr.kind {
            ExprKind::Name(parts) => parts.iter().any(|part| part.is(METADATA)),
            ExprKind::Star(star) => star.qualifier.iter().any(|part| part.is(METADATA)),
            ExprKind::Call(call) => {
                ["input_file_name", "input_file_block_start", "input_file_block_length"]
                    .iter()
                    .any(|name| call.name.is(name))
            }
            _ => false,
        };
        self.0.extend(is_use.then_some(expr));
        walk_expr(self, expr)
    }
}

fn uses(query: &Query) -> Vec<&Expr> {
    let mut uses = Uses(Vec::new());
    uses.query(query).map_or_else(|_| Vec::new(), |()| uses.0)
}

/// Returns whether a query names `_metadata`, or calls a function that reads it.
pub(super) fn is_used(query: &Query) -> bool {
    !uses(query).is_empty()
}

/// Adds advice to an error of `query` that is about a field of row tracking.
pub(super) fn advise(error: Error, query: &Query) -> Error {
    let is_cause = |expr: &&Expr| {
        matches!(&expr.kind, ExprKind::Name(parts) if parts.iter().any(|part| part.is("row_id") || part.is("row_commit_version")))
            && error.span().is_some_and(|at| expr.span.start <= at.start && at.end <= expr.span.end)
    };
    if uses(query).iter().any(is_cause) {
        return error
            .with_advice("Queries have it on tables with the property 'delta.enableRowTracking'");
    }
    error
}
