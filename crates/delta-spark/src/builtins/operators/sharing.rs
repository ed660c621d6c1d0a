//! Lets an expression use a value several times.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use delta_error::Result;

use crate::expression::{Context, Typed};

/// A value with more nodes than this is never copied, so that nesting cannot grow exponentially.
const MAX_COPIED_NODES: usize = 64;

/// Returns whether copies of `value` are small, and all give the same result.
///
/// A copy is better than a variable where it is possible: file skipping and the planning of joins
/// do not look into a lambda.
pub(super) fn can_copy(value: &Expr) -> bool {
    let mut nodes = 0;
    let end = value.apply(|part| {
        nodes += 1;
        Ok(match part {
            _ if nodes > MAX_COPIED_NODES || part.is_volatile_node() => TreeNodeRecursion::Stop,
            Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    });
    end.is_ok_and(|end| end != TreeNodeRecursion::Stop)
}

impl Context<'_> {
    /// Plans `body`, which may use each of `values` several times. A value that is large or volatile
    /// is computed once, and any other is copied.
    ///
    /// # Errors
    /// If `body` fails.
    pub fn share<const N: usize>(
        &self,
        mut values: [Typed; N],
        body: impl FnOnce([Typed; N]) -> Result<Typed>,
    ) -> Result<Typed> {
        // Variables are numbered by their depth, so that an expression which is planned twice, as
        // for SELECT and for GROUP BY, comes out the same.
        let outer = self.shared_values.get();
        let mut bound = Vec::new();
        for value in values.iter_mut().filter(|value| !can_copy(&value.expr)) {
            let name = format!("__shared_{}", outer + bound.len());
            let variable = delta_exec::once::variable(&name, &self.arrow(&value.ty));
            bound.push((name, std::mem::replace(&mut value.expr, variable)));
        }
        self.shared_values.set(outer + bound.len());
        let result = body(values);
        self.shared_values.set(outer);
        let Typed { expr, ty } = result?;
        let bind = |body, (name, value): (String, Expr)| delta_exec::once::bind(&name, value, body);
        Ok(Typed::new(bound.into_iter().rfold(expr, bind), ty))
    }
}
