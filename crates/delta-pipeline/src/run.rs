//! Schedules a run: updates each dataset after its inputs, and repeats that in continuous mode.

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
use tracing::{Instrument, info_span};

use crate::error::{Error, Result};
use crate::events::EventLog;
use crate::graph::Graph;
use crate::status::{State, Update};
use crate::tables::find_table;
use crate::update::Updater;

/// The maximum number of concurrent dataset updates, which share the session's threads and memory.
const MAX_CONCURRENT_DATASETS: usize = 4;

/// The maximum number of retries of a dataset's update after commit conflicts. It is high because a
/// conflict usually means that another run has done some of the work.
const MAX_CONFLICTS: usize = 30;
/// The pause before each retry after a transient error.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

/// How often a run reports progress and checks for a stop request.
const TICK: Duration = Duration::from_millis(100);

/// The shortest and longest pause between the polls of a continuous run. The pause doubles while
/// there is no new input.
const IDLE_PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

/// How long a continuous run waits before it retries a failed dataset.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// How long a continuous run waits before it recomputes a view whose inputs are unchanged but whose
/// query is volatile, as with `rand()` or `current_date()`.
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

/// Options for running a pipeline. By default, a run processes the new input once and ends.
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
    /// Sets whether each table is rebuilt from all of its current input. A table with
    /// `pipelines.reset.allowed = false` is exempt.
    pub fn full_refresh(self, is_full_refresh: bool) -> Self {
        Self { is_full_refresh, ..self }
    }

    /// Sets whether the run keeps polling for new input until it is stopped.
    pub fn continuous(self, is_continuous: bool) -> Self {
        Self { is_continuous, ..self }
    }

    /// Sets whether this pipeline becomes the owner of its datasets' tables, even if they belong to
    /// another pipeline.
    pub fn take_over(self, takes_over: bool) -> Self {
        Self { takes_over, ..self }
    }

    /// Sets the handle that can stop the run.
    pub fn with_stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Sets a callback for the progress and outcome of each dataset. After the first round of a
    /// continuous run, a dataset with nothing new is reported as [`State::Idle`].
    pub fn with_observer(self, observer: impl Fn(&Update) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    fn notify(&self, update: &Update) {
        if let Some(observer) = &self.observer {
            observer(update);
        }
    }
}

/// What a continuous run remembers about one dataset between rounds.
#[derive(Clone, Default)]
struct PollState {
    last: Option<Update>,
    failed_at: Option<Instant>,
    updated_at: Option<Instant>,
    needs_refresh: bool,
}

pub(crate) async fn run(graph: &Arc<Graph>, options: Run) -> Result<Vec<Update>> {
    let mut poll_state =
        vec![
            PollState { needs_refresh: options.is_full_refresh, ..PollState::default() };
            graph.datasets.len()
        ];
    let mut pause = IDLE_PAUSES.0;
    loop {
        let (updates, has_changes) = round(graph, &options, &mut poll_state).await?;
        pause = if has_changes { IDLE_PAUSES.0 } else { (pause * 2).min(IDLE_PAUSES.1) };
        let until = Instant::now() + graph.settings.interval.unwrap_or(pause);
        while options.is_continuous && !options.stop.is_requested() && Instant::now() < until {
            sleep(TICK.min(until.saturating_duration_since(Instant::now()))).await;
        }
        if !options.is_continuous || options.stop.is_requested() {
            return Ok(updates);
        }
    }
}

