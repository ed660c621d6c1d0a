//! Drops the rows that a sort with a LIMIT cannot return, before the sort sees them.
//!
//! Once some partition has seen enough rows, the last of its best ones is a bound for all
//! partitions, and for the scans below, which skip files by it.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use arrow::row::{OwnedRow, RowConverter};
use datafusion::common::ScalarValue;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, DynamicFilterPhysicalExpr, is_not_null, is_null, lit,
};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::filter::batch_filter;
use futures::{StreamExt, TryStreamExt, stream};

use super::external::{BatchStream, NAME, Sorter, trimmed};
use super::kernel::{sort, sort_columns, take_rows};
use super::merge::{key_at, sort_fields};
use crate::operators::memory::{Memory, compact};

/// For more rows, finding the best ones again and again takes longer than sorting all.
pub(super) const MAX_ROWS: usize = 1 << 18;

/// Later keys seldom decide, and would only make the condition longer.
const MAX_COMPARED_KEYS: usize = 4;

pub(super) struct TopK {
    sorter: Sorter,
    converter: RowConverter,
    /// The best bound so far, and the condition that a row sorts before it.
    bound: Mutex<Option<(OwnedRow, PhysicalExprRef)>>,
    filter: Option<Arc<DynamicFilterPhysicalExpr>>,
}

impl TopK {
    pub(super) fn new(
        sorter: Sorter,
        filter: Option<Arc<DynamicFilterPhysicalExpr>>,
    ) -> Result<Self> {
        let converter = RowConverter::new(sort_fields(&sorter.keys, &sorter.schema)?)?;
        Ok(Self { sorter, converter, bound: Mutex::default(), filter })
    }

    /// Returns those rows of `input` that may be among the first.
    pub(super) fn thin_out(self: Arc<Self>, input: BatchStream) -> BatchStream {
        let next = move |input: stream::Fuse<BatchStream>| Arc::clone(&self).best_of(input);
        let each = |batches: Vec<_>| stream::iter(batches).map(Ok);
        stream::try_unfold(input.fuse(), next).map_ok(each).try_flatten().boxed()
    }

    /// Reads until `input` ends, or memory does.
    async fn best_of(
        self: Arc<Self>,
        mut input: stream::Fuse<BatchStream>,
    ) -> Result<Option<(Vec<RecordBatch>, stream::Fuse<BatchStream>)>> {
        let memory = Memory::new(NAME, &self.sorter.context);
        let mut held = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;
        while let Some(mut batch) = input.try_next().await? {
            let _timer = self.sorter.time.timer();
            let condition = self.condition();
            if let Some(condition) = &condition {
                batch = batch_filter(&batch, condition)?;
            }
            if batch.num_rows() == 0 {
                continue;
            }
            let batch = trimmed(batch, memory.batch_bytes())?;
            rows += batch.num_rows();
            bytes += get_record_batch_memory_size(&batch);
            held.push(batch);
            let has_room = memory.try_resize(2 * bytes);
            let is_urgent = condition.is_none() || !has_room;
            if rows >= self.sorter.fetch * if is_urgent { 1 } else { 2 } {
                let best = self.keep_best(std::mem::take(&mut held))?;
                rows = best.num_rows();
                bytes = get_record_batch_memory_size(&best);
                held.push(best);
            }
            if !has_room && !memory.try_resize(4 * bytes) {
                break;
            }
        }
        Ok((!held.is_empty()).then_some((held, input)))
    }

    fn condition(&self) -> Option<PhysicalExprRef> {
        let bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        bound.as_ref().map(|(_, condition)| Arc::clone(condition))
    }

    /// Returns the wanted number of rows of `batches`, and makes the last the bound if it is better.
    fn keep_best(&self, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
        let Sorter { schema, keys, fetch, .. } = &self.sorter;
        let all = concat_batches(schema, &batches)?;
        drop(batches);
        let order = sort(&sort_columns(keys, &all)?, all.num_rows())?.order;
        let best = compact(take_rows(&all, &order[..*fetch])?)?;
        let last = sort_columns(keys, &best.slice(fetch - 1, 1))?;
        let last: Vec<_> = last.into_iter().map(|key| key.values).collect();
        let key = key_at(&self.converter, &last, 0)?;
        let mut bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        if bound.as_ref().is_none_or(|(known, _)| key < *known) {
            let values = last.iter().map(|value| ScalarValue::try_from_array(value, 0));
            let condition = sorts_before(keys, &values.collect::<Result<Vec<_>>>()?)?;
            if let Some(filter) = &self.filter {
                filter.update(Arc::clone(&condition))?;
            }
            *bound = Some((key, condition));
        }
        Ok(best)
    }
}

/// Returns a condition that is true for all rows that sort before `bound`, and for few others.
fn sorts_before(keys: &[PhysicalSortExpr], bound: &[ScalarValue]) -> Result<PhysicalExprRef> {
    let binary =
        |left, operator, right| Arc::new(BinaryExpr::new(left, operator, right)) as PhysicalExprRef;
    // Comparisons and sorts disagree on the order of NULLs inside arrays and structs.
    let is_plain = |value: &&ScalarValue| {
        !value.data_type().is_nested() && !matches!(value.data_type(), DataType::Dictionary(..))
    };
    let compared = bound.iter().take(MAX_COMPARED_KEYS).take_while(is_plain).count();
    // Whether a row passes that ties on the keys so far. `None` is false.
    let mut later = (compared < keys.len()).then(|| lit(true));
    for (PhysicalSortExpr { expr, options }, value) in keys.iter().zip(bound).take(compared).rev() {
        let key = || Arc::clone(expr);
        let mut ways = Vec::new();
        let ties = if value.is_null() {
            ways.extend((!options.nulls_first).then(|| is_not_null(key())).transpose()?);
            is_null(key())?
        } else {
            let operator = if options.descending { Operator::Gt } else { Operator::Lt };
            ways.extend(options.nulls_first.then(|| is_null(key())).transpose()?);
            ways.push(binary(key(), operator, lit(value.clone())));
            binary(key(), Operator::Eq, lit(value.clone()))
        };
        ways.extend(later.map(|later| binary(ties, Operator::And, later)));
        later = ways.into_iter().reduce(|left, right| binary(left, Operator::Or, right));
    }
    Ok(later.unwrap_or_else(|| lit(false)))
}
