//! Finds the file columns that a query passes unchanged into a table, and that can therefore be
//! read as the table's types.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, Visitor};
use delta_log::Field;
use delta_syntax::{walk, walk_expressions};

/// Records how queries use column names, to match a file's columns to those of the target table.
/// All names are stored in lower case.
#[derive(Debug, Default)]
pub struct Targets {
    /// The names that occur in a computed expression or as an alias, and so do not pass through
    /// unchanged.
    computed: HashSet<String>,
    /// Maps `old` to `new` for each `old AS new`.
    renamed: HashMap<String, String>,
}

impl Targets {
    /// Records the column names in the select lists of `query` and its subqueries.
    pub fn observe(&mut self, query: &Query) {
        let ControlFlow::Continue(()) = walk(query, self);
    }

    /// Returns the columns of `table` that are loaded unchanged from a file, with the table's types
    /// and under the names that they have in the file.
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
                    // A column with two aliases may go into table columns of different types, so
                    // treat it as computed.
                    let earlier = self.renamed.insert(lower(old), lower(alias));
                    self.computed.extend(
                        earlier.filter(|earlier| *earlier != lower(alias)).map(|_| lower(old)),
                    );
                    continue;
                }
                SelectItem::ExprWithAlias { alias, .. } => {
                    self.computed.insert(lower(alias));
                }
                _ => {}
            }
            walk_expressions(item, |expr| {
                self.computed.extend(names(expr).iter().map(lower));
                ControlFlow::Continue(())
            })?;
        }
        ControlFlow::Continue(())
    }
}
