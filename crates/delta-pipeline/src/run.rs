//! Runs each dataset once those that it reads are done, and in continuous mode does so again and again.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use delta_engine::Progress;
use delta_syntax::pipeline::Action;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
use crate::events::EventLog;
use crate::graph::Graph;
use crate::status::{State, Update};
use crate::tables::find_table;
use crate::update::Work;

/// Each has a share of the session's threads and memory.
const DATASETS_AT_ONCE: usize = 4;

/// Each conflict means that another run has done some of the work.
const MAX_CONFLICTS: usize = 30;
const PAUSES_AFTER_FAULTS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

const TICK: Duration = Duration::from_millis(100);

/// The pause of a continuous run doubles while nothing is new, up to the second of these.
const IDLE_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

/// How often a continuous run tries a failed dataset again, and computes a volatile view.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
const PAUSE_OF_VOLATILE_VIEWS: Duration = Duration::from_secs(60);

/// Stops a run from another thread or a signal handler. A commit that is under way is completed.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Asks the run to stop.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl From<Arc<AtomicBool>> for Stop {
    /// The run stops once the flag is true.
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

type Observer = Arc<dyn Fn(&Update) + Send + Sync>;

/// How a pipeline runs. By default it takes what is new, once.
#[derive(Clone, Default)]
#[must_use]
pub struct Run {
    is_full_refresh: bool,
    is_continuous: bool,
    takes_over: bool,
    stop: Stop,
    observer: Option<Observer>,
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("is_full_refresh", &self.is_full_refresh)
            .field("is_continuous", &self.is_continuous)
            .finish_non_exhaustive()
    }
}

impl Run {
    /// Replaces each table with what its whole input gives now.
    pub fn full_refresh(self, is_full_refresh: bool) -> Self {
        Self { is_full_refresh, ..self }
    }

    /// Keeps looking for new input until it is stopped.
    pub fn continuous(self, is_continuous: bool) -> Self {
        Self { is_continuous, ..self }
    }

    /// Makes the tables of its datasets this pipeline's, also those that belong to another so far.
    pub fn take_over(self, takes_over: bool) -> Self {
        Self { takes_over, ..self }
    }

