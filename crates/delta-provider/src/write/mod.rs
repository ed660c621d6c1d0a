//! The one writer and its commit step.
//!
//! ```text
//! input ──▶ WriteExec, one for each partition ── add actions as rows ──▶ CommitExec ──▶ report
//! ```
//!
//! The operators share nothing but those rows. Until the commit, readers see none of the files.

mod commit_exec;
mod data_file;
mod row_rules;
mod table_writer;
mod write_exec;

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, collect};
use delta_log::{Operation, Snapshot, TableDefinition, TableState, TableStore, Transaction};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::scan::DeltaScan;
use commit_exec::CommitExec;
use write_exec::WriteExec;

/// Creates a table or appends to one, in one atomic commit.
///
/// ```no_run
/// # use datafusion::prelude::SessionContext;
/// # use delta_provider::DeltaWrite;
/// # use delta_provider::delta_log::{DataType, Field, TableDefinition, TableStore};
/// # async fn example(context: SessionContext) -> delta_provider::Result<()> {
/// let definition = TableDefinition::new(vec![Field::new("id", DataType::Long)]);
/// let rows = context.sql("SELECT value FROM range(10)").await?.create_physical_plan().await?;
/// let write = DeltaWrite::create(TableStore::local("/data/numbers")?, definition)?;
/// let report = write.execute(rows, context.task_ctx()).await?;
/// assert_eq!((report.version, report.rows), (Some(0), 10));
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct DeltaWrite {
    transaction: Transaction,
    creates: bool,
}

/// What a write did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The new version. An append of no rows makes none.
    pub version: Option<u64>,
    /// The number of rows written.
    pub rows: u64,
    /// The number of new files.
    pub files: u64,
    /// Their total size.
    pub bytes: u64,
}

impl DeltaWrite {
    /// Prepares to create a table. The commit fails if one exists there by then.
    pub fn create(table: TableStore, definition: TableDefinition) -> Result<Self> {
        Ok(Self { transaction: Transaction::create(table, definition)?, creates: true })
    }

    /// Prepares to append to a table.
    pub fn append(snapshot: &Snapshot) -> Result<Self> {
        Ok(Self { transaction: Transaction::append(snapshot)?, creates: false })
    }

    /// Declares that the rows depend on the table itself, so that a concurrent change to it is a
    /// conflict. A scan of the table in the input plan implies this, but an optimized plan may have
    /// replaced its scan with a count from the log.
    pub fn reading_table(self) -> Self {
        Self { transaction: self.transaction.reading_table(), ..self }
    }

    /// The table that rows are written to.
    pub fn state(&self) -> &TableState {
        self.transaction.state()
    }

    /// Commits without rows, which creates an empty table.
    pub async fn execute_empty(self) -> Result<WriteReport> {
        let version = match self.creates {
            true => Some(self.transaction.commit(&self.operation("CREATE TABLE"), &[]).await?),
            false => None,
        };
        Ok(WriteReport { version, ..WriteReport::default() })
    }

