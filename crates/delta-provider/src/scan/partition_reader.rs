//! Runs one partition of a scan: takes splits, skips what dynamic filters now rule out, and
//! projects the rows of the rest.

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
use super::opening::Opening;
use super::row_filter::RowFilter;
use super::row_group::RowGroupReader;
use super::source::{DeltaScan, ScanFiles};
use super::splits::{Split, SplitQueue};
use crate::column_path::{ExprRef, collect_paths};
use crate::error::Result;
use crate::skipping::Skipping;

/// What the readers of files and row groups share.
pub(super) struct ScanContext {
    pub files: Arc<ScanFiles>,
    /// Everything that the projection and the filters read.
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
    opening: Opening,
    filters: Vec<ExprRef>,
    /// The filters for statistics, and the generation of dynamic filters that it stands for.
    skipping: Option<(u64, Option<Skipping>)>,
    projector: Projector,
    rows_wanted: usize,
    file: Option<FileReader>,
    row_group: Option<RowGroupReader>,
    /// The bytes of the current split that do not count as progress yet.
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
            opening: Opening::default(),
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
            // Local reads never wait, and a query that matches nothing must still be cancellable.
            tokio::task::coop::consume_budget().await;
            self.update_skipping();
            let skipping = self.skipping.as_ref().and_then(|(_, skipping)| skipping.as_ref());
            if let Some(file) = &mut self.file {
                self.row_group = file.next_row_group(skipping, &mut self.context).await?;
                self.file.take_if(|_| self.row_group.is_none());
                continue;
            }
            while self.opening.has_room(&self.context)
                && let Some(split) = self.queue.pop()
            {
                let files = &self.context.files.list;
                let bytes =
                    files.get(split.file).map_or(0, |file| file.size() / u64::from(split.parts));
                match self.skips(split, skipping)? {
                    true => files.table().progress().advance(bytes),
                    false => self.opening.push(split, bytes, &self.context),
                }
            }
            self.report(0);
            let Some((bytes, file)) = self.opening.pop().await? else { break };
            (self.unreported, self.file) = (bytes, Some(file));
        }
        self.report(0);
        self.context.metrics.baseline.done();
        Ok(None)
    }

    /// Counts one step of the current split as done.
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

    fn update_skipping(&mut self) {
        let generation = self.filters.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        if self.skipping.as_ref().is_none_or(|(known, _)| *known != generation) {
            let ScanFiles { table, schema, .. } = &*self.context.files;
            self.skipping = Some((generation, Skipping::new(&self.filters, table, schema)));
        }
    }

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
