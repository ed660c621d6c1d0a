//! Text is compared by its bytes, so a column with another collation may only be passed on or cast.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Cast, Distinct, Expr, LogicalPlan, TryCast};
use delta_error::{Error, Result};
use delta_log::Snapshot;

/// The collated columns of a statement's scans.
#[derive(Default)]
pub(super) struct Collated(HashSet<Column>);

impl Collated {
    pub(super) fn note(&mut self, scan_name: &str, table: &Snapshot) {
        let scan = TableReference::bare(scan_name);
        let names = table.schema().collated_columns().into_iter();
        self.0.extend(names.map(|name| Column::new(Some(scan.clone()), name)));
    }

    /// Refuses a plan whose result could depend on a collation.
    pub(super) fn check(&self, plan: &LogicalPlan) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { self.outputs(plan, &[]).map(drop) }
    }

    /// The collated columns of the plan's result. `outer` has those of the queries around it.
    fn outputs(&self, plan: &LogicalPlan, outer: &[Column]) -> Result<Vec<Column>> {
        let (mut visible, mut positions) = (outer.to_vec(), HashSet::new());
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
        let (mut used, mut subqueries) = (None, Vec::new());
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

/// The column, if the expression is only that or one of its fields.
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
