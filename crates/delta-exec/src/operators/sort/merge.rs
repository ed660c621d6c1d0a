//! Cuts sorted runs into steps that can be sorted each on its own.
//!
//! All rows of a step come before those of the next. So a merge needs no comparison for each row
//! here, and the steps are sorted on all cores, each in the cache.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;

use super::kernel::sort_columns;
use crate::operators::buckets::{Batches, Stored};
use crate::operators::memory::size_of_batch;

/// Yields the rows of each step, run after run, so that a stable sort keeps ties in order.
pub(super) struct Steps {
    keys: Vec<PhysicalSortExpr>,
    converter: RowConverter,
    runs: Vec<Run>,
    step_rows: usize,
    step_bytes: usize,
}

struct Run {
    unread: Batches,
    unread_rows: usize,
    /// The rows that are read and in no step yet.
    blocks: VecDeque<Block>,
    /// The key of the last row that was read.
    last: Option<OwnedRow>,
}

struct Block {
    rows: RecordBatch,
    keys: Vec<ArrayRef>,
    /// How many of the rows are in earlier steps.
    taken: usize,
    last: OwnedRow,
}

/// Returns the fields for Arrow's row format of `keys`.
pub(super) fn sort_fields(keys: &[PhysicalSortExpr], schema: &Schema) -> Result<Vec<SortField>> {
    let field = |key: &PhysicalSortExpr| {
        Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options))
    };
    keys.iter().map(field).collect()
}

pub(super) fn key_at(converter: &RowConverter, keys: &[ArrayRef], row: usize) -> Result<OwnedRow> {
    let values: Vec<_> = keys.iter().map(|key| key.slice(row, 1)).collect();
    Ok(converter.convert_columns(&values)?.row(0).owned())
}

impl Steps {
    /// A step reads about `step_rows` rows or `step_bytes` bytes, whichever is less.
    pub(super) fn new(
        runs: Vec<Stored>,
        keys: &[PhysicalSortExpr],
        schema: &Schema,
        step_rows: usize,
        step_bytes: usize,
    ) -> Result<Self> {
        let open = |run: Stored| Run {
            unread: run.batches(),
            unread_rows: run.num_rows(),
            blocks: VecDeque::new(),
            last: None,
        };
        Ok(Self {
            keys: keys.to_vec(),
            converter: RowConverter::new(sort_fields(keys, schema)?)?,
            runs: runs.into_iter().map(open).collect(),
            step_rows,
            step_bytes,
        })
    }

    /// Reads on, always in the run that is furthest behind. Returns the key and the number of that
    /// run in the end, since no unread row comes before its last. Returns `None` if all is read.
    fn read(&mut self) -> Result<Option<(OwnedRow, usize)>> {
        let mut rows = 0;
        let mut bytes = 0;
        loop {
            let open = self.runs.iter_mut().enumerate().filter(|(_, run)| run.unread_rows > 0);
            let Some((number, run)) = open.min_by(|(_, a), (_, b)| a.last.cmp(&b.last)) else {
                return Ok(None);
            };
            if let Some(last) = &run.last
                && (rows >= self.step_rows || bytes >= self.step_bytes)
            {
                return Ok(Some((last.clone(), number)));
            }
            let missing = || internal_datafusion_err!("a sorted run lacks rows");
            let batch = run.unread.next().ok_or_else(missing)??;
            rows += batch.num_rows();
            bytes += size_of_batch(&batch);
            run.unread_rows -= batch.num_rows();
            let keys = sort_columns(&self.keys, &batch)?;
            let keys: Vec<_> = keys.into_iter().map(|key| key.values).collect();
            let last = key_at(&self.converter, &keys, batch.num_rows() - 1)?;
            run.last = Some(last.clone());
            run.blocks.push_back(Block { rows: batch, keys, taken: 0, last });
        }
    }

    fn step(&mut self) -> Result<Vec<RecordBatch>> {
        let bound = self.read()?;
        let mut step = Vec::new();
        for (number, run) in self.runs.iter_mut().enumerate() {
            let belongs = |key: &OwnedRow| {
                bound.as_ref().is_none_or(|(last, run)| (key, number) <= (last, *run))
            };
            while let Some(block) = run.blocks.pop_front_if(|block| belongs(&block.last)) {
                step.push(block.rows.slice(block.taken, block.rows.num_rows() - block.taken));
            }
            let Some(block) = run.blocks.front_mut() else { continue };
            let mut end = block.taken;
            let mut beyond = block.rows.num_rows() - 1;
            while end < beyond {
                let middle = end.midpoint(beyond);
                if belongs(&key_at(&self.converter, &block.keys, middle)?) {
                    end = middle + 1;
                } else {
                    beyond = middle;
                }
            }
            if end > block.taken {
                step.push(block.rows.slice(block.taken, end - block.taken));
                block.taken = end;
            }
        }
        self.runs.retain(|run| run.unread_rows > 0 || !run.blocks.is_empty());
        Ok(step)
    }
}

impl Iterator for Steps {
    type Item = Result<Vec<RecordBatch>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.runs.is_empty()).then(|| self.step().inspect_err(|_| self.runs.clear()))
    }
}
