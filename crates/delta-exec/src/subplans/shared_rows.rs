//! Computes a query once for all plans that read it, where two runs could give different rows.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{SpillManager, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::{Plan, scan, stream_of, table_schema, with_schema};

/// A larger result goes to disk, so that it does not starve the rest of the query.
const MAX_BYTES_IN_MEMORY: usize = 64 << 20;

/// A query's result as a table. It is kept from its first use until the table is dropped.
#[derive(Debug)]
pub struct SharedRows {
    pub(super) plan: LogicalPlan,
    schema: SchemaRef,
    reader: OnceLock<Reader>,
}

impl SharedRows {
    /// Creates the table of `plan`, which must read no column of an outer query.
    pub fn new(plan: LogicalPlan) -> Self {
        Self { schema: table_schema(plan.schema()), plan, reader: OnceLock::new() }
    }

    /// Returns a plan with the query's columns, whose copies all read the same rows. EXPLAIN shows
    /// it as the table `name`.
    ///
    /// # Errors
    /// If two columns have the same name and qualifier.
    pub fn scan(self, name: &str) -> Result<LogicalPlan> {
        let columns = Arc::clone(self.plan.schema());
        scan(name, Arc::new(self), &columns)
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
    ) -> Result<Plan> {
        let reader = match self.reader.get() {
            Some(reader) => reader,
            None => {
                let plan = session.create_physical_plan(&self.plan).await?;
                self.reader.get_or_init(|| Reader {
                    plan,
                    schema: self.schema(),
                    run: Arc::default(),
                })
            }
        };
        stream_of(reader.clone(), projection, limit)
    }
}

/// The one run of the query. Whichever reader is polled drives it.
type Run = Shared<BoxFuture<'static, Result<Arc<Stored>, Arc<DataFusionError>>>>;

#[derive(Clone)]
struct Reader {
    plan: Plan,
    schema: SchemaRef,
    run: Arc<OnceLock<Run>>,
}

impl fmt::Debug for Reader {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.plan.fmt(out)
    }
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let run = self.run.get_or_init(|| {
            let stored = Stored::of(Arc::clone(&self.plan), Arc::clone(&self.schema), context);
            stored.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        });
        let batches = run.clone().map(|stored| stored.map_err(DataFusionError::Shared)?.read());
        let batches = batches.try_flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

/// The rows, in memory or else in a file.
struct Stored {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
    spills: SpillManager,
    file: Option<Arc<dyn SpillFile>>,
}

impl Stored {
    async fn of(plan: Plan, schema: SchemaRef, context: Arc<TaskContext>) -> Result<Self> {
        let memory = MemoryConsumer::new("shared rows").register(context.memory_pool());
        let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        let spills = SpillManager::new(context.runtime_env(), metrics, Arc::clone(&schema));
        let mut input = execute_stream(plan, context)?;
        let mut batches = Vec::new();
        let mut writer = None;
        while let Some(batch) = input.try_next().await? {
            let batch = with_schema(&batch, &schema)?;
            let size = batch.get_array_memory_size();
            if writer.is_none()
                && (memory.size() + size > MAX_BYTES_IN_MEMORY || memory.try_grow(size).is_err())
            {
                let file = writer.insert(spills.create_in_progress_file("shared rows")?);
                for held in batches.drain(..) {
                    file.append_batch(&held)?;
                }
                memory.free();
            }
            match &mut writer {
                Some(file) => _ = file.append_batch(&batch)?,
                None => batches.push(batch),
            }
        }
        let file = writer.map(|mut file| file.finish()).transpose()?.flatten();
        Ok(Self { batches, _memory: memory, spills, file })
    }

    fn read(&self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Ok(match &self.file {
            Some(file) => self.spills.read_spill_as_stream(Arc::clone(file), None)?.boxed(),
            None => stream::iter(self.batches.clone()).map(Ok).boxed(),
        })
    }
}
