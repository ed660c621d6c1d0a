//! The table through which a recursive CTE reads its previous level.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, internal_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};

use super::in_order::InOrder;
use super::{Plan, Recursion, SharedRows, scan, table_schema};

type Table = Arc<dyn TableProvider>;

/// Stands for the rows of the previous level in a recursive term.
#[derive(Debug)]
pub struct WorkTable {
    pub(super) name: String,
    pub(super) columns: DFSchemaRef,
    pub(super) schema: SchemaRef,
}

impl WorkTable {
    /// Creates the work table of the CTE `name`, whose first term has these `columns`.
    pub fn new(name: &str, columns: &DFSchemaRef) -> Arc<Self> {
        let schema = table_schema(columns);
        Arc::new(Self { name: name.to_owned(), columns: Arc::clone(columns), schema })
    }

    /// Returns the plan that reads the previous level.
    ///
    /// # Errors
    /// If two columns have the same name.
    pub fn scan(self: &Arc<Self>) -> Result<LogicalPlan> {
        scan(&self.name, Arc::clone(self) as _, &self.columns)
    }

    /// Makes `plan` read `rows` wherever it reads this table, also in its subplans.
    pub(super) fn fill(&self, plan: &LogicalPlan, rows: Table) -> Result<LogicalPlan> {
        let mut replacements = Replacements(HashMap::from([(address(self), Some(rows))]));
        Ok(replacements.apply(plan)?.data)
    }
}

fn address(table: &dyn TableProvider) -> *const () {
    std::ptr::from_ref(table).cast()
}

/// What takes the place of each table seen so far, so that readers of one table still share one.
struct Replacements(HashMap<*const (), Option<Table>>);

impl Replacements {
    fn apply(&mut self, plan: &LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        plan.clone().transform_up_with_subqueries(|node| {
            let LogicalPlan::TableScan(mut scan) = node else { return Ok(Transformed::no(node)) };
            let replacement = self.of(source_as_provider(&scan.source)?.as_ref())?;
            let is_replaced = replacement.is_some();
            scan.source = replacement.map_or(scan.source, provider_as_source);
            Ok(Transformed::new_transformed(LogicalPlan::TableScan(scan), is_replaced))
        })
    }

    fn of(&mut self, table: &dyn TableProvider) -> Result<Option<Table>> {
        if let Some(known) = self.0.get(&address(table)) {
            return Ok(known.clone());
        }
        let replacement = if let Some(shared) = table.downcast_ref::<SharedRows>() {
            let plan = self.apply(&shared.plan)?;
            plan.transformed.then(|| Arc::new(shared.with_plan(plan.data)) as Table)
        } else if let Some(InOrder { plan }) = table.downcast_ref() {
            let plan = self.apply(plan)?;
            plan.transformed.then(|| Arc::new(InOrder { plan: plan.data }) as Table)
        } else if let Some(inner) = table.downcast_ref::<Recursion>() {
            let anchor = self.apply(&inner.anchor)?.data;
            let step = self.apply(&inner.step)?.data;
            Some(Arc::new(Recursion { anchor, step, ..inner.clone() }) as Table)
        } else {
            None
        };
        self.0.insert(address(table), replacement.clone());
        Ok(replacement)
    }
}

#[async_trait]
impl TableProvider for WorkTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        internal_err!("`{}` is read outside of its recursion", self.name)
    }
}
