//! Finds the file columns that a query passes unchanged into a table, and that can therefore be
//! read as the table's types.

use std::collections::{HashMap, HashSet};

use delta_error::Result;
use delta_log::Field;
use delta_syntax::ast::{
    Body, Expr, ExprKind, Ident, PipeOperator, Query, SelectItem, Visitor, walk_expr, walk_query,
};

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
    ///
    /// # Errors
    /// Never. A walk over a syntax tree has a result.
    pub fn observe(&mut self, query: &Query) -> Result<()> {
        self.query(query)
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

fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

impl Visitor<'_> for Targets {
    fn query(&mut self, query: &Query) -> Result<()> {
        let mut pending = vec![&query.body];
        while let Some(body) = pending.pop() {
            match body {
                Body::Select(select) => self.observe_items(&select.items)?,
                Body::SetOperation(left, _, right) => pending.extend([&**left, &**right]),
                Body::Pipe(input, steps) => {
                    pending.push(input);
                    for step in steps {
                        match &step.operator {
                            PipeOperator::Select(select) => self.observe_items(&select.items)?,
                            PipeOperator::Extend(items) => self.observe_items(items)?,
                            PipeOperator::Set(set) => {
                                for (name, value) in set {
                                    self.computed.insert(lower(name));
                                    Names(&mut self.computed).expr(value)?;
                                }
                            }
                            PipeOperator::SetOperation(_, right) => pending.push(right),
                            _ => {}
                        }
                    }
                }
                Body::Relation(_) | Body::Nested(_) => {}
            }
        }
        walk_query(self, query)
    }
}

impl Targets {
    fn observe_items(&mut self, items: &[SelectItem]) -> Result<()> {
        for SelectItem { expr, aliases } in items {
            match (&expr.kind, &aliases[..]) {
                (ExprKind::Name(_), []) => {}
                (ExprKind::Name(parts), [alias]) if let [old] = &parts[..] => {
                    self.computed.extend((lower(old) != lower(alias)).then(|| lower(alias)));
                    // A column with two aliases may go into table columns of different types, so
                    // treat it as computed.
                    let earlier = self.renamed.insert(lower(old), lower(alias));
                    self.computed.extend(
                        earlier.filter(|earlier| *earlier != lower(alias)).map(|_| lower(old)),
                    );
                }
                _ => {
                    self.computed.extend(aliases.iter().map(lower));
                    Names(&mut self.computed).expr(expr)?;
                }
            }
        }
        Ok(())
    }
}

/// Collects the parts of all names in an expression.
struct Names<'a>(&'a mut HashSet<String>);

impl Visitor<'_> for Names<'_> {
    fn expr(&mut self, expr: &Expr) -> Result<()> {
        if let ExprKind::Name(parts) = &expr.kind {
            self.0.extend(parts.iter().map(lower));
        }
        walk_expr(self, expr)
    }
}
