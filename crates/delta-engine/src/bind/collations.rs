//! Rejects queries that compute with collated columns.
//!
//! Strings are always compared by their bytes, so a column with another collation may only be
//! passed through, cast or tested for NULL.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Cast, Distinct, Expr, LogicalPlan, TryCast};
use delta_error::{Error, Result};
use delta_log::Snapshot;

/// The columns that have a collation, across all table scans of a statement.
#[derive(Default)]
pub(super) struct Collated(HashSet<Column>);

impl Collated {
    pub(super) fn add_table(&mut self, scan_name: &str, table: &Snapshot) {
        let scan = TableReference::bare(scan_name);
        let names = table.schema().collated_columns().into_iter();
        self.0.extend(names.map(|name| Column::new(Some(scan.clone()), name)));
    }

    /// Fails if the plan's result could depend on a collation.
    pub(super) fn check(&self, plan: &LogicalPlan) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { self.outputs(plan, &[]).map(drop) }
    }

    /// Checks `plan` and returns its collated output columns. `outer` holds the collated columns of
    /// the enclosing queries.
    fn outputs(&self, plan: &LogicalPlan, outer: &[Column]) -> Result<Vec<Column>> {
        let mut visible = outer.to_vec();
        let mut positions = HashSet::new();
        for input in plan.inputs() {
            let collated = self.outputs(input, outer)?;
            positions
                .extend(collated.iter().filter_map(|it| input.schema().maybe_index_of_column(it)));
            visible.extend(collated);
        }
        let columns = plan.schema().columns().into_iter();
        if let LogicalPlan::Projection(projection) = plan {
            let mut passed = Vec::new();
            for (item, output) in projection.expr.iter().zip(columns) {
                match source(item) {
                    Some(column) if visible.contains(column) => passed.push(output),
                    _ => self.check_expr(item, &visible)?,
                }
            }
            return Ok(passed);
        }
        plan.expressions().iter().try_for_each(|expr| self.check_expr(expr, &visible))?;
        Ok(match (plan, visible.get(outer.len())) {
            (
                LogicalPlan::Distinct(Distinct::All(_)) | LogicalPlan::RecursiveQuery(_),
                Some(it),
            ) => {
                return Err(refusal(it));
            }
            (LogicalPlan::TableScan(_), _) => columns.filter(|it| self.0.contains(it)).collect(),
            (LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_), _) => {
                let numbered = columns.enumerate();
                numbered.filter_map(|(at, it)| positions.contains(&at).then_some(it)).collect()
            }
            _ => columns.filter(|it| visible.contains(it)).collect(),
        })
    }

    fn check_expr(&self, expr: &Expr, collated: &[Column]) -> Result<()> {
        let mut used = None;
        let mut subqueries = Vec::new();
        expr.apply(|part| {
            match part {
                Expr::Cast(Cast { expr, .. })
                | Expr::TryCast(TryCast { expr, .. })
                | Expr::IsNull(expr)
                | Expr::IsNotNull(expr)
                    if source(expr).is_some() =>
                {
                    return Ok(TreeNodeRecursion::Jump);
                }
                Expr::Column(it) | Expr::OuterReferenceColumn(_, it) if collated.contains(it) => {
                    used = Some(it);
                }
                Expr::Exists(Exists { subquery, .. }) => subqueries.push((subquery, false)),
                Expr::ScalarSubquery(subquery)
                | Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. }) => {
                    subqueries.push((subquery, true));
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for (query, is_value_used) in subqueries {
            if let Some(it) =
                self.outputs(&query.subquery, collated)?.first().filter(|_| is_value_used)
            {
                return Err(refusal(it));
            }
        }
        used.map_or(Ok(()), |column| Err(refusal(column)))
    }
}

/// Returns the column that `expr` reads, if `expr` is just a column or a struct field of one.
fn source(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => Some(column),
        Expr::Alias(alias) => source(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "get_field" => source(call.args.first()?),
        _ => None,
    }
}

fn refusal(column: &Column) -> Error {
    let name = &column.name;
    Error::unsupported(format!("computing with `{name}`, which has a collation,")).with_advice(
        &format!(
            "CAST(`{name}` AS STRING) compares by bytes, and lower() of that without regard to case"
        ),
    )
}
