//! DELETE, UPDATE and MERGE, which share one implementation.
//!
//! ```text
//!                                              ┌─▶ new values ──▶ rules ──▶ writer ────┐
//! a query on the target ──▶ row id, clause ────┤                                       ├─▶ commit
//!                                              └─▶ a bitmap for each file ──▶ rewrite ─┘
//! ```
//!
//! The query is an ordinary DataFusion query, so it supports subqueries and file skipping, and
//! reads only the columns that the clauses use. `TableProvider::delete_from` and `update` are left
//! unimplemented: whenever DataFusion has folded or moved the predicate, it passes them no filter,
//! which would mean all rows.

mod clauses;
mod conform;
mod lookups;
mod merge;
mod stage;
mod target;
mod touched;
mod values;

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use delta_log::{Operation, Snapshot, TableState};
use serde_json::json;

pub use clauses::{Assignment, Condition, Merge, MergeAction};
use clauses::{Clause, When};
pub(crate) use conform::conformed;
use stage::{Change, Search};
use target::Target;
use values::Values;

use super::job::Job;
use super::rules::Rules;
use super::{DeltaWrite, StagedWrite, WritePlan, WriteReport};
use crate::error::{Error, Result};

/// A DELETE, UPDATE or MERGE on one version of a table. Made by [`DeltaWrite::change_rows`].
///
/// Expressions have the meaning that DataFusion gives them, and values are cast to their columns.
///
/// ```no_run
/// # use datafusion::prelude::*;
/// # use delta_provider::{Assignment, DeltaTable, DeltaWrite, Merge, MergeAction};
/// # async fn example(context: SessionContext) -> delta_provider::Result<()> {
/// let table = DeltaTable::open("/data/orders").await?;
/// let state = context.state();
/// let change = DeltaWrite::append(table.snapshot())?.change_rows()?;
/// change.update(&state, col("id").eq(lit(7)), vec![Assignment::new(["amount"], lit(0))]).await?;
///
/// let change = DeltaWrite::append(&table.snapshot().refresh().await?)?.change_rows()?;
/// let source = context.table("news").await?.into_unoptimized_plan();
/// let all = change.assign_all(&source)?;
/// let merge = Merge::new(change.rows("t")?, source, col("t.id").eq(col("news.id")))
///     .when_matched(None, MergeAction::Update(all.clone()))
///     .when_not_matched(None, all);
/// change.merge(&state, merge).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct RowChange {
    write: DeltaWrite,
    target: Arc<Target>,
}

impl RowChange {
    pub(super) fn new(write: DeltaWrite, base: Snapshot, time_zone: &str) -> Self {
        let target = Arc::new(Target::new(base, time_zone, write.reads.clone()));
        Self { write, target }
    }

    /// Returns the table's protocol, metadata and schema before the change.
    pub fn state(&self) -> &TableState {
        self.target.snapshot().state()
    }

    /// Returns a scan of the table with the alias `name`. The table's columns are followed by
    /// columns that identify each row.
    ///
    /// # Errors
    ///
    /// Fails if DataFusion cannot build the scan, for example because `name` is empty.
    pub fn rows(&self, name: &str) -> Result<LogicalPlan> {
        self.rows_as(TableReference::bare(name))
    }

    pub(crate) fn rows_as(&self, name: TableReference) -> Result<LogicalPlan> {
        self.target.plan(name)
    }

    /// Expands `SET *` or `INSERT *`, assigning each column from the source column of the same
    /// name.
    ///
    /// # Errors
    ///
    /// Fails if schema evolution is off and the source lacks a column that has no default or
    /// generated value.
    pub fn assign_all(&self, source: &LogicalPlan) -> Result<Vec<Assignment>> {
        values::assign_all(self.state().schema(), source.schema(), self.write.evolves)
    }

    /// Deletes the rows for which `condition` is true, and commits.
    ///
    /// # Errors
    ///
    /// Fails if the condition is invalid, or if [`Self::plan_delete`] or [`WritePlan::commit`]
    /// fails.
    pub async fn delete(self, state: &SessionState, condition: Expr) -> Result<WriteReport> {
        self.stage_delete(state, condition).await?.commit().await
    }

    pub(crate) async fn stage_delete(
        self,
        state: &SessionState,
        condition: Expr,
    ) -> Result<StagedWrite> {
        let (text, rows) = self.filtered_rows(condition)?;
        self.plan_delete(state, rows, Some(&text)).await?.stage(state.task_ctx()).await
    }

    /// Updates the rows for which `condition` is true, and commits.
    ///
    /// # Errors
    ///
    /// Fails if `set` is empty, the condition is invalid, or [`Self::plan_update`] or
    /// [`WritePlan::commit`] fails.
    pub async fn update(
        self,
        state: &SessionState,
        condition: Expr,
        set: Vec<Assignment>,
    ) -> Result<WriteReport> {
        self.stage_update(state, condition, set).await?.commit().await
    }

    pub(crate) async fn stage_update(
        self,
        state: &SessionState,
        condition: Expr,
        set: Vec<Assignment>,
    ) -> Result<StagedWrite> {
        if set.is_empty() {
            return Err(Error::InvalidInput("an update needs a column to set".to_owned()));
        }
        let (text, rows) = self.filtered_rows(condition)?;
        self.plan_update(state, rows, set, Some(&text)).await?.stage(state.task_ctx()).await
    }

