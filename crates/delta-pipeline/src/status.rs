//! How a dataset fares in a run.

use std::fmt;
use std::time::Duration;

use delta_syntax::pipeline::Action;

use crate::error::Error;

/// Where a dataset stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is being updated.
    Running,
    /// A continuous run has looked again, and has nothing new to tell of it.
    Idle,
    /// It has a new version.
    Updated,
    /// It was up to date.
    Unchanged,
    /// Its input has nothing yet that would tell its columns.
    Waiting,
    /// It could not be updated.
    Failed,
    /// A dataset that it reads has failed.
    Skipped,
    /// The run was stopped before it was done.
    Stopped,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One dataset in one run. It displays as a line.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Update {
    /// The dataset's name.
    pub dataset: String,
    /// Where it stands.
    pub state: State,
    /// How many rows were written, or by AUTO CDC changed.
    pub rows: u64,
    /// How many rows expectations have dropped.
    pub dropped_rows: u64,
    /// How long it has been at work.
    pub time: Duration,
    /// While it runs, the share of its current step that is done, if that is known.
    pub fraction: Option<f64>,
    /// Why it failed, or what it waits for.
    pub error: Option<Error>,
    /// What was detected and skipped in its files, and which expectations have warned.
    pub notices: Vec<String>,
    /// Input that the table lacks, though the rest has been loaded: files that were held back, or that
    /// have changed since they were loaded.
    pub omissions: Vec<Error>,
    pub(crate) results: Vec<Outcome>,
}

/// Of one expectation.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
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

    /// What has become of the dataset, without its name.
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
