//! DELETE, UPDATE, MERGE and TRUNCATE in the SQL of any DataFusion session.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{not_impl_err, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::dml::{
    MergeIntoAction, MergeIntoClause, MergeIntoClauseKind, MergeIntoOp,
};
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

use crate::boxed::{PlanFuture, boxed_scan};
use crate::scan::Request;
use crate::table::DeltaTable;
use crate::write::{Assignment, DeltaWrite, Merge, MergeAction, RowChange, WritePlan};

/// Lets a session's SQL delete from, update, merge into and truncate Delta tables.
///
/// This analyzer rule intercepts each statement before the optimizer can fold or move its
/// predicate. The syntax and the meaning of expressions are DataFusion's. Statements on other kinds
/// of table are not changed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct DeltaDml;

impl DeltaDml {
    /// Creates the rule, to pass to `SessionStateBuilder::with_analyzer_rule`.
    pub fn new() -> Self {
        Self
    }

    /// Adds the rule to `context`, unless it is already there.
    pub fn register(context: &SessionContext) {
        if !context.state().analyzer().rules.iter().any(|rule| rule.name() == Self.name()) {
            context.add_analyzer_rule(Arc::new(Self));
        }
    }
}

impl AnalyzerRule for DeltaDml {
    fn name(&self) -> &str {
        "delta_dml"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let take = |node: LogicalPlan| {
            let LogicalPlan::Dml(statement) = &node else { return Ok(Transformed::no(node)) };
            let table = source_as_provider(&statement.target)
                .ok()
                .and_then(|table| table.downcast_ref::<DeltaTable>().cloned());
            let Some(table) =
                table.filter(|_| !matches!(statement.op, WriteOp::Insert(_) | WriteOp::Ctas))
            else {
                return Ok(Transformed::no(node));
            };
            let count =
                provider_as_source(Arc::new(Statement { table, statement: statement.clone() }));
            let scan = LogicalPlanBuilder::scan("delta_dml", count, None)?;
            Ok(Transformed::yes(
                scan.project([datafusion::logical_expr::ident("count").alias("count")])?.build()?,
            ))
        };
        plan.transform_down(take).data()
    }
}

/// Wraps a DML statement as a table. Scanning the table runs the statement and returns one row with
/// the number of affected rows.
#[derive(Debug)]
struct Statement {
    table: DeltaTable,
    statement: DmlStatement,
}

impl Statement {
    async fn plan(&self, state: &SessionState) -> Result<WritePlan> {
        let DmlStatement { table_name, op, input, .. } = &self.statement;
        let snapshot = self.table.writable(state).await?;
        // Use the table's time zone, so that the statement selects the same rows as a query would.
        let change = DeltaWrite::append(&snapshot)?.change_rows_in(self.table.time_zone())?;
        let target = change.rows_as(table_name.clone())?;
        Ok(match (op, input.as_ref()) {
            (WriteOp::Truncate, _) => change.plan_delete(state, target, None).await?,
            (WriteOp::Delete, rows) => {
                change
                    .plan_delete(state, on_target(rows, target)?, predicate(rows).as_deref())
                    .await?
            }
            (WriteOp::Update, LogicalPlan::Projection(new)) => {
                let values = new
                    .expr
                    .iter()
                    .map(|value| value.clone().unalias())
                    .zip(new.input.schema().columns());
                let set = values.filter(|(value, column)| *value != Expr::Column(column.clone()));
                let set =
                    set.map(|(value, column)| Assignment::new([column.name], value)).collect();
                change
                    .plan_update(
                        state,
                        on_target(&new.input, target)?,
                        set,
                        predicate(&new.input).as_deref(),
                    )
                    .await?
            }
            (WriteOp::MergeInto(operation), source) => {
                let merge = merge_of(&change, target, source.clone(), operation);
                change.plan_merge(state, merge).await?
            }
            _ => return not_impl_err!("{op} on a Delta table"),
        })
    }
}

/// Replaces the table scan at the bottom of the plan `rows` with `target`, which also yields row
/// ids.
fn on_target(rows: &LogicalPlan, target: LogicalPlan) -> Result<LogicalPlan> {
    match rows {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            Ok(target)
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Limit(_) => {
            let inputs = rows.inputs().into_iter().map(|input| on_target(input, target.clone()));
            rows.with_new_exprs(rows.expressions(), inputs.collect::<Result<_>>()?)
        }
        _ => not_impl_err!(
            "a DELETE or UPDATE of a Delta table cannot join. Use a subquery or MERGE"
        ),
    }
}

/// Returns the text of the WHERE clause, if `rows` is a filter.
fn predicate(rows: &LogicalPlan) -> Option<String> {
    let LogicalPlan::Filter(filter) = rows else { return None };
    Some(filter.predicate.human_display().to_string())
}

/// Converts DataFusion's MERGE clauses into a [`Merge`].
fn merge_of(
    change: &RowChange,
    target: LogicalPlan,
    source: LogicalPlan,
    MergeIntoOp { on, clauses }: &MergeIntoOp,
) -> Merge {
    let add = |merge: Merge, MergeIntoClause { kind, predicate, action }: MergeIntoClause| {
        let condition = predicate.map(Into::into);
        let assign = |(name, value): (String, Expr)| Assignment::new([name], value);
        let action = match action {
            MergeIntoAction::Insert { mut columns, values } => {
                if columns.is_empty() {
                    columns.extend(
                        change
                            .state()
                            .schema()
                            .fields()
                            .iter()
                            .map(|field| field.name().to_owned()),
                    );
                }
                return merge.when_not_matched(
                    condition,
                    columns.into_iter().zip(values).map(assign).collect(),
                );
            }
            MergeIntoAction::Update(set) => {
                MergeAction::Update(set.into_iter().map(assign).collect())
            }
            MergeIntoAction::Delete => MergeAction::Delete,
        };
        match kind {
            MergeIntoClauseKind::NotMatchedBySource => {
                merge.when_not_matched_by_source(condition, action)
            }
            _ => merge.when_matched(condition, action),
        }
    };
    clauses.iter().cloned().fold(Merge::new(target, source, on.clone()), add)
}

impl Statement {
    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            let state =
                request.session.as_any().downcast_ref::<SessionState>().ok_or_else(|| {
                    plan_datafusion_err!("changing a Delta table needs a SessionState")
                })?;
            let plan = self.plan(state).await?.into_committing(|report| {
                report.rows_inserted + report.rows_updated + report.rows_deleted
            });
            let count = Arc::new(Count { schema: self.schema(), plan });
            Ok(Arc::new(StreamingTableExec::try_new(
                self.schema(),
                vec![count],
                request.projection,
                [],
                false,
                None,
            )?) as _)
        })
    }
}

impl TableProvider for Statement {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.statement.output_schema.inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    boxed_scan!(plan_scan);
}

/// Wraps an optimized write plan as an opaque stream. This hides the plan from a second optimizer
/// pass, which would push its filters down again.
#[derive(Debug)]
struct Count {
    schema: SchemaRef,
    plan: Arc<dyn ExecutionPlan>,
}

impl PartitionStream for Count {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let counts =
            futures::stream::iter([execute_stream(Arc::clone(&self.plan), context)]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), counts))
    }
}