/// A spawned dataset update, which is aborted if the run is dropped.
struct Task(JoinHandle<Update>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Updates every dataset once. Returns the outcomes, and whether any of them was more than a repeat
/// of the previous round.
async fn round(
    graph: &Arc<Graph>,
    options: &Run,
    poll_state: &mut [PollState],
) -> Result<(Vec<Update>, bool)> {
    let mut log = EventLog::new(graph, poll_state.iter().any(|state| state.needs_refresh));
    let mut done = vec![None::<Update>; poll_state.len()];
    let mut is_started = vec![false; poll_state.len()];
    let mut running = FuturesUnordered::new();
    let mut has_changes = false;
    loop {
        for (position, dataset) in graph.datasets.iter().enumerate() {
            let inputs: Option<Vec<_>> =
                dataset.inputs.iter().map(|input| done[*input].clone()).collect();
            if let Some(inputs) =
                inputs.filter(|_| !is_started[position] && running.len() < MAX_CONCURRENT_DATASETS)
            {
                is_started[position] = true;
                let future = update(
                    Arc::clone(graph),
                    position,
                    inputs,
                    options.clone(),
                    poll_state[position].clone(),
                );
                let span = info_span!("dataset", name = %dataset.name);
                let mut task = Task(tokio::spawn(future.instrument(span)));
                running.push(async move { (position, (&mut task.0).await) });
            }
        }
        let Some((position, update)) = running.next().await else { break };
        let update = update.unwrap_or_else(|panic| Update {
            error: Some(delta_engine::Error::from(panic).into()),
            ..Update::new(&graph.datasets[position].name, State::Failed)
        });
        if poll_state[position].remember(&update) {
            has_changes = true;
            options.notify(&update);
            log.dataset(&update);
            // Write expectation counts to the event log now, because the rerun after a crash would
            // not read the committed rows again to count them.
            if !update.results.is_empty() {
                log.flush().await?;
            }
        } else {
            options.notify(&Update::new(&update.dataset, State::Idle));
        }
        done[position] = Some(update);
    }
    let updates: Vec<_> = done.into_iter().flatten().collect();
    if has_changes {
        log.end(&updates);
        log.flush().await?;
    }
    Ok((updates, has_changes))
}

impl PollState {
    /// Stores the outcome of an update, and returns whether to report and log it. An outcome that
    /// only repeats the previous round's is not reported.
    fn remember(&mut self, update: &Update) -> bool {
        let is_new = self.last.as_ref().is_none_or(|last| match update.state {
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
        is_new
    }
}

/// Updates the dataset at `position` in the graph, given the outcomes of its `inputs` in this
/// round.
async fn update(
    graph: Arc<Graph>,
    position: usize,
    inputs: Vec<Update>,
    options: Run,
    poll_state: PollState,
) -> Update {
    let dataset = &graph.datasets[position];
    let ended = |state, cause: String| Update {
        error: Some(Error::invalid(cause)),
        ..Update::new(&dataset.name, state)
    };
    if options.stop.is_requested() {
        return Update::new(&dataset.name, State::Stopped);
    }
    for (input, position) in inputs.iter().zip(&dataset.inputs) {
        let table = graph.datasets[*position].table();
        match input.state {
            State::Failed => return ended(State::Skipped, format!("{} has failed", input.dataset)),
            State::Skipped => {
                return Update {
                    error: input.error.clone(),
                    ..Update::new(&dataset.name, State::Skipped)
                };
            }
            State::Waiting if !matches!(find_table(&graph.session, table).await, Ok(Some(_))) => {
                return ended(State::Waiting, format!("{} is waiting", input.dataset));
            }
            _ => {}
        }
    }
    if let Some(last) = poll_state
        .last
        .filter(|_| poll_state.failed_at.is_some_and(|time| time.elapsed() < PAUSE_AFTER_FAILURE))
    {
        return Update { time: Duration::ZERO, ..last };
    }

    let started = Instant::now();
    let progress = Progress::default();
    let mut updater = Updater::new(&graph, dataset, progress.clone(), poll_state.needs_refresh);
    updater.takes_over = options.takes_over;
    updater.refreshes_volatile =
        poll_state.updated_at.is_none_or(|time| time.elapsed() >= PAUSE_OF_VOLATILE_VIEWS);
    let mut attempts = Box::pin(attempt_until_done(&mut updater));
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
        options.notify(&Update {
            time: started.elapsed(),
            fraction: progress.status().fraction,
            ..Update::new(&dataset.name, State::Running)
        });
    };
    drop(attempts);
    let mut update = Update { time: started.elapsed(), ..updater.update };
    match outcome {
        Some(Ok(())) => {}
        Some(Err(error)) if !options.stop.is_requested() => {
            (update.state, update.error) = (
                if error.is_waiting_for_input() { State::Waiting } else { State::Failed },
                Some(error),
            );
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

/// Runs an update, and retries it after commit conflicts and transient errors.
async fn attempt_until_done(updater: &mut Updater<'_>) -> Result<()> {
    let mut conflicts = 0;
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        match updater.attempt().await {
            Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
            Err(error)
                if error.is_transient()
                    && let Some(pause) = pauses.next() =>
            {
                sleep(pause).await
            }
            outcome => return outcome,
        }
    }
}
