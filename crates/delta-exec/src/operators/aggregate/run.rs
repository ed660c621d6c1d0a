//! Runs the passes of an aggregate.
//!
//! The input is read once, and grouped by all keys in each lane. Each grouping set is then merged
//! from the smallest finished set that has its keys. Last, the lanes of each set are put together.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Time;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::groups::Groups;
use super::lanes::{Lane, Lanes};
use super::sets::Set;
use super::sink::{NAME, Sink};
use super::table::{Form, Layout, Rows};
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::tasks::{each_partition, side_by_side};

type Source<T> = BoxStream<'static, Result<T>>;

pub(super) struct Run {
    pub lanes: Arc<Lanes>,
    pub sets: Arc<[Set]>,
    pub tasks: usize,
    pub context: Arc<TaskContext>,
    pub time: Time,
}

/// The whole states of one lane for some of the keys, with a share for each task.
#[derive(Clone)]
struct Finished {
    keys: Vec<usize>,
    layout: Arc<Layout>,
    shares: Vec<Stored>,
}

impl Finished {
    fn sources(&self) -> Vec<Source<RecordBatch>> {
        self.shares.iter().map(|share| stream::iter(share.batches()).boxed()).collect()
    }
}

impl Run {
    /// Returns the results of each set.
    pub(super) async fn results(self, input: Arc<dyn ExecutionPlan>) -> Result<Vec<Arc<Groups>>> {
        let is_one_set = matches!(&*self.sets, [set] if set.keys.len() == self.lanes.keys.len());
        let is_done = is_one_set && !self.lanes.has_distinct();
        let lanes = self.read(&input, if is_done { Form::Results } else { Form::States }).await?;
        if is_done {
            return Ok(lanes.into_iter().map(|(_, groups)| groups).collect());
        }
        if is_one_set {
            let lanes = lanes.into_iter().map(|(layout, groups)| (layout, self.readers(&groups)));
            return Ok(vec![self.unite(self.lanes.key_types.clone(), lanes.collect()).await?]);
        }
        let mut by_lane = Vec::new();
        for (lane, (layout, groups)) in self.lanes.lanes.iter().zip(lanes) {
            let all = self.keep((0..self.lanes.keys.len()).collect(), layout, groups).await?;
            by_lane.push(self.roll_up(lane, all).await?.into_iter());
        }
        let mut results = Vec::new();
        for set in self.sets.iter() {
            let mut lanes: Vec<_> = by_lane.iter_mut().filter_map(Iterator::next).collect();
            results.push(match lanes.pop_if(|_| !self.lanes.has_distinct()) {
                Some(only) => Groups::of_states(only.layout, only.shares, self.context.clone()),
                None => {
                    let lanes = lanes.into_iter().map(|own| (own.layout.clone(), own.sources()));
                    self.unite(self.types_of(set), lanes.collect()).await?
                }
            });
        }
        Ok(results)
    }

    /// Groups the input by all keys, in each lane.
    async fn read(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        form: Form,
    ) -> Result<Vec<(Arc<Layout>, Arc<Groups>)>> {
        let Self { lanes, context, time, .. } = self;
        let layouts = lanes.lanes.iter().map(|lane| lanes.layout(lane, &lanes.key_types));
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let tasks = each_partition(input, context, |_, mut batches| {
            let sinks: Result<Vec<_>> = layouts.iter().map(|own| Sink::new(own, context)).collect();
            let lanes = Arc::clone(lanes);
            let time = time.clone();
            async move {
                let mut sinks = sinks?;
                while let Some(batch) = batches.try_next().await? {
                    let _timer = time.timer();
                    for (sink, rows) in sinks.iter_mut().zip(lanes.rows(&batch)?) {
                        sink.add(rows)?;
                    }
                }
                drop(batches);
                sinks.into_iter().map(Sink::finish).collect::<Result<Vec<_>>>()
            }
        });
        let mut tasks: Vec<_> = tasks.await?.into_iter().map(Vec::into_iter).collect();
        let mut all = Vec::new();
        for layout in layouts {
            let partials = tasks.iter_mut().filter_map(Iterator::next).collect();
            let groups = Groups::of_tasks(Arc::clone(&layout), form, partials, context.clone());
            all.push((layout, groups.await?));
        }
        Ok(all)
    }

