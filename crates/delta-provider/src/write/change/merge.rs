//! Joins a MERGE's source with its target, in bounded memory.
//!
//! The source runs once, and is split into chunks that fit in memory. Each chunk is the build side
//! of a join with the target files that its keys may match. Whether a source row is matched does
//! not depend on other chunks. Bitmaps of the matched target rows are kept across chunks, to detect
//! a second match and to find the rows for WHEN NOT MATCHED BY SOURCE.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::{Column, JoinType, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::functions_aggregate::expr_fn::{bool_or, max, min};
use datafusion::logical_expr::utils::{
    conjunction, find_valid_equijoin_key_pair, split_conjunction,
};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit,
};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::metrics::MetricType;
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use futures::TryStreamExt;

use super::clauses::{Merge, When};
use super::lookups::{self, Key, orders_alike};
use super::target::Target;
use super::touched::{Matches, Progress};
use super::values::Values;
use crate::error::Result;
use crate::write::data_file::size_of_values;
use crate::write::spill_buffer::compact;

/// A source chunk may use the memory pool's limit divided by this number. A join holds two copies
/// of its build side plus a hash table, and the writer needs memory too.
const CHUNKS_IN_MEMORY_LIMIT: usize = 8;
const MAX_CHUNK: usize = 1024 * 1024 * 1024;

/// The bytes that the join needs for each row, in addition to the row's values.
const JOIN_BYTES_PER_ROW: usize = 16;

/// Plans and runs the joins of one MERGE.
#[derive(Debug)]
pub(super) struct Joins {
    merge: Merge,
    pub values: Values,
    state: SessionState,
    keys: Vec<Key>,
    /// The plans that have run, with their metrics, for EXPLAIN ANALYZE.
    ran: Mutex<Vec<String>>,
}

