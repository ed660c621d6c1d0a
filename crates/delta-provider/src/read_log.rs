//! What a statement has read, so that its commit can tell which other commits matter.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::physical_plan::ExecutionPlan;
use delta_log::{FileList, TableStore};

use crate::scan::as_scan;

/// Collects what the scans of one statement read. Clones share their content.
///
/// A write finds the scans in its input by itself. An optimized plan may have lost some, though, as
/// when a count comes from the log. Give one log to [`crate::DeltaTable::with_read_log`] and to
/// [`crate::DeltaWrite::with_read_log`] to cover those too.
#[derive(Debug, Clone, Default)]
pub struct ReadLog(Arc<Mutex<Vec<FileList>>>);

impl ReadLog {
    pub(crate) fn record(&self, files: &FileList) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(files.clone());
    }

    pub(crate) fn record_scans(&self, plan: &Arc<dyn ExecutionPlan>) {
        if let Some(scan) = as_scan(plan.as_ref()) {
            self.record(scan.file_list());
        }
        plan.children().into_iter().for_each(|child| self.record_scans(child));
    }

    /// What was read from one table.
    pub fn reads_of(&self, table: &TableStore) -> Vec<FileList> {
        let reads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reads.iter().filter(|files| files.table().url() == table.url()).cloned().collect()
    }
}