    /// Returns the states of `lane` for each set, given those for `all` keys.
    async fn roll_up(&self, lane: &Lane, all: Finished) -> Result<Vec<Finished>> {
        let mut sets: Vec<_> = self.sets.iter().collect();
        sets.sort_by_key(|set| Reverse(set.keys.len()));
        let mut finished = vec![all];
        let missing = || internal_datafusion_err!("a grouping set has no source");
        for set in sets {
            if finished.iter().any(|own| own.keys == set.keys) {
                continue;
            }
            let rows = |own: &&Finished| own.shares.iter().map(Stored::num_rows).sum::<usize>();
            let has_keys = |own: &&Finished| set.keys.iter().all(|key| own.keys.contains(key));
            let finer = finished.iter().filter(has_keys).min_by_key(rows).ok_or_else(missing)?;
            let keys = (0..finer.keys.len()).filter(|&at| set.keys.contains(&finer.keys[at]));
            let columns: Vec<_> =
                keys.chain(finer.keys.len()..finer.layout.states.fields().len()).collect();
            let layout = self.lanes.layout(lane, &self.types_of(set))?;
            let sources = finer.sources().into_iter().map(|states| {
                let columns = columns.clone();
                let layout = Arc::clone(&layout);
                states
                    .map(move |all| Ok(Rows::of_states(&all?.project(&columns)?, &layout)))
                    .boxed()
            });
            let groups = self.group(&layout, Form::States, sources.collect()).await?;
            finished.push(self.keep(set.keys.clone(), layout, groups).await?);
        }
        let of_set = |set: &Set| finished.iter().find(|own| own.keys == set.keys).cloned();
        self.sets.iter().map(|set| of_set(set).ok_or_else(missing)).collect()
    }

    /// Computes all calls from the groups of each lane, which come in a source for each task.
    async fn unite(
        &self,
        keys: Vec<DataType>,
        lanes: Vec<(Arc<Layout>, Vec<Source<RecordBatch>>)>,
    ) -> Result<Arc<Groups>> {
        let mut tasks: Vec<Vec<Source<Rows>>> = (0..self.tasks).map(|_| Vec::new()).collect();
        for (lane, (layout, sources)) in lanes.into_iter().enumerate() {
            for (task, groups) in tasks.iter_mut().zip(sources) {
                let all = Arc::clone(&self.lanes);
                let layout = Arc::clone(&layout);
                let rows = move |groups: Result<RecordBatch>| {
                    all.rows_of_groups(&all.lanes[lane], &layout, &groups?)
                };
                task.push(groups.map(rows).boxed());
            }
        }
        let sources = tasks.into_iter().map(|sources| stream::iter(sources).flatten().boxed());
        let layout = Layout::new(keys, self.lanes.calls.clone())?;
        self.group(&layout, Form::Results, sources.collect()).await
    }

    /// Groups the rows of `sources`, with a task for each.
    async fn group(
        &self,
        layout: &Arc<Layout>,
        form: Form,
        sources: Vec<Source<Rows>>,
    ) -> Result<Arc<Groups>> {
        let jobs = sources.into_iter().map(|mut source| {
            let sink = Sink::new(layout, &self.context);
            let time = self.time.clone();
            async move {
                let _timer = time.timer();
                let mut sink = sink?;
                while let Some(rows) = source.try_next().await? {
                    consume_budget().await;
                    sink.add(rows)?;
                }
                sink.finish()
            }
        });
        let partials = side_by_side(jobs.collect()).await?;
        Groups::of_tasks(Arc::clone(layout), form, partials, Arc::clone(&self.context)).await
    }

    /// Stores `groups`, so that they can be read more than once.
    async fn keep(
        &self,
        keys: Vec<usize>,
        layout: Arc<Layout>,
        groups: Arc<Groups>,
    ) -> Result<Finished> {
        let jobs = self.readers(&groups).into_iter().map(|mut states| {
            let mut kept = Buckets::new(NAME, Arc::clone(&layout.states), 1, &self.context);
            let time = self.time.clone();
            async move {
                let _timer = time.timer();
                while let Some(batch) = states.try_next().await? {
                    kept.push(0, batch)?;
                }
                kept.finish()
            }
        });
        let shares = side_by_side(jobs.collect()).await?.into_iter().flatten().collect();
        Ok(Finished { keys, layout, shares })
    }

    fn readers(&self, groups: &Arc<Groups>) -> Vec<Source<RecordBatch>> {
        (0..self.tasks).map(|_| Arc::clone(groups).read()).collect()
    }

    fn types_of(&self, set: &Set) -> Vec<DataType> {
        set.keys.iter().map(|&key| self.lanes.key_types[key].clone()).collect()
    }
}
