//! Which of a file's columns go straight into a table's, and so can be read as its types.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, Visit, Visitor, visit_expressions,
};
use delta_log::Field;

/// What queries do with names. All are in lower case.
#[derive(Debug, Default)]
pub struct Targets {
    /// Those that are computed with, or given to a result.
    computed: HashSet<String>,
    /// From `old AS new`, by the old name.
    renamed: HashMap<String, String>,
}

impl Targets {
    pub fn observe(&mut self, query: &Query) {
        let ControlFlow::Continue(()) = query.visit(self);
    }

    /// The types that a file's columns have in the table, under the file's names.
    pub fn columns(&self, table: &[Field]) -> Vec<Field> {
        let given = || table.iter().filter(|field| field.generation_expression().is_none());
        let is_kept = |field: &&Field| !self.computed.contains(&field.name().to_lowercase());
        let renamed =
            self.renamed.iter().filter(|(old, _)| !self.computed.contains(*old)).filter_map(
                |(old, new)| {
                    let field = given().find(|field| field.name().to_lowercase() == *new)?;
                    Some(Field::new(old, field.data_type().clone()))
                },
            );
        renamed.chain(given().filter(is_kept).cloned()).collect()
    }
}

fn names(expr: &Expr) -> &[Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(parts) => parts,
        _ => &[],
    }
}

impl Visitor for Targets {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let lower = |name: &Ident| name.value.to_lowercase();
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) if !names(expr).is_empty() => continue,
                SelectItem::ExprWithAlias { expr: Expr::Identifier(old), alias } => {
                    self.computed.extend((lower(old) != lower(alias)).then(|| lower(alias)));
                    // Two new names may have two types.
                    let earlier = self.renamed.insert(lower(old), lower(alias));
                    self.computed.extend(
                        earlier.filter(|earlier| *earlier != lower(alias)).map(|_| lower(old)),
                    );
                    continue;
                }
                SelectItem::ExprWithAlias { alias, .. } => drop(self.computed.insert(lower(alias))),
                _ => {}
            }
            visit_expressions(item, |expr| {
                self.computed.extend(names(expr).iter().map(lower));
                ControlFlow::Continue(())
            })?;
        }
        ControlFlow::Continue(())
    }
}
