//! The second phase of an aggregation, which merges what the tasks have grouped, bucket by bucket.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tokio::task::coop::consume_budget;

use super::sink::{NAME, Partial, Scatter};
use super::table::{Form, Layout, Rows, Table};
use crate::operators::buckets::{Batches, Stored};
use crate::operators::hashing::MAX_LEVEL;
use crate::operators::memory::{Memory, size_of_batch, slices};
use crate::operators::tasks::{Queue, side_by_side};

/// Up to this many groups, merging the tasks' tables on one thread beats filling buckets.
const MAX_MERGED_GROUPS: usize = 32 << 10;
/// The same for tables that are indexed by the keys themselves.
const MAX_MERGED_DIRECT_GROUPS: usize = 512 << 10;
/// The most groups that a bucket's table makes room for before it has seen them.
const MAX_EXPECTED_GROUPS: usize = 64 << 10;

/// Dividing a table of this size would take more memory than it frees.
const SMALL_TABLE_BYTES: usize = 1 << 20;

/// The groups of an aggregation. Any number of readers share the work, and each group goes to one.
#[derive(Debug)]
pub(super) struct Groups {
    layout: Arc<Layout>,
    form: Form,
    parts: Queue<Part>,
    context: Arc<TaskContext>,
}

#[derive(Debug)]
enum Part {
    /// Whole groups in their final form, and the memory that they are part of.
    Ready(RecordBatch, Arc<Memory>),
    /// All states of some groups, and the level at which they were put together.
    Bucket(Stored, u32),
    /// The states of whole groups.
    Whole(Stored),
}

impl Groups {
    pub(super) async fn of_tasks(
        layout: Arc<Layout>,
        form: Form,
        partials: Vec<Partial>,
        context: Arc<TaskContext>,
    ) -> Result<Arc<Self>> {
        let mut tables = Vec::new();
        let mut buckets = Vec::new();
        for partial in partials {
            match partial {
                Partial::Table(table, memory) => tables.push((*table, memory)),
                Partial::Buckets(own) => buckets.push(own),
            }
        }
        let groups = Self { layout, form, parts: Queue::new(Vec::new()), context };
        let parts = if buckets.is_empty() && groups.can_merge_at_once(&tables) {
            groups.merge_tables(tables)?
        } else {
            let jobs = tables.into_iter().map(|(table, memory)| {
                let mut scatter = Scatter::new(&groups.layout, 0, &groups.context);
                async move {
                    scatter.add(&table.finish(Form::States)?)?;
                    drop(memory);
                    scatter.finish()
                }
            });
            buckets.extend(side_by_side(jobs.collect()).await?);
            parts_of(Stored::unite(buckets), 0)
        };
        Ok(Arc::new(Self { parts: Queue::new(parts), ..groups }))
    }

    /// Returns the results of groups whose whole states are known.
    pub(super) fn of_states(
        layout: Arc<Layout>,
        states: Vec<Stored>,
        context: Arc<TaskContext>,
    ) -> Arc<Self> {
        let parts = Queue::new(states.into_iter().map(Part::Whole).collect());
        Arc::new(Self { layout, form: Form::Results, parts, context })
    }

    fn can_merge_at_once(&self, tables: &[(Table, Memory)]) -> bool {
        let Some(((_, memory), others)) = tables.split_first() else { return true };
        let is_direct = tables.iter().all(|(table, _)| table.grouper.is_direct());
        let most = if is_direct { MAX_MERGED_DIRECT_GROUPS } else { MAX_MERGED_GROUPS };
        let bytes: usize = tables.iter().map(|(table, _)| table.size()).sum();
        let groups: usize = others.iter().map(|(table, _)| table.len()).sum();
        // Large states of few groups, as for a median, take long to merge and to evaluate.
        let is_quick = groups <= most && bytes <= 64 * MAX_MERGED_DIRECT_GROUPS;
        self.layout.keys.is_empty() || groups == 0 || (is_quick && bytes <= memory.share())
    }

