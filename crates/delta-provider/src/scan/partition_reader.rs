//! Runs one partition of a scan: reads its row groups in turn, and projects their rows. The next
//! row groups of a remote table are fetched while the current one is decoded.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_plan::metrics::RecordOutput;
use delta_exec::Memory;

use super::context::ScanContext;
use super::metrics::ScanMetrics;
use super::row_filter::RowFilter;
use super::row_group::RowGroupReader;
use super::row_groups::RowGroups;
use super::source::DeltaScan;
use super::splits::SplitQueue;
use crate::column_path::collect_paths;
use crate::error::Result;

/// The most row groups that a partition fetches ahead. An idle partition cannot take them over.
const MAX_GROUPS_AHEAD: usize = 4;

/// The most bytes that a partition fetches ahead, as a multiple of [`Memory::batch_bytes`]. That is
/// 64 MiB, or less under a small memory limit.
const MAX_BATCHES_AHEAD: usize = 16;

/// The reservation changes in steps of this size, so that most batches leave the pool alone.
const RESERVATION_STEP: usize = 64 * 1024;

pub(super) struct PartitionReader {
    context: Arc<ScanContext>,
    groups: RowGroups,
    filter: RowFilter,
    projector: Projector,
    rows_wanted: usize,
    memory: Memory,
    /// The row group that is being read, and the bytes to report as progress after it.
    current: Option<(RowGroupReader, u64)>,
    ahead: VecDeque<Fetch>,
    max_bytes_ahead: usize,
    groups_read: usize,
    /// Whether the filters dropped most rows of the last row group.
    is_selective: bool,
}

/// A row group that is being fetched.
struct Fetch {
    task: SpawnedTask<Result<RowGroupReader>>,
    bytes: usize,
    progress: u64,
}

impl PartitionReader {
    pub(super) fn new(
        scan: &DeltaScan,
        queue: SplitQueue,
        partition: usize,
        task: &TaskContext,
    ) -> Result<Self> {
        let schema = &scan.files.schema;
        let mut paths = Vec::new();
        for expr in scan.projection.expr_iter().chain(scan.filters.iter().cloned()) {
            collect_paths(&expr, schema, &mut paths);
        }
        let (filter, tested) = RowFilter::new(&scan.filters, schema)?;
        let (mut output, rest): (Vec<_>, Vec<_>) = scan
            .projection
            .column_indices()
            .into_iter()
            .partition(|column| tested.contains(column));
        let kept =
            output.iter().map(|column| tested.partition_point(|other| other < column)).collect();
        output.extend(&rest);
        let output = Arc::new(schema.project(&output)?);
        let projection =
            scan.projection.clone().try_map_exprs(|expr| reassign_expr_columns(expr, &output))?;
        let memory = Memory::new("a scan", task);
        let context = Arc::new(ScanContext {
            files: Arc::clone(&scan.files),
            paths,
            tested,
            rest,
            output,
            kept,
            batch_rows: task.session_config().batch_size(),
            batch_bytes: memory.batch_bytes(),
            metrics: ScanMetrics::new(&scan.metrics, partition),
        });
        Ok(Self {
            groups: RowGroups::new(Arc::clone(&context), queue, scan.filters.clone()),
            filter,
            projector: projection.make_projector(&context.output)?,
            rows_wanted: scan.limit.unwrap_or(usize::MAX),
            max_bytes_ahead: MAX_BATCHES_AHEAD * memory.batch_bytes(),
            memory,
            current: None,
            ahead: VecDeque::new(),
            groups_read: 0,
            is_selective: true,
            context,
        })
    }

    pub(super) async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows_wanted > 0 {
            let Some((reader, progress)) = &mut self.current else {
                if !self.start_row_group().await? {
                    break;
                }
                continue;
            };
            if let Some(batch) = reader.next_batch(&mut self.filter).await? {
                self.update_reservation();
                return self.emit(batch).map(Some);
            }
            self.context.files.list.table().progress().advance(*progress);
            self.is_selective = reader.is_selective();
            self.groups_read += 1;
            self.current = None;
        }
        self.current = None;
        self.ahead.clear();
        self.update_reservation();
        self.context.metrics.baseline.done();
        Ok(None)
    }

    /// Makes the next row group the current one. Returns false if there is none.
    async fn start_row_group(&mut self) -> Result<bool> {
        self.filter.start_row_group();
        let is_selective = self.filter.is_active() && self.is_selective;
        // The depth grows with each row group that is read, since a LIMIT or TopK may need only the
        // first.
        let is_local = self.context.files.list.table().is_local();
        let depth = if is_local { 0 } else { (2 * self.groups_read).min(MAX_GROUPS_AHEAD + 1) };
        while self.ahead.len() < depth
            && self.has_room()
            && let Some((group, progress)) = self.groups.next().await?
        {
            let bytes = group.stored_bytes();
            let task = SpawnedTask::spawn(group.open(is_selective, Arc::clone(&self.context)));
            self.ahead.push_back(Fetch { task, bytes, progress });
            self.update_reservation();
        }
        if let Some(Fetch { task, progress, .. }) = self.ahead.pop_front() {
            self.current = Some((task.await??, progress));
        } else if let Some((group, progress)) = self.groups.next().await? {
            self.current =
                Some((group.open(is_selective, Arc::clone(&self.context)).await?, progress));
        }
        Ok(self.current.is_some())
    }

    /// Returns whether another row group of the size of the last one may be fetched.
    fn has_room(&self) -> bool {
        let next = self.ahead.back().map_or(0, |fetch| fetch.bytes);
        let bytes = self.bytes_ahead().saturating_add(next);
        self.ahead.is_empty() || bytes <= self.max_bytes_ahead.min(self.memory.share() / 2)
    }

    fn bytes_ahead(&self) -> usize {
        self.ahead.iter().map(|fetch| fetch.bytes).fold(0, usize::saturating_add)
    }

    /// Counts the scan's buffers in the memory pool. This never fails, since a scan cannot spill,
    /// but it makes other operators spill earlier.
    fn update_reservation(&self) {
        let current = self.current.as_ref().map_or(0, |(reader, _)| reader.memory_size());
        let bytes = (current + self.bytes_ahead()) / RESERVATION_STEP * RESERVATION_STEP;
        if bytes != self.memory.size() {
            self.memory.resize(bytes);
        }
    }

    fn emit(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        if batch.num_rows() > self.rows_wanted {
            batch = batch.slice(0, self.rows_wanted);
        }
        self.rows_wanted -= batch.num_rows();
        Ok(self.projector.project_batch(&batch)?.record_output(&self.context.metrics.baseline))
    }
}
