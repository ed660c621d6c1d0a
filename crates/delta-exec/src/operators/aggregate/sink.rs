//! The first phase of an aggregation, in which each task groups its own share of the rows.
//!
//! A task fills a table until that outgrows the processor's cache or the memory limit. Then the
//! groups go into buckets by the hash of their keys. If the table merged hardly any rows, later rows
//! go straight into the buckets, until the same keys turn out to recur there.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use foldhash::HashSet;

use super::table::{Form, Layout, Rows, Table};
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::hashing::{BUCKETS, bucket_of, hash_keys};
use crate::operators::memory::{Memory, slices};

pub(super) const NAME: &str = "GROUP BY";

/// A hash table with more groups than this no longer fits into the cache.
const CACHED_GROUPS: usize = 128 << 10;
/// A table that is indexed by the keys themselves may have this many times more groups.
const DIRECT_FACTOR: usize = 16;
/// A table is not worth its cost if it has more groups than this share of its rows.
const USELESS_SHARE: f64 = 0.75;
/// The table may grow once the buckets have this many rows for each distinct key.
const MAX_REPEATS: usize = 3;
/// One in this many distinct keys is remembered, to estimate their number.
const SAMPLE_STEP: u64 = 1024;

pub(super) struct Sink {
    layout: Arc<Layout>,
    table: Table,
    max_groups: usize,
    bypasses_table: bool,
    /// Whether the table once had to be emptied for lack of memory, so that it cannot grow.
    is_cramped: bool,
    memory: Memory,
    scatter: Option<Scatter>,
    context: Arc<TaskContext>,
}

/// What a task has made of its rows.
pub(super) enum Partial {
    Table(Box<Table>, Memory),
    Buckets(Vec<Stored>),
}

impl Sink {
    pub(super) fn new(layout: &Arc<Layout>, context: &Arc<TaskContext>) -> Result<Self> {
        Ok(Self {
            layout: Arc::clone(layout),
            table: Table::new(layout)?,
            max_groups: CACHED_GROUPS,
            bypasses_table: false,
            is_cramped: false,
            memory: Memory::new(NAME, context),
            scatter: None,
            context: Arc::clone(context),
        })
    }

    pub(super) fn add(&mut self, rows: Rows) -> Result<()> {
        if rows.count == 0 {
            return Ok(());
        }
        if self.bypasses_table && rows.has_all_inputs() {
            return self.send(&self.table.states_of(rows)?);
        }
        self.table.add(rows)?;
        // One group cannot be divided.
        if self.layout.keys.is_empty() {
            return self.memory.require(self.table.size());
        }
        let has_room = self.memory.try_resize(self.table.peak_size());
        let factor = if self.table.grouper.is_direct() { DIRECT_FACTOR } else { 1 };
        if has_room && self.table.len() <= self.max_groups.max(factor * CACHED_GROUPS) {
            return Ok(());
        }
        self.is_cramped |= !has_room;
        self.bypasses_table = self.table.len() as f64 > USELESS_SHARE * self.table.rows as f64;
        self.empty_table()
    }

    fn empty_table(&mut self) -> Result<()> {
        let table = std::mem::replace(&mut self.table, Table::new(&self.layout)?);
        self.send(&table.finish(Form::States)?)?;
        self.memory.resize(0);
        Ok(())
    }

    fn send(&mut self, states: &RecordBatch) -> Result<()> {
        let new = || Scatter::new(&self.layout, 0, &self.context);
        let scatter = self.scatter.get_or_insert_with(new);
        scatter.add(states)?;
        let keys = (scatter.sample.len() + 1) * SAMPLE_STEP as usize;
        if !self.is_cramped && scatter.rows > MAX_REPEATS * keys {
            self.bypasses_table = false;
            self.max_groups = self.max_groups.max(2 * keys);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Partial> {
        if self.scatter.is_some() {
            self.empty_table()?;
        }
        Ok(match self.scatter {
            Some(scatter) => Partial::Buckets(scatter.finish()?),
            None => Partial::Table(Box::new(self.table), self.memory),
        })
    }
}

/// Puts states into buckets by the hashes of their keys.
pub(super) struct Scatter {
    buckets: Buckets,
    keys: usize,
    level: u32,
    batch_rows: usize,
    batch_bytes: usize,
    rows: usize,
    /// The hashes that are multiples of [`SAMPLE_STEP`].
    sample: HashSet<u64>,
}

impl Scatter {
    pub(super) fn new(layout: &Layout, level: u32, context: &TaskContext) -> Self {
        Self {
            buckets: Buckets::new(NAME, Arc::clone(&layout.states), BUCKETS, context),
            keys: layout.keys.len(),
            level,
            // Several batches at a time give longer runs in each bucket.
            batch_rows: 4 * context.session_config().batch_size(),
            batch_bytes: 4 * Memory::new(NAME, context).batch_bytes(),
            rows: 0,
            sample: HashSet::default(),
        }
    }

    pub(super) fn add(&mut self, states: &RecordBatch) -> Result<()> {
        let mut hashes = Vec::new();
        for batch in slices(states, self.batch_rows, self.batch_bytes) {
            hash_keys(&batch.columns()[..self.keys], batch.num_rows(), &mut hashes)?;
            self.sample.extend(hashes.iter().filter(|hash| hash.is_multiple_of(SAMPLE_STEP)));
            let buckets: Vec<_> = hashes.iter().map(|&hash| bucket_of(hash, self.level)).collect();
            self.buckets.scatter(&batch, &buckets)?;
        }
        self.rows += states.num_rows();
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Vec<Stored>> {
        self.buckets.finish()
    }
}
