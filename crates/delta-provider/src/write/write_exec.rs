//! The operator that turns rows into data files, and yields an action for each.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::{DataFusionError, Result};

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, OrderingRequirements, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use delta_log::{FileAction, FileKind};
use futures::TryStreamExt;

use super::codec::{Role, WriteSpec};
use super::job::Job;
use super::table_writer::{ChangeType, TableWriter};
use crate::column_path::ExprRef;
use crate::error::Error;

/// Writes each input partition to files, and yields a row for each file: its action as JSON, and
/// the number of rows that it adds to the table.
#[derive(Debug)]
pub(crate) struct WriteExec {
    role: Role,
    input: Arc<dyn ExecutionPlan>,
    job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

/// Returns the properties of an operator that emits bounded output only after consuming its input.
pub(super) fn final_output(fields: Vec<Field>, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(Arc::new(Schema::new(fields))),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

/// Decodes the output of [`WriteExec`] into file actions and the total number of inserted rows.
pub(super) fn decode_actions<'a>(
    batches: impl Iterator<Item = &'a RecordBatch>,
) -> Result<(Vec<FileAction>, u64)> {
    let mut actions = Vec::new();
    let mut rows = 0;
    for batch in batches {
        for json in batch.column(0).as_string::<i32>().iter().flatten() {
            actions.push(
                serde_json::from_str(json)
                    .map_err(|error| DataFusionError::External(error.into()))?,
            );
        }
        rows += batch.column(1).as_primitive::<UInt64Type>().values().iter().sum::<u64>();
    }
    Ok((actions, rows))
}

impl WriteExec {
    /// Returns the spec for rebuilding this operator on a worker, or `None` if it cannot be moved.
    pub(crate) fn to_spec(&self) -> Option<WriteSpec> {
        if let Role::Local(spec) = &self.role { spec.as_deref().cloned() } else { None }
    }

    pub(super) fn new(input: Arc<dyn ExecutionPlan>, job: Arc<Job>, role: Role) -> Self {
        let fields = vec![
            Field::new("action", DataType::Utf8, false),
            Field::new("rows", DataType::UInt64, false),
        ];
        Self {
            properties: final_output(fields, input.output_partitioning().partition_count()),
            input,
            job,
            role,
        }
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "DeltaWriteExec: delta={}", self.job.transaction.table())
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &'static str {
        "DeltaWriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// Requires the input's existing order, so that the optimizer keeps a user's sort. Sorted rows
    /// give narrow file statistics.
    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.input.output_ordering().cloned().map(Into::into)]
    }

    /// Declines extra input partitions: each has its own writer, so they would only make more and
    /// smaller files.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&ExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self::new(input, Arc::clone(&self.job), self.role.clone())))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let job = Arc::clone(&self.job);
        let schema = self.schema();
        let is_remote = matches!(self.role, Role::Remote);
        let mut input = self.input.execute(partition, Arc::clone(&context))?;
        let actions = async move {
            let writer = |kind| TableWriter::new(&job, kind, &context);
            let mut data = writer(FileKind::Data);
            let mut feed = job.records_inserts().then(|| writer(FileKind::Changes));
            while let Some(batch) = input.try_next().await? {
                let batch = job.rules.apply(&batch, &BooleanBuffer::new_set(batch.num_rows()))?;
                data.write(&batch, None).await?;
                if let Some(feed) = &mut feed {
                    feed.write(&batch, Some(ChangeType::Insert)).await?;
                }
            }
            let mut files = data.finish().await?;
            if let Some(feed) = feed {
                files.extend(feed.finish().await?.into_iter().map(|(action, _)| (action, 0)));
            }
            if is_remote {
                job.transaction
                    .hand_over(&files.iter().map(|(action, _)| action.clone()).collect::<Vec<_>>())
                    .map_err(Error::from)?;
            }
            let adds = StringArray::from_iter_values(
                files.iter().map(|(action, _)| serde_json::json!(action).to_string()),
            );
            let rows = UInt64Array::from_iter_values(files.iter().map(|(_, rows)| *rows));
            Ok(RecordBatch::try_new(schema, vec![Arc::new(adds), Arc::new(rows)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(actions))))
    }
}
