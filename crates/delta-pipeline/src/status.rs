//! The progress and outcome of a dataset's update.

use std::fmt;
use std::time::Duration;

use delta_syntax::pipeline::Action;

use crate::error::Error;

/// The state of a dataset in a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The dataset is being updated.
    Running,
    /// A continuous run has polled the dataset again, and has nothing new to report.
    Idle,
    /// The run has committed a new version of the dataset's table.
    Updated,
    /// The dataset was already up to date.
    Unchanged,
    /// The dataset's input has no data yet from which to infer a schema.
    Waiting,
    /// The update has failed.
    Failed,
    /// The dataset was not updated, because a dataset that it depends on has failed.
    Skipped,
    /// The run was stopped before the update finished.
    Stopped,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The progress or outcome of one dataset in one run. `Display` formats it as a summary line.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Update {
    /// The dataset's name.
    pub dataset: String,
    /// The dataset's state.
    pub state: State,
    /// How many rows were written, or for AUTO CDC, how many target rows were changed.
    pub rows: u64,
    /// How many rows expectations have dropped.
    pub dropped_rows: u64,
    /// How long the update has taken so far.
    pub time: Duration,
    /// While the update runs, the completed fraction of its current step, if known.
    pub fraction: Option<f64>,
    /// Why the dataset has failed, was skipped or is waiting.
    pub error: Option<Error>,
    /// Messages about what was detected or skipped in input files, and warnings such as violated
    /// expectations.
    pub notices: Vec<String>,
    /// Errors about input that was not loaded although the rest was: files that were held back, and
    /// files that have changed since they were loaded.
    pub omissions: Vec<Error>,
    pub(crate) results: Vec<ExpectationResult>,
}

/// How many rows passed and failed one expectation.
#[derive(Debug, Clone)]
pub(crate) struct ExpectationResult {
    pub name: String,
    pub action: Action,
    pub passed: u64,
    pub failed: u64,
}

impl Update {
    pub(crate) fn new(dataset: &str, state: State) -> Self {
        Self {
            dataset: dataset.to_owned(),
            state,
            rows: 0,
            dropped_rows: 0,
            time: Duration::ZERO,
            fraction: None,
            error: None,
            notices: Vec::new(),
            omissions: Vec::new(),
            results: Vec::new(),
        }
    }

    /// Returns the outcome as text, without the dataset's name.
    pub(crate) fn summary(&self) -> String {
        match (self.state, &self.error) {
            (State::Updated, _) => {
                let dropped = if self.dropped_rows > 0 {
                    format!(", {} dropped", self.dropped_rows)
                } else {
                    String::new()
                };
                format!(
                    "{} row{} written{dropped}",
                    self.rows,
                    if self.rows == 1 { "" } else { "s" }
                )
            }
            (State::Waiting | State::Skipped, Some(error)) => {
                format!("{}, since {}", self.state, error.without_place())
            }
            (state, Some(error)) => format!("{state}: {error}"),
            (state, None) => state.to_string(),
        }
    }
}

impl fmt::Display for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.dataset, self.summary())?;
        if self.state == State::Updated {
            write!(f, " in {:.2} s", self.time.as_secs_f64())
        } else {
            Ok(())
        }
    }
}
