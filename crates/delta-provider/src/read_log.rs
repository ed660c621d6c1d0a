//! Records the files that a statement has read, so that its commit can detect conflicts.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::physical_plan::ExecutionPlan;
use delta_log::{FileList, TableStore};

use crate::scan::as_scan;

/// Collects the files and filters of the scans of a statement or transaction. Clones of a `ReadLog`
/// record into one shared list.
///
/// A write records the scans in its input plan automatically. However, the optimizer may remove a
/// scan, as when `count(*)` is answered from statistics. Pass the same `ReadLog` to
/// [`crate::DeltaTable::with_read_log`] and [`crate::DeltaWrite::with_read_log`] to record such
/// scans too.
#[derive(Debug, Clone, Default)]
pub struct ReadLog(Arc<Mutex<Vec<FileList>>>);

impl ReadLog {
    /// Records that something other than a scan depends on these files, as a list of partitions does.
    pub fn record(&self, files: &FileList) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(files.clone());
    }

    pub(crate) fn record_scans(&self, plan: &Arc<dyn ExecutionPlan>) {
        if let Some(scan) = as_scan(plan.as_ref()) {
            self.record(scan.file_list());
        }
        for child in plan.children() {
            self.record_scans(child);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// Returns a number that only the clones of this log share.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Returns the file list of each recorded scan of `table`.
    pub fn reads_of(&self, table: &TableStore) -> Vec<FileList> {
        let reads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reads.iter().filter(|files| files.table().url() == table.url()).cloned().collect()
    }
}
