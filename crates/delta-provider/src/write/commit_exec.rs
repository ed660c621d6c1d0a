//! The operator that gathers the writers' actions and commits them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};
use delta_log::{AddFile, ErrorKind, Operation, Transaction};
use futures::TryStreamExt;

use super::WriteReport;
use super::data_file::delete_files;
use super::write_exec::final_output;
use crate::column_path::ExprRef;
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct CommitExec {
    input: Arc<dyn ExecutionPlan>,
    transaction: Arc<Transaction>,
    operation: Operation,
    /// Whether there is something to commit even without rows.
    creates: bool,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        transaction: Arc<Transaction>,
        operation: Operation,
        creates: bool,
    ) -> Self {
        let fields = ["count", "version", "files", "bytes"]
            .map(|name| Field::new(name, DataType::UInt64, name == "version"));
        Self { input, transaction, operation, creates, properties: final_output(fields.into(), 1) }
    }

    async fn run(&self, actions: SendableRecordBatchStream) -> Result<WriteReport> {
        let mut files = Vec::new();
        let outcome = self.commit(actions, &mut files).await;
        match &outcome {
            Err(Error::Log(error)) if error.kind() == ErrorKind::CommitUnknown => {}
            Err(_) => delete_files(self.transaction.table(), files.iter()).await,
            Ok(_) => {}
        }
        outcome
    }

    async fn commit(
        &self,
        mut actions: SendableRecordBatchStream,
        files: &mut Vec<AddFile>,
    ) -> Result<WriteReport> {
        let mut rows = 0;
        while let Some(batch) = actions.try_next().await? {
            for json in batch.column(0).as_string::<i32>().iter().flatten() {
                files.push(
                    serde_json::from_str(json)
                        .map_err(|error| DataFusionError::External(error.into()))?,
                );
            }
            rows += batch.column(1).as_primitive::<UInt64Type>().values().iter().sum::<u64>();
        }
        let mut report = WriteReport {
            version: None,
            rows,
            files: files.len() as u64,
            bytes: files.iter().map(AddFile::size).sum(),
        };
        if self.creates || !files.is_empty() {
            let operation = (self.operation.clone())
                .with_metric("numFiles", report.files)
                .with_metric("numOutputRows", report.rows)
                .with_metric("numOutputBytes", report.bytes);
            report.version = Some(self.transaction.commit(&operation, files).await?);
        }
        Ok(report)
    }
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "DeltaCommitExec: {}", if self.creates { "create" } else { "append" })
    }
}

impl ExecutionPlan for CommitExec {
    fn name(&self) -> &'static str {
        "DeltaCommitExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&ExprRef) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { input, ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let (this, actions) = (self.clone(), self.input.execute(partition, context)?);
        let report = async move {
            let WriteReport { version, rows, files, bytes } = this.run(actions).await?;
            let columns = [Some(rows), version, Some(files), Some(bytes)]
                .map(|value| Arc::new(UInt64Array::from(vec![value])) as ArrayRef);
            Ok(RecordBatch::try_new(this.schema(), columns.into())?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(report))))
    }
}