    /// Merges a source into the table, and commits.
    ///
    /// # Errors
    ///
    /// Fails if several source rows ambiguously match one target row, or if [`Self::plan_merge`] or
    /// [`WritePlan::commit`] fails.
    pub async fn merge(self, state: &SessionState, merge: Merge) -> Result<WriteReport> {
        self.plan_merge(state, merge).await?.commit(state.task_ctx()).await
    }

    /// Returns the text of `condition` for the history, and a plan for the rows that match it.
    fn filtered_rows(&self, condition: Expr) -> Result<(String, LogicalPlan)> {
        Ok((
            Condition::from(condition.clone()).text,
            LogicalPlanBuilder::from(self.rows("target")?).filter(condition)?.build()?,
        ))
    }

    /// Plans the deletion of `rows`, which must be a filtered [`Self::rows`]. The table's history
    /// shows `predicate`. The plan can run only once.
    ///
    /// # Errors
    ///
    /// Fails if `rows` does not have the columns of [`Self::rows`], the table is append-only, or
    /// schema evolution was requested.
    pub async fn plan_delete(
        self,
        state: &SessionState,
        rows: LogicalPlan,
        predicate: Option<&str>,
    ) -> Result<WritePlan> {
        self.plan_filtered(state, rows, MergeAction::Delete, "DELETE", predicate).await
    }

    /// Plans an update of `rows`, with the same requirements as [`Self::plan_delete`]. The
    /// expressions in `set` see the row's old values, and any further columns that `rows` has
    /// after those of [`Self::rows`].
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Self::plan_delete`], or if an assignment does not fit the
    /// table's columns.
    pub async fn plan_update(
        self,
        state: &SessionState,
        rows: LogicalPlan,
        set: Vec<Assignment>,
        predicate: Option<&str>,
    ) -> Result<WritePlan> {
        self.plan_filtered(state, rows, MergeAction::Update(set), "UPDATE", predicate).await
    }

    async fn plan_filtered(
        mut self,
        state: &SessionState,
        rows: LogicalPlan,
        action: MergeAction,
        name: &str,
        predicate: Option<&str>,
    ) -> Result<WritePlan> {
        if self.write.asks_for_evolution {
            return Err(Error::InvalidInput(format!(
                "{name} adds no columns. Leave out with_schema_evolution, or use a merge"
            )));
        }
        self.write.evolves = false;
        let clauses = vec![Clause { when: When::Selected, condition: None, action: action.into() }];
        let operation = Operation::new(name)
            .with_parameter("predicate", json!(predicate.as_slice()).to_string());
        let target = Arc::clone(&self.target);
        let (job, values) = self.job(operation, &clauses, &rows, rows.schema())?;
        let query = values.query(rows, &[When::Selected], Vec::new())?;
        let earlier_scans = target.scan_count();
        let input = state.create_physical_plan(&query).await?;
        target.narrow(earlier_scans, lookups::of_subqueries(&query, &input, &target, state));
        let search = Search::Filtered(Box::new(values));
        Ok(WritePlan::new(input, Arc::new(Change { job, target, search })))
    }

    /// Plans a merge. The plan can run only once.
    ///
    /// # Errors
    ///
    /// Fails if the clauses are invalid or do not fit the table's columns, or if they would update
    /// or delete rows of an append-only table.
    pub async fn plan_merge(self, state: &SessionState, merge: Merge) -> Result<WritePlan> {
        merge.check()?;
        let both = merge.source.schema().join(merge.target.schema())?;
        let target = Arc::clone(&self.target);
        let (job, values) = self.job(merge.operation(), &merge.clauses, &merge.target, &both)?;
        let source = state.create_physical_plan(&merge.source).await?;
        let search = Search::Merge(Box::new(merge::Joins::new(merge, values, state.clone())?));
        Ok(WritePlan::new(source, Arc::new(Change { job, target, search })))
    }

    /// Applies schema evolution, compiles the table's rules and plans the clauses. `input` is the
    /// schema that the clauses' expressions refer to.
    fn job(
        self,
        operation: Operation,
        clauses: &[Clause],
        rows: &LogicalPlan,
        input: &datafusion::common::DFSchema,
    ) -> Result<(Arc<Job>, Values)> {
        let Self { write, target } = self;
        let write = write.evolve(&values::assigned_columns(clauses, input)?)?;
        let DeltaWrite { transaction, compiler, reads, evolves, user_metadata, .. } = write;
        if clauses.iter().any(|clause| clause.when != When::NotMatched) {
            transaction.check_removable()?;
        }
        let mut rules = Rules::new(transaction.state(), compiler.as_ref());
        if clauses.iter().any(|clause| clause.action.is_some()) {
            transaction.state().check_storable()?;
            rules.compile(compiler.as_ref(), true)?;
        }
        let values = Values::new(
            clauses,
            target.columns_of(rows)?,
            input,
            (transaction.state(), &rules),
            evolves,
        )?;
        let operation = user_metadata.into_iter().fold(operation, Operation::with_user_metadata);
        let job = Job { reads, has_rows: true, ..Job::new(transaction, rules, operation) };
        Ok((Arc::new(job), values))
    }
}
