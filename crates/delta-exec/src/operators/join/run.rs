//! Runs a join: first what its partitions share, then the output of each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::metrics::{Count, Time};
use futures::{StreamExt, TryStreamExt, stream};

use super::Plan;
use super::build::Build;
use super::collect::{Collected, collect, divide};
use super::grace::Part;
use super::head_start::Running;
use super::output::Steps;
use super::parallel::Threads;
use super::probe::probe;
use super::runtime_filter::{self, RuntimeFilter};
use super::spec::Spec;
use crate::operators::buckets::Stored;
use crate::operators::tasks::{Queue, each_partition};

/// What one partition of a join works with.
#[derive(Clone)]
pub(super) struct Run {
    pub spec: Arc<Spec>,
    pub build: Plan,
    pub probe: Plan,
    pub filters: Arc<[RuntimeFilter]>,
    pub context: Arc<TaskContext>,
    pub time: Time,
    pub build_rows: Count,
    pub spilled_rows: Count,
}

/// A build side that has been read.
pub(super) enum Built {
    /// It is empty, so there is no output.
    Nothing,
    InMemory(Arc<Build>),
    Spilled(Vec<Stored>),
}

/// The state of a join once its partitions can work on their own.
pub(super) enum Prepared {
    Nothing,
    /// Each partition reads its own of the probe side. The count is of those that have not finished.
    Probing(Arc<Build>, AtomicUsize),
    /// The probe side has been read, and the whole output is build rows.
    Probed(Arc<Build>),
    Spilled(Queue<Part>),
}

/// What the partitions of a join hold on to until they end.
pub(super) struct Shared {
    pub prepared: Prepared,
    /// The builds of the joins below that this one has started.
    pub _started: Vec<Arc<Running>>,
}

impl Run {
    /// Reads and indexes the build side, and sets the filters of the probe side.
    pub(super) async fn build(self) -> Result<Built> {
        runtime_filter::clear(&self.filters)?;
        let (batches, memory) = match collect(&self.spec, &self.build, &self.context).await? {
            Collected::InMemory(batches, memory) => (batches, memory),
            Collected::Spilled(buckets) => return Ok(Built::Spilled(buckets)),
        };
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        self.build_rows.add(rows);
        if rows == 0 && !self.spec.keeps_probe_rows() {
            return Ok(Built::Nothing);
        }
        let timer = self.time.timer();
        let config = self.context.session_config();
        let threads = Threads::new(rows, config.target_partitions());
        let spec = Arc::clone(&self.spec);
        let build = Arc::new(Build::new(spec, batches, memory, config.batch_size(), threads)?);
        runtime_filter::publish(&self.filters, &build, threads)?;
        timer.done();
        Ok(Built::InMemory(build))
    }

    /// Reads the whole probe side, if that has to be done before there is any output.
    pub(super) async fn prepare(self, built: Built) -> Result<Prepared> {
        let build = match built {
            Built::Nothing => return Ok(Prepared::Nothing),
            Built::InMemory(build) => build,
            Built::Spilled(buckets) => return self.spill_probe_side(buckets).await,
        };
        if !matches!(self.spec.kind, JoinType::LeftAnti | JoinType::LeftMark) {
            let partitions = self.probe.output_partitioning().partition_count();
            return Ok(Prepared::Probing(build, AtomicUsize::new(partitions)));
        }
        let mark = |_, rows| {
            let mut steps = self.probe_with(Arc::clone(&build), rows);
            async move {
                while steps.try_next().await?.is_some() {
                    tokio::task::coop::consume_budget().await;
                }
                Ok(())
            }
        };
        each_partition(&self.probe, &self.context, mark).await?;
        Ok(Prepared::Probed(build))
    }

    async fn spill_probe_side(self, build: Vec<Stored>) -> Result<Prepared> {
        let spill = |_, rows| {
            divide(rows, Arc::clone(&self.spec), JoinSide::Right, 0, Arc::clone(&self.context))
        };
        let probe = Stored::unite(each_partition(&self.probe, &self.context, spill).await?);
        self.build_rows.add(build.iter().map(Stored::num_rows).sum());
        self.spilled_rows.add(build.iter().chain(&probe).map(Stored::num_rows).sum());
        Ok(Prepared::Spilled(Queue::new(Part::all(&self.spec, build, probe, 0))))
    }

    pub(super) fn output(self, shared: Arc<Shared>, partition: usize) -> Result<Steps> {
        Ok(match &shared.prepared {
            Prepared::Nothing => stream::empty().boxed(),
            Prepared::Probed(build) => Arc::clone(build).leftovers(),
            Prepared::Probing(build, _) => {
                let rows = self.probe.execute(partition, Arc::clone(&self.context))?;
                let matches = self.probe_with(Arc::clone(build), rows);
                let leftovers = stream::once(async move { shared.prepared.finish_partition() });
                matches.chain(leftovers.flatten()).boxed()
            }
            Prepared::Spilled(_) => {
                let parts = stream::iter(std::iter::from_fn(move || shared.prepared.next_part()));
                parts
                    .flat_map(move |part| part.join(Arc::clone(&self.context), self.time.clone()))
                    .boxed()
            }
        })
    }

    fn probe_with(&self, build: Arc<Build>, rows: SendableRecordBatchStream) -> Steps {
        let time = self.time.clone();
        let steps = rows.map(move |rows| probe(Arc::clone(&build), rows?, None, time.clone()));
        steps.try_flatten().boxed()
    }
}

impl Prepared {
    /// Returns the build rows without a match to the last partition that finishes.
    fn finish_partition(&self) -> Steps {
        match self {
            Self::Probing(build, running) if running.fetch_sub(1, Ordering::AcqRel) == 1 => {
                Arc::clone(build).leftovers()
            }
            _ => stream::empty().boxed(),
        }
    }

    fn next_part(&self) -> Option<Part> {
        let Self::Spilled(parts) = self else { return None };
        parts.pop()
    }
}
