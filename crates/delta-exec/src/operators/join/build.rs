//! A build side in memory, with its indexes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use datafusion::common::JoinType;
use datafusion::error::Result;
use futures::{StreamExt, stream};

use super::index::Index;
use super::lookups::Lookup;
use super::marks::Marks;
use super::output::{Joined, Side, Steps, merge};
use super::parallel::Threads;
use super::spec::Spec;
use crate::operators::memory::{Memory, size_of_batch};

/// Up to this many rows, further indexes cost next to nothing.
const FEW_ROWS: usize = 1 << 16;

#[derive(Debug)]
pub(super) struct Build {
    pub spec: Arc<Spec>,
    pub rows: RecordBatch,
    /// The index on the join's keys.
    pub by_keys: Index,
    /// An index for each of the join's lookups, or none if they are not worth building.
    pub by_lookups: Vec<Index>,
    /// The rows that have a match, if the join type needs to know.
    pub matched: Option<Marks>,
    pub batch_size: usize,
    /// The first row that [`Self::leftovers`] has not dealt with.
    next_leftover: AtomicUsize,
    _memory: Memory,
}

impl Build {
    pub(super) fn new(
        spec: Arc<Spec>,
        batches: Vec<RecordBatch>,
        memory: Memory,
        batch_size: usize,
        threads: Threads,
    ) -> Result<Self> {
        let bytes: usize = batches.iter().map(size_of_batch).sum();
        let rows = merge(&spec.build, batches, threads)?;
        let index = |lookup| Index::new(&spec, lookup, &rows, threads);
        let by_keys = index(Lookup { keys: spec.keys.clone(), ..Lookup::default() })?;
        let min_crowding = if rows.num_rows() <= FEW_ROWS { 2 } else { 16 };
        let mut by_lookups = Vec::new();
        if !spec.lookups.is_empty() && by_keys.table.crowding() >= min_crowding {
            // An error may be from a row that the filter would not have evaluated so far.
            let all = spec.lookups.iter().cloned().map(index).collect::<Result<_>>();
            by_lookups = all.unwrap_or_default();
        }
        memory.resize(bytes + by_lookups.iter().chain([&by_keys]).map(Index::bytes).sum::<usize>());
        let has_marks = spec.keeps_build_rows() || spec.tests_build_rows();
        Ok(Self {
            matched: has_marks.then(|| Marks::new(rows.num_rows())),
            spec,
            rows,
            by_keys,
            by_lookups,
            batch_size,
            next_leftover: AtomicUsize::new(0),
            _memory: memory,
        })
    }

    /// Returns the rows that are output once all probing is over: those without a match, or all
    /// with their marks. Several callers share them.
    pub(super) fn leftovers(self: Arc<Self>) -> Steps {
        let steps = std::iter::from_fn(move || {
            let matched = self.matched.as_ref().filter(|_| self.spec.keeps_build_rows())?;
            let start = self.next_leftover.fetch_add(self.batch_size, Ordering::Relaxed);
            let len = self.rows.num_rows().checked_sub(start)?.min(self.batch_size);
            let marks = BooleanBuffer::collect_bool(len, |row| matched.get(start + row));
            Some(self.leftovers_from(start as u32, marks))
        });
        stream::iter(steps).boxed()
    }

    fn leftovers_from(&self, start: u32, marks: BooleanBuffer) -> Result<Option<RecordBatch>> {
        let rows: Vec<_> = if self.spec.kind == JoinType::LeftMark {
            (start..start + marks.len() as u32).collect()
        } else {
            (!&marks).set_indices_u32().map(|row| start + row).collect()
        };
        let joined = Joined {
            len: rows.len(),
            build: Side::of(&self.rows, rows),
            probe: Side::Nulls,
            mark: Some(BooleanArray::new(marks, None)),
        };
        self.output(&joined)
    }

    pub(super) fn output(&self, joined: &Joined<'_>) -> Result<Option<RecordBatch>> {
        (joined.len > 0).then(|| joined.gather(&self.spec.schema, &self.spec.columns)).transpose()
    }
}
