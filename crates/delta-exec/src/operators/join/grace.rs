//! Joins inputs that do not fit in memory, after both have been divided into buckets by their keys.
//!
//! Each pair of buckets is built on its smaller side. If that is too large, the pair is divided
//! again. Rows that share one key cannot be divided, so they are built block by block, and the other
//! side is read once for each block.

use std::iter::Peekable;
use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::build::Build;
use super::collect::{Size, divide};
use super::marks::Marks;
use super::output::Steps;
use super::parallel::Threads;
use super::probe::{History, probe};
use super::spec::Spec;
use crate::operators::buckets::{Batches, Stored};
use crate::operators::hashing::MAX_LEVEL;
use crate::operators::memory::Memory;

/// Reading the probe side this many times costs about as much as dividing both sides again.
const MAX_BLOCKS: usize = 3;

/// The rows of both sides whose keys fall into the same bucket.
#[derive(Debug)]
pub(super) struct Part {
    spec: Arc<Spec>,
    build: Stored,
    probe: Stored,
    /// The level of hashing that made the bucket.
    level: u32,
}

impl Part {
    /// Pairs the buckets of the two sides, without those that can give no rows.
    pub(super) fn all(
        spec: &Arc<Spec>,
        build: Vec<Stored>,
        probe: Vec<Stored>,
        level: u32,
    ) -> Vec<Self> {
        let swapped = Arc::new(spec.swapped());
        let has_output =
            |(build, probe): &(Stored, Stored)| match (build.num_rows(), probe.num_rows()) {
                (0, 0) => false,
                (0, _) => spec.keeps_probe_rows(),
                (_, 0) => spec.keeps_build_rows(),
                _ => true,
            };
        let part = |(build, probe): (Stored, Stored)| {
            if footprint(spec, &probe) < footprint(spec, &build) {
                Self { spec: Arc::clone(&swapped), build: probe, probe: build, level }
            } else {
                Self { spec: Arc::clone(spec), build, probe, level }
            }
        };
        build.into_iter().zip(probe).filter(has_output).map(part).collect()
    }

    pub(super) fn join(self, context: Arc<TaskContext>, time: Time) -> Steps {
        let room = Memory::new("a join", &context).share().saturating_mul(MAX_BLOCKS);
        if footprint(&self.spec, &self.build) <= room
            || self.spec.keys.is_empty()
            || self.level >= MAX_LEVEL
        {
            return self.join_in_blocks(context, time);
        }
        let parts = self.divide(Arc::clone(&context)).map_ok(move |parts| {
            stream::iter(parts).flat_map(move |part| part.join(Arc::clone(&context), time.clone()))
        });
        parts.try_flatten_stream().boxed()
    }

    async fn divide(self, context: Arc<TaskContext>) -> Result<Vec<Self>> {
        let level = self.level + 1;
        let buckets = |rows: &Stored, side| {
            let rows = stream::iter(rows.batches());
            divide(rows, Arc::clone(&self.spec), side, level, Arc::clone(&context))
        };
        let build = buckets(&self.build, JoinSide::Left).await?;
        let probe = buckets(&self.probe, JoinSide::Right).await?;
        let mut parts = Self::all(&self.spec, build, probe, level);
        // If most rows have stayed together then they have one key.
        for part in &mut parts {
            if part.build.num_rows() > self.build.num_rows() / 4 * 3 {
                part.level = MAX_LEVEL;
            }
        }
        Ok(parts)
    }

    fn join_in_blocks(self, context: Arc<TaskContext>, time: Time) -> Steps {
        let mut blocks = Blocks {
            rest: self.build.batches().peekable(),
            spec: self.spec,
            probe: self.probe,
            found: None,
            is_finished: false,
            context,
            time,
        };
        let blocks = std::iter::from_fn(move || (!blocks.is_finished).then(|| blocks.join_next()));
        stream::iter(blocks).try_flatten().boxed()
    }
}

fn footprint(spec: &Spec, rows: &Stored) -> usize {
    spec.footprint(rows.num_rows(), rows.bytes())
}

struct Blocks {
    spec: Arc<Spec>,
    /// The build rows that no block has had.
    rest: Peekable<Batches>,
    probe: Stored,
    /// The probe rows with a match in some block, if there are several.
    found: Option<Arc<Marks>>,
    is_finished: bool,
    context: Arc<TaskContext>,
    time: Time,
}

impl Blocks {
    fn join_next(&mut self) -> Result<Steps> {
        let build = Arc::new(self.build_next()?);
        let is_last_block = self.rest.peek().is_none();
        self.is_finished = is_last_block;
        if !is_last_block && (self.spec.keeps_probe_rows() || self.spec.kind == JoinType::RightSemi)
        {
            self.found.get_or_insert_with(|| Arc::new(Marks::new(self.probe.num_rows())));
        }
        let found = self.found.clone();
        let time = self.time.clone();
        let leftovers = Arc::clone(&build).leftovers();
        let mut first_row = 0;
        let steps = self.probe.batches().map(move |rows| {
            let rows = rows?;
            let history = found.clone().map(|found| History { found, first_row, is_last_block });
            first_row += rows.num_rows();
            probe(Arc::clone(&build), rows, history, time.clone())
        });
        Ok(stream::iter(steps).try_flatten().chain(leftovers).boxed())
    }

    /// Builds as many of the remaining rows as fit, and at least one batch of them.
    fn build_next(&mut self) -> Result<Build> {
        let _timer = self.time.timer();
        let memory = Memory::new("a join", &self.context);
        let mut size = Size::default();
        let mut batches = Vec::new();
        while let Some(batch) = self.rest.next_if(|next| match next {
            Ok(batch) => size.grow(Size::of(batch), &self.spec, &memory) || batches.is_empty(),
            Err(_) => true,
        }) {
            batches.push(batch?);
        }
        let batch_size = self.context.session_config().batch_size();
        Build::new(Arc::clone(&self.spec), batches, memory, batch_size, Threads::ONE)
    }
}