    /// Sets what stops it.
    pub fn with_stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Has a function called as datasets make progress and end. After its first round, a continuous run
    /// tells only of those that change.
    pub fn with_observer(self, observer: impl Fn(&Update) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    fn tell(&self, update: &Update) {
        self.observer.iter().for_each(|observer| observer(update));
    }
}

/// What a continuous run remembers of a dataset.
#[derive(Clone, Default)]
struct Memory {
    last: Option<Update>,
    failed_at: Option<Instant>,
    updated_at: Option<Instant>,
    needs_refresh: bool,
}

pub(crate) async fn run(graph: &Arc<Graph>, options: Run) -> Result<Vec<Update>> {
    let mut memory = vec![
        Memory { needs_refresh: options.is_full_refresh, ..Memory::default() };
        graph.datasets.len()
    ];
    let mut pause = IDLE_PAUSES.0;
    loop {
        let (updates, has_news) = round(graph, &options, &mut memory).await?;
        pause = if has_news { IDLE_PAUSES.0 } else { (pause * 2).min(IDLE_PAUSES.1) };
        let until = Instant::now() + graph.settings.interval.unwrap_or(pause);
        while options.is_continuous && !options.stop.is_requested() && Instant::now() < until {
            sleep(TICK.min(until.saturating_duration_since(Instant::now()))).await;
        }
        if !options.is_continuous || options.stop.is_requested() {
            return Ok(updates);
        }
    }
}

/// Gives up its dataset's work if the run is dropped.
struct Task(JoinHandle<Update>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Also returns whether there was anything to tell.
async fn round(
    graph: &Arc<Graph>,
    options: &Run,
    memory: &mut [Memory],
) -> Result<(Vec<Update>, bool)> {
    let mut log = EventLog::new(graph, memory.iter().any(|memory| memory.needs_refresh));
    let (mut done, mut is_started) =
        (vec![None::<Update>; memory.len()], vec![false; memory.len()]);
    let (mut running, mut has_news) = (FuturesUnordered::new(), false);
    loop {
        for (position, dataset) in graph.datasets.iter().enumerate() {
            let inputs: Option<Vec<_>> =
                dataset.inputs.iter().map(|input| done[*input].clone()).collect();
            if let Some(inputs) =
                inputs.filter(|_| !is_started[position] && running.len() < DATASETS_AT_ONCE)
            {
                is_started[position] = true;
                let work = update(
                    Arc::clone(graph),
                    position,
                    inputs,
                    options.clone(),
                    memory[position].clone(),
                );
                let mut task = Task(tokio::spawn(work));
                running.push(async move { (position, (&mut task.0).await) });
            }
        }
        let Some((position, update)) = running.next().await else { break };
        let update = update.unwrap_or_else(|panic| {
            let error = Error::invalid(format!(
                "internal error, please report it with the pipeline: {panic}"
            ));
            Update {
                error: Some(error),
                ..Update::new(&graph.datasets[position].name, State::Failed)
            }
        });
        if memory[position].remember(&update) {
            has_news = true;
            options.tell(&update);
            log.dataset(&update);
            // Unlike the rest, these counts could not be found again after a crash.
            if !update.results.is_empty() {
                log.flush().await?;
            }
        } else {
            options.tell(&Update::new(&update.dataset, State::Idle));
        }
        done[position] = Some(update);
    }
    let updates: Vec<_> = done.into_iter().flatten().collect();
    if has_news {
        log.end(&updates);
        log.flush().await?;
    }
    Ok((updates, has_news))
}

impl Memory {
    /// Returns whether the update is worth telling.
    fn remember(&mut self, update: &Update) -> bool {
        let is_news = self.last.as_ref().is_none_or(|last| match update.state {
            State::Updated => true,
            State::Stopped => false,
            State::Unchanged if matches!(last.state, State::Updated | State::Unchanged) => {
                update.notices.iter().any(|notice| !last.notices.contains(notice))
                    || update.omissions.len() > last.omissions.len()
            }
            _ => last.summary() != update.summary(),
        });
        match update.state {
            State::Updated => (self.updated_at, self.needs_refresh) = (Some(Instant::now()), false),
            State::Failed if !update.time.is_zero() => self.failed_at = Some(Instant::now()),
            _ => {}
        }
        self.last = Some(update.clone());
        is_news
    }
}

async fn update(
    graph: Arc<Graph>,
    position: usize,
    inputs: Vec<Update>,
    options: Run,
    memory: Memory,
) -> Update {
    let dataset = &graph.datasets[position];
    let ended = |state, cause: String| Update {
        error: Some(Error::invalid(cause)),
        ..Update::new(&dataset.name, state)
    };
    if options.stop.is_requested() {
        return Update::new(&dataset.name, State::Stopped);
    }
    for input in &inputs {
        match input.state {
            State::Failed => return ended(State::Skipped, format!("{} has failed", input.dataset)),
            State::Skipped => {
                return Update {
                    error: input.error.clone(),
                    ..Update::new(&dataset.name, State::Skipped)
                };
            }
            State::Waiting
                if !matches!(find_table(&graph.session, &input.dataset).await, Ok(Some(_))) =>
            {
                return ended(State::Waiting, format!("{} is waiting", input.dataset));
            }
            _ => {}
        }
    }
    if let Some(last) = memory
        .last
        .filter(|_| memory.failed_at.is_some_and(|time| time.elapsed() < PAUSE_AFTER_FAILURE))
    {
        return Update { time: Duration::ZERO, ..last };
    }

    let (started, progress) = (Instant::now(), Progress::default());
    let mut work = Work::new(&graph, dataset, progress.clone(), memory.needs_refresh);
    work.takes_over = options.takes_over;
    work.refreshes_volatile =
        memory.updated_at.is_none_or(|time| time.elapsed() >= PAUSE_OF_VOLATILE_VIEWS);
    let mut attempts = Box::pin(attempt_until_done(&mut work));
    let outcome = loop {
        if let Ok(outcome) = timeout(TICK, &mut attempts).await {
            break Some(outcome);
        }
        if options.stop.is_requested() {
            progress.cancel();
            if !progress.status().is_committing {
                break None;
            }
        }
        options.tell(&Update {
            time: started.elapsed(),
            fraction: progress.status().fraction,
            ..Update::new(&dataset.name, State::Running)
        });
    };
    drop(attempts);
    let mut update = Update { time: started.elapsed(), ..work.update };
    match outcome {
        Some(Ok(())) => {}
        Some(Err(error)) if !options.stop.is_requested() => {
            (update.state, update.error) =
                (if error.is_not_yet() { State::Waiting } else { State::Failed }, Some(error));
        }
        _ => update.state = State::Stopped,
    }
    let warnings =
        update.results.iter().filter(|result| result.action == Action::Warn && result.failed > 0);
    let warnings: Vec<_> = warnings
        .map(|result| {
            format!(
                "Warning: {} of {} rows violate `{}`, and were kept.",
                result.failed,
                result.failed + result.passed,
                result.name
            )
        })
        .collect();
    update.notices.extend(warnings);
    update
}

async fn attempt_until_done(work: &mut Work<'_>) -> Result<()> {
    let (mut conflicts, mut pauses) = (0, PAUSES_AFTER_FAULTS.into_iter());
    loop {
        match work.attempt().await {
            Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
            Err(error)
                if error.may_pass()
                    && let Some(pause) = pauses.next() =>
            {
                sleep(pause).await
            }
            outcome => return outcome,
        }
    }
}
