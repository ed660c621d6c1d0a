//! A table whose rows a query computes once for all plans that read it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use futures::lock::Mutex;

use super::root_estimate::RootEstimate;
use super::shared_plans::without_shared_plans;
use super::shared_scan::{SharedPlan, SharedScanExec};
use super::{Plan, scan, state_of, table_schema};

/// A query's result as a table. It is kept from its first use until the table is dropped.
#[derive(Debug)]
pub struct SharedRows {
    name: String,
    pub(super) plan: LogicalPlan,
    schema: SchemaRef,
    /// Whether `plan` has been through the analyzer, which must not see it twice.
    is_analyzed: bool,
    planned: Mutex<Option<Arc<SharedPlan>>>,
}

impl SharedRows {
    /// Returns a plan with the columns of `plan`, whose copies all read the same rows. `plan` must
    /// read no column of an outer query. EXPLAIN shows it as `name`.
    ///
    /// # Errors
    /// If two columns have the same name and qualifier.
    pub fn of(plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
        let columns = Arc::clone(plan.schema());
        let table = Self::analyzed(plan, name, table_schema(&columns));
        scan(name, Arc::new(Self { is_analyzed: false, ..table }), &columns)
    }

    /// Like [`Self::of`], for a `plan` that would give the same rows each time. If its rows have an
    /// order, each reader sorts them itself, so that a LIMIT or an aggregate above finds the sort.
    ///
    /// # Errors
    /// If two columns have the same name and qualifier.
    pub fn below_sorts(plan: LogicalPlan, name: &str) -> Result<LogicalPlan> {
        if !is_sorted(&plan) {
            return Self::of(plan, name);
        }
        plan.map_children(|input| Self::below_sorts(input, name).map(Transformed::yes)).data()
    }

    /// Creates the table of a `plan` that the optimizer has cut out of a larger one.
    pub(crate) fn analyzed(plan: LogicalPlan, name: &str, schema: SchemaRef) -> Self {
        Self { name: name.to_owned(), plan, schema, is_analyzed: true, planned: Mutex::default() }
    }

    pub(super) fn with_plan(&self, plan: LogicalPlan) -> Self {
        Self { is_analyzed: self.is_analyzed, ..Self::analyzed(plan, &self.name, self.schema()) }
    }

    async fn physical_plan(&self, session: &dyn Session) -> Result<SharedPlan> {
        let mut state = state_of(session)?;
        let estimate = RootEstimate::ask(state.config_mut().options_mut());
        let plan = if self.is_analyzed {
            state.optimizer().optimize(self.plan.clone(), &state, |_, _| {})?
        } else {
            state.optimize(&self.plan)?
        };
        let plan = state.query_planner().create_physical_plan(&plan, &state).await?;
        Ok(SharedPlan::new(&self.name, without_shared_plans(plan), self.schema(), estimate.take()))
    }
}

/// Whether the rows of `plan` come in the order of a sort.
pub(crate) fn is_sorted(mut plan: &LogicalPlan) -> bool {
    loop {
        plan = match (plan, plan.inputs().as_slice()) {
            (LogicalPlan::Sort(_), _) => return true,
            (LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_), _) => return false,
            (_, [input]) => input,
            _ => return false,
        };
    }
}

#[async_trait]
impl TableProvider for SharedRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let mut planned = self.planned.lock().await;
        let shared = match &*planned {
            Some(shared) => shared,
            None => planned.insert(Arc::new(self.physical_plan(session).await?)),
        };
        let all = || (0..self.schema.fields().len()).collect();
        Ok(Arc::new(SharedScanExec::new(shared, projection.cloned().unwrap_or_else(all))?))
    }
}
