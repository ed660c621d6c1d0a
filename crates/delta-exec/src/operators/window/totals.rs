//! Computes aggregates over whole partitions without a sort: one pass adds the rows up, and a second
//! gives each its partition's results.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take_arrays;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use futures::TryStreamExt;

use super::calls::{Call, Function, Window};
use super::frames::Bound;
use super::task::{MAX_BUFFERS, Task};
use crate::operators::buckets::Stored;
use crate::operators::memory::{slices, with_few_buffers};
use crate::operators::sort::external::{BatchStream, stream_of};
use crate::sizes::size_of_array;

/// Returns the functions of `window`, if all are aggregates over whole partitions in any order.
pub(super) fn aggregates_of(window: &Window) -> Option<Vec<Arc<AggregateFunctionExpr>>> {
    let whole = |call: &Call| match (&call.function, &call.frame) {
        (Function::Aggregate(function), [Bound::PartitionStart, Bound::PartitionEnd]) => {
            Some(Arc::clone(function))
        }
        _ => None,
    };
    window.calls.iter().map(whole).collect::<Option<_>>().filter(|_| window.order_by.is_empty())
}

fn accumulator(function: Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
}

pub(super) async fn with_totals(
    task: Arc<Task>,
    window: &Window,
    aggregates: Vec<Arc<AggregateFunctionExpr>>,
    rows: Stored,
) -> Result<BatchStream> {
    let memory = task.memory();
    let mut accumulators = aggregates.into_iter().map(accumulator).collect::<Result<Vec<_>>>()?;
    let mut grouper = task.grouper()?;
    let mut groups = Vec::new();
    let mut batches = stream_of(rows.batches());
    while let Some(batch) = batches.try_next().await? {
        let _timer = task.time.timer();
        grouper.intern(&task.partition_keys(&batch)?, batch.num_rows(), &mut groups)?;
        let inputs = window.inputs_of(&batch)?;
        for (accumulator, call) in accumulators.iter_mut().zip(&window.calls) {
            let arguments = &inputs.columns()[call.arguments.clone()];
            accumulator.update_batch(arguments, &groups, None, grouper.len())?;
        }
        memory
            .require(grouper.size() + accumulators.iter().map(|own| own.size()).sum::<usize>())?;
    }
    let totals = accumulators.iter_mut().map(|accumulator| accumulator.evaluate(EmitTo::All));
    let totals: Vec<ArrayRef> = totals.collect::<Result<_>>()?;
    // Each row gets its own copy of an array, so long ones need short batches.
    let arrays = totals.iter().filter(|own| own.data_type().is_nested());
    let largest = |own: &ArrayRef| (0..own.len()).map(|at| size_of_array(&own.slice(at, 1))).max();
    let row_bytes: usize = arrays.filter_map(largest).sum();
    let max_rows = (memory.batch_bytes() / row_bytes.max(1)).max(1);
    let cut = move |batch: Result<RecordBatch>| match batch {
        Ok(batch) => slices(&batch, max_rows, usize::MAX).into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    };
    let schema = Arc::clone(&window.schema);
    let extend = move |batch: Result<RecordBatch>| {
        let _held = (&memory, task.time.timer());
        let batch = with_few_buffers(batch?, MAX_BUFFERS)?;
        grouper.intern(&task.partition_keys(&batch)?, batch.num_rows(), &mut groups)?;
        let groups = UInt64Array::from_iter_values(groups.iter().map(|group| *group as u64));
        let columns = [batch.columns(), &take_arrays(&totals, &groups, None)?].concat();
        Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
    };
    Ok(stream_of(rows.batches().flat_map(cut).map(extend)))
}