    /// Writes the rows of `input` and commits. Its columns are the table's, by position.
    pub async fn execute(
        self,
        input: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<WriteReport> {
        let batches = collect(self.plan(input)?, context).await?;
        let value = |batch: &RecordBatch, name| {
            let values = batch.column_by_name(name)?.as_primitive_opt::<UInt64Type>()?;
            values.is_valid(0).then(|| values.value(0))
        };
        let report = batches.first().map(|batch| WriteReport {
            version: value(batch, "version"),
            rows: value(batch, "count").unwrap_or(0),
            files: value(batch, "files").unwrap_or(0),
            bytes: value(batch, "bytes").unwrap_or(0),
        });
        Ok(report.unwrap_or_default())
    }

    /// The plan that [`Self::execute`] runs. It yields one row: `count`, `version`, `files`, `bytes`.
    pub fn plan(mut self, input: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        self.check_columns(input.as_ref())?;
        if self.is_scanned_by(&input)? {
            self = self.reading_table();
        }
        let operation = self.operation("CREATE TABLE AS SELECT");
        let transaction = Arc::new(self.transaction);
        let files = Arc::new(CoalescePartitionsExec::new(Arc::new(WriteExec::new(
            input,
            Arc::clone(&transaction),
        ))));
        Ok(Arc::new(CommitExec::new(files, transaction, operation, self.creates)))
    }

    /// The plan with the one column that DataFusion expects of an INSERT.
    pub(crate) fn plan_counting_rows(
        self,
        input: Arc<dyn ExecutionPlan>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.plan(input)?;
        Ok(Arc::new(ProjectionExec::try_new(
            [(col("count", &plan.schema())?, "count".to_owned())],
            plan,
        )?))
    }

    fn check_columns(&self, input: &dyn ExecutionPlan) -> Result<()> {
        self.state().check_storable()?;
        let (schema, columns) = (input.schema(), self.state().schema().fields());
        if schema.fields().len() != columns.len() {
            let (given, needed) = (schema.fields().len(), columns.len());
            return Err(Error::InvalidInput(format!(
                "the table has {needed} columns, and the input has {given}"
            )));
        }
        for (given, column) in schema.fields().iter().zip(columns) {
            let given = delta_log::Field::from_arrow(given)?;
            if !fits(given.data_type(), column.data_type()) {
                let (name, needed, given) = (column.name(), column.data_type(), given.data_type());
                return Err(Error::InvalidInput(format!(
                    "the column `{name}` is {needed}, and the input has {given}. Cast it"
                )));
            }
        }
        Ok(())
    }

    fn is_scanned_by(&self, input: &Arc<dyn ExecutionPlan>) -> Result<bool> {
        Ok(input.exists(|node| {
            let scan = node
                .downcast_ref::<DataSourceExec>()
                .and_then(|exec| exec.data_source().downcast_ref::<DeltaScan>());
            Ok(scan.is_some_and(|scan| {
                scan.snapshot().table().url() == self.transaction.table().url()
            }))
        })?)
    }

    /// Spark's names and parameters.
    fn operation(&self, name_if_creating: &str) -> Operation {
        let (schema, metadata) = (self.state().schema(), self.state().metadata());
        let partition_by: Value =
            schema.partition_columns().iter().map(|&index| schema.fields()[index].name()).collect();
        if !self.creates {
            return Operation::new("WRITE")
                .with_parameter("mode", "Append")
                .with_parameter("partitionBy", "[]");
        }
        let operation = Operation::new(name_if_creating)
            .with_parameter("partitionBy", partition_by.to_string())
            .with_parameter("properties", json!(metadata.properties).to_string());
        match &metadata.description {
            Some(comment) => operation.with_parameter("description", comment),
            None => operation,
        }
    }
}

/// Whether values of one type can be stored as the other without a decision about their meaning.
fn fits(given: &delta_log::DataType, needed: &delta_log::DataType) -> bool {
    let (given_parts, needed_parts) = (given.children(), needed.children());
    // An expression loses the mark that tells a variant from the struct that holds it.
    if *needed == delta_log::DataType::Variant {
        let is_part = |(given, name): (&&delta_log::Field, &str)| {
            given.name() == name && *given.data_type() == delta_log::DataType::Binary
        };
        return given == needed
            || given.widens_to(needed)
            || (given_parts.len() == 2
                && given_parts.iter().zip(["metadata", "value"]).all(is_part));
    }
    if given_parts.is_empty() {
        return given == needed || given.widens_to(needed);
    }
    std::mem::discriminant(given) == std::mem::discriminant(needed)
        && given_parts.len() == needed_parts.len()
        && given_parts
            .iter()
            .zip(needed_parts)
            .all(|(given, needed)| fits(given.data_type(), needed.data_type()))
}