impl Joins {
    pub(super) fn new(merge: Merge, values: Values, mut state: SessionState) -> Result<Self> {
        // A chunk is already in memory, so use a single hash table at any size. With a hash table
        // for each partition, the dynamic filter pushed into the scan costs more than the scan
        // itself.
        let optimizer = &mut state.config_mut().options_mut().optimizer;
        optimizer.hash_join_single_partition_threshold = usize::MAX;
        optimizer.hash_join_single_partition_threshold_rows = usize::MAX;

        let mut keys = Vec::new();
        for conjunct in split_conjunction(&merge.on.expr) {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                right,
            }) = conjunct
            else {
                continue;
            };
            let Some((source, target)) = find_valid_equijoin_key_pair(
                left,
                right,
                merge.source.schema(),
                merge.target.schema(),
            )?
            else {
                continue;
            };
            let types =
                (source.get_type(merge.source.schema())?, target.get_type(merge.target.schema())?);
            if orders_alike(&types.0, &types.1) {
                keys.push(Key { source, target, matches_null: *op == Operator::IsNotDistinctFrom });
            }
        }
        Ok(Self { merge, values, state, keys, ran: Mutex::default() })
    }

    pub(super) fn describe(&self) -> String {
        let keys: Vec<_> =
            self.keys.iter().map(|key| key.target.human_display().to_string()).collect();
        let ran = self.ran.lock().unwrap_or_else(PoisonError::into_inner);
        let joins = ran.iter().flat_map(|plan| plan.lines()).map(|line| format!("\n  | {line}"));
        format!(
            "on={}, pruned_by=[{}]{}",
            self.merge.on.text,
            keys.join(", "),
            joins.collect::<String>()
        )
    }

    fn has(&self, when: When) -> bool {
        self.merge.of_kind(when).next().is_some()
    }

    /// Applies all clauses of the MERGE, and returns the number of source rows.
    pub(super) async fn run(
        &self,
        source: &Arc<dyn ExecutionPlan>,
        target: &Target,
        progress: &mut Progress<'_>,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let budget = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => (limit / CHUNKS_IN_MEMORY_LIMIT).min(MAX_CHUNK),
            _ => MAX_CHUNK,
        };
        let memory = MemoryConsumer::new("DeltaMerge").register(context.memory_pool());
        let mut batches = execute_stream(Arc::clone(source), Arc::clone(context))?;
        let mut chunk = Vec::new();
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows() as u64;
            memory.grow(size_of_values(&batch) + JOIN_BYTES_PER_ROW * batch.num_rows());
            chunk.extend((batch.num_rows() > 0).then(|| compact(batch)).transpose()?);
            if memory.size() >= budget {
                self.join(std::mem::take(&mut chunk), target, progress).await?;
                memory.free();
            }
        }
        drop(batches);
        self.join(chunk, target, progress).await?;

        if self.has(When::NotMatchedBySource) {
            target.hide(std::mem::take(&mut progress.matched));
            let rows = LogicalPlanBuilder::from(self.merge.target.clone());
            let rows = self
                .values
                .any_condition(When::NotMatchedBySource)
                .into_iter()
                .try_fold(rows, LogicalPlanBuilder::filter)?;
            self.apply(
                &self.values.query(rows.build()?, &[When::NotMatchedBySource], Vec::new())?,
                progress,
                Matches::Ignored,
            )
            .await?;
        }
        Ok(rows)
    }

    async fn join(
        &self,
        chunk: Vec<RecordBatch>,
        table: &Target,
        progress: &mut Progress<'_>,
    ) -> Result<()> {
        let keys = lookups::of_merge(&self.merge, &self.keys, &chunk, table, &self.state);
        let Some(source) = self.in_memory(chunk)? else { return Ok(()) };
        let Merge { target, on, .. } = &self.merge;
        let candidates = self
            .bounds(&source)
            .await?
            .into_iter()
            .try_fold(LogicalPlanBuilder::from(target.clone()), LogicalPlanBuilder::filter)?;
        let kind = if self.has(When::NotMatched) { JoinType::Left } else { JoinType::Inner };
        let joined = LogicalPlanBuilder::from(source)
            .join_on(candidates.build()?, kind, [on.expr.clone()])?
            .build()?;

        // As in Spark, a target row may match several source rows only if there is no WHEN MATCHED
        // clause, or just an unconditional DELETE.
        let matched: Vec<_> = self.merge.of_kind(When::Matched).collect();
        let must_be_unique = !matches!(matched[..], [])
            && !matches!(matched[..], [only] if only.condition.is_none() && only.action.is_none());
        let read = on.expr.column_refs();
        let shown: Vec<Column> = target
            .schema()
            .columns()
            .into_iter()
            .filter(|column| {
                must_be_unique
                    && read
                        .iter()
                        .any(|used| used.name == column.name && target.schema().has_column(used))
            })
            .collect();
        let names: Vec<_> = shown.iter().map(|column| column.name.clone()).collect();
        let matches = match (must_be_unique, self.has(When::NotMatchedBySource)) {
            (true, _) => Matches::Unique(&names),
            (false, true) => Matches::Recorded,
            (false, false) => Matches::Ignored,
        };
        let query = self.values.query(
            joined,
            &[When::Matched, When::NotMatched],
            shown.into_iter().map(Expr::Column).collect(),
        )?;
        let earlier_scans = table.scan_count();
        self.apply(&query, progress, matches).await?;
        table.narrow(earlier_scans, keys);
        Ok(())
    }

    async fn apply(
        &self,
        query: &LogicalPlan,
        progress: &mut Progress<'_>,
        matches: Matches<'_>,
    ) -> Result<()> {
        let plan = self.state.create_physical_plan(query).await?;
        progress.consume(&plan, matches).await?;
        let shown = DisplayableExecutionPlan::with_metrics(plan.as_ref())
            .set_metric_types(vec![MetricType::Summary])
            .indent(false)
            .to_string();
        self.ran.lock().unwrap_or_else(PoisonError::into_inner).push(shown);
        Ok(())
    }

    /// Returns a plan that scans `chunk` under the source's column names, or `None` if it is empty.
    fn in_memory(&self, chunk: Vec<RecordBatch>) -> Result<Option<LogicalPlan>> {
        let Some(first) = chunk.first() else { return Ok(None) };
        let fields = first.schema_ref().fields().iter().enumerate();
        let fields = fields.map(|(index, field)| {
            field.as_ref().clone().with_name(format!("__source_{index}")).with_nullable(true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batches = chunk
            .iter()
            .map(|batch| RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec()));
        let table =
            MemTable::try_new(Arc::clone(&schema), vec![batches.collect::<Result<_, _>>()?])?;
        let columns = schema.fields().iter().zip(self.merge.source.schema().columns());
        let named = columns.map(|(field, column)| {
            ident(field.name()).alias_qualified(column.relation, column.name)
        });
        Ok(Some(
            LogicalPlanBuilder::scan("__source", provider_as_source(Arc::new(table)), None)?
                .project(named)?
                .build()?,
        ))
    }

    /// Returns a predicate that restricts target rows to the key ranges of the chunk `source`.
    /// Unlike the join's dynamic filter, it is known at planning time, so it skips files in the log
    /// and narrows which concurrent commits conflict.
    async fn bounds(&self, source: &LogicalPlan) -> Result<Option<Expr>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let summaries = self.keys.iter().flat_map(|key| {
            [
                min(key.source.clone()),
                max(key.source.clone()),
                bool_or(key.source.clone().is_null()),
            ]
        });
        let summaries =
            summaries.enumerate().map(|(index, summary)| summary.alias(format!("__bound_{index}")));
        let query = LogicalPlanBuilder::from(source.clone())
            .aggregate(Vec::<Expr>::new(), summaries)?
            .build()?;
        let batches =
            collect(self.state.create_physical_plan(&query).await?, self.state.task_ctx()).await?;
        let values = batches
            .iter()
            .flat_map(RecordBatch::columns)
            .map(|column| ScalarValue::try_from_array(column, 0));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        Ok(conjunction(self.keys.iter().zip(values.as_chunks().0).map(
            |(key, [least, most, has_null])| {
                let target = || key.target.clone();
                let within = if least.is_null() {
                    lit(false)
                } else {
                    target().gt_eq(lit(least.clone())).and(target().lt_eq(lit(most.clone())))
                };
                if key.matches_null && *has_null == ScalarValue::Boolean(Some(true)) {
                    within.or(target().is_null())
                } else {
                    within
                }
            },
        )))
    }
}
