//! Resolves WITH.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use delta_error::{Error, ErrorClass, Result};
use delta_exec::SharedRows;
use delta_syntax::ast::{self, RelationKind, Visitor};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows};
use crate::scope::{Cte, Ctes, Enclosing};
use crate::tables::cte_name;

impl Resolver<'_> {
    /// Calls `body` with the CTEs of `owner` in scope. Each CTE is resolved once, however often it
    /// is read.
    pub(crate) fn with_ctes(
        &self,
        owner: &ast::Query,
        enclosing: Enclosing,
        body: &dyn Fn(Enclosing) -> Result<Rows>,
    ) -> Result<Rows> {
        let Some(ast::With { is_recursive, ctes }) = &owner.with else { return body(enclosing) };
        self.with_some_ctes(owner, *is_recursive, ctes, enclosing, body)
    }

    pub(super) fn with_some_ctes(
        &self,
        owner: &ast::Query,
        is_recursive: bool,
        ctes: &[ast::Cte],
        enclosing: Enclosing,
        body: &dyn Fn(Enclosing) -> Result<Rows>,
    ) -> Result<Rows> {
        let mut own = HashMap::new();
        for cte in ctes {
            let ast::Cte { name, columns, max_level, query } = cte;
            let key = name.value.to_lowercase();
            if own.contains_key(&key) {
                let message = format!("WITH defines `{}` twice", name.value);
                return Err(
                    Error::new(ErrorClass::DuplicatedCteNames, message).at(name.span.place())
                );
            }
            let earlier = Ctes { own: &own, parent: enclosing.ctes };
            let inner = Enclosing { ctes: Some(&earlier), ..enclosing };
            let rows = if is_recursive {
                self.recursive_cte(cte, inner)?
            } else if max_level.is_some() {
                let message = "MAX RECURSION LEVEL needs WITH RECURSIVE";
                return Err(
                    Error::new(ErrorClass::InvalidRecursiveCte, message).at(name.span.place())
                );
            } else {
                self.rename(self.query(query, inner)?, columns, name)?
            };
            let mut rows = self.shareable(rows)?;
            if self.is_volatile.get() && is_volatile(&rows.plan)? && count_reads(owner, &key)? > 1 {
                rows = computed_once(rows, &key)?;
            }
            own.insert(key, Cte::new(Some(rows)));
        }
        body(Enclosing { ctes: Some(&Ctes { own: &own, parent: enclosing.ctes }), ..enclosing })
    }

    /// Makes the names of a plan's columns differ, as [`Self::new_instance`] needs.
    fn shareable(&self, rows: Rows) -> Result<Rows> {
        let rows = rows.trimmed()?;
        let fields = rows.plan.schema().fields();
        let names: HashSet<_> = fields.iter().map(|field| field.name()).collect();
        if names.len() == fields.len() {
            return Ok(rows);
        }
        let values = rows.attributes.iter().map(Attribute::value).collect();
        self.redefine(rows, values)
    }
}

fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let mut is_volatile = false;
    plan.apply_with_subqueries(|node| {
        is_volatile |= node.expressions().iter().any(Expr::is_volatile);
        Ok(if is_volatile { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(is_volatile)
}

/// Makes all readers of a random CTE see the same rows, as in Spark.
fn computed_once(mut rows: Rows, name: &str) -> Result<Rows> {
    if rows.attributes.is_empty() || !delta_exec::free_columns(&rows.plan).is_empty() {
        return Ok(rows);
    }
    rows.attributes.iter_mut().for_each(|own| own.column.relation = None);
    Ok(Rows { plan: SharedRows::new(rows.plan).scan(name)?, attributes: rows.attributes })
}

/// Counts the relations of `query` that have the lower-case name `name`.
fn count_reads(query: &ast::Query, name: &str) -> Result<usize> {
    struct Counter<'a> {
        name: &'a str,
        count: usize,
    }
    impl Visitor<'_> for Counter<'_> {
        fn relation(&mut self, relation: &ast::Relation) -> Result<()> {
            if let RelationKind::Table(table, _) = &relation.kind {
                self.count += usize::from(cte_name(table).as_deref() == Some(self.name));
            }
            ast::walk_relation(self, relation)
        }
    }
    let mut counter = Counter { name, count: 0 };
    counter.query(query)?;
    Ok(counter.count)
}
