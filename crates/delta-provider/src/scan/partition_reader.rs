//! Runs one partition of a scan: takes splits from the queue, skips the splits that dynamic filters
//! rule out, and reads and projects the rows of the others.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_plan::metrics::RecordOutput;
use delta_log::FileFilter;

use super::file_reader::FileReader;
use super::metrics::ScanMetrics;
use super::prefetch::Prefetcher;
use super::row_filter::RowFilter;
use super::row_group::RowGroupReader;
use super::source::{DeltaScan, ScanFiles};
use super::splits::{Split, SplitQueue};
use crate::column_path::{ExprRef, collect_paths};
use crate::error::Result;
use crate::skipping::Skipping;

/// The state that one partition's file readers and row group readers share.
pub(super) struct ScanContext {
    pub files: Arc<ScanFiles>,
    /// The paths of all columns and struct fields that the projection and the filters read.
    pub paths: Vec<Vec<String>>,
    /// The columns that the projection reads.
    pub output: SchemaRef,
    pub filter: RowFilter,
    pub batch_size: usize,
    pub metrics: ScanMetrics,
}

pub(super) struct PartitionReader {
    context: ScanContext,
    queue: SplitQueue,
    prefetch: Prefetcher,
    filters: Vec<ExprRef>,
    /// The cached skipping predicate, and the generation of the dynamic filters that it was built
    /// from.
    skipping: Option<(u64, Option<Skipping>)>,
    projector: Projector,
    rows_wanted: usize,
    file: Option<FileReader>,
    row_group: Option<RowGroupReader>,
    /// The bytes of the current split that have not been reported as progress yet.
    unreported: u64,
}

impl PartitionReader {
    pub(super) fn new(
        scan: &DeltaScan,
        queue: SplitQueue,
        partition: usize,
        batch_size: usize,
    ) -> Result<Self> {
        let schema = &scan.files.schema;
        let mut paths = Vec::new();
        for expr in scan.projection.expr_iter().chain(scan.filters.iter().cloned()) {
            collect_paths(&expr, schema, &mut paths);
        }
        let output = Arc::new(schema.project(&scan.projection.column_indices())?);
        let projection =
            scan.projection.clone().try_map_exprs(|expr| reassign_expr_columns(expr, &output))?;
        Ok(Self {
            projector: projection.make_projector(&output)?,
            context: ScanContext {
                files: Arc::clone(&scan.files),
                paths,
                output,
                filter: RowFilter::new(&scan.filters, schema)?,
                batch_size,
                metrics: ScanMetrics::new(&scan.metrics, partition),
            },
            queue,
            prefetch: Prefetcher::default(),
            filters: scan.filters.clone(),
            skipping: None,
            rows_wanted: scan.limit.unwrap_or(usize::MAX),
            file: None,
            row_group: None,
            unreported: 0,
        })
    }

    pub(super) async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows_wanted > 0 {
            if let Some(row_group) = &mut self.row_group {
                let compute = self.context.metrics.baseline.elapsed_compute().clone();
                let _timer = compute.timer();
                match row_group.next_batch(&mut self.context)? {
                    Some(batch) => return self.emit(&batch).map(Some),
                    None => {
                        self.row_group = None;
                        self.report(self.file.as_ref().map_or(0, FileReader::groups_left));
                    }
                }
            }
            // Yield to the runtime now and then. Reads of local files never yield, and a query that
            // matches no rows must still be cancellable.
            tokio::task::coop::consume_budget().await;
            self.update_skipping();
            let skipping = self.skipping.as_ref().and_then(|(_, skipping)| skipping.as_ref());
            if let Some(file) = &mut self.file {
                self.row_group = file.next_row_group(skipping, &mut self.context).await?;
                self.file.take_if(|_| self.row_group.is_none());
                continue;
            }
            while self.prefetch.has_room(&self.context)
                && let Some(split) = self.queue.pop()
            {
                let files = &self.context.files.list;
                let bytes =
                    files.get(split.file).map_or(0, |file| file.size() / u64::from(split.parts));
                if self.skips(split, skipping)? {
                    files.table().progress().advance(bytes);
                } else {
                    self.prefetch.push(split, bytes, &self.context);
                }
            }
            self.report(0);
            let Some((bytes, file)) = self.prefetch.pop().await? else { break };
            (self.unreported, self.file) = (bytes, Some(file));
        }
        self.report(0);
        self.context.metrics.baseline.done();
        Ok(None)
    }

    /// Reports progress for one finished row group, by dividing the split's unreported bytes evenly
    /// between that row group and the `steps_left` remaining row groups.
    fn report(&mut self, steps_left: u64) {
        let share = self.unreported / (steps_left + 1);
        self.unreported -= share;
        self.context.files.list.table().progress().advance(share);
    }

    fn emit(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = batch.slice(0, batch.num_rows().min(self.rows_wanted));
        self.rows_wanted -= batch.num_rows();
        Ok(self.projector.project_batch(&batch)?.record_output(&self.context.metrics.baseline))
    }

    /// Rebuilds the skipping predicate if a dynamic filter has changed.
    fn update_skipping(&mut self) {
        let generation = self.filters.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        if self.skipping.as_ref().is_none_or(|(known, _)| *known != generation) {
            let ScanFiles { table, schema, .. } = &*self.context.files;
            self.skipping = Some((generation, Skipping::new(&self.filters, table, schema)));
        }
    }

    /// Returns whether the log's statistics rule out the split's file, and updates the metrics.
    fn skips(&self, split: Split, skipping: Option<&Skipping>) -> Result<bool> {
        let ScanContext { files, metrics, .. } = &self.context;
        let Some(skipping) = skipping else { return Ok(false) };
        let stats = files.stats(skipping.columns())?.of_file(split.file);
        let skips = stats.is_some_and(|stats| !skipping.may_match(&stats).value(0));
        if let Some(file) = files.list.get(split.file).filter(|_| skips && split.part == 0) {
            metrics.files_skipped.add(1);
            metrics.bytes_skipped.add(file.size() as usize);
        }
        Ok(skips)
    }
}
