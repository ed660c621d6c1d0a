//! What the steps of one run of the window operator have in common.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::Time;

use super::calls::Window;
use crate::operators::grouper::Grouper;
use crate::operators::memory::Memory;
use crate::operators::sort::kernel::sort_columns;

pub(super) const NAME: &str = "Window";

/// The most buffers that a column of strings has in a batch that the operator returns.
pub(super) const MAX_BUFFERS: usize = 32;

pub(super) struct Task {
    pub(super) partition_by: Vec<PhysicalSortExpr>,
    /// Each reads the results of the one before. There is at least one.
    pub(super) windows: Vec<Window>,
    pub(super) context: Arc<TaskContext>,
    pub(super) time: Time,
}

impl Task {
    pub(super) fn memory(&self) -> Memory {
        Memory::new(NAME, &self.context)
    }

    pub(super) fn is_one_batch(&self, rows: usize) -> bool {
        rows <= self.context.session_config().batch_size()
    }

    pub(super) fn partition_keys(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(sort_columns(&self.partition_by, rows)?.into_iter().map(|key| key.values).collect())
    }

    /// Returns a table that numbers partitions.
    pub(super) fn grouper(&self) -> Result<Grouper> {
        let types =
            self.partition_by.iter().map(|key| key.expr.data_type(&self.windows[0].rows_schema));
        Grouper::new(&types.collect::<Result<Vec<DataType>>>()?)
    }
}
