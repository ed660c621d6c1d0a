//! The part of a statement's context that a coordinator sends to its workers.

use chrono::DateTime;
use delta_error::Result;
use delta_log::Progress;
use serde::{Deserialize, Serialize};

use super::settings;
use super::statement::StatementContext;

/// The settings and start time that a statement's results depend on. The `storage.*` settings are
/// left out, so a worker uses its own credentials.
#[derive(Debug, Serialize, Deserialize)]
pub struct TaskSettings {
    settings: Vec<(String, String)>,
    started_micros: Option<i64>,
}

impl StatementContext {
    /// Returns the settings and start time that a worker needs to run this statement.
    pub fn task_settings(&self) -> TaskSettings {
        let started = self.state().execution_props().query_execution_start_time;
        TaskSettings {
            settings: settings::of_execution(&self.session),
            started_micros: started.map(|time| time.timestamp_micros()),
        }
    }

    /// On a worker, creates the context in which a task of a coordinator's statement runs.
    ///
    /// # Errors
    /// If `task` has a setting that a coordinator may not set, or an invalid value.
    pub fn for_task(&self, task: &TaskSettings) -> Result<Self> {
        let mut context = Self::new(&self.session, Progress::default());
        for (key, value) in &task.settings {
            settings::set_for_execution(&mut context.session, key, value)?;
        }
        let started = task.started_micros.and_then(DateTime::from_timestamp_micros);
        context.state_mut().execution_props_mut().query_execution_start_time = started;
        Ok(context)
    }

    /// Returns whether `cluster.always` is true, so that even small statements run on the workers.
    pub fn always_distributes(&self) -> bool {
        settings::is(&self.session, settings::ALWAYS_DISTRIBUTE, "true")
    }
}
