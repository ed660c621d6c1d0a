//! Cuts out the parts of a plan that occur several times and are costly to compute.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::forms::Forms;
use crate::subplans::{is_sorted, scan, table_schema};

/// A part that was cut out. As a table it collects the filters and columns of its readers, and
/// never runs.
#[derive(Debug)]
pub(super) struct Repeat {
    pub name: String,
    pub plan: LogicalPlan,
    schema: SchemaRef,
    /// DataFusion takes two scans of equal name and schema to be equal.
    unique_name: String,
}

/// Returns `plan`, which has the form `root`, with a scan in the place of each repeated part, and
/// those parts. A part may scan the parts before it.
pub(super) fn cut_out(
    plan: LogicalPlan,
    root: usize,
    forms: &Forms,
) -> Result<(LogicalPlan, Vec<Arc<Repeat>>)> {
    let mut uses = vec![0_usize; forms.all.len()];
    uses[root] = 1;
    let mut is_cut = vec![false; forms.all.len()];
    for (number, form) in forms.all.iter().enumerate().rev() {
        is_cut[number] = uses[number] > 1 && is_costly(&form.plan);
        let runs = if is_cut[number] { 1 } else { uses[number] };
        form.parts.iter().for_each(|part| uses[*part] += runs);
    }
    if !is_cut.contains(&true) {
        return Ok((plan, Vec::new()));
    }
    let mut repeats = BTreeMap::<usize, Arc<Repeat>>::new();
    let with_scans = |plan, number, repeats: &BTreeMap<usize, Arc<Repeat>>| {
        forms.rewrite(plan, number, &|number, part| {
            let read =
                |own: &Arc<Repeat>| scan(&own.unique_name, Arc::clone(own) as _, part.schema());
            repeats.get(&number).map(read).transpose()
        })
    };
    for (number, form) in forms.all.iter().enumerate().filter(|(number, _)| is_cut[*number]) {
        let name = format!("{}_{}", form.name.as_deref().unwrap_or("subquery"), repeats.len() + 1);
        let repeat = Repeat::new(name, with_scans(form.plan.clone(), number, &repeats)?);
        repeats.insert(number, Arc::new(repeat));
    }
    Ok((with_scans(plan, root, &repeats)?, repeats.into_values().collect()))
}

/// Whether computing `plan` likely costs much more than keeping its rows.
///
/// A projection is never shared, so each reader computes its values only for the rows that it keeps.
/// Nor is a join of whole tables, whose readers gain more from filtering its scans.
fn is_costly(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(_) => true,
        LogicalPlan::Window(_) => !is_sorted(plan),
        LogicalPlan::Filter(filter) => {
            matches!(*filter.input, LogicalPlan::Join(_))
                && split_conjunction(&filter.predicate).iter().any(|c| c.column_refs().len() == 1)
        }
        _ => false,
    }
}

impl Repeat {
    fn new(name: String, plan: LogicalPlan) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let unique_name = format!("{name}#{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self { name, schema: table_schema(plan.schema()), plan, unique_name }
    }

    pub(super) fn is_read_by(&self, node: &LogicalPlan) -> bool {
        matches!(node, LogicalPlan::TableScan(scan) if scan.table_name.table() == self.unique_name)
    }
}

#[async_trait]
impl TableProvider for Repeat {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("`{}` was neither shared nor put back", self.name)
    }
}
