//! Resolves WITH.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::{SharedRows, free_columns, is_volatile};
use delta_syntax::ast::{self, RelationKind, Visitor};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows};
use crate::scope::{Cte, Ctes, Enclosing};
use crate::tables::cte_name;

/// A larger CTE is not copied for each reader. In a chain of CTEs that each read the one before
/// twice, the plan would double at each step.
const MAX_COPIED_OPERATORS: usize = 200;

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
        let reads = count_reads(owner)?;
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
            if reads.get(&key) > Some(&1) {
                rows.plan = for_several_readers(rows.plan, &key)?;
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

/// Returns the plan that each reader of the CTE `name` gets. Mostly that is the CTE's own, and the
/// optimizer decides which parts of the copies to share.
fn for_several_readers(plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
    if !free_columns(&plan).is_empty() {
        return Ok(plan);
    }
    // As in Spark, all readers of a random CTE see the same rows, unless it is correlated.
    if is_volatile(&plan)? {
        return Ok(SharedRows::of(plan, name)?);
    }
    let mut operators = 0;
    plan.apply_with_subqueries(|_| {
        operators += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(if operators > MAX_COPIED_OPERATORS { SharedRows::below_sorts(plan, name)? } else { plan })
}

/// Counts the relations of `query` that may be CTEs, by their lower-case names.
fn count_reads(query: &ast::Query) -> Result<HashMap<String, usize>> {
    struct Counts(HashMap<String, usize>);
    impl Visitor<'_> for Counts {
        fn relation(&mut self, relation: &ast::Relation) -> Result<()> {
            if let RelationKind::Table(table, _) = &relation.kind
                && let Some(name) = cte_name(table)
            {
                *self.0.entry(name).or_default() += 1;
            }
            ast::walk_relation(self, relation)
        }
    }
    let mut counts = Counts(HashMap::new());
    counts.query(query)?;
    Ok(counts.0)
}
