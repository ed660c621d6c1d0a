//! Runs a recursive CTE, level by level.
//!
//! DataFusion's own operator has no limit on the levels, allows one reference to the CTE, and
//! keeps state of one level in the next. Here each level gets a physical plan of its own.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::row::{OwnedRow, RowConverter, SortField};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use delta_error::{Error, ErrorClass};
use futures::TryStreamExt;

use super::{Plan, WorkTable, local_state_of, scan, stream_of, with_schema};

/// A recursive CTE, as a table.
#[derive(Debug, Clone)]
pub struct Recursion {
    /// The first level.
    pub anchor: LogicalPlan,
    /// Computes a level from `work`. Its columns have the types of the anchor's.
    pub step: LogicalPlan,
    /// The previous level.
    pub work: Arc<WorkTable>,
    /// Whether a row that was seen before is dropped, as UNION without ALL does.
    pub is_distinct: bool,
    /// How many levels may have rows.
    pub max_level: u32,
}

impl Recursion {
    /// Returns the plan that reads all levels. Its columns have the names of the anchor's.
    ///
    /// # Errors
    /// If two columns have the same name.
    pub fn scan(self) -> Result<LogicalPlan> {
        let work = Arc::clone(&self.work);
        scan(&work.name, Arc::new(self), &work.columns)
    }
}

#[async_trait]
impl TableProvider for Recursion {
    fn schema(&self) -> SchemaRef {
        self.work.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let state = local_state_of(session)?;
        let recursion = Self {
            anchor: state.optimize(&self.anchor)?,
            step: state.optimize(&self.step)?,
            ..self.clone()
        };
        stream_of(Levels { recursion, state: Arc::new(state), limit }, projection, limit)
    }
}

#[derive(Debug, Clone)]
struct Levels {
    /// With optimized terms.
    recursion: Recursion,
    state: Arc<SessionState>,
    limit: Option<usize>,
}

impl PartitionStream for Levels {
    fn schema(&self) -> &SchemaRef {
        &self.recursion.work.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let run = Run {
            memory: MemoryConsumer::new("recursive CTE").register(context.memory_pool()),
            levels: self.clone(),
            context,
            level: 0,
            input: None,
            rows: Vec::new(),
            seen: HashSet::new(),
            total_rows: 0,
            previous_bytes: 0,
        };
        let batches = futures::stream::try_unfold(run, async |mut run| {
            Ok(run.next().await?.map(|batch| (batch, run)))
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(self.schema()), batches))
    }
}

/// One execution of a recursion. It computes a level only when its rows are asked for.
struct Run {
    levels: Levels,
    context: Arc<TaskContext>,
    memory: MemoryReservation,
    /// How many levels have been started.
    level: u32,
    input: Option<SendableRecordBatchStream>,
    /// The rows of the current level so far.
    rows: Vec<RecordBatch>,
    seen: HashSet<OwnedRow>,
    total_rows: usize,
    /// The memory that is reserved for the previous level.
    previous_bytes: usize,
}

impl Run {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.levels.limit.is_none_or(|limit| self.total_rows < limit) {
            let batch = match &mut self.input {
                Some(input) => input.try_next().await?,
                None => None,
            };
            match batch {
                Some(batch) => {
                    let batch = self.admit(&batch)?;
                    if batch.num_rows() > 0 {
                        return Ok(Some(batch));
                    }
                }
                None if self.level > 0 && self.rows.is_empty() => break,
                None => self.start_level().await?,
            }
        }
        Ok(None)
    }

    async fn start_level(&mut self) -> Result<()> {
        let Levels { recursion, state, limit: _ } = &self.levels;
        self.input = None;
        self.memory.shrink(self.previous_bytes);
        self.previous_bytes = self.rows.iter().map(RecordBatch::get_array_memory_size).sum();
        let plan = if self.level == 0 {
            recursion.anchor.clone()
        } else {
            let rows =
                MemTable::try_new(recursion.work.schema(), vec![std::mem::take(&mut self.rows)])?;
            recursion.work.fill(&recursion.step, Arc::new(rows))?
        };
        let plan = state.query_planner().create_physical_plan(&plan, state.as_ref()).await?;
        self.input = Some(execute_stream(plan, Arc::clone(&self.context))?);
        self.level = self.level.saturating_add(1);
        Ok(())
    }

    /// Adds the new rows of `batch` to the current level, and returns them.
    fn admit(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let Recursion { work, is_distinct, max_level, .. } = &self.levels.recursion;
        let mut batch = with_schema(batch, &work.schema)?;
        if *is_distinct {
            let fields =
                work.schema.fields().iter().map(|own| SortField::new(own.data_type().clone()));
            let keys = batch.columns().iter().map(crate::functions::normalize_floats);
            let rows = RowConverter::new(fields.collect())?
                .convert_columns(&keys.collect::<Result<Vec<_>>>()?)?;
            let is_new: BooleanArray =
                rows.iter().map(|row| Some(self.seen.insert(row.owned()))).collect();
            self.memory.try_grow(rows.size() / rows.num_rows().max(1) * is_new.true_count())?;
            batch = filter_record_batch(&batch, &is_new)?;
        }
        if batch.num_rows() == 0 {
            return Ok(batch);
        }
        if self.level > *max_level {
            let message = format!(
                "the recursion of `{0}` has more than {max_level} levels. If it ends, allow more, as in `{0} MAX RECURSION LEVEL 1000 AS (..)`",
                work.name
            );
            return Err(Error::new(ErrorClass::RecursionLevelLimitExceeded, message).into());
        }
        self.memory.try_grow(batch.get_array_memory_size())?;
        self.total_rows += batch.num_rows();
        self.rows.push(batch.clone());
        Ok(batch)
    }
}
