//! Reserves an operator's memory from the pool, and measures batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array, make_array,
};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

use super::pool::MIN_REQUIRED_BYTES;
use crate::sizes::size_of_array;

/// The memory of one operator, or of one of its tasks. Dropping it gives the memory back.
///
/// Nothing can make an operator spill for another. So each takes at most half of what the others
/// have left, and one that starts later still finds room.
#[derive(Debug)]
pub struct Memory {
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    /// What is granted even when the pool is full, so that the operator gets on with its work.
    floor: usize,
}

impl Memory {
    /// Creates an empty reservation. An error calls it `name`.
    pub fn new(name: &str, context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        let limit = match pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
        };
        let floor = limit / (16 * context.session_config().target_partitions().max(1));
        // It is not marked as able to spill, since a fair pool would then give it an equal share
        // with all operators of the plan, most of which hold next to nothing.
        let reservation = MemoryConsumer::new(name).register(&pool);
        Self { reservation, pool, limit, floor: if limit == usize::MAX { 0 } else { floor } }
    }

    /// Returns the bytes that are reserved.
    pub fn size(&self) -> usize {
        self.reservation.size()
    }

    /// Returns the most that [`Self::try_resize`] would grant now.
    pub fn share(&self) -> usize {
        let others = self.pool.reserved().saturating_sub(self.size());
        (self.limit.saturating_sub(others) / 2).max(self.floor)
    }

    /// Whether the pool is nearly full, so that even a small result is better kept on disk.
    pub fn is_scarce(&self) -> bool {
        self.pool.reserved() > self.limit - self.limit / 4
    }

    /// Returns the size in bytes at which a batch should end, however few rows it has.
    pub fn batch_bytes(&self) -> usize {
        (self.limit / 64).clamp(64 << 10, 4 << 20)
    }

    /// Reserves `bytes` in all. Returns false, and changes nothing, if the caller should spill.
    #[must_use]
    pub fn try_resize(&self, bytes: usize) -> bool {
        if bytes <= self.size().max(self.floor) {
            self.resize(bytes);
            return true;
        }
        bytes <= self.share() && self.reservation.try_resize(bytes).is_ok()
    }

    /// Reserves `bytes` in all, for what cannot be spilled.
    ///
    /// # Errors
    /// If the pool has no room, and `bytes` is more than a small part of the limit.
    pub fn require(&self, bytes: usize) -> Result<()> {
        if bytes > (self.limit / 4).max(MIN_REQUIRED_BYTES) {
            return self.reservation.try_resize(bytes);
        }
        self.resize(bytes);
        Ok(())
    }

    /// Reserves `bytes` in all, even beyond the limit, so that other operators spill earlier.
    pub fn resize(&self, bytes: usize) {
        self.reservation.resize(bytes);
    }
}

/// Returns the bytes of the rows of `batch`, without the rest of the buffers that it shares.
pub(crate) fn size_of_batch(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| size_of_array(column)).sum()
}

/// Cuts `all` into batches of at most `max_rows` rows, and on average at most `max_bytes` bytes.
pub(crate) fn slices(all: &RecordBatch, max_rows: usize, max_bytes: usize) -> Vec<RecordBatch> {
    let rows = all.num_rows();
    let step = (max_bytes / (size_of_batch(all) / rows.max(1) + 1)).clamp(1, max_rows);
    (0..rows).step_by(step).map(|start| all.slice(start, step.min(rows - start))).collect()
}

/// Copies the columns of `batch` that keep much larger buffers alive than their rows need, as a
/// slice does, or strings after a filter.
pub(crate) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    with_columns(batch, |column| {
        let is_wasteful = column.get_buffer_memory_size() > 2 * size_of_array(column) + 1024;
        if is_wasteful { copy(column) } else { Ok(Arc::clone(column)) }
    })
}

/// Drops the bytes of strings that no row of `batch` refers to. Arrow would write them to a file.
pub(crate) fn without_unused_strings(batch: RecordBatch) -> Result<RecordBatch> {
    with_columns(batch, |column| {
        if has_views(&column.to_data()) { copy(column) } else { Ok(Arc::clone(column)) }
    })
}

/// Copies the string columns of `batch` that are spread over more than `count` buffers. Arrow lists
/// all buffers of all parts in a concatenation, so the lists would multiply at each operator.
pub(crate) fn with_few_buffers(batch: RecordBatch, count: usize) -> Result<RecordBatch> {
    with_columns(batch, |column| {
        Ok(match (column.as_string_view_opt(), column.as_binary_view_opt()) {
            (Some(texts), _) if texts.data_buffers().len() > count => Arc::new(texts.gc()),
            (_, Some(bytes)) if bytes.data_buffers().len() > count => Arc::new(bytes.gc()),
            _ => Arc::clone(column),
        })
    })
}

fn with_columns(
    batch: RecordBatch,
    change: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(change).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

fn copy(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt64Array::from_iter_values(0..array.len() as u64);
    Ok(make_array(with_own_strings(take(array, &rows, None)?.to_data())?))
}

fn has_views(data: &ArrayData) -> bool {
    matches!(data.data_type(), DataType::Utf8View | DataType::BinaryView)
        || data.child_data().iter().any(has_views)
}

#[recursive::recursive]
fn with_own_strings(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => make_array(data).as_string_view().gc().into_data(),
        DataType::BinaryView => make_array(data).as_binary_view().gc().into_data(),
        _ if has_views(&data) => {
            let children = data.child_data().iter().cloned().map(with_own_strings);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
        _ => data,
    })
}
