//! The scan's metrics for EXPLAIN ANALYZE, with a counter for each level of skipping.

use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};
use delta_log::FileList;

const FILES_SKIPPED: &str = "files_skipped";
const BYTES_SKIPPED: &str = "bytes_skipped";

fn builder(metrics: &ExecutionPlanMetricsSet) -> MetricBuilder<'_> {
    MetricBuilder::new(metrics).with_type(MetricType::Summary)
}

/// Creates a metrics set with the file and byte counts that are known after planning.
pub(super) fn after_planning(files: &FileList) -> ExecutionPlanMetricsSet {
    let metrics = ExecutionPlanMetricsSet::new();
    for (name, value) in [
        ("files_total", files.len() as u64 + files.skipped_files()),
        (FILES_SKIPPED, files.skipped_files()),
        ("bytes_total", files.bytes().saturating_add(files.skipped_bytes())),
        (BYTES_SKIPPED, files.skipped_bytes()),
    ] {
        builder(&metrics).global_counter(name).add(value as usize);
    }
    metrics
}

#[derive(Clone)]
pub(super) struct ScanMetrics {
    pub baseline: BaselineMetrics,
    /// Files skipped during execution. They are summed with the files skipped during planning.
    pub files_skipped: Count,
    pub bytes_skipped: Count,
    pub files_opened: Count,
    pub bytes_read: Count,
    pub row_groups_skipped: Count,
    pub rows_skipped_by_page: Count,
    pub rows_deleted: Count,
    pub rows_filtered: Count,
}

impl ScanMetrics {
    pub(super) fn new(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let counter = |name: &'static str| builder(metrics).counter(name, partition);
        Self {
            baseline: BaselineMetrics::new(metrics, partition),
            files_skipped: counter(FILES_SKIPPED),
            bytes_skipped: counter(BYTES_SKIPPED),
            files_opened: counter("files_opened"),
            bytes_read: counter("bytes_read"),
            row_groups_skipped: counter("row_groups_skipped"),
            rows_skipped_by_page: counter("rows_skipped_by_page"),
            rows_deleted: counter("rows_deleted"),
            rows_filtered: counter("rows_filtered"),
        }
    }
}
