//! The operator that turns rows into data files, and yields an `add` action for each.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, OrderingRequirements, Partitioning};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use delta_log::Transaction;
use futures::TryStreamExt;

use super::table_writer::TableWriter;
use crate::column_path::ExprRef;

#[derive(Debug)]
pub(super) struct WriteExec {
    input: Arc<dyn ExecutionPlan>,
    transaction: Arc<Transaction>,
    properties: Arc<PlanProperties>,
}

/// The properties of an operator that yields a little at the very end.
pub(super) fn final_output(fields: Vec<Field>, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(Arc::new(Schema::new(fields))),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

impl WriteExec {
    pub(super) fn new(input: Arc<dyn ExecutionPlan>, transaction: Arc<Transaction>) -> Self {
        let fields = vec![
            Field::new("add", DataType::Utf8, false),
            Field::new("rows", DataType::UInt64, false),
        ];
        Self {
            properties: final_output(fields, input.output_partitioning().partition_count()),
            input,
            transaction,
        }
    }
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "DeltaWriteExec: delta={}", self.transaction.table())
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

    /// Rows sorted by the user make for good statistics, so the sort must stay.
    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.input.output_ordering().cloned().map(Into::into)]
    }

    /// More partitions would only mean more and smaller files.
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
        Ok(Arc::new(Self::new(input, Arc::clone(&self.transaction))))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory =
            MemoryConsumer::new(format!("DeltaWriteExec[{partition}]")).with_can_spill(true);
        let mut writer =
            TableWriter::new(Arc::clone(&self.transaction), memory.register(context.memory_pool()));
        let mut input = self.input.execute(partition, context)?;
        let schema = self.schema();
        let actions = async move {
            let written = async {
                while let Some(batch) = input.try_next().await? {
                    writer.write(&batch).await?;
                }
                writer.finish().await
            };
            let files = match written.await {
                Ok(files) => files,
                Err(error) => {
                    writer.abandon().await;
                    return Err(error.into());
                }
            };
            let adds = StringArray::from_iter_values(
                files.iter().map(|(add, _)| serde_json::json!(add).to_string()),
            );
            let rows = UInt64Array::from_iter_values(files.iter().map(|(_, rows)| *rows));
            Ok(RecordBatch::try_new(schema, vec![Arc::new(adds), Arc::new(rows)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(actions))))
    }
}
