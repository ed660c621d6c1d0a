//! Computes a query once for all plans that read it, as a CTE with a random function needs.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::lock::Mutex;
use futures::{TryStreamExt, stream};

use crate::exprs::scan;

/// The rows, once some reader has computed them, and the memory that they take.
type Cell = Arc<Mutex<Option<(Vec<RecordBatch>, MemoryReservation)>>>;

/// A query's result as a table. It is held in memory from its first use until the table is dropped.
#[derive(Debug)]
pub struct SharedRows {
    pub(crate) plan: LogicalPlan,
    schema: SchemaRef,
    rows: Cell,
}

impl SharedRows {
    /// Creates the table of `plan`, which must read no column of an outer query.
    pub fn new(plan: LogicalPlan) -> Self {
        let fields = plan.schema().fields().iter();
        let fields: Vec<_> = fields.map(|own| own.as_ref().clone().with_nullable(true)).collect();
        Self { plan, schema: Arc::new(Schema::new(fields)), rows: Cell::default() }
    }

    /// Returns the plan that reads the table. Its columns have the query's names, unqualified.
    ///
    /// # Errors
    /// If two columns have the same name.
    pub fn scan(self, name: &str) -> Result<LogicalPlan> {
        scan(name, Arc::new(self))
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
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = session.create_physical_plan(&self.plan).await?;
        let reader = Reader { plan, schema: self.schema(), rows: Arc::clone(&self.rows) };
        let partitions = vec![Arc::new(reader) as _];
        let exec =
            StreamingTableExec::try_new(self.schema(), partitions, projection, [], false, limit);
        Ok(Arc::new(exec?))
    }
}

#[derive(Debug, Clone)]
struct Reader {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    rows: Cell,
}

impl Reader {
    async fn batches(self, context: Arc<TaskContext>) -> Result<Vec<RecordBatch>> {
        let mut rows = self.rows.lock().await;
        if let Some((batches, _)) = &*rows {
            return Ok(batches.clone());
        }
        let memory = MemoryConsumer::new("random CTE").register(context.memory_pool());
        let mut input = execute_stream(self.plan, context)?;
        let mut batches = Vec::new();
        while let Some(batch) = input.try_next().await? {
            memory.try_grow(batch.get_array_memory_size())?;
            batches.push(RecordBatch::try_new(Arc::clone(&self.schema), batch.columns().to_vec())?);
        }
        *rows = Some((batches.clone(), memory));
        Ok(batches)
    }
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        // A task of its own, so that a reader that is polled no further does not keep the lock.
        let task = SpawnedTask::spawn(self.clone().batches(context));
        let batches = stream::once(async move {
            let joined = task.join_unwind().await;
            let batches =
                joined.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
            Ok::<_, DataFusionError>(stream::iter(batches.into_iter().map(Ok)))
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches.try_flatten()))
    }
}