    fn merge_tables(&self, tables: Vec<(Table, Memory)>) -> Result<Vec<Part>> {
        let mut tables = tables.into_iter();
        let (mut table, memory) = match tables.next() {
            Some(first) => first,
            None => (Table::new(&self.layout)?, Memory::new(NAME, &self.context)),
        };
        for (other, held) in tables.filter(|(other, _)| other.rows > 0) {
            for states in self.slices(&other.finish(Form::States)?, &memory) {
                table.add(Rows::of_states(&states, &self.layout))?;
            }
            drop(held);
            memory.require(table.size())?;
        }
        self.ready(table, memory)
    }

    /// Merges the states of a bucket, or divides it further if its groups do not fit into memory.
    async fn merge_bucket(&self, bucket: Stored, level: u32) -> Result<Vec<Part>> {
        let memory = Memory::new(NAME, &self.context);
        let mut table = Table::new(&self.layout)?;
        table.grouper.expect(bucket.num_rows().min(MAX_EXPECTED_GROUPS).min(memory.share() / 512));
        let mut batches = bucket.batches();
        drop(bucket);
        while let Some(states) = batches.next() {
            consume_budget().await;
            table.add(Rows::of_states(&states?, &self.layout))?;
            let size = table.size();
            if memory.try_resize(table.peak_size()) {
                continue;
            }
            if table.len() == 1 || level == MAX_LEVEL || size <= SMALL_TABLE_BYTES {
                memory.require(size)?;
                continue;
            }
            let mut scatter = Scatter::new(&self.layout, level + 1, &self.context);
            scatter.add(&table.finish(Form::States)?)?;
            drop(memory);
            for states in batches {
                consume_budget().await;
                scatter.add(&states?)?;
            }
            return Ok(parts_of(scatter.finish()?, level + 1));
        }
        self.ready(table, memory)
    }

    fn ready(&self, table: Table, memory: Memory) -> Result<Vec<Part>> {
        let groups = table.finish(self.form)?;
        memory.resize(size_of_batch(&groups));
        let memory = Arc::new(memory);
        let batches = self.slices(&groups, &memory).into_iter();
        Ok(batches.map(|batch| Part::Ready(batch, Arc::clone(&memory))).collect())
    }

    /// Cuts `all` into batches of a bounded size.
    fn slices(&self, all: &RecordBatch, memory: &Memory) -> Vec<RecordBatch> {
        slices(all, self.context.session_config().batch_size(), memory.batch_bytes())
    }

    /// Returns some of the groups. All readers together get all of them.
    pub(super) fn read(self: Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let reader = Reader { groups: self, own: Vec::new(), whole: None };
        let next = |mut reader: Reader| async move {
            Ok(reader.next_batch().await?.map(|batch| (batch, reader)))
        };
        stream::try_unfold(reader, next).boxed()
    }
}

fn parts_of(buckets: Vec<Stored>, level: u32) -> Vec<Part> {
    let buckets = buckets.into_iter().filter(|bucket| bucket.num_rows() > 0);
    buckets.map(|bucket| Part::Bucket(bucket, level)).collect()
}

struct Reader {
    groups: Arc<Groups>,
    /// The parts that came of a bucket which this reader took. The next one is last.
    own: Vec<Part>,
    whole: Option<Batches>,
}

impl Reader {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            consume_budget().await;
            if let Some(states) = self.whole.as_mut().and_then(Iterator::next) {
                return self.groups.layout.results_of(&states?).map(Some);
            }
            match self.own.pop().or_else(|| self.groups.parts.pop()) {
                None => return Ok(None),
                Some(Part::Ready(batch, _memory)) => return Ok(Some(batch)),
                Some(Part::Whole(states)) => self.whole = Some(states.batches()),
                Some(Part::Bucket(bucket, level)) => {
                    let parts = self.groups.merge_bucket(bucket, level).await?;
                    self.own.extend(parts.into_iter().rev());
                }
            }
        }
    }
}
